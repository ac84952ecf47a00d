"""Picking: successive halving among sets of demonstrations, and one test of the winner.

The best score of a search is partly luck, so the gain is measured anew, on other questions.
"""

import math
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import islice
from typing import NamedTuple

import numpy as np
from scipy.special import fdtri

from icl.search.steps import Budget, Questions, Steps
from icl.search.yardstick import Yardstick, mean_of
from icl.stats.estimate import ALPHA, Estimate, Floats
from icl.types import Outcome

Demonstrations = tuple[str, ...]  # their ids, in order
OWN, DRAWS = "own", "draws"  # the baselines: the prompt's own examples, or a draw for each block

USUAL_BUDGET = 4000
# Each round's share of the candidates, and its questions in a search of 3,000 answers.
ROUNDS = ((1, 20), (1 / 3, 60), (1 / 8, 170), (1 / 16, 410))
MOST_CANDIDATES = 200
SECOND_OPINION = (8, 80)  # candidates and questions, before a search ends for lack of differences


class Tried(NamedTuple):
    """A candidate in the last round that it reached."""

    score: float
    questions: int
    round: int


@dataclass
class Picked:
    winner: Demonstrations = ()
    tried: dict[Demonstrations, Tried] = field(default_factory=dict)
    spread: float = math.nan  # an upper bound on the standard deviation between candidates
    is_flat: bool = False  # they differ by less than the margin
    gain: Estimate | None = None  # on the confirmation set
    scores: tuple[float, float] | None = None  # the winner's and the baseline's, there
    unknown: int = 0  # answers that only one of the two gave
    look: int = 1

    @property
    def outcome(self) -> Outcome:
        if self.gain is None:
            return Outcome.NOTHING_TO_GAIN if self.is_flat else Outcome.UNCONFIRMED
        return Outcome.CONFIRMED if self.gain.interval[0] > 0 else Outcome.UNCONFIRMED


@dataclass
class Picking:
    candidates: Iterator[Demonstrations]  # distinct, and drawn as they are needed
    search: Questions
    confirmation: Questions
    yardstick: Yardstick
    budget: Budget
    look_at: Callable[[Hashable], int] = lambda test: 1  # which look this test would be
    baseline: str = DRAWS

    def __post_init__(self) -> None:
        self._found = Picked()
        # Two prompts answer them, for at most a third of the budget.
        self.confirmation = self.confirmation.first(self.budget.most / 6)
        self._reserve = 2 * len(self.confirmation)

    def steps(self) -> Steps[Picked]:
        found, rounds = self._found, self._rounds()
        leaders = list(islice(self.candidates, rounds[0][0]))
        for number, (count, questions) in enumerate(rounds, start=1):
            leaders = leaders[:count]
            if number > 1 and (len(leaders) < 2 or not self._can_afford(leaders, questions)):
                break
            scores = yield from self._score(leaders, questions, number)
            leaders = [leaders[place] for place in _ranking(scores)]
            if number == 1:
                found.spread = spread_between(scores, ALPHA)
                if found.spread < self.yardstick.margin and (yield from self._is_flat(leaders)):
                    found.winner, found.is_flat = leaders[0], True
                    return found
        found.winner = leaders[0]
        yield from self._confirm()
        return found

    def _rounds(self) -> list[tuple[int, Questions]]:
        """A small pool has few questions to give, so more candidates are tried in their place."""
        budget = self.budget.most - self._reserve
        rounds, asked, cost = [], 0, 0.0
        for share, size in ROUNDS:
            questions = self.search.first(size * math.sqrt(budget / 3000) + 5)
            if len(questions) > asked:
                rounds.append((share, questions))
                cost, asked = cost + share * (len(questions) - asked), len(questions)
        count = min(int(budget / cost), MOST_CANDIDATES)
        return [(max(int(share * count), 2), questions) for share, questions in rounds]

    def _is_flat(self, leaders: Sequence[Demonstrations]) -> Steps[bool]:
        """A few questions may all be easy, so the leaders answer some more."""
        margin, (count, size) = self.yardstick.margin, SECOND_OPINION
        leaders, questions = leaders[:count], self.search.first(size)
        prompts = [*leaders, OWN] if self.baseline == OWN else leaders
        while not self._can_afford(prompts, questions):
            if len(questions) <= size / 2 or len(questions.blocks) == 1:
                return False
            questions = questions.first(len(questions) - 1)
        scores = yield from self._score(leaders, questions, 2)
        if not spread_between(scores, 0.5) < margin:
            return False
        if self.baseline != OWN:
            return True
        # Draws that are all alike may still all be better than the prompt's own examples.
        (own,) = yield from self.budget.ask([OWN], questions, "the prompt's own examples")
        return mean_of(scores - own) < margin

    def _score(
        self, candidates: Sequence[Demonstrations], questions: Questions, round_: int
    ) -> Steps[Floats]:
        purpose = f"{len(candidates)} sets of demonstrations"
        scores = yield from self.budget.ask(candidates, questions, purpose)
        for candidate, own in zip(candidates, scores, strict=True):
            self._found.tried[candidate] = Tried(mean_of(own), int((~np.isnan(own)).sum()), round_)
        return scores

    def _confirm(self) -> Steps[None]:
        """Each further look at these questions gets half the error rate of the one before."""
        found, questions = self._found, self.confirmation
        found.look = self.look_at((found.winner, len(questions)))
        prompts = [found.winner, self.baseline]
        own, baseline = yield from self.budget.ask(prompts, questions, "to confirm the winner")
        found.unknown = int((np.isnan(own) != np.isnan(baseline)).sum())
        own, baseline = self.yardstick.filled(own, baseline)
        looks, is_drawn = 2 ** (found.look - 1), self.baseline == DRAWS
        found.gain = self.yardstick.estimate(own - baseline, questions, looks, is_drawn)
        if found.gain.answers:
            found.scores = mean_of(own), mean_of(baseline)

    def _can_afford(self, prompts: Sequence[Hashable], questions: Questions) -> bool:
        return self.budget.cost(prompts, questions) <= self.budget.left - self._reserve


def spread_between(scores: Floats, alpha: float) -> float:
    """An upper bound on the standard deviation of the rows' true means, by an F test."""
    centred = _centred(scores)
    rows, columns = centred.shape
    if rows < 2 or columns < 2:
        return math.inf
    means = centred.mean(axis=1)
    df = rows - 1, (rows - 1) * (columns - 1)
    noise = ((centred - means[:, None]) ** 2).sum() / df[1]
    return math.sqrt(max(means.var(ddof=1) / fdtri(*df, alpha) - noise / columns, 0.0))


def _ranking(scores: Floats) -> list[int]:
    """The rows, best first."""
    return sorted(range(len(scores)), key=(-_centred(scores).sum(axis=1)).__getitem__)


def _centred(scores: Floats) -> Floats:
    """Less each question's mean, so that one which a set was not asked counts for nothing."""
    known = scores[:, ~np.isnan(scores).all(axis=0)]
    return np.asarray(np.nan_to_num(known - np.nanmean(known, axis=0)))
