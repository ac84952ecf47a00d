"""Two cells' answers, set against each other by seed and question."""

import math
from collections import Counter
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from typing import NamedTuple

import numpy as np

from icl.analysis.answers import (
    Answers,
    LoadedRecord,
    Scores,
    as_numbers,
    joined,
    questions_of,
    seeds_of,
)
from icl.analysis.cells import CellResult
from icl.analysis.labels import without
from icl.analysis.notes import Loss
from icl.stats.estimate import Bools, Floats, Ints, Sample
from icl.tasks.measure import Measure, Unit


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
        here, there = _matches(self.keys, other.keys)
        return self.take(here)._replace(values=self.values[here] - other.values[there])


@dataclass(frozen=True)
class PairedAnswers:
    """The difference on each seed and question, and what it could be where an answer is lost."""

    measured: Entries  # on the prompts that are evidence, where both cells answered
    # The lowest and the highest that they could be, had the lost answers been given.
    lowest: Entries
    highest: Entries
    questions: Ints  # that all of the cells were asked
    losses: frozenset[Loss] = frozenset()
    idle: int = 0  # prompts left out because the perturbation could not act on them
    same: int = 0  # prompts left out because the window made them the same in both cells
    is_void: bool = False  # that holds for all, so none was left out and none is evidence
    shown: tuple[tuple[int, float], ...] = ()  # each cell's k, and its mean on these prompts
    classes: frozenset[str] = frozenset()  # the gold labels among them, for a pooled measure

    def minus(self, other: "PairedAnswers") -> "PairedAnswers":
        return replace(
            _together([self, other], max),
            measured=self.measured.minus(other.measured),
            lowest=self.lowest.minus(other.highest),
            highest=self.highest.minus(other.lowest),
            is_void=self.is_void or other.is_void,
        )


@dataclass(frozen=True)
class Pair:
    """A cell minus a baseline. With `minus`, the weights of the four cells are +1, -1, -1, +1."""

    cell: CellResult
    baseline: CellResult
    matched: bool = False  # the baseline is gold, so the cell's controls stand in for it
    minus: "Pair | None" = None  # makes it a difference of differences

    @property
    def cells(self) -> tuple[CellResult, ...]:
        return self.cell, self.baseline, *(self.minus.cells if self.minus else ())

    @property
    def has_reference(self) -> bool:
        """Whether one of its two cells is what the other's agreement is with."""
        cell, baseline = self.cell, self.baseline
        return not self.minus and (cell.reference is baseline or baseline.reference is cell)

    def records(self, measure: Measure) -> dict[int, tuple[LoadedRecord, LoadedRecord]]:
        """The cell's and the baseline's, for the seeds that all of the cells have."""
        own = self._own_records(measure)
        shared = self.minus.records(measure) if self.minus else own
        return {seed: both for seed, both in own.items() if seed in shared}

    def sources(self, measure: Measure) -> Hashable:
        """Equal for two pairs that rest on the same answers."""
        own = self._own_records(measure).items()
        sources = frozenset((seed, ours.sources, theirs.sources) for seed, (ours, theirs) in own)
        return sources, self.minus and self.minus.sources(measure)

    def has_same_prompts(self) -> bool:
        shared = (m for m in self.cell.answers if m in self.baseline.answers)
        both = next((self._own_records(measure).values() for measure in shared), ())
        is_same = bool(both) and all(ours.sources == theirs.sources for ours, theirs in both)
        return is_same and (self.minus is None or self.minus.has_same_prompts())

    def differences(self, measure: Measure) -> PairedAnswers:
        own = self._own_differences(measure)
        return own.minus(self.minus.differences(measure)) if self.minus else own

    @property
    def _serving_cell(self) -> CellResult | None:
        """The one without demonstrations. Of two, a greedy one, so that no repeat goes unused."""
        zero_shot = (cell for cell in (self.baseline, self.cell) if cell.k == 0)
        return min(zero_shot, key=lambda cell: cell.is_repeated, default=None)

    def _own_records(self, measure: Measure) -> dict[int, tuple[LoadedRecord, LoadedRecord]]:
        """A cell without demonstrations serves every seed whose questions it was asked."""
        ours, theirs = ({s: c.records[s] for s in c.seeds(measure)} for c in self.cells[:2])
        if theirs and self._serving_cell is self.baseline:
            theirs = _serving(ours, self.baseline, measure)
        elif ours and self._serving_cell is self.cell:
            ours = _serving(theirs, self.cell, measure)
        return {seed: (ours[seed], theirs[seed]) for seed in sorted(ours) if seed in theirs}

    def _own_differences(self, measure: Measure) -> PairedAnswers:
        keys, ours, theirs = self._aligned(measure)
        questions = np.unique(questions_of(keys))
        is_idle = ours.is_idle | theirs.is_idle
        is_same = self._shows_the_same(ours, theirs) & ~is_idle
        is_evidence = ~(is_idle | is_same)
        if is_evidence.any() and not is_evidence.all():
            keys, ours, theirs = keys[is_evidence], ours.take(is_evidence), theirs.take(is_evidence)
        if self.matched and ours.has_control.any():
            theirs = theirs._replace(
                scores=_where(ours.has_control, ours.controls, theirs.scores),
                is_cut=np.where(ours.has_control, ours.is_control_cut, theirs.is_cut),
            )
        # A closed-book cell does not know which questions share a passage, but its partner may.
        clusters = ours if self.cell.about.open_book else theirs

        def entries(own: Scores, baseline: Scores, kept: Bools) -> Entries:
            at, in_blocks = keys[kept], bool(self.cell.questions_per_seed)
            values = as_numbers(measure, own[kept], at, in_blocks)
            values = values - as_numbers(measure, baseline[kept], at, in_blocks)
            return Entries(at, values, clusters.passages[kept], clusters.originals[kept])

        is_answered = ~(ours.is_unanswered | theirs.is_unanswered)
        lowest = highest = measured = entries(ours.scores, theirs.scores, is_answered)
        # A log-probability is that of the right answer, whatever became of the reply.
        cut = [side.is_cut & (measure.unit is Unit.POINTS) for side in (ours, theirs)]
        # A question that neither cell answered favours neither, and stays out.
        masks = {Loss.UNANSWERED: ours.is_unanswered ^ theirs.is_unanswered}
        masks[Loss.CUT] = cut[0] | cut[1]
        if losses := frozenset(loss for loss, mask in masks.items() if mask.any()):
            kept = is_answered | masks[Loss.UNANSWERED] | masks[Loss.CUT]
            our_worst, our_best = _filled(measure, ours, cut[0], theirs)
            their_worst, their_best = _filled(measure, theirs, cut[1], ours)
            lowest = entries(our_worst, their_best, kept)
            highest = entries(our_best, their_worst, kept)
        sides = [(self.cell, ours)]
        if not self.matched:
            sides.append((self.baseline, theirs))
        return PairedAnswers(
            measured,
            lowest,
            highest,
            questions,
            losses,
            idle=int(is_idle.sum()),
            same=int(is_same.sum()),
            is_void=bool(len(keys)) and not is_evidence.any(),
            shown=tuple((cell.k, float(own.shown.mean())) for cell, own in sides if len(keys)),
            classes=frozenset(ours.scores[is_answered, 0] if measure.pooled else ()),
        )

    def _shows_the_same(self, ours: Answers, theirs: Answers) -> Bools:
        """Where the window has taken away all that tells the two cells apart."""

        def differ_only_in(*groups: str) -> bool:
            return len({without(c.settings, "limit", *groups) for c in self.cells[:2]}) == 1

        if differ_only_in("k"):
            return np.asarray(ours.shown == theirs.shown)
        is_bare = (ours.shown == 0) & (theirs.shown == 0)
        return np.asarray(is_bare & differ_only_in("k", "perturbation", "selection"))

    def _aligned(self, measure: Measure) -> tuple[Ints, Answers, Answers]:
        ours, theirs = self.cell.answers[measure], self.baseline.answers[measure]
        if self._serving_cell is self.baseline:
            theirs = _served(ours.keys, self.baseline, measure)
        elif self._serving_cell is self.cell:
            ours = _served(theirs.keys, self.cell, measure)
        here, there = _matches(ours.keys, theirs.keys)
        return ours.keys[here], ours.take(here), theirs.take(there)


def averaged(parts: Sequence[PairedAnswers], seed_numbers: Sequence[int]) -> PairedAnswers:
    """For each question of these seeds, the mean over the parts in which it is evidence.

    A question that some part was never asked stays out, or the others would weigh more.
    """
    found = _together(parts, sum)

    def mean(entries: Sequence[Entries]) -> Entries:
        whole = Entries(*map(np.concatenate, zip(*entries, strict=True)))
        whole = whole.take(np.isin(seeds_of(whole.keys), seed_numbers))
        whole = whole.take(np.isin(questions_of(whole.keys), found.questions))
        _, first, place = np.unique(whole.keys, return_index=True, return_inverse=True)
        means = np.bincount(place, whole.values) / np.maximum(np.bincount(place), 1)
        return whole.take(first)._replace(values=means)

    lowest = highest = measured = mean([part.measured for part in parts])
    if found.losses:
        lowest, highest = mean([p.lowest for p in parts]), mean([p.highest for p in parts])
    return replace(found, measured=measured, lowest=lowest, highest=highest)


def _worst_and_best(measure: Measure, scores: Scores, others: Scores) -> tuple[Scores, Scores]:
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


def _matches(keys: Ints, among: Ints) -> tuple[Ints, Ints]:
    """The places of the keys that are also among some sorted others, and their places there."""
    if not len(among):
        return np.zeros(0, np.int64), np.zeros(0, np.int64)
    there = np.minimum(np.searchsorted(among, keys), len(among) - 1)
    here = np.flatnonzero(among[there] == keys)
    return here, there[here]


def _together(parts: Sequence[PairedAnswers], count: Callable[[list[int]], int]) -> PairedAnswers:
    """The first part's entries, with what there is to say about all of them."""
    return replace(
        parts[0],
        questions=reduce(np.intersect1d, (part.questions for part in parts)),
        losses=frozenset(loss for part in parts for loss in part.losses),
        idle=count([part.idle for part in parts]),
        same=count([part.same for part in parts]),
        shown=tuple(each for part in parts for each in part.shown),
        classes=frozenset.intersection(*(part.classes for part in parts)),
    )


def _filled(measure: Measure, own: Answers, is_cut: Bools, other: Answers) -> list[Scores]:
    """The scores with each lost answer at its worst, and with each at its best."""
    ends = _worst_and_best(measure, own.scores, other.scores)
    return [_where(own.is_unanswered | is_cut, end, own.scores) for end in ends]


def _where(mask: Bools, these: Scores, others: Scores) -> Scores:
    """By answer, also where a score is a pair of labels."""
    return np.where(mask, these.T, others.T).T


def _served(keys: Ints, zero_shot: CellResult, measure: Measure) -> Answers:
    """Its answer for each key: that seed's own sample, or else the question's first."""
    every = zero_shot.answers[measure]
    firsts = every.by_question()
    here, there = _matches(questions_of(keys), firsts.keys)
    served = firsts.take(there)._replace(keys=keys[here])
    if not zero_shot.is_repeated:
        return served
    own = every.take(np.isin(every.keys, keys))
    return joined([own, served.take(~np.isin(served.keys, own.keys))])


def _serving(
    seeded: dict[int, LoadedRecord], zero_shot: CellResult, measure: Measure
) -> dict[int, LoadedRecord]:
    serving = {}
    for seed, record in seeded.items():
        questions = map(int, questions_of(record.answers[measure].keys))
        found = (zero_shot.holder(measure, seed, question) for question in questions)
        if holder := next(filter(None, found), None):
            serving[seed] = holder
    return serving
