"""Paired differences between cells: from gold, from no demonstrations, and between values of k."""

import math
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from statistics import fmean
from typing import NamedTuple

import numpy as np

from icl.analysis.cells import (
    CHANGED_NOTHING,
    CellResult,
    Draw,
    Panel,
    Study,
    as_one_draw,
    group_by,
    unit_of,
)
from icl.analysis.options import ReportOptions
from icl.stats.estimate import Estimate, Floats, estimate
from icl.stats.verdicts import EQUIVALENT, INCONCLUSIVE, Branch, decide, what_would_settle
from icl.types import GOLD, NO_DEMOS

SMALLER_K = "smaller_k"
ONE_DRAW = "one seed: holds for that draw only"
NO_GAIN = "gold gains less than the margin over no_demos, so nothing is called equivalent to it"


class Pair(NamedTuple):
    cell: CellResult
    baseline: CellResult
    matched: bool = False  # the baseline is gold, so the cell's controls stand in for it

    def draws(self, measure: str) -> dict[int, tuple[Draw, Draw]]:
        """The seeds that both cells have. A cell without demonstrations is the same for all."""
        ours, theirs = (
            {seed: cell.draws[seed] for seed in cell.seeds(measure)} for cell in self[:2]
        )
        if theirs and self.baseline.k == 0:
            theirs = dict.fromkeys(ours, next(iter(theirs.values()))) | theirs
        elif ours and self.cell.k == 0:
            ours = dict.fromkeys(theirs, next(iter(ours.values()))) | ours
        return {seed: (ours[seed], theirs[seed]) for seed in sorted(ours) if seed in theirs}

    def difference(self, measure: str, ours: Draw, theirs: Draw) -> Floats:
        baseline, controls = theirs.scores[measure], ours.controls[measure]
        if self.matched:
            baseline = np.where(np.isnan(controls), baseline, controls)
        return ours.scores[measure] - baseline


@dataclass(eq=False)
class Contrast:
    """The mean difference over some pairs of cells. `judge` fills in the verdict."""

    pairs: Sequence[Pair]
    estimate: Estimate | None = None
    prompts: Hashable = None  # equal for contrasts of identical prompts; None if it is no evidence
    gold_gain: float = math.nan  # over no_demos, where the baseline is gold
    verdict: str = ""
    p: float = math.nan
    notes: list[str] = field(default_factory=list)

    @property
    def is_short(self) -> bool:
        return any(cell.is_short for pair in self.pairs for cell in pair[:2])

    @property
    def is_idle(self) -> bool:
        return all(pair.cell.changed_nothing for pair in self.pairs)


class Comparison(NamedTuple):
    """One perturbation against one baseline, in one panel and one measure."""

    panel: Panel
    perturbation: str
    baseline: str
    measure: str
    headline: Contrast
    parts: list[Contrast]  # one for each k

    @property
    def is_main(self) -> bool:
        """Whether it sets a perturbation against gold, or gold against no demonstrations."""
        is_gold = self.headline.pairs[0].cell.perturbation == GOLD
        return self.baseline == (NO_DEMOS if is_gold else GOLD)


def compare_study(study: Study, options: ReportOptions) -> list[Comparison]:
    comparisons = [
        comparison
        for panel in study.panels
        for measure in study.measures
        for name in panel.series
        for comparison in _compare_series(panel, name, measure)
    ]
    for family in group_by(comparisons, _family).values():
        judge([(c.headline, c.parts) for c in family], options.margin_of(family[0].measure))
    return comparisons


def contrast(pairs: Sequence[Pair], measure: str) -> Contrast:
    """The average of the pairs' differences, on the seeds and questions that all of them have."""
    draws = [pair.draws(measure) for pair in pairs]
    seeds = [seed for seed in draws[0] if all(seed in others for others in draws)]
    if not seeds:
        return Contrast(pairs, notes=["no seed in common"])
    tables = [
        [pair.difference(measure, *both[seed]) for seed in seeds]
        for pair, both in zip(pairs, draws, strict=True)
    ]
    values = np.mean(tables, axis=0)
    cells = [cell for pair in pairs for cell in pair[:2]]
    is_seedless = all(cell.is_seedless for cell in cells)
    passages = min((cell.first.passages for cell in cells), key=np.max)
    found = estimate(as_one_draw(values) if is_seedless else values, passages, unit_of(measure))
    prompts = {(s, both[s][0].prompts, both[s][1].prompts) for both in draws for s in seeds}
    if found is None:
        return Contrast(pairs, notes=["no question scored in both"])
    notes = [ONE_DRAW] if found.seeds == 1 and not is_seedless else []
    if any(len(cell.draws) > len(seeds) for cell in cells if cell.k > 0):
        notes.append(f"on the {len(seeds)} seed{'s' * (len(seeds) > 1)} in common")
    return Contrast(pairs, found, (cells[0].label.panel, frozenset(prompts)), notes=notes)


def judge(family: Sequence[tuple[Contrast, Sequence[Contrast]]], margin: float) -> None:
    """Give verdicts to a family of headlines and to the parts of each."""
    contrasts = dict.fromkeys(c for headline, parts in family for c in (headline, *parts))
    estimates = {c.prompts: c.estimate for c in contrasts if c.prompts and c.estimate}
    branches = [Branch(head.prompts, [part.prompts for part in parts]) for head, parts in family]
    decisions = decide(branches, estimates, margin)
    headlines = max(len({branch.headline for branch in branches} & set(estimates)), 1)
    for each in contrasts:
        if each.estimate is None or each.prompts is None:
            continue
        each.verdict, each.p, within_margin = decisions[each.prompts]
        has_no_gain = each.gold_gain < margin
        if each.verdict == EQUIVALENT and has_no_gain:
            each.verdict = INCONCLUSIVE
            each.notes.append(NO_GAIN)
        elif each.verdict == INCONCLUSIVE:
            size = abs(each.estimate.mean)
            distance = size if has_no_gain else max(size, margin - size)
            is_seeded = ONE_DRAW in each.notes
            each.notes.append(what_would_settle(each.estimate, distance, headlines, is_seeded))
        elif each.verdict != EQUIVALENT and within_margin:
            each.notes.append("by less than the margin")


def _family(comparison: Comparison) -> tuple[str, ...]:
    settings = comparison.panel.any_cell.settings
    return settings["model"], settings["dataset"], comparison.baseline, comparison.measure


def _compare_series(panel: Panel, name: str, measure: str) -> Iterator[Comparison]:
    cells = [cell for cell in panel.series[name] if cell.seeds(measure)]
    telling = [cell for cell in cells if not cell.changed_nothing]
    golds = [(cell, panel.gold(cell.k)) for cell in cells if cell.perturbation != GOLD]
    by_baseline = {
        GOLD: [Pair(cell, gold, matched=True) for cell, gold in golds if gold],
        NO_DEMOS: [Pair(cell, panel.no_demos) for cell in cells if panel.no_demos],
        SMALLER_K: [Pair(telling[-1], cell) for cell in telling[:-1]],
    }
    for baseline, pairs in by_baseline.items():
        parts = [cell_contrast(pair, measure) for pair in pairs if pair.baseline.seeds(measure)]
        if not parts:
            continue
        headline = parts[0] if baseline == SMALLER_K else _average(parts, measure)
        if baseline == GOLD:
            for each in (headline, *parts):
                note_gold_gain(each, panel, measure)
        yield Comparison(panel, name, baseline, measure, headline, parts)


def cell_contrast(pair: Pair, measure: str) -> Contrast:
    part = contrast([pair], measure)
    if same_prompts(pair.cell, pair.baseline):
        part.prompts, part.notes = None, ["identical prompts"]
        part.estimate = part.estimate and replace(part.estimate, tests=())  # nothing was sampled
    if pair.cell.changed_nothing:
        part.prompts, part.notes = None, [CHANGED_NOTHING]
    return part


def _average(parts: Sequence[Contrast], measure: str) -> Contrast:
    """The headline over k. Where the window makes several values of k alike, they count once."""
    distinct: list[Contrast] = []
    for part in sorted(parts, key=lambda part: -len(part.pairs[0].draws(measure))):
        cell = part.pairs[0].cell
        if part.prompts and not any(same_prompts(cell, seen.pairs[0].cell) for seen in distinct):
            distinct.append(part)
    if len(distinct) <= 1:
        return (distinct or parts)[0]
    return contrast([part.pairs[0] for part in parts if part in distinct], measure)


def same_prompts(one: CellResult, other: CellResult) -> bool:
    both = Pair(one, other).draws("em").values()
    return bool(both) and all(ours.prompts == theirs.prompts for ours, theirs in both)


def note_gold_gain(found: Contrast, panel: Panel, measure: str) -> None:
    def score(cell: CellResult | None) -> float:
        return cell.scores[measure].mean if cell and measure in cell.scores else math.nan

    found.gold_gain = fmean(score(pair.baseline) for pair in found.pairs) - score(panel.no_demos)
