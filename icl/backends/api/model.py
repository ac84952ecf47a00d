"""The settings of `model=openai`, and what a backend has learnt of its model and server."""

import logging
import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal, NamedTuple

from icl.backends.api.access import KEY_ADVICE, OPENAI_URL, Access
from icl.backends.api.prompt_check import estimate_tokens
from icl.backends.api.servers import Host
from icl.backends.base import SamplingBackend
from icl.errors import UserError, require
from icl.tasks.replies.extraction import closes_unopened_reasoning
from icl.types import Completion, Prices, Request

log = logging.getLogger(__name__)

# These would change the question, the reply's layout or the token limit that costs rest on.
_RESERVED = {"model", "prompt", "messages", "stream", "echo", "n"}
_RESERVED |= {"max_tokens", "max_completion_tokens"}


class Draft(NamedTuple):
    """A reply, before it is known whether its text is thinking."""

    completion: Completion
    reasoning: str = ""  # what the server set apart as such
    may_be_thinking: bool = False  # it met the limit, and nothing marks any reasoning


@dataclass
class Memory:
    """It holds only plain values, so that it can travel to a worker with its backend."""

    subject: str = ""  # the model that it is about
    first_limit: int = 0  # `max_new_tokens`, before a copy of the backend was given more room
    host: Host | None = None
    has_looked: bool = False
    has_answered: bool = False
    echoes: bool = False
    is_unwrapped: bool = False  # the server puts no template around a completion
    owed: float = 0  # for probes that were sent before there was a purse
    rejected: set[str] = field(default_factory=set)  # the parameters that the server does not take

    names_providers: bool = False  # its replies do, so it routes as OpenRouter does
    provider: str | None = None  # the one to keep to

    has_written: bool = False  # some chat reply got as far as an answer
    silent: set[Request] = field(default_factory=set)  # those that did not, with more room either
    thinks_untagged: bool = False  # its chat template opens the thinking
    probes: int = 0
    can_probe_cache: bool = True
    spare: dict[tuple[Request, int], Draft] = field(default_factory=dict)  # by request and room

    _said: dict[str, object] = field(default_factory=dict)

    def learn_from(self, chat_reply: Completion) -> None:
        if closes_unopened_reasoning(chat_reply.text):
            self.thinks_untagged = True
        if chat_reply.finish in ("stop", "length"):
            self.has_written = True

    def warn(self, message: str) -> None:
        """Once for each message, even where threads race."""
        mine = object()
        if self._said.setdefault(message, mine) is mine:
            log.warning("%s", message)


@dataclass(frozen=True, kw_only=True)
class Model(SamplingBackend):
    """All that needs no server. conf/model/openai.yaml explains the fields."""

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
    price_cached: float | None = field(default=None, compare=False)
    # No setting. It is a field so that a copy with another token limit shares it.
    _memory: Memory = field(default_factory=Memory, compare=False, repr=False)

    def __post_init__(self) -> None:
        said = repr(self).replace(repr(self.extra), repr(self.access.parameters))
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
        require(
            self.price_cached is None or (bool(prices) and 0 <= self.price_cached <= prices[0]),
            "model.price_cached must be from 0 to model.price_in, which has to be set too.",
        )
        reserved = ", ".join(sorted(_RESERVED & self.extra.keys()))
        require(
            not reserved,
            f"model.extra may not set {reserved}. See model.name and model.max_new_tokens.",
        )
        for name in self.sampling.keys() & self._extra_options.keys():
            raise UserError(f"model.{name} is set in model.extra too. Keep only model.{name}.")
        subject = repr((self.access.url, self.name, self.api, self.revision, self.extra))
        if self._memory.subject != subject:
            object.__setattr__(self, "_memory", Memory(subject, self.max_new_tokens))

    @cached_property
    def access(self) -> Access:
        url = self.base_url or os.environ.get("OPENAI_BASE_URL") or OPENAI_URL
        return Access(url.strip().rstrip("/"), self.api_key_env, self.extra)

    @property
    def memory(self) -> Memory:
        return self._memory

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

    def check(self) -> None:
        self.access.check_extra()
        self.access.key()

    def describe_access(self) -> str:
        return f"{self.name}: {self.access.describe()}"

    def is_chat(self) -> bool:
        return self.api == "chat"

    def is_sampling(self) -> bool:
        """A null temperature in `extra` leaves it to the server, whose default is to sample."""
        return super().is_sampling() or self._extra_options.get("temperature", 0) != 0

    @property
    def sampling(self) -> dict[str, float]:
        """The user's own choices, which no request may go without."""
        chosen = {"temperature": self.temperature} if self.temperature else {}
        return chosen | ({"top_p": self.top_p} if self.top_p < 1 else {})

    @property
    def _extra_options(self) -> dict[str, Any]:
        """Ollama also takes its parameters under `options`."""
        nested = self.extra.get("options")
        return self.extra | (dict(nested) if isinstance(nested, Mapping) else {})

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
            max(written + self.max_new_tokens if written else 0, scored + 1 if scored else 0)
            for written, scored in self._lengths_sent(requests)
        ]

    def price(self, tokens_in: int, tokens_out: int, tokens_cached: int = 0) -> float | None:
        if self.price_in is None or self.price_out is None:
            return None
        prices = Prices(self.price_in, self.price_out, self.price_cached)
        return prices.of(tokens_in, tokens_out, tokens_cached)

    def guess_pace(self) -> float:
        """Made without asking the server."""
        return 1 / self.concurrency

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
