"""Paired differences, and what they could be where an answer is not known."""

import math
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from icl.analysis.answers import Scores, questions_of, seeds_of
from icl.analysis.notes import Loss
from icl.stats.estimate import Bools, Floats, Ints, Sample
from icl.tasks.measure import Measure


class Entries(NamedTuple):
    """One for each seed and question, in order of `keys`."""

    keys: Ints
    values: Floats
    passages: Ints
    originals: Ints

    @property
    def sample(self) -> Sample:
        seeds, questions = seeds_of(self.keys), questions_of(self.keys)
        return Sample(self.values, seeds, questions, self.passages, self.originals)

    def take(self, places: Ints | Bools) -> "Entries":
        return Entries._make(column[places] for column in self)

    def minus(self, other: "Entries") -> "Entries":
        here, there = matches(self.keys, other.keys)
        return self.take(here)._replace(values=self.values[here] - other.values[there])


@dataclass(frozen=True)
class Differences:
    measured: Entries  # on the prompts that are evidence, where both cells answered
    # The lowest and the highest that they could be, had the lost answers been given.
    lowest: Entries
    highest: Entries
    losses: frozenset[Loss] = frozenset()
    idle: int = 0  # prompts left out because the perturbation could not act on them
    same: int = 0  # prompts left out because the window made them the same in both cells
    is_void: bool = False  # that holds for all, so none was left out and none is evidence
    shown: tuple[tuple[int, float], ...] = ()  # each cell's k, and its mean on these prompts
    classes: frozenset[str] = frozenset()  # the gold labels among them, for a pooled measure

    def minus(self, other: "Differences") -> "Differences":
        return replace(
            _together([self, other], max),
            measured=self.measured.minus(other.measured),
            lowest=self.lowest.minus(other.highest),
            highest=self.highest.minus(other.lowest),
            is_void=self.is_void or other.is_void,
        )


def averaged(parts: Sequence[Differences], seed_numbers: Sequence[int]) -> Differences:
    """For each question of these seeds, the mean over the parts in which it is evidence."""

    def mean(entries: Sequence[Entries]) -> Entries:
        whole = Entries(*map(np.concatenate, zip(*entries, strict=True)))
        whole = whole.take(np.isin(seeds_of(whole.keys), seed_numbers))
        _, first, place = np.unique(whole.keys, return_index=True, return_inverse=True)
        means = np.bincount(place, whole.values) / np.maximum(np.bincount(place), 1)
        return whole.take(first)._replace(values=means)

    found = _together(parts, sum)
    lowest = highest = measured = mean([part.measured for part in parts])
    if found.losses:
        lowest, highest = mean([p.lowest for p in parts]), mean([p.highest for p in parts])
    return replace(found, measured=measured, lowest=lowest, highest=highest)


def worst_and_best(measure: Measure, scores: Scores, others: Scores) -> tuple[Scores, Scores]:
    """What each answer could have scored. `others` are the scores that it is set against."""
    if measure.pooled:
        # A wrong label does most harm where it names the rarest class.
        golds = scores[:, 0]
        *_, second, rarest = "", *(label for label, _ in Counter(golds).most_common())
        wrong = np.where(golds == rarest, second, rarest).astype(object)
        return np.stack([golds, wrong], axis=1), np.stack([golds, golds], axis=1)
    # A log-probability has no lower end, so the lowest that was seen stands in for one.
    ends = np.concatenate([scores, others, list(filter(math.isfinite, measure.range))])
    return np.full_like(scores, np.nanmin(ends)), np.full_like(scores, np.nanmax(ends))


def matches(keys: Ints, among: Ints) -> tuple[Ints, Ints]:
    """The places of the keys that are also among some sorted others, and their places there."""
    if not len(among):
        return np.zeros(0, np.int64), np.zeros(0, np.int64)
    there = np.minimum(np.searchsorted(among, keys), len(among) - 1)
    here = np.flatnonzero(among[there] == keys)
    return here, there[here]


def _together(parts: Sequence[Differences], count: Callable[[list[int]], int]) -> Differences:
    """The first part's entries, with what there is to say about all of them."""
    return replace(
        parts[0],
        losses=frozenset(loss for part in parts for loss in part.losses),
        idle=count([part.idle for part in parts]),
        same=count([part.same for part in parts]),
        shown=tuple(each for part in parts for each in part.shown),
        classes=frozenset.intersection(*(part.classes for part in parts)),
    )
