"""The settings of `model=openai`."""

import logging
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache, cached_property
from typing import Any, Literal

from icl.backends.api.access import KEY_ADVICE, OPENAI_URL, Access
from icl.backends.base import Backend
from icl.errors import require
from icl.types import Completion, Failure, Request

# These would change the question, the reply's layout or the token limit that costs rest on.
_RESERVED = {"model", "prompt", "messages", "stream", "echo", "n"}
_RESERVED |= {"max_tokens", "max_completion_tokens"}

log = logging.getLogger(__name__)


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

    def __post_init__(self) -> None:
        require(
            not any(secret in repr(self) for secret in self.access.secrets())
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

    @cached_property
    def access(self) -> Access:
        url = self.base_url or os.environ.get("OPENAI_BASE_URL") or OPENAI_URL
        return Access(url.strip().rstrip("/"), self.api_key_env)

    def complete(
        self, requests: Sequence[Request]
    ) -> Iterator[tuple[Request, Completion | Failure]]:
        from icl.backends.api.session import Session

        session = Session(self.access, self.timeout, self.retries, self.body, set(self.extra))
        # Sorted, prompts with a common beginning arrive together, while the server has it cached.
        in_order = sorted(requests, key=lambda request: request.prompt)
        return session.ask_all(in_order, self.concurrency)

    def body(self, request: Request) -> dict[str, Any]:
        """The request's parameters, before any that the model rejects are taken out."""
        body: dict[str, Any] = {"model": self.name, "temperature": 0}
        if self.is_chat():
            # No `stop`: it would end the answer at a leading blank line, or inside the reasoning.
            body["messages"] = [message._asdict() for message in request.messages]
            body["max_completion_tokens"] = self.max_new_tokens
            if self.access.is_openai:
                body["reasoning_effort"] = "none"  # else reasoning takes the whole budget
        else:
            body["prompt"] = request.prompt
            body["max_tokens"] = self.max_new_tokens
            body["stop"] = list(request.stop[:4]) or None  # the API's limit; extraction has all
        return {key: value for key, value in (body | self.extra).items() if value is not None}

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
        self.access.key()

    def is_chat(self) -> bool:
        return self.api == "chat"

    def context_window(self) -> int | None:
        if self.window is not None and self.tokenizer is None:
            _warn_of_estimate(self.name)
        return self.window

    def prompt_tokens(self, requests: Sequence[Request]) -> list[int]:
        if self.tokenizer is None:
            return [_estimate_tokens(request) for request in requests]
        from icl.backends.hf.tokens import load_tokens

        return [len(tokens) for tokens in load_tokens(self.tokenizer).encode(requests)]

    def price(self, tokens_in: int, tokens_out: int) -> float | None:
        if self.price_in is None or self.price_out is None:
            return None
        return (tokens_in * self.price_in + tokens_out * self.price_out) / 1e6


def _estimate_tokens(request: Request) -> int:
    """Meant to err high: a token for three letters or spaces, and one for any other byte."""
    text = request.prompt.encode()
    others = len(re.sub(rb"[A-Za-z ]+", b"", text))
    template = 32 + 5 * len(request.messages) if request.messages else 1
    return (len(text) - others + 2) // 3 + others + template


@cache
def _warn_of_estimate(name: str) -> None:
    log.warning(
        "Token counts for %s are a cautious estimate, so more demonstrations may be dropped than "
        "model.window requires. Set model.tokenizer for exact counts.",
        name,
    )
