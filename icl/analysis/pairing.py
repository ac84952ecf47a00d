"""Two cells' answers, set against each other by seed and question."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from icl.analysis.answers import Answers, Draw, as_numbers, questions_of, seeds_of
from icl.analysis.cells import CellResult
from icl.stats.estimate import Floats, Ints
from icl.tasks.measure import Measure


class Differences(NamedTuple):
    """One entry for each seed and question that is evidence, in order of `keys`."""

    keys: Ints
    values: Floats
    passages: Ints
    idle: int  # prompts left out because the perturbation could not act on them


@dataclass(frozen=True)
class Pair:
    """A cell minus a baseline."""

    cell: CellResult
    baseline: CellResult
    matched: bool = False  # the baseline is gold, so the cell's controls stand in for it

    @property
    def cells(self) -> tuple[CellResult, ...]:
        return self.cell, self.baseline

    def draws(self, measure: Measure) -> dict[int, tuple[Draw, Draw]]:
        """The seeds that both cells have.

        A cell without demonstrations serves every seed that asks questions which it has answered.
        """
        ours, theirs = ({seed: c.draws[seed] for seed in c.seeds(measure)} for c in self.cells)
        if theirs and self.baseline.k == 0:
            theirs = _serving(ours, self.baseline, measure)
        elif ours and self.cell.k == 0:
            ours = _serving(theirs, self.cell, measure)
        return {seed: (ours[seed], theirs[seed]) for seed in sorted(ours) if seed in theirs}

    def sources(self, measure: Measure) -> Hashable:
        """Equal for two pairs that rest on the same answers."""
        return frozenset((s, a.sources, b.sources) for s, (a, b) in self.draws(measure).items())

    def has_same_prompts(self) -> bool:
        shared = (m for m in self.cell.answers if m in self.baseline.answers)
        both = next((self.draws(measure).values() for measure in shared), ())
        return bool(both) and all(ours.sources == theirs.sources for ours, theirs in both)

    def differences(self, measure: Measure) -> Differences:
        keys, ours, theirs = self._aligned(measure)
        is_evidence = ~(ours.is_idle | theirs.is_idle)
        if is_evidence.any() and not is_evidence.all():
            keys, ours, theirs = keys[is_evidence], ours.take(is_evidence), theirs.take(is_evidence)
        baseline = theirs.scores
        if self.matched and ours.has_control.any():
            baseline = baseline.copy()
            baseline[ours.has_control] = ours.controls[ours.has_control]
        in_blocks = bool(self.cell.questions_per_seed)
        values = as_numbers(measure, ours.scores, keys, in_blocks)
        values = values - as_numbers(measure, baseline, keys, in_blocks)
        # A closed-book cell does not know which questions share a passage, but its partner may.
        passages = ours.passages if self.cell.about.open_book else theirs.passages
        return Differences(keys, values, passages, len(is_evidence) - len(keys))

    def _aligned(self, measure: Measure) -> tuple[Ints, Answers, Answers]:
        ours, theirs = self.cell.answers[measure], self.baseline.answers[measure]
        if self.baseline.k == 0:
            theirs = theirs.by_question()
            here, there = _matches(questions_of(ours.keys), theirs.keys)
        elif self.cell.k == 0:
            ours = ours.by_question()
            there, here = _matches(questions_of(theirs.keys), ours.keys)
            return theirs.keys[there], ours.take(here), theirs.take(there)
        else:
            here, there = _matches(ours.keys, theirs.keys)
        return ours.keys[here], ours.take(here), theirs.take(there)


@dataclass(frozen=True)
class PairOfPairs(Pair):
    """A difference of differences: this pair's, minus another's."""

    other: Pair | None = None

    @property
    def cells(self) -> tuple[CellResult, ...]:
        return *self._own.cells, *self._other.cells

    def draws(self, measure: Measure) -> dict[int, tuple[Draw, Draw]]:
        others = self._other.draws(measure)
        return {seed: both for seed, both in self._own.draws(measure).items() if seed in others}

    def sources(self, measure: Measure) -> Hashable:
        return self._own.sources(measure), self._other.sources(measure)

    def has_same_prompts(self) -> bool:
        return self._own.has_same_prompts() and self._other.has_same_prompts()

    def differences(self, measure: Measure) -> Differences:
        ours, theirs = self._own.differences(measure), self._other.differences(measure)
        here, there = _matches(ours.keys, theirs.keys)
        values = ours.values[here] - theirs.values[there]
        return Differences(
            ours.keys[here], values, ours.passages[here], max(ours.idle, theirs.idle)
        )

    @property
    def _own(self) -> Pair:
        return Pair(self.cell, self.baseline, self.matched)

    @property
    def _other(self) -> Pair:
        assert self.other is not None
        return self.other


def averaged(parts: Sequence[Differences], seed_numbers: Sequence[int]) -> Differences:
    """For each question of these seeds, the mean over the parts in which it is evidence."""
    keys, values, passages = (np.concatenate([part[i] for part in parts]) for i in range(3))
    wanted = np.isin(seeds_of(keys), seed_numbers)
    unique, first, place = np.unique(keys[wanted], return_index=True, return_inverse=True)
    means = np.bincount(place, values[wanted]) / np.maximum(np.bincount(place), 1)
    return Differences(unique, means, passages[wanted][first], sum(part.idle for part in parts))


def _matches(keys: Ints, among: Ints) -> tuple[Ints, Ints]:
    """The places of the keys that are also among some sorted others, and their places there."""
    if not len(among):
        return np.zeros(0, np.int64), np.zeros(0, np.int64)
    there = np.minimum(np.searchsorted(among, keys), len(among) - 1)
    here = np.flatnonzero(among[there] == keys)
    return here, there[here]


def _serving(seeded: dict[int, Draw], zero_shot: CellResult, measure: Measure) -> dict[int, Draw]:
    holders, serving = zero_shot.holders[measure], {}
    for seed, draw in seeded.items():
        found = map(holders.get, map(int, questions_of(draw.answers[measure].keys)))
        if holder := next(filter(None, found), None):
            serving[seed] = holder
    return serving
