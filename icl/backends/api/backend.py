"""The settings of `model=openai`."""

import os
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal

from icl.backends.api import extra
from icl.backends.api.access import KEY_ADVICE, OPENAI_URL, Access
from icl.backends.api.faults import UnansweredError
from icl.backends.api.memory import Memory
from icl.backends.api.servers import Host, Program, Served, is_same_name
from icl.backends.api.thinking import PROBES, is_untagged, trial_first
from icl.backends.api.usage import estimate_tokens, plain_text
from icl.backends.base import Backend
from icl.backends.purse import Purse
from icl.credentials import hidden
from icl.errors import ModelError, UserError, require
from icl.types import Completion, Failure, Request

if TYPE_CHECKING:
    from icl.backends.api.asking import Asker
    from icl.backends.api.session import Session

# These would change the question, the reply's layout or the token limit that costs rest on.
_RESERVED = {"model", "prompt", "messages", "stream", "echo", "n"}
_RESERVED |= {"max_tokens", "max_completion_tokens"}

_SWAP_ADVICE = "To keep two models apart, give each its own model.name or model.revision."
_PENALISED_BY_DEFAULT = (Program.VLLM, Program.OLLAMA)
_LOOK_SECONDS = 10  # for a look at a server that the sweep may not need


@dataclass(frozen=True, kw_only=True)
class OpenAIBackend(Backend):
    """A model behind OpenAI's API or a compatible server. conf/model/openai.yaml has the fields."""

    stored_as = "OpenAIBackend"

    api: Literal["completions", "chat"] = "chat"
    base_url: str | None = None
    api_key_env: str | None = field(default=None, compare=False)
    revision: str | int | float | None = None
    window: int | None = None
    tokenizer: str | None = None
    extra: dict[str, Any] = field(default_factory=dict, hash=False)
    concurrency: int = field(default=8, compare=False)
    timeout: float = field(default=120, compare=False)
    retries: int = field(default=10, compare=False)
    price_in: float | None = field(default=None, compare=False)
    price_out: float | None = field(default=None, compare=False)
    # No setting. It is a field so that a copy with another token limit shares it.
    _memory: Memory = field(default_factory=Memory, compare=False, repr=False)

    def __post_init__(self) -> None:
        said = repr(self).replace(repr(self.extra), repr(self.parameters))
        require(
            not any(key in said for key in self.access.exported_keys())
            and not any(re.search("api.?key|authorization", key, re.I) for key in self.extra),
            f"A setting of the model holds an API key, and settings are recorded. {KEY_ADVICE}",
        )
        super().__post_init__()
        require(self.concurrency >= 1, "model.concurrency must be at least 1.")
        require(self.timeout > 0, "model.timeout must be above 0 seconds.")
        require(self.retries >= 0, "model.retries must be at least 0.")
        require(
            self.window is None or self.window > self.max_new_tokens,
            "model.window must be larger than model.max_new_tokens.",
        )
        prices = [price for price in (self.price_in, self.price_out) if price is not None]
        require(
            len(prices) != 1 and all(price >= 0 for price in prices),
            "Set both model.price_in and model.price_out, to 0 or more, or set neither.",
        )
        reserved = ", ".join(sorted(_RESERVED & self.extra.keys()))
        require(
            not reserved,
            f"model.extra may not set {reserved}. See model.name and model.max_new_tokens.",
        )
        subject = repr((self.access.url, self.name, self.api, self.revision, self.extra))
        if self._memory.subject != subject:
            object.__setattr__(self, "_memory", Memory(subject, self.max_new_tokens))

    @cached_property
    def access(self) -> Access:
        url = self.base_url or os.environ.get("OPENAI_BASE_URL") or OPENAI_URL
        sent = (extra.named_values(self.extra, part) for part in (extra.HEADERS, extra.QUERY))
        return Access(url.strip().rstrip("/"), self.api_key_env, *sent)

    @cached_property
    def parameters(self) -> dict[str, Any]:
        return extra.parameters(self.extra)

    @property
    def memory(self) -> Memory:
        return self._memory

    def complete(
        self, requests: Sequence[Request]
    ) -> Iterator[tuple[Request, Completion | Failure]]:
        return self._ask(requests, Purse())

    def complete_within(
        self, requests: Sequence[Request], purse: Purse
    ) -> Iterator[tuple[Request, Completion | Failure]]:
        if type(self).complete is not OpenAIBackend.complete:  # a subclass has its own way to ask
            return super().complete_within(requests, purse)
        return self._ask(requests, purse)

    def _ask(
        self, requests: Sequence[Request], purse: Purse
    ) -> Iterator[tuple[Request, Completion | Failure]]:
        if not requests:
            return
        from icl.backends.api.asking import Asker, find_host

        counted = {}
        if self.tokenizer is not None:
            plain = [Request(plain_text(request)) for request in requests]
            counted = dict(zip(requests, self._lengths(plain), strict=True))
        if self.memory.owed:
            with purse.paying(self.memory.owed):
                self.memory.owed = 0
        with self._session(self.timeout, self.retries, purse) as session:
            host = find_host(session, self.name)
            self._require_unchanged(host)
            asker = Asker(self, session, host, counted)
            if any(request.target is not None for request in requests):
                asker.require_echo()
            # Sorted, prompts that begin alike arrive together, while the server has that cached.
            in_order = sorted(requests, key=lambda request: request.prompt)
            if self.is_chat() and not self.memory.has_written:
                in_order = trial_first(in_order)
            yield from session.ask_all(asker.answer, in_order, self.concurrency)

    def settings(self) -> dict[str, Any]:
        revision = None if self.revision is None else str(self.revision)
        return super().settings() | {"base_url": self.access.url, "revision": revision}

    def identity(self) -> dict[str, Any]:
        identity = super().identity()
        del identity["window"], identity["tokenizer"]  # they choose the prompt, not its answer
        return identity

    def has_moved_from(self, stored: Mapping[str, Any]) -> bool:
        moved = {**stored, "base_url": self.access.url}
        return self.is_same_model(moved) and not self.is_same_model(stored)

    def can_reuse(self, request: Request, cached: Completion, stored: Mapping[str, Any]) -> bool:
        host = self._host()
        if host and host.serves_other_than(cached.served_by, self._is_elsewhere(stored)):
            self.memory.warn(
                f"The cached answers of {self.name} came from {cached.served_by}, but "
                f"{self.access.shown} serves {host.served}. They are asked again. {_SWAP_ADVICE}"
            )
            return False
        # Answers without a time are from a release that did not look for these faults.
        is_unchecked = not cached.answered_at
        if is_unchecked and cached.served_by and self.why_out_of_date(cached.served_by):
            return False
        if not super().can_reuse(request, cached, stored) or self._is_other_provider(cached):
            return False
        if request.messages:
            if self._is_cut_thinking(request, cached, may_probe=is_unchecked):
                return False
            self.memory.learn_from(cached)
        return True

    def why_out_of_date(self, served_by: str) -> str | None:
        """Why answers that an earlier release recorded under this name are wrong, if they are."""
        host = self._host()
        if host is None or not Served.parse(served_by).is_bare:
            return None
        if host.program is Program.OPENROUTER:
            return "OpenRouter was free to drop parameters and to change the provider"
        if host.program in _PENALISED_BY_DEFAULT and host.served and not host.served.is_bare:
            return "it was asked with the server's own repetition penalty"
        return None

    def check_records(
        self, served_by: Collection[str], stored: Mapping[str, Any], has_work: bool
    ) -> None:
        host = self._host() if served_by else None
        if host is None or host.served is None:
            providers = {Served.parse(name).weights for name in served_by} - {""}
            if len(providers) == 1:
                self.memory.provider = providers.pop()
            return
        for name in sorted(served_by):
            then = Served.parse(name)
            # The server has gone on to another model, and this one is finished under its own name.
            is_done_with = is_same_name(then.name, self.name) and not has_work
            is_done_with &= not is_same_name(host.served.name, self.name)
            if host.serves_other_than(name, self._is_elsewhere(stored)):
                swap = (
                    f"The study's answers of {self.name} came from {name}, but {self.access.shown} "
                    f"serves {host.served}."
                )
                require(is_done_with, f"{swap} Serve the first again to go on. {_SWAP_ADVICE}")
                self.memory.warn(f"{swap} They stand, and nothing is asked. {_SWAP_ADVICE}")

    def check_logprob(self) -> None:
        if host := self._host():
            with self._on_credit(host, self.retries) as asker:
                asker.require_echo()

    def check(self) -> None:
        extra.check(self.extra)
        self.access.key()

    def describe_access(self) -> str:
        return f"{self.name}: {self.access.describe()}"

    def is_chat(self) -> bool:
        return self.api == "chat"

    def gives_logprob(self) -> bool:
        """Whether to try. Only `check_logprob` finds out whether the server can."""
        return not (self.is_chat() or self.access.is_openai)

    def context_window(self) -> int | None:
        if self.window is not None and self.tokenizer is None:
            self.memory.warn(
                f"Token counts for {self.name} are a cautious estimate, so more demonstrations may "
                "be dropped than model.window requires. Set model.tokenizer for exact counts."
            )
        return self.window

    def prompt_tokens(self, requests: Sequence[Request]) -> list[int]:
        """All that is sent: a prompt that is both answered and scored goes out twice."""
        return [written + scored for written, scored in self._lengths_sent(requests)]

    def window_needed(self, requests: Sequence[Request]) -> list[int]:
        return [
            max(written and written + self.max_new_tokens, scored and scored + 1)
            for written, scored in self._lengths_sent(requests)
        ]

    def price(self, tokens_in: int, tokens_out: int) -> float | None:
        if self.price_in is None or self.price_out is None:
            return None
        return (tokens_in * self.price_in + tokens_out * self.price_out) / 1e6

    def rough_seconds(self, requests: int, tokens: int) -> float:
        """A guess, made without asking the server: each request takes a second."""
        return requests / self.concurrency

    def _lengths_sent(self, requests: Sequence[Request]) -> list[tuple[int, int]]:
        """The tokens sent to get each request's text, and to score its target; 0 if not wanted."""
        written = iter(self._lengths([request for request in requests if request.generate]))
        joined = [Request(r.prompt + r.target) for r in requests if r.target is not None]
        scored = iter(self._lengths(joined))
        return [
            (next(written) if r.generate else 0, 0 if r.target is None else next(scored))
            for r in requests
        ]

    def _lengths(self, requests: Sequence[Request]) -> list[int]:
        if self.tokenizer is None:
            return [estimate_tokens(request) for request in requests]
        from icl.backends.hf.tokens import load_tokens

        return [len(tokens) for tokens in load_tokens(self.tokenizer).encode(requests)]

    @contextmanager
    def _session(self, seconds: float, retries: int, purse: Purse) -> Iterator["Session"]:
        from icl.backends.api.connection import connect
        from icl.backends.api.session import Session

        extra.check(self.extra)
        with connect(self.access, self.max_new_tokens) as client:
            yield Session(self.access, client, seconds, retries, purse)

    @contextmanager
    def _on_credit(self, host: Host, retries: int) -> Iterator["Asker"]:
        """For a probe while the sweep is planned. The next purse pays for it."""
        from icl.backends.api.asking import Asker

        with self._session(self.timeout, retries, purse := Purse()) as session:
            try:
                yield Asker(self, session, host)
            finally:
                self.memory.owed += purse.spent

    def _is_cut_thinking(self, request: Request, cached: Completion, may_probe: bool) -> bool:
        """Whether a cached answer is only the first line of thinking that had no opening tag."""
        memory = self.memory
        if not is_untagged(cached.text) or cached.finish == "refused":
            return False
        if cached.finish == "reasoning":
            memory.thinks_untagged = True
            return False
        if cached.finish == "stop" and cached.tokens_generated < self.max_new_tokens:
            return False
        is_open = not memory.thinks_untagged and memory.probes < PROBES
        if may_probe and is_open and memory.can_probe_cache and (host := self._host()):
            memory.can_probe_cache = False  # it stays so if the probe fails
            with suppress(UserError, UnansweredError), self._on_credit(host, retries=0) as asker:
                asker.thinking.was_thinking(request, cached.text)
                memory.can_probe_cache = True
        return memory.thinks_untagged

    def _is_other_provider(self, cached: Completion) -> bool:
        """The first provider that is met, in the study or the cache, is kept to."""
        host, provider = self._host(), Served.parse(cached.served_by or "").weights
        if not (provider and host) or host.served:
            return False
        self.memory.provider = self.memory.provider or provider
        return provider != self.memory.provider

    def _host(self) -> Host | None:
        """What the server says of itself, asked once. None if it is not there."""
        if not (self.memory.has_looked or self.access.is_openai):
            from icl.backends.api.asking import find_host

            self.memory.has_looked = True
            with suppress(UserError), self._session(_LOOK_SECONDS, 0, Purse()) as session:
                self.memory.host = find_host(session, self.name)
        return self.memory.host

    def _require_unchanged(self, host: Host) -> None:
        before = self.memory.host and self.memory.host.served
        if before and host.serves_other_than(str(before)):
            raise ModelError(
                f"{self.access.shown} served {before} when the sweep began, but serves "
                f"{host.served}. Serve the first again to go on. {_SWAP_ADVICE}"
            )
        self.memory.host, self.memory.has_looked = host, True

    def _is_elsewhere(self, stored: Mapping[str, Any]) -> bool:
        return hidden(stored.get("base_url"), "base_url") != self.access.shown
