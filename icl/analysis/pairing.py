"""Two cells' answers, set against each other by seed and question."""

from collections.abc import Hashable
from dataclasses import dataclass

import numpy as np

from icl.analysis.answers import Answers, Draw, Scores, as_numbers, questions_of
from icl.analysis.cells import CellResult
from icl.analysis.differences import Differences, Entries, matches, worst_and_best
from icl.analysis.labels import without
from icl.analysis.notes import Loss
from icl.stats.estimate import Bools, Ints
from icl.tasks.measure import Measure, Unit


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

        A cell without demonstrations serves every seed that asks questions which it was asked.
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
        cut = [side.is_cut & (measure.unit is not Unit.NATS) for side in (ours, theirs)]
        # A question that neither cell answered favours neither, and stays out.
        masks = {Loss.UNANSWERED: ours.is_unanswered ^ theirs.is_unanswered}
        masks[Loss.CUT] = cut[0] | cut[1]
        if losses := frozenset(loss for loss, mask in masks.items() if mask.any()):
            kept = is_answered | masks[Loss.UNANSWERED] | masks[Loss.CUT]
            our_worst, our_best = _filled(measure, ours, cut[0], theirs)
            their_worst, their_best = _filled(measure, theirs, cut[1], ours)
            lowest = entries(our_worst, their_best, kept)
            highest = entries(our_best, their_worst, kept)
        sides = [(self.cell, ours)] + [(self.baseline, theirs)] * (not self.matched)
        return Differences(
            *(measured, lowest, highest, losses),
            idle=int(is_idle.sum()),
            same=int(is_same.sum()),
            is_void=bool(len(keys)) and not is_evidence.any(),
            shown=tuple((cell.k, float(own.shown.mean())) for cell, own in sides if len(keys)),
            classes=frozenset(ours.scores[is_answered, 0] if measure.pooled else ()),
        )

    def _shows_the_same(self, ours: Answers, theirs: Answers) -> Bools:
        """Where the window has taken away all that tells the two cells apart."""

        def differ_only_in(*groups: str) -> bool:
            return without(self.cell.settings, *groups) == without(self.baseline.settings, *groups)

        if differ_only_in("k"):
            return np.asarray(ours.shown == theirs.shown)
        is_bare = (ours.shown == 0) & (theirs.shown == 0)
        return np.asarray(is_bare & differ_only_in("k", "perturbation", "selection"))

    def _aligned(self, measure: Measure) -> tuple[Ints, Answers, Answers]:
        ours, theirs = self.cell.answers[measure], self.baseline.answers[measure]
        if self.baseline.k == 0:
            theirs = theirs.by_question()
            here, there = matches(questions_of(ours.keys), theirs.keys)
        elif self.cell.k == 0:
            ours = ours.by_question()
            there, here = matches(questions_of(theirs.keys), ours.keys)
            return theirs.keys[there], ours.take(here), theirs.take(there)
        else:
            here, there = matches(ours.keys, theirs.keys)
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
        return self._own.differences(measure).minus(self._other.differences(measure))

    @property
    def _own(self) -> Pair:
        return Pair(self.cell, self.baseline, self.matched)

    @property
    def _other(self) -> Pair:
        assert self.other is not None
        return self.other


def _filled(measure: Measure, own: Answers, is_cut: Bools, other: Answers) -> list[Scores]:
    """The scores with each lost answer at its worst, and with each at its best."""
    ends = worst_and_best(measure, own.scores, other.scores)
    return [_where(own.is_unanswered | is_cut, end, own.scores) for end in ends]


def _where(mask: Bools, these: Scores, others: Scores) -> Scores:
    """By answer, also where a score is a pair of labels."""
    return np.where(mask, these.T, others.T).T


def _serving(seeded: dict[int, Draw], zero_shot: CellResult, measure: Measure) -> dict[int, Draw]:
    holders, serving = zero_shot.holders[measure], {}
    for seed, draw in seeded.items():
        found = map(holders.get, map(int, questions_of(draw.answers[measure].keys)))
        if holder := next(filter(None, found), None):
            serving[seed] = holder
    return serving
