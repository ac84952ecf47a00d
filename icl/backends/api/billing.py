"""What one attempt at a request costs."""

from collections.abc import Callable
from dataclasses import dataclass

from pydantic import BaseModel, ValidationError


class _Details(BaseModel):
    reasoning_tokens: int | None = None


class _CostDetails(BaseModel):
    upstream_inference_cost: float | None = None


class Usage(BaseModel):
    """The counts that a server reports with a reply."""

    prompt_tokens: int | None = None
    completion_tokens: int | None = None
    total_tokens: int | None = None
    completion_tokens_details: _Details | None = None
    cost: object = None  # this and the next two are OpenRouter's
    is_byok: bool | None = None
    cost_details: _CostDetails | None = None

    @property
    def tokens_reasoned(self) -> int:
        return (self.completion_tokens_details or _Details()).reasoning_tokens or 0

    @property
    def tokens_beside(self) -> int:
        """Reasoning that `completion_tokens` leaves out. Gemini shows it only in the total."""
        written, reasoned = self.completion_tokens or 0, self.tokens_reasoned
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
        upstream = self.is_byok and (self.cost_details or _CostDetails()).upstream_inference_cost
        return (self.cost if isinstance(self.cost, int | float) else 0) + (upstream or 0)


class _Counted(BaseModel):
    usage: Usage | None = None
    prompt_eval_count: int | None = None  # this and the next are Ollama's
    eval_count: int | None = None


@dataclass(frozen=True)
class Charge:
    """The prices, and the most tokens that a request should be billed for."""

    price: Callable[[int, int], float | None]
    tokens_in: int
    tokens_out: int

    @property
    def worst(self) -> float:
        return self.price(self.tokens_in, self.tokens_out) or 0.0

    def reported_in(self, reply: str) -> float | None:
        """None if the reply reports nothing. A count that it lacks is taken at its worst."""
        usage = _usage_in(reply)
        if not (usage.prompt_tokens or usage.tokens_billed or usage.money):
            return None
        is_stated = usage.completion_tokens is not None or usage.tokens_billed
        written = usage.tokens_billed if is_stated else self.tokens_out
        priced = self.price(usage.prompt_tokens or self.tokens_in, written) or 0.0
        # The user's prices may be too low, and the server's sum may be in a larger currency.
        return max(priced, usage.money)


def _usage_in(reply: str) -> Usage:
    try:
        own = _Counted.model_validate_json(reply)
    except ValidationError:
        return Usage()
    return own.usage or Usage(prompt_tokens=own.prompt_eval_count, completion_tokens=own.eval_count)
