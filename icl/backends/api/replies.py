"""The body of a successful reply: its answer, how that ended, and what it cost."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeVar

from pydantic import AliasPath, BaseModel, Field, ValidationError

from icl.backends.api.faults import UnansweredError
from icl.tasks.replies.extraction import is_complete, spent_on_reasoning
from icl.types import Finish, Request

# Gemini adds its reason, as in "content_filter: RECITATION", and gateways pass on its own words.
_FILTERED = re.compile(r"content_filter|safety|recitation|prohibited|blocklist|spii|refusal", re.I)
_AT_LIMIT = re.compile(r"(model_)?length|max_tokens", re.I)


def _within(*path: str) -> Any:
    return Field(None, validation_alias=AliasPath(*path))


class Usage(BaseModel):
    """The counts that a server reports with a reply."""

    prompt_tokens: int | None = None
    completion_tokens: int | None = None
    total_tokens: int | None = None
    reasoned: int | None = _within("completion_tokens_details", "reasoning_tokens")
    cached: int | None = _within("prompt_tokens_details", "cached_tokens")
    prompt_cache_hit_tokens: int | None = None  # DeepSeek's name for the same
    cost: object = None  # this and the next two are OpenRouter's
    is_byok: bool | None = None
    upstream_cost: float | None = _within("cost_details", "upstream_inference_cost")

    @property
    def tokens_cached(self) -> int:
        """They are a part of `prompt_tokens`."""
        return min(self.cached or self.prompt_cache_hit_tokens or 0, self.prompt_tokens or 0)

    @property
    def tokens_beside(self) -> int:
        """Reasoning that `completion_tokens` leaves out. Gemini shows it only in the total."""
        written, reasoned = self.completion_tokens or 0, self.reasoned or 0
        read = self.prompt_tokens
        rest = (self.total_tokens or 0) - read - written if read else 0
        return max(rest, reasoned if reasoned > written else 0)

    @property
    def tokens_billed(self) -> int:
        """All that was generated, reasoning included."""
        return (self.completion_tokens or 0) + self.tokens_beside

    @property
    def money(self) -> float:
        """With the user's own key for a provider, OpenRouter's `cost` is only its fee."""
        upstream = self.upstream_cost if self.is_byok else 0
        return (self.cost if isinstance(self.cost, int | float) else 0) + (upstream or 0)


class _Message(BaseModel):
    content: str | None = None
    refusal: str | None = None
    reasoning_content: object = None  # servers differ on this field's name
    reasoning: object = None
    thinking: object = None


class Logprobs(BaseModel):
    tokens: list[str] | None = None
    token_logprobs: list[float | None] | None = None


class _Choice(BaseModel):
    text: str | None = None
    message: _Message | None = None
    finish_reason: str | None = None
    logprobs: Logprobs | None = None


class Reply(BaseModel):
    """A count that the server does not give is 0."""

    choices: list[_Choice] = Field(min_length=1)
    model: str | None = None
    provider: object = None  # OpenRouter
    system_fingerprint: str | None = None
    usage: Usage | None = None

    @property
    def tokens_in(self) -> int:
        return (self.usage and self.usage.prompt_tokens) or 0

    @property
    def tokens_cached(self) -> int:
        return (self.usage or Usage()).tokens_cached

    @property
    def tokens_out(self) -> int:
        return (self.usage and self.usage.completion_tokens) or 0

    @property
    def tokens_billed(self) -> int:
        return (self.usage or Usage()).tokens_billed

    @property
    def tokens_reasoned(self) -> int:
        usage = self.usage or Usage()
        return usage.reasoned or (usage.tokens_beside if self.met_limit else 0)

    @property
    def reasoning(self) -> str:
        """What the server has set apart from the text."""
        message = self.choices[0].message or _Message()
        return str(message.reasoning_content or message.reasoning or message.thinking or "")

    @property
    def provider_name(self) -> str | None:
        return self.provider if isinstance(self.provider, str) else None

    def answer(self, request: Request) -> tuple[str, Finish]:
        choice = self.choices[0]
        message, reason = choice.message or _Message(), choice.finish_reason or ""
        written = message.content if choice.message else choice.text
        text = written or ""
        if message.refusal or _FILTERED.match(reason):
            return text or message.refusal or "", "refused"
        reasoned_apart = self.reasoning or self.tokens_reasoned
        if spent_on_reasoning(text, request) or (reasoned_apart and not text.strip()):
            return text, "reasoning"
        if written is None:
            raise UnansweredError("The reply's text is null or missing.")
        # A limit that comes after the answer's end cuts nothing off.
        is_cut = _AT_LIMIT.match(reason) and not is_complete(text, request)
        return text, "length" if is_cut else "stop"

    @property
    def met_limit(self) -> bool:
        return bool(_AT_LIMIT.match(self.choices[0].finish_reason or ""))


class _Counted(BaseModel):
    """The counts of any reply, also of one that holds no answer."""

    usage: Usage | None = None
    prompt_eval_count: int | None = None  # this and the next are Ollama's
    eval_count: int | None = None

    @property
    def counts(self) -> Usage:
        ollamas = Usage(prompt_tokens=self.prompt_eval_count, completion_tokens=self.eval_count)
        return self.usage or ollamas


class _OllamaReply(_Counted):
    done_reason: str
    response: str | None = None
    message: _Message | None = None


Layout = TypeVar("Layout", bound=BaseModel)


def read_ollama_reply(body: str) -> Reply:
    own = read_as(_OllamaReply, body)
    choice = _Choice(text=own.response, message=own.message, finish_reason=own.done_reason)
    return Reply(choices=[choice], usage=own.counts)


def read_as(layout: type[Layout], body: str) -> Layout:
    try:
        return layout.model_validate_json(body)
    except ValidationError as error:
        is_json = error.errors()[0]["type"] != "json_invalid"
        problem = "holds no answer" if is_json else "is not JSON"
        raise UnansweredError(f"The reply {problem}: {body}") from None


def read_or_empty(layout: type[Layout], body: str) -> Layout:
    try:
        return layout.model_validate_json(body)
    except ValidationError:
        return layout()


@dataclass(frozen=True)
class Charge:
    """The prices, and the most tokens that a request should be billed for."""

    price: Callable[[int, int, int], float | None]  # of tokens read, written and cached
    tokens_in: int
    tokens_out: int

    @property
    def worst(self) -> float:
        return self.price(self.tokens_in, self.tokens_out, 0) or 0.0

    def reported_in(self, reply: str) -> float | None:
        """None if the reply reports nothing. A count that it lacks is taken at its worst."""
        usage = read_or_empty(_Counted, reply).counts
        if not (usage.prompt_tokens or usage.tokens_billed or usage.money):
            return None
        is_stated = usage.completion_tokens is not None or usage.tokens_billed
        written = usage.tokens_billed if is_stated else self.tokens_out
        read = usage.prompt_tokens or self.tokens_in
        priced = self.price(read, written, usage.tokens_cached) or 0.0
        # The user's prices may be too low, and the server's sum may be in a larger currency.
        return max(priced, usage.money)
