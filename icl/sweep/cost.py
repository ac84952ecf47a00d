"""What requests will cost, less what is cached and what earlier jobs of the sweep will answer."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import astuple, dataclass, field
from pathlib import Path
from typing import TypeVar

from icl.cells.answering import Answerer
from icl.cells.job import Assignment, Job, split_into_blocks
from icl.errors import require
from icl.hashing import fingerprint
from icl.prompting.builder import Prompt
from icl.storage.cache import PredictionCache
from icl.storage.records import Record
from icl.storage.spending import amounts_spent, note_spent

Item = TypeVar("Item")

_RUN = 5  # questions in a row, or a passage's, that are sampled together
_FEWEST_RUNS = 6


@dataclass(frozen=True)
class Cost:
    prompts: float = 0
    requests: float = 0  # the distinct prompts that have no answer yet
    tokens_prompt: float = 0
    tokens_distinct: float = 0
    tokens_generated: float = 0  # at most
    money: float = 0.0  # at most

    def __add__(self, other: "Cost") -> "Cost":
        return Cost(*(a + b for a, b in zip(astuple(self), astuple(other), strict=True)))

    def __mul__(self, factor: float) -> "Cost":
        return Cost(*(factor * value for value in astuple(self)))


@dataclass
class Ledger:
    """`counted` holds the cache keys of the requests that the sweep already pays for."""

    may_ask_servers: bool = False
    counted: set[str] = field(default_factory=set)

    def quote(self, job: Job, lots: Iterable[Sequence[Prompt]]) -> tuple[Cost, set[str]]:
        """The cost of the prompts, and the keys to add to `counted` if they are run."""
        model, total, keys = job.settings.model, Cost(), set[str]()
        with PredictionCache(job.settings.cache_dir) as cache:
            answerer = Answerer.of_job(job, cache)
            for lot in lots:
                asked = [request for prompt in lot for request in prompt.requests]
                by_key = {answerer.key(request): request for request in asked}
                cached = answerer.cached(by_key, self.may_ask_servers).keys()
                new = by_key.keys() - cached - self.counted - keys
                keys |= new
                requests = [by_key[key] for key in sorted(new)]
                read = sum(model.prompt_tokens(requests))
                # A server writes one token even where only a likelihood is asked for.
                written = sum(model.max_new_tokens if r.generate else 1 for r in requests)
                money = model.price(read, written) or 0.0
                distinct = model.distinct_tokens(requests)
                total += Cost(len(asked), len(new), read, distinct, written, money)
        return total, keys if job.settings.cache_dir else set()  # else cells may share nothing


def estimate(
    assignment: Assignment, share: float, ledger: Ledger, most_seeds: int | None = None
) -> Cost:
    """Exact for a share of 1. Else from some of the blocks, or some passages of each seed."""
    job, seeds = assignment
    if job.questions_per_seed:
        most_seeds = most_seeds or max(round(share * len(seeds)), 2)
    some, total = Assignment(job, _spread(seeds, most_seeds or len(seeds))), len(job.questions)
    count = max(math.ceil(share * total / _RUN), _FEWEST_RUNS)
    runs = [] if job.questions_per_seed else split_into_blocks(job.questions, _RUN)
    if count >= len(runs):
        cost, keys = ledger.quote(job, (lot for seed in some.seeds for lot in job.prompts(seed)))
    else:
        chosen = _spread(runs, count)
        questions, last = [question for run in chosen for question in run], chosen[-1]
        # A seed's demonstrations are computed once, so one run alone costs more than each other.
        alone, _ = ledger.quote(job, (job.prompts_for(last, seed) for seed in some.seeds))
        cost, keys = ledger.quote(job, (job.prompts_for(questions, seed) for seed in some.seeds))
        cost = alone + (cost + alone * -1) * ((total - len(last)) / (len(questions) - len(last)))
    ledger.counted |= keys
    return cost * (assignment.size / max(some.size, 1))


def _spread(items: Sequence[Item], count: int) -> tuple[Item, ...]:
    """Evenly, since a study that has grown has its first questions and seeds in the cache."""
    count = min(count, len(items))
    return tuple(items[(2 * n + 1) * len(items) // (2 * count)] for n in range(count))


@dataclass
class Admission:
    admitted: list[Assignment] = field(default_factory=list)
    refused: list[Assignment] = field(default_factory=list)
    money: float = 0.0  # the worst case of those admitted
    money_refused: float = 0.0


def admit(wanted: Sequence[Assignment], cap: float, in_parallel: bool) -> Admission:
    """Admit, in order, the assignments whose worst case fits what is left of the cap."""
    ledger, result = Ledger(may_ask_servers=True), Admission()
    for assignment in wanted:
        job, model = assignment.job, assignment.job.settings.model
        require(
            model.price(0, 0) is not None,
            f"max_cost needs the prices of {model.name}: set model.price_in and model.price_out.",
        )
        lots = (lot for seed in assignment.seeds for lot in job.prompts(seed))
        cost, keys = ledger.quote(job, lots if is_priced(job) else ())
        if cost.money and result.money + cost.money > cap:
            result.refused.append(assignment)
            result.money_refused += cost.money
        else:
            result.admitted.append(assignment)
            result.money += cost.money
            if not in_parallel:  # jobs that run at once may each pay for a prompt that they share
                ledger.counted |= keys
    return result


def is_priced(job: Job) -> bool:
    return bool(job.settings.model.price(1, 1))


def count_earlier_spend(output_dir: Path, jobs: Sequence[Job], records: Sequence[Record]) -> None:
    """A study that kept no account has its records' tokens to go by."""
    if amounts_spent(output_dir):
        return
    models = {fingerprint(job.model_identity): job.settings.model for job in jobs}
    amount = 0.0
    for record in records:
        totals, model = record.totals, models.get(fingerprint(record.about.model_identity))
        if model and (tokens := totals.tokens_prompt + totals.tokens_generated):
            not_cached = min(totals.tokens_computed / tokens, 1.0)
            amount += not_cached * (model.price(totals.tokens_prompt, totals.tokens_generated) or 0)
    if amount:
        note_spent(output_dir, "earlier", amount)
