"""A study's records, gathered into cells, and its cells into panels that can be paired."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass
from functools import cached_property
from statistics import fmean, stdev
from typing import NamedTuple, TypeVar

import numpy as np

from icl.analysis.labels import Label, Settings
from icl.stats.estimate import Estimate, Floats, Ints, estimate
from icl.storage.records import METRICS, Record
from icl.types import GOLD, NO_DEMOS

T = TypeVar("T")
K = TypeVar("K", bound=Hashable)

LOGPROB = "logprob"
CHANGED_NOTHING = "changed nothing"


class Draw(NamedTuple):
    """One seed of a cell. Scores are per question, in points or nats; NaN where there is none."""

    record: Record
    passages: Ints
    scores: dict[str, Floats]
    controls: dict[str, Floats]
    mistakes: dict[str, int]

    @property
    def prompts(self) -> str:
        return str(self.record.about.prompts_fingerprint)


@dataclass(eq=False)
class CellResult:
    settings: Settings
    label: Label
    draws: dict[int, Draw]  # by seed, in order

    def __str__(self) -> str:
        return f"{self.label.panel}, {self.label.perturbation} k={self.k}"

    @property
    def k(self) -> int:
        return int(self.settings["k"])

    @property
    def perturbation(self) -> str:
        return str(self.settings["perturbation"])

    @property
    def first(self) -> Draw:
        return next(iter(self.draws.values()))

    @cached_property
    def k_shown(self) -> float:
        return self.mean("k_shown")

    @property
    def is_short(self) -> bool:
        return self.k_shown < self.k

    @property
    def changed_nothing(self) -> bool:
        return self.perturbation not in (GOLD, NO_DEMOS) and self.mean("changed") == 0

    @property
    def is_seedless(self) -> bool:
        """Whether the seed is known to make no difference to the prompts."""
        prompts = {draw.prompts for draw in self.draws.values()}
        return self.k == 0 or (len(prompts) == 1 and len(self.draws) > 1)

    @cached_property
    def scores(self) -> dict[str, Estimate]:
        found = {}
        for measure in {name for draw in self.draws.values() for name in draw.scores}:
            values = np.stack([self.draws[seed].scores[measure] for seed in self.seeds(measure)])
            values = as_one_draw(values) if self.is_seedless else values
            found[measure] = estimate(values, self.first.passages, unit_of(measure))
        return {measure: value for measure, value in found.items() if value}

    def seeds(self, measure: str) -> list[int]:
        return [seed for seed, draw in self.draws.items() if measure in draw.scores]

    def per_seed(self, metric: str) -> list[float]:
        values = (getattr(draw.record.totals, metric, None) for draw in self.draws.values())
        return [value for value in values if value is not None]

    def mean(self, metric: str) -> float:
        return fmean(self.per_seed(metric) or [np.nan])

    def spread(self, metric: str) -> float:
        """The standard deviation over seeds."""
        values = self.per_seed(metric)
        return stdev(values) if len(values) > 1 else np.nan


@dataclass(eq=False)
class Panel:
    """The cells that differ only in perturbation and k, and their no-demonstration cell."""

    cells: list[CellResult]
    no_demos: CellResult | None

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
        golds = [cell for cell in self.cells if cell.perturbation == GOLD and cell.k == k]
        return max(golds, key=lambda cell: len(cell.draws), default=None)


class Study(NamedTuple):
    cells: list[CellResult]
    panels: list[Panel]
    measures: list[str]
    warnings: list[str]

    def recorded_options(self) -> Settings:
        """The report's settings in the job that finished last."""
        records = (draw.record for cell in self.cells for draw in cell.draws.values())
        latest = max(records, key=lambda record: (record.folder / METRICS).stat().st_mtime)
        return dict(latest.about.config.get("report", {}))


def group_by(items: Iterable[T], key: Callable[[T], K]) -> dict[K, list[T]]:
    groups = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return dict(groups)


def unit_of(measure: str) -> float:
    return 1.0 if measure == "logprob" else 100.0


def as_one_draw(values: Floats) -> Floats:
    """Seeds with identical prompts are one draw, however often it was run."""
    return np.asarray(np.ma.masked_invalid(values).mean(axis=0, keepdims=True).filled(np.nan))
