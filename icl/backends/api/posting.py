"""Post one body, leaving out what the server will not take, and say what its refusals mean."""

from dataclasses import dataclass

from icl.backends.api import faults
from icl.backends.api.access import KEY_ADVICE
from icl.backends.api.dialects import Body, next_to_leave_out, routed
from icl.backends.api.faults import Fault, RejectedError
from icl.backends.api.model import Model
from icl.backends.api.prompt_check import WINDOW_ADVICE
from icl.backends.api.replies import Charge, Reply
from icl.backends.api.servers import Host
from icl.backends.api.session import Session
from icl.errors import ModelError, UserError

_LIMIT = "max_completion_tokens"
# The parameters that we can do without, and what follows. Neutral penalties go without a word.
_OPTIONAL = {
    "stop": "Answers are cut at the stop string afterwards.",
    "temperature": "Its answers are sampled, not greedy, so another run may give others.",
    "reasoning_effort": "If it reasons, raise model.max_new_tokens.",
    _LIMIT: "The limit is sent as max_tokens.",
}
_UNNAMED = ""  # among blamed parameters, a mark that the server named none of them


@dataclass(frozen=True)
class Poster:
    model: Model
    session: Session
    host: Host
    tokens_in: int  # the length of the prompt, as near as we know it

    def post(self, wanted: Body) -> tuple[Reply, Body]:
        """The reply, and the body that got it: `wanted`, less what the server will not take."""
        memory, blamed = self.model.memory, set[str]()
        users_own = self.model.access.parameters.keys() | self.model.sampling.keys()
        while True:
            body = _without(wanted, (memory.rejected | blamed) - users_own)
            is_routed, provider = self._is_routed(blamed), memory.provider
            body = routed(body, provider) if is_routed else body
            try:
                reply = self._exchange(body)
            except RejectedError as error:
                blamed |= self._blame(error, body)
                continue
            if self._was_left_to_chance(reply, is_routed, provider, blamed):
                continue
            is_over = reply.tokens_out - reply.tokens_reasoned > _limit(body) + 1
            if not (is_over and _LIMIT in body):
                break
            blamed.add(_LIMIT)
        if is_over:
            memory.warn(f"{self.model.name} writes more than model.max_new_tokens allows.")
        # Only an answer shows that the blame was right. Other threads may be reading the old set.
        memory.rejected = memory.rejected | blamed
        if _UNNAMED in blamed:
            memory.warn(
                f"{self.model.name} answers only if no penalty is set to zero. If its server "
                "applies one by default, its answers are not greedy."
            )
        for name in sorted(blamed & _OPTIONAL.keys()):
            memory.warn(f"{self.model.name} does not take '{name}'. {_OPTIONAL[name]}")
        return reply, body

    def _is_routed(self, blamed: set[str]) -> bool:
        memory = self.model.memory
        is_router = self.host.server.routes or memory.names_providers
        takes_wishes = isinstance(self.model.access.parameters.get("provider", {}), dict)
        return is_router and takes_wishes and "provider" not in memory.rejected | blamed

    def _was_left_to_chance(
        self, reply: Reply, was_routed: bool, asked_for: str | None, blamed: set[str]
    ) -> bool:
        """Whether the reply came before we knew to route, or which provider to keep to."""
        memory, provider = self.model.memory, reply.provider_name
        if provider and not self.host.server.is_known:
            memory.names_providers = True
        if not (provider and self._is_routed(blamed)):
            return False
        if was_routed:
            memory.provider = memory.provider or provider
        return not was_routed or (asked_for is None and provider != memory.provider)

    def _exchange(self, body: Body) -> Reply:
        dialect = self.host.server.dialect
        url = dialect.url(self.model.access, is_chat="messages" in body)
        charge = Charge(self.model.price, self.tokens_in, _limit(body))
        return dialect.read(self.session.send(url, dialect.write(body), charge))

    def _blame(self, error: RejectedError, body: Body) -> set[str]:
        """The parameters to leave out of another attempt. Raises if none could help."""
        model, access = self.model, self.model.access
        users_own = {name: f"model.extra.{name}" for name in access.parameters}
        users_own |= {name: f"model.{name}" for name in model.sampling}
        ours = body.keys() - users_own.keys()
        match error.fault:
            case Fault.TOO_LONG:
                raise TooLongError(
                    f"A prompt is too long for {model.name}. {WINDOW_ADVICE} {error}"
                )
            case Fault.QUOTA:
                raise ModelError(
                    f"The quota at {access.shown} is used up. Add credit, run again. {error}"
                )
            case Fault.DAILY_QUOTA:
                raise ModelError(
                    f"The daily quota at {access.shown} is used up. The answers so far are kept: "
                    f"run again once it is renewed, or raise it. {error}"
                )
            case Fault.PARAMETERS:
                if spared := next_to_leave_out(ours, self.host.parameters):
                    return spared
                raise ModelError(
                    f"No provider of {model.name} takes all of: {', '.join(body)}. Leave out one "
                    f"that model.extra, model.temperature or model.top_p sets. {error}"
                )
            case Fault.MODEL if "provider" in body and model.memory.provider:
                raise ModelError(
                    f"{model.memory.provider}, which gave the earlier answers, does not serve "
                    f"{model.name} now. Run again later, or ask afresh with "
                    f"+model.extra.provider.only=[NAME]. {error}"
                )
            case Fault.KEY if access.headers or access.query:
                raise ModelError(f"{access.describe()} It does not accept that. {error}")
            case Fault.KEY if access.key_env:
                raise ModelError(
                    f"{access.shown} does not accept the key in {access.key_env}. {error}"
                )
            case Fault.KEY:
                raise ModelError(
                    f"{access.shown} wants a key, and none was sent. {KEY_ADVICE} {error}"
                )
            case Fault.MODEL:
                raise ModelError(
                    f"{access.shown} does not serve '{model.name}' through this API. Check "
                    f"model.name, model.api and model.base_url, which usually ends in /v1. {error}"
                )
        if error.fault is not Fault.OTHER or error.status not in faults.INVALID:
            raise error
        neutral = ours & self.host.server.neutral.keys()
        suspects = body.keys() & {"provider", *_OPTIONAL, *neutral, *users_own}
        parameter = faults.blamed_parameter(error.text, suspects)
        if parameter in users_own:
            raise ModelError(f"{model.name} rejects {users_own[parameter]}. {error}")
        if parameter:
            return {parameter}
        if learnt := ours & model.memory.rejected:
            return learnt  # by another thread, while this request was under way
        # A strict server may not say what it dislikes. One that has taken the penalties has
        # another reason, and to drop them could change its answers.
        if not self.host.server.is_known and not model.memory.has_answered:
            unofficial = ours & {"repetition_penalty", "provider"}
            if unofficial or neutral:
                return unofficial or {*neutral, _UNNAMED}
        raise error


class TooLongError(UserError):
    """The server refused a prompt for its length."""


def _limit(body: Body) -> int:
    return int(body.get(_LIMIT) or body["max_tokens"])


def _without(body: Body, rejected: set[str]) -> Body:
    """A null from `model.extra` leaves its parameter out too."""
    if _LIMIT in rejected & body.keys():
        body = body | {"max_tokens": body[_LIMIT]}
    return {key: value for key, value in body.items() if key not in rejected and value is not None}
