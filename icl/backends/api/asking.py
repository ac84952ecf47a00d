"""One request to one server: what is asked, and what is checked of its reply."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING

from icl.backends.api import bodies, echo
from icl.backends.api.bodies import Body
from icl.backends.api.faults import Fault, RejectedError, UnansweredError
from icl.backends.api.posting import Poster, TooLongError
from icl.backends.api.replies import Reply
from icl.backends.api.servers import Host, Program, identify, is_same_name
from icl.backends.api.session import Session
from icl.backends.api.usage import WINDOW_ADVICE, PromptCheck, estimate_tokens
from icl.errors import ModelError, NoLogprob, UserError
from icl.types import Completion, Request

if TYPE_CHECKING:
    from icl.backends.api.backend import OpenAIBackend

_CANNOT_ECHO = (Program.OPENAI, Program.LLAMA_CPP, Program.OLLAMA, Program.LM_STUDIO)
_ECHOES = (Program.VLLM, Program.SGLANG)
# These end an answer where their context ends, and give the same reason as at the token limit.
_END_AT_CONTEXT = (Program.LLAMA_CPP, Program.OLLAMA, Program.LM_STUDIO)


def find_host(session: Session, name: str) -> Host:
    def get(url: str) -> str:
        try:
            return session.send(url)
        except RejectedError:
            return ""
        except UnansweredError as error:
            raise ModelError(f"{session.access.url} does not say what it serves. {error}") from None

    return identify(session.access, name, get)


@dataclass
class Asker:
    """Its methods run in the session's threads."""

    model: "OpenAIBackend"
    session: Session
    host: Host
    counted: Mapping[Request, int] = field(default_factory=dict)  # by `model.tokenizer`

    def answer(self, request: Request) -> Completion:
        try:
            if not request.generate:
                return self._score(request)
            completion = self._generate(request)
            if request.target is None:
                return completion
            scored = self._score(request)
        except RejectedError as error:
            if error.fault is Fault.REFUSED:
                return Completion("", "refused")
            if error.fault is Fault.REASONING:
                return Completion("", "reasoning")
            raise
        computed = completion.tokens_computed + scored.tokens_computed
        return replace(completion, logprob=scored.logprob, tokens_computed=computed)

    def require_echo(self) -> None:
        """A server that we do not know is tried with a few words."""
        if self.model.is_chat() or self.host.program in _CANNOT_ECHO:
            raise self._no_echo()
        if self.host.program not in _ECHOES and not self.model.memory.echoes:
            try:
                self._echo("One, two, three")
            except RejectedError as error:
                raise self._no_echo(f" {error}") from None
            except UnansweredError as error:
                said = self.model.access.quote(str(error))
                raise ModelError(f"A first request for log-probabilities failed. {said}") from None
            self.model.memory.echoes = True

    def _generate(self, request: Request) -> Completion:
        model, limit = self.model, self.model.max_new_tokens
        reply, sent = self._post(request, self._body(request, limit))
        is_ollama_behind_proxy = reply.system_fingerprint == "fp_ollama"
        if is_ollama_behind_proxy:
            model.memory.warn(
                f"Ollama's own API (/api) cannot be reached beside {model.access.url}, so answers "
                "are greedy only if the Modelfile has PARAMETER repeat_penalty 1."
            )
        counted = self.counted.get(request)
        self._check.require_unwrapped(request, reply.tokens_in, counted, is_ollama_behind_proxy)
        self._check.require_whole(request, reply.tokens_in, counted)
        text, finish = reply.answer(request)
        ran_out = finish != "stop" and reply.met_limit and 0 < reply.tokens_out < limit - 1
        if ran_out and self.host.program in _END_AT_CONTEXT:
            raise UserError(
                f"A prompt leaves {model.name} room for only {reply.tokens_out} of the {limit} "
                f"tokens that an answer may take. {WINDOW_ADVICE}"
            )
        return Completion(
            text=text,
            finish=finish,
            tokens_prompt=reply.tokens_in,
            tokens_generated=reply.tokens_billed,
            tokens_computed=reply.tokens_in + reply.tokens_billed,
            served_by=self._served_by(reply),
            sampled=sent.get("temperature") != 0,
        )

    def _score(self, request: Request) -> Completion:
        prompt, target = request.prompt, request.target or ""
        reply, tokens = self._echo(prompt + target)
        self._check.require_whole(Request(prompt + target), len(tokens), self.counted.get(request))
        values = echo.target_logprobs(prompt, target, tokens, lambda text: self._echo(text)[1])
        return Completion(
            text="",
            logprob=sum(values),
            tokens_prompt=len(tokens) - len(values),
            tokens_target=len(values),
            tokens_computed=len(tokens) + reply.tokens_out,
            served_by=self._served_by(reply),
        )

    def _echo(self, text: str) -> tuple[Reply, list[echo.Token]]:
        reply, _ = self._post(
            Request(text), self.model.extra | bodies.echo_body(self.model.name, text)
        )
        if not (tokens := echo.echoed_tokens(reply)):
            raise self._no_echo()
        return reply, tokens

    def _no_echo(self, detail: str = "") -> NoLogprob:
        return NoLogprob(
            f"{self.model.access.url} gives no log-probabilities of a prompt for "
            f"{self.model.name}. They need model.api=completions and a server with `echo`, such as "
            f"vLLM or SGLang. Set logprob=false, and task.method=generate for a choice.{detail}"
        )

    def _body(self, request: Request, limit: int) -> Body:
        model, program = self.model, self.host.program
        ours = bodies.generation_body(program, model.name, request, model.is_chat(), limit)
        return ours | model.extra

    @cached_property
    def _check(self) -> PromptCheck:
        return PromptCheck(self.model.name, self._count)

    def _count(self, request: Request) -> int:
        try:
            return self._post(request, self._body(request, limit=1))[0].tokens_in
        except (RejectedError, TooLongError):
            return 0  # a server that refuses a longer prompt has not cut this one

    def _post(self, request: Request, body: Body) -> tuple[Reply, Body]:
        length = self.counted.get(request) or estimate_tokens(request)
        return Poster(self.model, self.session, self.host, length).post(body)

    def _served_by(self, reply: Reply) -> str | None:
        host, served = self.host, self.host.served
        self.model.memory.has_answered = True
        if served is None:
            return reply.model
        names_its_model = host.program in (Program.LLAMA_CPP, Program.LM_STUDIO)
        is_known = reply.model in (None, host.asked) or is_same_name(reply.model or "", served.name)
        if names_its_model and not is_known:
            raise ModelError(
                f"{self.model.access.url} answered with {reply.model} in place of {served.name}. "
                "Load that model again, or give the other its own model.name."
            )
        return str(served)
