"""The mean difference over some pairs of cells, and the verdicts on a family of differences."""

import math
from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from statistics import fmean
from typing import TypeVar

import numpy as np

from icl.analysis.advice import advise
from icl.analysis.cells import CellResult, estimate_over, group_by
from icl.analysis.notes import (
    BothEmpty,
    FewClusters,
    Lack,
    LeftOut,
    Loss,
    Lost,
    MarginRaised,
    Note,
    OnChangedPrompts,
    OnCommonSeeds,
    OnOtherPrompts,
    OutOfReach,
    Remark,
    Shown,
    UnaskedClasses,
    WorstCases,
)
from icl.analysis.pairing import Entries, Pair, PairedAnswers, averaged
from icl.stats.estimate import Estimate
from icl.stats.forecast import (
    distance_to_decide,
    has_used_up_its_questions,
    is_bound_by_unknown_answers,
)
from icl.stats.verdicts import WITHIN_MARGIN, Branch, Verdict, decide
from icl.tasks.agreement import AGREEMENT
from icl.tasks.measure import Measure

FEW_CLUSTERS = 10
N = TypeVar("N", bound=Note)


@dataclass(eq=False)
class Difference:
    """A mean difference between cells. `judge` fills in the verdict."""

    pairs: Sequence[Pair]  # one for each k
    estimate: Estimate | None = None
    evidence: Hashable = None  # equal where the answers are identical; None if it is no evidence
    gold_gain: float = math.nan  # over no_demos, where the baseline is gold
    losses: tuple[Loss, ...] = ()  # why its estimate has extremes
    verdict: Verdict | None = None
    p: float = math.nan
    notes: list[Note] = field(default_factory=list)
    is_hopeless: bool = False  # more seeds would not decide it

    @property
    def cells(self) -> list[CellResult]:
        return list(dict.fromkeys(cell for pair in self.pairs for cell in pair.cells))

    @property
    def is_short(self) -> bool:
        return any(cell.is_short for cell in self.cells)

    @property
    def is_idle(self) -> bool:
        return all(pair.cell.changed_nothing for pair in self.pairs)

    @property
    def flags(self) -> list[Note]:
        holds = {Remark.SHORT: self.is_short, Remark.CHANGED_NOTHING: self.is_idle}
        remarks = [remark for remark, is_so in holds.items() if is_so]
        sides = list(zip(*(pair.cells for pair in self.pairs), strict=True))
        lost = (Lost(x, tuple(fmean(cell.lost[x] for cell in own) for own in sides)) for x in Loss)
        return [*remarks, *(each for each in lost if any(each.shares))]

    @property
    def is_withheld(self) -> bool:
        return any(note.is_withheld for note in self.noted(WorstCases))

    def noted(self, kind: type[N]) -> list[N]:
        return [note for note in self.notes if isinstance(note, kind)]


def differences_over_k(
    pairs: Sequence[Pair], measure: Measure, asked_ks: Iterable[int]
) -> tuple[Difference, list[Difference]]:
    """The headline, which is the mean over k, and each pair's own difference."""
    paired = {pair: pair.differences(measure) for pair in pairs}
    parts = [pair_difference(pair, measure, paired[pair]) for pair in pairs]
    telling = {part.pairs[0]: part for part in parts if part.evidence}
    if not telling:
        return parts[0], parts

    records = {pair: pair.records(measure) for pair in telling}
    fullest = max(records.values(), key=len)
    seeds = set.intersection(*map(set, records.values()))
    # With fixed seeds, a value of k that lacks some would cut the others down to its own, so it is
    # left out. In settling, results decide which k has more, so they must not decide which counts.
    if not (seeds and any(cell.is_sequential for pair in telling for cell in pair.cells)):
        seeds = set(fullest)
    lacks, kept = dict.fromkeys(sorted(asked_ks), Lack.BASELINE), list[Pair]()
    for pair in pairs:
        if pair not in telling:
            lacks[pair.cell.k] = Lack.EVIDENCE
        elif not seeds <= records[pair].keys():
            lacks[pair.cell.k] = Lack.SEEDS
        elif any(Pair(pair.cell, earlier.cell).has_same_prompts() for earlier in kept):
            lacks[pair.cell.k] = Lack.OWN_PROMPTS
        else:
            lacks.pop(pair.cell.k, None)
            kept.append(pair)
    if len(kept) == 1 and not lacks:
        return telling[kept[0]], parts
    numbers = [max(fullest[seed], key=lambda d: d.about.k).seed_number for seed in seeds]
    mean = averaged([paired[pair] for pair in kept], numbers)
    prompts = sum(len(paired[pair].measured.keys) for pair in kept)
    headline = _difference(kept, measure, mean, prompts)
    for lack, ks in group_by(lacks, lacks.__getitem__).items():
        headline.notes.append(LeftOut(tuple(ks), lack))
    return headline, parts


def pair_difference(
    pair: Pair, measure: Measure, paired: PairedAnswers | None = None
) -> Difference:
    paired = paired or pair.differences(measure)
    part = _difference([pair], measure, paired, len(paired.measured.keys))
    if pair.has_same_prompts() or paired.is_void:
        is_idle = paired.idle and not pair.has_same_prompts()
        why = Remark.CHANGED_NOTHING if is_idle else Remark.IDENTICAL_PROMPTS
        part.evidence, part.notes = None, [why, *part.noted(Shown)]
        part.estimate = part.estimate and replace(part.estimate, tests=())  # nothing was sampled
    if any(cell.changed_nothing for cell in pair.cells[::2]):
        part.evidence, part.notes = None, [Remark.CHANGED_NOTHING]
    return part


def judge(
    family: Sequence[tuple[Difference, Sequence[Difference]]],
    measure: Measure,
    margin: float,
    first_margin: float,
    is_one_sided: bool,
) -> None:
    """Give verdicts to a family of headlines and to the parts of each."""
    differences = dict.fromkeys(c for headline, parts in family for c in (headline, *parts))
    estimates = {c.evidence: c.estimate for c in differences if c.evidence and c.estimate}
    branches = [Branch(head.evidence, [part.evidence for part in parts]) for head, parts in family]
    decisions = at_face_value = decide(branches, estimates, margin, is_one_sided)
    if any(each.extremes for each in estimates.values()):
        measured = {key: replace(each, extremes=None) for key, each in estimates.items()}
        at_face_value = decide(branches, measured, margin, is_one_sided)
    headlines = max(len({branch.headline for branch in branches} & set(estimates)), 1)
    for each in differences:
        if (found := each.estimate) is None or each.evidence is None:
            continue
        each.verdict, each.p, within_margin = decisions[each.evidence]
        if found.extremes:
            is_open = each.verdict is Verdict.INCONCLUSIVE
            is_withheld = is_open and at_face_value[each.evidence].verdict is not each.verdict
            low, high = (extreme.mean for extreme in found.extremes)
            each.notes.append(WorstCases(each.losses, low, high, is_withheld))
        has_no_gain = each.gold_gain < margin
        is_bound = is_bound_by_unknown_answers(found, margin, is_one_sided)
        if each.verdict in WITHIN_MARGIN and has_no_gain:
            each.verdict, each.is_hopeless = Verdict.INCONCLUSIVE, True
            each.notes.append(Remark.NO_GAIN)
        elif each.verdict is Verdict.INCONCLUSIVE and is_bound:
            each.is_hopeless = True
        elif each.verdict is Verdict.INCONCLUSIVE:
            distance = distance_to_decide(found, margin, is_one_sided)
            if any(cell.gains_from_seeds for cell in each.cells):
                each.is_hopeless = has_used_up_its_questions(found, distance)
            else:
                each.is_hopeless = _have_asked_all(each.cells)
            advice = advise(found, each.cells, measure, distance, headlines)
            each.notes += [
                x for x in advice if not (each.is_withheld and isinstance(x, OutOfReach))
            ]
        elif within_margin and not (is_one_sided and each.verdict is Verdict.HELPS):
            if each.verdict not in WITHIN_MARGIN:
                each.notes.append(Remark.WITHIN_MARGIN)
            if first_margin < margin:
                each.notes.append(MarginRaised(first_margin, margin, measure))


def _have_asked_all(cells: Sequence[CellResult]) -> bool:
    """Whether no question is left that all of these cells could still be asked."""
    most = min(min(cell.limit, cell.about.questions_available or math.inf) for cell in cells)
    return all(cell.questions_asked >= most for cell in cells)


def _difference(
    pairs: Sequence[Pair], measure: Measure, paired: PairedAnswers, prompts: int
) -> Difference:
    result = Difference(pairs, losses=tuple(loss for loss in Loss if loss in paired.losses))
    if measure is AGREEMENT and (empty := sum(cell.both_empty for cell in result.cells)):
        result.notes.append(BothEmpty(empty))
    low, high = measure.range
    widest = (high - low) * len(pairs[0].cells) / 2

    def estimate_of(entries: Entries) -> Estimate | None:
        return estimate_over(result.cells, entries.sample, measure, (-widest, widest))

    if (found := estimate_of(paired.measured)) is None:
        drawn = [set(cell.records) for cell in result.cells if cell.k]
        shared = not drawn or set.intersection(*drawn)
        result.notes.append(Remark.NO_COMMON_QUESTION if shared else Remark.NO_COMMON_SEED)
        return result
    if paired.losses:
        lowest, highest = estimate_of(paired.lowest), estimate_of(paired.highest)
        assert lowest and highest  # they have all that was measured, and more
        found = replace(found, extremes=(lowest, highest))
    if measure.pooled and (unasked := pairs[0].cell.classes - paired.classes):
        found = replace(found, is_partial=True)
        result.notes.append(UnaskedClasses(tuple(sorted(unasked))))
    result.estimate = found
    result.evidence = (pairs[0].cell.label.panel, frozenset(p.sources(measure) for p in pairs))
    seeded = [cell for cell in result.cells if cell.is_drawn]
    if found.seeds == 1 and seeded:
        result.notes.append(Remark.ONE_DRAW)
    # In a settling study each comparison stops at its own number of seeds, which is no fault.
    seeds = min(len(pair.records(measure)) for pair in pairs)
    if any(len(c.counted) > seeds and c.k and not c.is_sequential for c in result.cells):
        result.notes.append(OnCommonSeeds(seeds))
    passages = np.count_nonzero(np.bincount(paired.measured.passages))
    if found.clusters < min(FEW_CLUSTERS, passages / 2):
        result.notes.append(FewClusters(round(found.clusters), int(passages)))
    result.notes += _what_was_shown(paired, prompts)
    return result


def _what_was_shown(paired: PairedAnswers, prompts: int) -> Iterator[Note]:
    if paired.idle:
        yield OnChangedPrompts(prompts, prompts + paired.idle)
    if paired.same:
        yield OnOtherPrompts(prompts, prompts + paired.same)
    for k, own in group_by(sorted(paired.shown), lambda both: both[0]).items():
        if own[0][1] < k:
            yield Shown(k, own[0][1], own[-1][1])
