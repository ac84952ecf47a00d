"""Each perturbation against gold, against no demonstrations, and against its own smaller k."""

import math
from collections.abc import Iterator
from statistics import fmean
from typing import NamedTuple

from icl.analysis.cells import Panel, Study, group_by
from icl.analysis.contrasts import Contrast, cell_contrast, contrasts_over_k, judge
from icl.analysis.options import ReportOptions
from icl.analysis.pairing import Pair
from icl.stats.verdicts import Verdict
from icl.storage.manifest import Stop
from icl.tasks.measure import Measure
from icl.types import GOLD, NO_DEMOS

SMALLER_K = "smaller_k"


class Comparison(NamedTuple):
    """One perturbation against one baseline, in one panel and one measure."""

    panel: Panel
    perturbation: str
    baseline: str
    measure: Measure
    headline: Contrast
    parts: list[Contrast]  # one for each k

    @property
    def is_main(self) -> bool:
        """Whether it sets a perturbation against gold, or gold against no demonstrations."""
        is_gold = self.headline.pairs[0].cell.perturbation == GOLD
        return self.baseline == (NO_DEMOS if is_gold else GOLD)

    @property
    def stopped(self) -> Stop | None:
        """None for one that was settled under other rules or another margin, and is open now."""
        cell = self.headline.pairs[0].cell
        is_pursued = self.is_main and self.measure.name == cell.about.settle
        is_open = is_pursued and self.headline.verdict is Verdict.INCONCLUSIVE
        return None if is_open and cell.stopped is Stop.SETTLED else cell.stopped


def compare_study(study: Study, options: ReportOptions) -> list[Comparison]:
    comparisons = [
        comparison
        for panel in study.panels
        for measure in study.measures
        for comparison in _compare_panel(panel, measure)
    ]
    for family in group_by(comparisons, _family).values():
        measure = family[0].measure
        margins = options.margin_of(measure), study.first_margin(measure)
        judge([(c.headline, c.parts) for c in family], measure, *margins)
    return comparisons


def gold_gain(panel: Panel, k: int, measure: Measure) -> float:
    """What gold at this k gains over no demonstrations, on the questions that both answered."""
    gold, no_demos = panel.gold(k), panel.no_demos
    if not (gold and no_demos and gold.seeds(measure) and no_demos.seeds(measure)):
        return math.nan
    values = Pair(gold, no_demos).differences(measure).measured.values
    return float(values.mean()) if len(values) else math.nan


def _family(comparison: Comparison) -> tuple[object, ...]:
    settings = comparison.panel.any_cell.settings
    return settings["model"], settings["dataset"], comparison.baseline, comparison.measure


def _compare_panel(panel: Panel, measure: Measure) -> Iterator[Comparison]:
    gains = {k: gold_gain(panel, k, measure) for k in {cell.k for cell in panel.cells}}
    for name, series in panel.series.items():
        cells = [cell for cell in series if cell.seeds(measure)]
        golds = [(cell, panel.gold(cell.k)) for cell in cells if cell.perturbation != GOLD]
        by_baseline = {
            GOLD: [Pair(cell, gold, matched=True) for cell, gold in golds if gold],
            NO_DEMOS: [Pair(cell, panel.no_demos) for cell in cells if panel.no_demos],
        }
        for baseline, candidates in by_baseline.items():
            if pairs := [pair for pair in candidates if pair.baseline.seeds(measure)]:
                headline, parts = contrasts_over_k(pairs, measure, (c.k for c in series))
                for each in (headline, *parts) if baseline == GOLD else ():
                    each.gold_gain = fmean(gains[pair.cell.k] for pair in each.pairs)
                yield Comparison(panel, name, baseline, measure, headline, parts)
        telling = [cell for cell in cells if not cell.changed_nothing]
        if parts := [cell_contrast(Pair(telling[-1], cell), measure) for cell in telling[:-1]]:
            yield Comparison(panel, name, SMALLER_K, measure, parts[0], parts)
