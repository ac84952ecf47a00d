"""A comparison: one thing that a study asks, in one measure, with its answer at each k."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from functools import cached_property
from statistics import fmean
from typing import NamedTuple

from icl.analysis.cells import CellResult, Panel
from icl.analysis.differences import Difference, differences_over_k, pair_difference
from icl.analysis.pairing import Pair
from icl.stats.verdicts import Verdict
from icl.storage.manifest import Stop
from icl.tasks.measure import Measure
from icl.types import GOLD

SMALLER_K = "smaller_k"
GROUPS = {
    "model": "models",
    "prompt": "prompt formats",
    "selection": "selections",
    "task": "methods",
}


class Kind(StrEnum):
    """Settling always pursues the first. The others' values are those of `settle_also`."""

    MAIN = "main"  # a perturbation against gold, or gold against no demonstrations
    NO_DEMOS = "no_demos"  # a perturbation against no demonstrations
    K = "k"  # the largest k against the smallest
    VARIANTS = "variants"


class Variants(NamedTuple):
    """Panels that differ only in their model, prompt format, selection or task's method."""

    group: str
    setting: str  # what the panels have in common
    panels: dict[str, Panel]  # by the name of the variant; the reference comes first
    k: int | None  # the largest that all of them have

    def cells(self) -> dict[str, dict[str, CellResult]]:
        """By perturbation and variant, at `k` or else at each variant's largest."""
        found: dict[str, dict[str, CellResult]] = {}
        for variant, panel in self.panels.items():
            for cell in panel.all_cells:
                if cell.k in (0, self.k or panel.largest_k):
                    found.setdefault(cell.label.perturbation, {})[variant] = cell
        return found


@dataclass(frozen=True, eq=False, kw_only=True)
class Comparison:
    kind: Kind
    panel: Panel  # of the pairs' own cells
    perturbation: str
    baseline: str | None  # between variants, what their effects are against; None for scores
    measure: Measure
    margin: float
    family: Hashable  # comparisons of one family share an error rate
    pairs: Sequence[Pair]  # one for each k
    ks: Sequence[int] = ()  # all that were asked, so that the headline can name any it lacks
    gold_gains: Mapping[int, float] = field(default_factory=dict)  # by k, if it is against gold
    variants: Variants | None = None
    variant: str = ""
    reference: str = ""

    @property
    def headline(self) -> Difference:
        """The mean over k. For the effect of k, the largest against the smallest."""
        return self._differences[0]

    @property
    def parts(self) -> list[Difference]:
        return self._differences[1]

    @property
    def cells(self) -> list[CellResult]:
        return list(dict.fromkeys(cell for pair in self.pairs for cell in pair.cells))

    @property
    def is_main(self) -> bool:
        return self.kind is Kind.MAIN

    @property
    def is_of_a_change(self) -> bool:
        """Whether it sets a perturbation against gold, or one variant's score against another's."""
        return self.baseline is None if self.kind is Kind.VARIANTS else self.baseline == GOLD

    @property
    def stopped(self) -> Stop | None:
        """None for one that was settled under other rules or another margin, and is open now."""
        cell = self.headline.pairs[0].cell
        is_pursued = self.is_main and self.measure.name == cell.about.settle
        is_open = is_pursued and self.headline.verdict is Verdict.INCONCLUSIVE
        return None if is_open and cell.stopped is Stop.SETTLED else cell.stopped

    @cached_property
    def _differences(self) -> tuple[Difference, list[Difference]]:
        if self.kind is Kind.K:
            parts = [pair_difference(pair, self.measure) for pair in self.pairs]
            return parts[0], parts
        headline, parts = differences_over_k(self.pairs, self.measure, self.ks)
        if self.gold_gains:
            for each in (headline, *parts):
                each.gold_gain = fmean(self.gold_gains[pair.cell.k] for pair in each.pairs)
        return headline, parts
