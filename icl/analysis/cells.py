"""A study's records, gathered into cells, and its cells into panels that can be paired."""

import math
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from statistics import fmean, stdev
from typing import TypeVar

from icl.analysis.answers import Answers, Draw, as_numbers, as_sample, joined, questions_of
from icl.analysis.labels import CellSettings, Label
from icl.analysis.notes import Concern, Gap, Remark
from icl.stats.estimate import Estimate, Sample, estimate
from icl.stats.looks import allowing_for_looks
from icl.storage.manifest import Grid, Stop
from icl.storage.schema import Provenance, Totals
from icl.tasks.measure import Measure
from icl.types import GOLD, NO_DEMOS

T = TypeVar("T")
K = TypeVar("K", bound=Hashable)


@dataclass(eq=False)
class CellResult:
    settings: CellSettings
    draws: dict[int, Draw]  # by seed, in order
    label: Label = field(init=False)
    is_sequential: bool = False  # its number of seeds depended on its results
    is_pilot: bool = False
    stopped: Stop | None = None

    def __str__(self) -> str:
        return f"{self.label.panel}, {self.label.perturbation} k={self.k}"

    @property
    def k(self) -> int:
        return int(self.settings["k"])

    @property
    def perturbation(self) -> str:
        return str(self.settings["perturbation"])

    @property
    def questions_per_seed(self) -> int | None:
        return self.settings.get("questions_per_seed")

    @property
    def first(self) -> Draw:
        return next(iter(self.draws.values()))

    @property
    def about(self) -> Provenance:
        return self.first.record.about

    @cached_property
    def totals(self) -> list[Totals]:
        return [draw.record.totals for draw in self.draws.values()]

    @cached_property
    def k_shown(self) -> float:
        return self.average(lambda totals: totals.k_shown)

    @cached_property
    def changed(self) -> float:
        return self.average(lambda totals: totals.changed)

    @property
    def is_short(self) -> bool:
        return self.k_shown < self.k - 1e-9

    @property
    def changed_nothing(self) -> bool:
        return self.perturbation not in (GOLD, NO_DEMOS) and self.changed == 0

    @cached_property
    def is_seedless(self) -> bool:
        """Whether the seed is known to make no difference to the prompts."""
        sources = {draw.sources for draw in self.draws.values()}
        return self.k == 0 or (len(sources) == 1 and len(self.draws) > 1)

    @property
    def flags(self) -> list[Remark]:
        holds = {
            Remark.SHORT: self.is_short,
            Remark.CHANGED_NOTHING: self.changed_nothing,
            Remark.ONE_DRAW: len(self.draws) == 1 and not self.is_seedless,
            Remark.SAME_FOR_EVERY_SEED: self.is_seedless and self.k > 0,
            Remark.PILOT: self.is_pilot,
        }
        return [flag for flag, is_so in holds.items() if is_so]

    @cached_property
    def answers(self) -> dict[Measure, Answers]:
        measures = dict.fromkeys(each for draw in self.draws.values() for each in draw.answers)
        return {m: joined([self.draws[s].answers[m] for s in self.seeds(m)]) for m in measures}

    @cached_property
    def holders(self) -> dict[Measure, dict[int, Draw]]:
        """For each question, by its number, the first draw that answered it."""
        return {
            measure: {
                question: self.draws[seed]
                for seed in reversed(self.seeds(measure))
                for question in questions_of(self.draws[seed].answers[measure].keys).tolist()
            }
            for measure in self.answers
        }

    @cached_property
    def scores(self) -> dict[Measure, Estimate]:
        found = {}
        for measure, own in self.answers.items():
            values = as_numbers(measure, own.scores, own.keys, bool(self.questions_per_seed))
            sample = as_sample(own.keys, values, own.passages)
            found[measure] = estimate_over([self], sample, measure, measure.range)
        return {measure: value for measure, value in found.items() if value}

    def seeds(self, measure: Measure) -> list[int]:
        return [seed for seed, draw in self.draws.items() if measure in draw.answers]

    def per_seed(self, measure: Measure) -> list[float]:
        values = (totals.further.get(measure.name) for totals in self.totals)
        return [value for value in values if value is not None]

    def mean(self, measure: Measure) -> float:
        """The mean over seeds. Blocks differ in size, so there it is the mean over answers."""
        if self.questions_per_seed and measure in self.scores:
            return self.scores[measure].mean
        return fmean(self.per_seed(measure) or [math.nan])

    def spread(self, measure: Measure) -> float:
        """The standard deviation over seeds."""
        values = self.per_seed(measure)
        return stdev(values) if len(values) > 1 else math.nan

    def average(self, value_of: Callable[[Totals], float]) -> float:
        sizes = [each.n + each.unanswered for each in self.totals]
        return fmean(map(value_of, self.totals), sizes if self.questions_per_seed else None)


@dataclass(eq=False)
class Panel:
    """The cells that differ only in perturbation and k, and their no-demonstration cell."""

    cells: list[CellResult]
    no_demos: CellResult | None
    # A pilot's gold is still the baseline of a perturbation that only the pilot has.
    pilot_golds: Sequence[CellResult] = ()

    @property
    def all_cells(self) -> list[CellResult]:
        return [self.no_demos, *self.cells] if self.no_demos else self.cells

    @property
    def any_cell(self) -> CellResult:
        return self.all_cells[-1]

    @property
    def name(self) -> str:
        return self.any_cell.label.panel

    @cached_property
    def series(self) -> dict[str, list[CellResult]]:
        """Each perturbation's cells, in order of k."""
        return group_by(self.cells, lambda cell: cell.label.perturbation)

    def gold(self, k: int) -> CellResult | None:
        golds = [c for c in (*self.cells, *self.pilot_golds) if c.perturbation == GOLD and c.k == k]
        return max(golds, key=lambda cell: len(cell.draws), default=None)


@dataclass(frozen=True, eq=False)
class Study:
    cells: list[CellResult]  # pilots too, which are in no panel
    panels: list[Panel]
    measures: list[Measure]
    grids: list[Grid]  # the manifest, oldest first
    gaps: list[Gap]
    concerns: list[Concern]


def group_by(items: Iterable[T], key: Callable[[T], K]) -> dict[K, list[T]]:
    groups = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return dict(groups)


def estimate_over(
    cells: Sequence[CellResult], sample: Sample, measure: Measure, bounds: tuple[float, float]
) -> Estimate | None:
    """The estimate from a sample of these cells' answers, as their design requires."""
    if all(cell.is_seedless for cell in cells):
        sample = sample.as_one_draw()
    unseen = 0.0
    if measure.unseen_variance:
        golds = (cell.answers[measure].by_question().scores[:, 0].tolist() for cell in cells)
        unseen = measure.scale**2 * max(map(measure.unseen_variance, golds))
    if (found := estimate(sample, measure.scale, unseen)) is None:
        return None
    if any(cell.is_sequential for cell in cells):
        found = allowing_for_looks(found, measure.scale)
    return replace(found, bounds=bounds)
