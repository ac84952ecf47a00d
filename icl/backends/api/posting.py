"""Post one body, leaving out what the server will not take, and say what its refusals mean."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

from icl.backends.api import bodies, faults
from icl.backends.api.access import KEY_ADVICE
from icl.backends.api.billing import Charge
from icl.backends.api.bodies import Body
from icl.backends.api.faults import Fault, RejectedError
from icl.backends.api.replies import Reply, read_ollama_reply, read_reply
from icl.backends.api.servers import Host, Program
from icl.backends.api.session import Session
from icl.backends.api.usage import WINDOW_ADVICE
from icl.errors import ModelError, UserError

if TYPE_CHECKING:
    from icl.backends.api.backend import OpenAIBackend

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
    model: "OpenAIBackend"
    session: Session
    host: Host
    tokens_in: int  # the length of the prompt, as near as we know it

    def post(self, wanted: Body) -> tuple[Reply, Body]:
        """The reply, and the body that got it: `wanted`, less what the server will not take."""
        memory, blamed = self.model.memory, set[str]()
        while True:
            body = _without(wanted, (memory.rejected | blamed) - self.model.extra.keys())
            try:
                reply = self._exchange(body)
            except RejectedError as error:
                blamed |= self._blame(error, body)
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

    def _exchange(self, body: Body) -> Reply:
        access, is_chat = self.model.access, "messages" in body
        charge = Charge(self.model.price, self.tokens_in, _limit(body))
        if self.host.program is Program.OLLAMA:
            url = f"{access.root}/api/{'chat' if is_chat else 'generate'}"
            return read_ollama_reply(self.session.send(url, bodies.for_ollama(body), charge))
        url = f"{access.url}/{'chat/completions' if is_chat else 'completions'}"
        return read_reply(self.session.send(url, body, charge))

    def _blame(self, error: RejectedError, body: Body) -> set[str]:
        """The parameters to leave out of another attempt. Raises if none could help."""
        model, access = self.model, self.model.access
        match error.fault:
            case Fault.TOO_LONG:
                raise TooLongError(
                    f"A prompt is too long for {model.name}. {WINDOW_ADVICE} {error}"
                )
            case Fault.QUOTA:
                raise ModelError(
                    f"The quota at {access.url} is used up. Add credit, run again. {error}"
                )
            case Fault.KEY if access.key_env:
                raise ModelError(
                    f"{access.url} does not accept the key in {access.key_env}. {error}"
                )
            case Fault.KEY:
                raise ModelError(
                    f"{access.url} wants a key, and none was sent. {KEY_ADVICE} {error}"
                )
            case Fault.MODEL:
                raise ModelError(
                    f"{access.url} does not serve '{model.name}' through this API. Check "
                    f"model.name, model.api and model.base_url, which usually ends in /v1. {error}"
                )
        if error.fault is not Fault.OTHER or error.status not in faults.INVALID:
            raise error
        neutral = (body.keys() & bodies.neutral_parameters(self.host.program)) - model.extra.keys()
        suspects = body.keys() & {*_OPTIONAL, *neutral, *model.extra}
        parameter = faults.blamed_parameter(error.text, suspects)
        if parameter in model.extra:
            raise ModelError(f"{model.name} rejects model.extra.{parameter}. {error}")
        if parameter:
            return {parameter}
        # A strict server may not say what it dislikes. One that has taken the penalties has
        # another reason, and to drop them could change its answers.
        if neutral and self.host.program is Program.UNKNOWN and not model.memory.has_answered:
            return {*neutral, _UNNAMED}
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
