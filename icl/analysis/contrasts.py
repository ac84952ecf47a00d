"""A mean paired difference over some pairs of cells, and the verdicts on a family of them."""

import math
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field, replace

from icl.analysis.advice import advise
from icl.analysis.answers import as_sample
from icl.analysis.cells import CellResult, estimate_over
from icl.analysis.notes import Note, OnChangedPrompts, OnCommonSeeds, Remark, ThinCellsLeftOut
from icl.analysis.pairing import Differences, Pair, averaged
from icl.stats.estimate import Estimate
from icl.stats.forecast import distance_to_decide, has_used_up_its_questions
from icl.stats.verdicts import Branch, Verdict, decide
from icl.tasks.measure import Measure


@dataclass(eq=False)
class Contrast:
    """`judge` fills in the verdict."""

    pairs: Sequence[Pair]  # one for each k
    estimate: Estimate | None = None
    evidence: Hashable = None  # equal for contrasts of identical answers; None if it is no evidence
    gold_gain: float = math.nan  # over no_demos, where the baseline is gold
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
    def flags(self) -> list[Remark]:
        return [Remark.SHORT] * self.is_short + [Remark.CHANGED_NOTHING] * self.is_idle


def contrasts_over_k(pairs: Sequence[Pair], measure: Measure) -> tuple[Contrast, list[Contrast]]:
    """The headline, which is the mean over k, and each pair's own contrast."""
    differences = {pair: pair.differences(measure) for pair in pairs}
    parts = [cell_contrast(pair, measure, differences[pair]) for pair in pairs]
    seeds = {part: part.pairs[0].draws(measure) for part in parts if part.evidence}
    if not seeds:
        return parts[0], parts

    # A value of k that lacks seeds would cut the others down to its own, so it is left out.
    fullest = max(seeds.values(), key=len)
    thin = [part for part in seeds if not fullest.keys() <= seeds[part].keys()]
    kept: list[Contrast] = []
    for part in (part for part in seeds if part not in thin):
        # Where the window makes several values of k alike, they count once.
        if not any(Pair(part.pairs[0].cell, k.pairs[0].cell).has_same_prompts() for k in kept):
            kept.append(part)
    if len(kept) == 1 and not thin:
        return kept[0], parts
    chosen = [part.pairs[0] for part in kept]
    seed_numbers = [
        max(both, key=lambda d: d.record.about.k).seed_number for both in fullest.values()
    ]
    mean = averaged([differences[pair] for pair in chosen], seed_numbers)
    prompts = sum(len(differences[pair].keys) for pair in chosen)
    headline = _contrast(chosen, measure, mean, prompts)
    if thin:
        headline.notes.append(ThinCellsLeftOut(tuple(part.pairs[0].cell.k for part in thin)))
    return headline, parts


def cell_contrast(pair: Pair, measure: Measure, differences: Differences | None = None) -> Contrast:
    differences = differences or pair.differences(measure)
    part = _contrast([pair], measure, differences, len(differences.keys))
    if pair.has_same_prompts():
        part.evidence, part.notes = None, [Remark.IDENTICAL_PROMPTS]
        part.estimate = part.estimate and replace(part.estimate, tests=())  # nothing was sampled
    if any(cell.changed_nothing for cell in pair.cells[::2]):
        part.evidence, part.notes = None, [Remark.CHANGED_NOTHING]
    return part


def judge(
    family: Sequence[tuple[Contrast, Sequence[Contrast]]], measure: Measure, margin: float
) -> None:
    """Give verdicts to a family of headlines and to the parts of each."""
    contrasts = dict.fromkeys(c for headline, parts in family for c in (headline, *parts))
    estimates = {c.evidence: c.estimate for c in contrasts if c.evidence and c.estimate}
    branches = [Branch(head.evidence, [part.evidence for part in parts]) for head, parts in family]
    decisions = decide(branches, estimates, margin)
    headlines = max(len({branch.headline for branch in branches} & set(estimates)), 1)
    for each in contrasts:
        if (found := each.estimate) is None or each.evidence is None:
            continue
        each.verdict, each.p, within_margin = decisions[each.evidence]
        has_no_gain = each.gold_gain < margin
        if each.verdict is Verdict.EQUIVALENT and has_no_gain:
            each.verdict, each.is_hopeless = Verdict.INCONCLUSIVE, True
            each.notes.append(Remark.NO_GAIN)
        elif each.verdict is Verdict.INCONCLUSIVE:
            distance = distance_to_decide(found, margin)
            each.is_hopeless = has_used_up_its_questions(found, distance)
            each.notes.append(advise(found, each.cells, measure, distance, headlines))
        elif each.verdict is not Verdict.EQUIVALENT and within_margin:
            each.notes.append(Remark.WITHIN_MARGIN)


def _contrast(
    pairs: Sequence[Pair], measure: Measure, differences: Differences, prompts: int
) -> Contrast:
    result = Contrast(pairs)
    seeds = min(len(pair.draws(measure)) for pair in pairs)
    low, high = measure.range
    widest = (high - low) * len(pairs[0].cells) / 2
    sample = as_sample(differences.keys, differences.values, differences.passages)
    result.estimate = found = estimate_over(result.cells, sample, measure, (-widest, widest))
    if found is None:
        drawn = [set(cell.draws) for cell in result.cells if cell.k]
        shared = not drawn or set.intersection(*drawn)
        result.notes.append(Remark.NO_COMMON_QUESTION if shared else Remark.NO_COMMON_SEED)
        return result
    result.evidence = (pairs[0].cell.label.panel, frozenset(p.sources(measure) for p in pairs))
    seeded = [cell for cell in result.cells if not cell.is_seedless]
    if found.seeds == 1 and seeded:
        result.notes.append(Remark.ONE_DRAW)
    # In a settling study each comparison stops at its own number of seeds, which is no fault.
    if any(len(c.draws) > seeds and c.k and not c.is_sequential for c in result.cells):
        result.notes.append(OnCommonSeeds(seeds))
    if differences.idle:
        result.notes.append(OnChangedPrompts(prompts, prompts + differences.idle))
    return result
