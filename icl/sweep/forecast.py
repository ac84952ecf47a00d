"""How long work will take: its tokens, at the speed that this machine has shown.

A backend turns tokens into *effort*, the seconds that they would take on a nominal machine. A
model's *pace* is the seconds that this machine takes for one of those.
"""

import platform
from collections import Counter
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Self

from icl.backends.base import Backend
from icl.cells.job import Assignment, Job
from icl.hashing import fingerprint
from icl.storage.speeds import note_speeds, read_speeds
from icl.sweep.board import Status
from icl.sweep.cost import Cost, Ledger, estimate

_USUAL_LENGTH = 0.25  # of their limit, for answers of which none has been seen
_TELLING_ANSWERS = 20  # so many weigh as much as what was expected of their length
_TELLING_SECONDS = 5.0  # a shorter run shows little of a model's pace
_LEAST_LEFT = 0.1
_SEEDS_COUNTED = 3
_ENOUGH_TO_FORECAST = 0.03  # of the effort


def expected_seconds(
    model: Backend, costs: Iterable[tuple[Job | None, Cost]], speeds: Mapping[str, float]
) -> float | None:
    """None where the model has not run here, and its backend has no guess."""
    effort = 0.0
    for job, cost in costs:
        length = speeds.get(_length_key(job), _USUAL_LENGTH) if job else _USUAL_LENGTH
        effort += model.effort(cost.requests, cost.tokens_distinct, length * cost.tokens_generated)
    pace = speeds.get(_pace_key(model)) or model.guess_pace()
    return None if pace is None else pace * effort


@dataclass
class _Share:
    """One assignment's part of a round."""

    job: Job
    questions: int
    cost: Cost
    status: Status = field(default_factory=Status)

    def __post_init__(self) -> None:
        self.pace_key, self.length_key = _pace_key(self.job.settings.model), _length_key(self.job)

    @property
    def requests_left(self) -> float:
        """Those that the model will have to answer. Cached ones are ticked off before it starts."""
        if self.status.has_ended:
            return 0.0
        done = self.cost.prompts * min(self.status.done / max(self.questions, 1), 1)
        free = max(done - self.status.requests, 0)
        asked = min(self.cost.requests / max(self.cost.prompts - free, 1), 1)
        return (self.cost.prompts - done) * asked

    @property
    def limit(self) -> float:
        """The tokens that a request may write."""
        return self.cost.tokens_generated / self.cost.requests if self.cost.requests else 0.0

    @property
    def effort_done(self) -> float:
        return self.effort(self.status.requests, self.status.written) + self.status.under_way

    def effort(self, requests: float, written: float) -> float:
        read = self.cost.tokens_distinct / self.cost.requests if self.cost.requests else 0.0
        return self.job.settings.model.effort(requests, requests * read, written)


@dataclass
class Forecast:
    """Of one round. It is told of each job's status, and of the time that passes."""

    _shares: dict[int, _Share]
    _speeds: Mapping[str, float]
    _expected_paces: Mapping[str, float]
    _seconds: dict[str, float] = field(default_factory=dict)  # like the next, by model
    _effort: dict[str, float] = field(default_factory=dict)
    _unbilled: float = 0.0  # seconds since the last answer

    @classmethod
    def of(cls, assignments: Mapping[int, Assignment]) -> Self:
        """From a few prompts of each, so that the work need not wait."""
        ledger, shares = Ledger(), {}
        for number, assignment in assignments.items():
            cost = Cost()
            with suppress(Exception):  # its worker meets the same fault, and reports it
                cost = estimate(assignment, 0, ledger, _SEEDS_COUNTED)
            shares[number] = _Share(assignment.job, assignment.size, cost)
        jobs = [share.job for share in shares.values()]
        speeds = read_speeds(jobs[0].settings.cache_dir)
        models = {share.pace_key: share.job.settings.model for share in shares.values()}
        # With one model, only the pace that it shows in this round is used.
        paces = {
            key: speeds.get(key) or (len(models) > 1 and model.guess_pace()) or 1.0
            for key, model in models.items()
        }
        return cls(shares, speeds, paces)

    def update(self, statuses: Mapping[int, Status], seconds: float) -> None:
        """`seconds` have passed since the last call. Loading a model, or a queue, is no work."""
        busy = set()
        for number, status in statuses.items():
            share = self._shares[number]
            before, share.status = share.effort_done, status
            if gained := share.effort_done - before:
                self._effort[share.pace_key] = self._effort.get(share.pace_key, 0) + gained
                busy.add(share.pace_key)
        if statuses and not any(status.is_loading for status in statuses.values()):
            self._unbilled += seconds
        for key in busy:
            self._seconds[key] = self._seconds.get(key, 0) + self._unbilled / len(busy)
        if busy:
            self._unbilled = 0.0

    def progress(self) -> tuple[float, float | None]:
        """The share of the time that has passed, and the seconds left once there is a basis."""
        expected = sum(effort * self._expected_paces[key] for key, effort in self._effort.items())
        if not ((spent := sum(self._seconds.values())) and expected > 0):
            return 0.0, None
        # A model that has yet to start will differ from what is expected as the others did.
        paces = {key: pace * spent / expected for key, pace in self._expected_paces.items()}
        paces |= {
            key: self._seconds[key] / effort for key, effort in self._effort.items() if effort > 0
        }
        lengths, left = self._lengths(), 0.0
        for share in self._shares.values():
            if requests := share.requests_left:
                own, weight = share.status, _TELLING_ANSWERS
                usual = lengths[share.length_key] * share.limit
                length = (own.written + weight * usual) / (own.requests + weight)
                effort = share.effort(requests, requests * length)
                # Answers that outlast the usual length are still not done.
                left += paces[share.pace_key] * max(effort - own.under_way, _LEAST_LEFT * effort)
        passed = spent / (spent + left)
        return passed, left if passed >= _ENOUGH_TO_FORECAST else None

    def keep_speeds(self) -> None:
        paces = {
            key: seconds / self._effort[key]
            for key, seconds in self._seconds.items()
            if seconds >= _TELLING_SECONDS and self._effort[key] > 0
        }
        if paces:
            first = next(iter(self._shares.values()))
            note_speeds(first.job.settings.cache_dir, paces | self._lengths())

    def _lengths(self) -> dict[str, float]:
        """For each model and kind of question, the share of their limit that answers take."""
        requests, used = Counter[str](), dict[str, float]()
        for share in self._shares.values():
            used.setdefault(share.length_key, 0.0)
            if share.limit:
                requests[share.length_key] += share.status.requests
                used[share.length_key] += share.status.written / share.limit
        return {
            key: (total + _TELLING_ANSWERS * self._speeds.get(key, _USUAL_LENGTH))
            / (requests[key] + _TELLING_ANSWERS)
            for key, total in used.items()
        }


def _pace_key(model: Backend) -> str:
    return fingerprint(platform.node(), model.pace_settings())


def _length_key(job: Job) -> str:
    """Without demonstrations, a base model does not know where to stop."""
    settings = job.settings
    return fingerprint(job.model_identity, job.dataset.name, job.task.settings(), settings.k > 0)
