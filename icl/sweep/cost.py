"""What jobs will cost, less what is cached and what earlier jobs of the sweep will answer."""

from collections.abc import Sequence
from dataclasses import astuple, dataclass, field

from icl.prompting.builder import Prompt
from icl.storage.cache import PredictionCache, cache_key
from icl.sweep.job import Job


@dataclass(frozen=True)
class Cost:
    prompts: int = 0
    requests: int = 0  # the distinct prompts that have no answer yet
    tokens_prompt: int = 0
    tokens_distinct: int = 0
    tokens_generated: int = 0  # at most
    money: float = 0.0  # at most

    def __add__(self, other: "Cost") -> "Cost":
        return Cost(*(a + b for a, b in zip(astuple(self), astuple(other), strict=True)))


@dataclass
class Ledger:
    """`counted` holds the cache keys of the requests that the sweep already pays for."""

    counted: set[str] = field(default_factory=set)

    def quote(self, job: Job, prompts: Sequence[Prompt]) -> tuple[Cost, set[str]]:
        """The cost of the prompts, and the keys to add to `counted` if they are run."""
        model, cache_dir = job.settings.model, job.settings.cache_dir
        asked = [request for prompt in prompts for request in prompt.requests]
        by_key = {cache_key(job.model_identity, request): request for request in asked}
        with PredictionCache(cache_dir) as cache:
            new = by_key.keys() - cache.get(list(by_key)).keys() - self.counted
        requests = [by_key[key] for key in new]
        tokens_in, tokens_out = sum(model.prompt_tokens(requests)), len(new) * model.max_new_tokens
        money = model.price(tokens_in, tokens_out) or 0.0
        cost = Cost(
            len(asked), len(new), tokens_in, model.distinct_tokens(requests), tokens_out, money
        )
        return cost, new if cache_dir else set()  # without a cache, cells share nothing
