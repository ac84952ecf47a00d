"""One request to one server: what is asked, and what is checked of its reply."""

import threading
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace

from icl.backends.api import echo
from icl.backends.api.dialects import Body
from icl.backends.api.faults import Fault, RejectedError, UnansweredError
from icl.backends.api.model import Draft, Model
from icl.backends.api.posting import Poster, TooLongError
from icl.backends.api.prompt_check import (
    WINDOW_ADVICE,
    PromptCheck,
    estimate_tokens,
    may_be_wrapped,
)
from icl.backends.api.replies import Reply
from icl.backends.api.servers import Host, Served, is_same_name
from icl.backends.api.session import Session
from icl.backends.api.thinking import Thinking, is_untagged
from icl.errors import ModelError, NoLogprob, UserError
from icl.hashing import generator
from icl.types import Completion, Finish, Request

_ENDINGS: dict[Fault, Finish] = {Fault.REFUSED: "refused", Fault.REASONING: "reasoning"}
_TOKENS_IN_TIME = 512  # a reply that was given more room than this also gets more time
_MOST_STOPS = 4  # OpenAI's limit. The others still end the prediction, afterwards


@dataclass
class Asker:
    """Its methods run in the session's threads."""

    model: Model
    session: Session
    host: Host
    counted: Mapping[Request, int] = field(default_factory=dict)  # by `model.tokenizer`

    def __post_init__(self) -> None:
        self.thinking = Thinking(self.model, self.host.server, self._write)
        self._check = PromptCheck(self.model.name, self._count)
        self._probing = threading.Lock()

    def answer(self, request: Request) -> Completion:
        try:
            if not request.generate:
                return self._score(request)
            completion = self._generate(request)
            if request.target is None:
                return completion
            scored = self._score(request)
        except RejectedError as error:
            if error.fault in _ENDINGS:
                return Completion("", _ENDINGS[error.fault])
            raise
        computed = completion.tokens_computed + scored.tokens_computed
        return replace(completion, logprob=scored.logprob, tokens_computed=computed)

    def require_echo(self) -> None:
        """A server that we do not know is tried with a few words."""
        if self.model.is_chat() or self.host.server.echoes is False:
            raise self._no_echo()
        if not (self.host.server.echoes or self.model.memory.echoes):
            try:
                self._echo("One, two, three")
            except RejectedError as error:
                raise self._no_echo(f" {error}") from None
            except UnansweredError as error:
                said = self.model.access.quote(str(error))
                raise ModelError(f"A first request for log-probabilities failed. {said}") from None
            self.model.memory.echoes = True

    def _generate(self, request: Request) -> Completion:
        if request.messages:
            return self.thinking.answer(request)
        return self._write(request, self.model.max_new_tokens).completion

    def _write(self, request: Request, room: int) -> Draft:
        """Room beyond the user's own limit is halved until the server takes it."""
        least = min(room, self.model.memory.first_limit)
        while True:
            try:
                return self._draft(request, room)
            except (RejectedError, TooLongError) as error:
                if isinstance(error, RejectedError) and error.fault in _ENDINGS:
                    return Draft(Completion("", _ENDINGS[error.fault]))
                if room == least:
                    raise
                room = max(room // 2, least)

    def _draft(self, request: Request, limit: int) -> Draft:
        model = self.model
        reply, sent = self._post(request, self._body(request, limit), limit)
        self._require_read_as_sent(request, reply.tokens_in, request)
        is_ollama_behind_proxy = reply.system_fingerprint == "fp_ollama"
        if is_ollama_behind_proxy and "repeat_penalty" not in model.access.parameters:
            raise ModelError(
                f"Ollama's own API (/api) cannot be reached beside {model.access.shown}, so its "
                "repetition penalty cannot be turned off. Let the proxy pass /api, or put "
                "PARAMETER repeat_penalty 1 in the Modelfile and say so with "
                "+model.extra.repeat_penalty=1."
            )
        text, finish = reply.answer(request)
        room = min(limit, model.memory.first_limit)
        ran_out = finish != "stop" and reply.met_limit and 0 < reply.tokens_out < room - 1
        if ran_out and self.host.server.ends_at_context:
            raise UserError(
                f"A prompt leaves {model.name} room for only {reply.tokens_out} of the {room} "
                f"tokens that an answer may take. {WINDOW_ADVICE}"
            )
        completion = Completion(
            text=text,
            finish=finish,
            tokens_prompt=reply.tokens_in,
            tokens_cached=reply.tokens_cached,
            tokens_generated=reply.tokens_billed,
            tokens_computed=reply.tokens_in + reply.tokens_billed,
            served_by=self._served_by(reply),
            sampled=self.host.server.dialect.temperature(sent) != 0,
        )
        is_marked = finish == "refused" or reply.reasoning or reply.tokens_reasoned
        may_be_thinking = reply.met_limit and not is_marked and is_untagged(text)
        return Draft(completion, reply.reasoning, may_be_thinking)

    def _require_read_as_sent(self, request: Request, reported: int, sent: Request) -> None:
        memory, counted = self.model.memory, self.counted.get(request)
        is_trusted = self.host.server.is_known and not self.host.server.routes
        with self._probing:  # one reply's probe may answer for the others
            if not memory.is_unwrapped and may_be_wrapped(sent, reported, counted, is_trusted):
                self._check.require_unwrapped(reported)
                memory.is_unwrapped = True
            self._check.require_whole(sent, reported, counted)

    def _score(self, request: Request) -> Completion:
        prompt, target = request.prompt, request.target or ""
        reply, tokens = self._echo(prompt + target)
        self._require_read_as_sent(request, len(tokens), Request(prompt + target))
        values = echo.target_logprobs(prompt, target, tokens, lambda text: self._echo(text)[1])
        return Completion(
            text="",
            logprob=sum(values),
            tokens_prompt=len(tokens) - len(values),
            tokens_cached=min(reply.tokens_cached, len(tokens) - len(values)),
            tokens_target=len(values),
            tokens_computed=len(tokens) + reply.tokens_out,
            served_by=self._served_by(reply),
        )

    def _echo(self, text: str) -> tuple[Reply, list[echo.Token]]:
        # SGLang takes neither `logprobs` nor `max_tokens` as 0.
        body: Body = {"model": self.model.name, "prompt": text, "echo": True}
        body |= {"logprobs": 1, "max_tokens": 1, "temperature": 0}
        reply, _ = self._post(Request(text), self.model.access.parameters | body)
        if not (tokens := echo.echoed_tokens(reply)):
            raise self._no_echo()
        return reply, tokens

    def _no_echo(self, detail: str = "") -> NoLogprob:
        return NoLogprob(
            f"{self.model.access.shown} gives no log-probabilities of a prompt for "
            f"{self.model.name}. They need model.api=completions and a server with `echo`, such as "
            f"vLLM or SGLang. Set logprob=false, and task.method=generate for a choice.{detail}"
        )

    def _body(self, request: Request, limit: int) -> Body:
        model, server = self.model, self.host.server
        body: Body = {"model": model.name, "temperature": 0, **server.neutral}
        body |= (server.unfiltered if model.temperature else {}) | model.sampling
        if model.is_chat():
            # No `stop`: it would end the answer at a leading blank line, or inside the reasoning.
            messages = [message._asdict() for message in request.messages]
            body |= {"messages": messages, server.chat_limit: limit, **server.chat_parameters}
        else:
            stop = list(request.stop[:_MOST_STOPS]) or None
            body |= {"prompt": request.prompt, "max_tokens": limit, "stop": stop}
        body |= model.access.parameters
        return _with_own_seed(body, request) if model.is_sampling() else body

    def _count(self, request: Request) -> int:
        for limit in (1, self.model.max_new_tokens):  # some servers refuse so low a limit
            with suppress(RejectedError, TooLongError):
                return self._post(request, self._body(request, limit))[0].tokens_in
        return 0  # a server that refuses a longer prompt has not cut this one

    def _post(self, request: Request, body: Body, room: int = 0) -> tuple[Reply, Body]:
        session, usual = self.session, max(self.model.memory.first_limit, _TOKENS_IN_TIME)
        if room > usual:
            session = replace(session, seconds=session.seconds * room / usual)
        length = self.counted.get(request) or estimate_tokens(request)
        return Poster(self.model, session, self.host, length).post(body)

    def _served_by(self, reply: Reply) -> str | None:
        host, served, access = self.host, self.host.served, self.model.access
        self.model.memory.has_answered = True
        named = reply.model and access.hide(reply.model)
        if provider := reply.provider_name:
            return str(Served(named or host.asked, access.hide(provider)))
        if served is None:
            return named
        if named in (None, host.asked) or is_same_name(named or "", served.name):
            return str(served)
        if host.server.may_swap_model:
            raise ModelError(
                f"{access.shown} answered with {access.quote(named or '')} in place of "
                f"{served.name}. Load that model again, or give the other its own model.name."
            )
        # The name that it lists may be an alias too, and stay when the snapshot behind it moves.
        return str(served if host.server.is_known else replace(served, weights=named or ""))


def _with_own_seed(body: Body, request: Request) -> Body:
    """Under the user's one `seed`, repeats would be equal, and prompts would share their luck."""
    if isinstance(body.get("options"), dict):  # Ollama's
        body = body | {"options": _with_own_seed(body["options"], request)}
    if not isinstance(seed := body.get("seed"), int):
        return body
    own = generator(seed, request.sample, request.prompt, request.messages)
    return body | {"seed": own.getrandbits(31)}
