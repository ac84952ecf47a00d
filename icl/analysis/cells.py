"""A study's records, gathered into cells, and its cells into panels that can be paired."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from statistics import fmean, stdev
from typing import Any, NamedTuple, TypeVar

import numpy as np

from icl.analysis.estimate import Estimate, Floats, Ints, estimate
from icl.analysis.labels import Label, Settings, label_cells, perturbation_order, without
from icl.analysis.mistakes import count_mistakes
from icl.analysis.options import LOGPROB
from icl.errors import UserError, require
from icl.hashing import fingerprint
from icl.records import Record, find_records
from icl.types import GOLD, NO_DEMOS

T = TypeVar("T")
K = TypeVar("K", bound=Hashable)

CHANGED_NOTHING = "changed nothing"
# What can differ under equal settings: the name it is given if it does, its fields in
# cell.json, and the groups of settings over which it has to be constant.
HIDDEN_DIFFERENCES = (
    ("model.identity", ("model_identity",), ("k", "perturbation", "selection")),
    (
        "dataset.fingerprint",
        ("data_fingerprint", "questions_fingerprint"),
        ("k", "perturbation", "selection"),
    ),
    ("perturbation.word_list", ("words_fingerprint",), ("k",)),
)


class Draw(NamedTuple):
    """One seed of a cell. Scores are per question, in points or nats; NaN where there is none."""

    record: Record
    passages: Ints
    scores: dict[str, Floats]
    controls: dict[str, Floats]
    mistakes: dict[str, int]

    @property
    def prompts(self) -> str:
        return str(self.record.cell["prompts_fingerprint"])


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
        values = (draw.record.metrics.get(metric) for draw in self.draws.values())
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


def load_study(folders: Sequence[Path]) -> Study:
    for folder in folders:
        require(folder.is_dir(), f"{folder} is not a folder. Give a sweep's output_dir.")
    records = find_records(*folders)
    names = ", ".join(map(str, folders))
    require(bool(records), f"There is no finished cell under {names}. Run a sweep into it first.")
    settings, warnings = _tell_apart(records)
    warnings += _mixed_servers(records)
    by_cell = group_by(zip(settings, records, strict=True), lambda pair: without(pair[0]))
    labels = label_cells([pairs[0][0] for pairs in by_cell.values()])
    cells = []
    for label, pairs in zip(labels, by_cell.values(), strict=True):
        by_seed = group_by((record for _, record in pairs), lambda record: int(record.cell["seed"]))
        draws = {seed: _read_draw(_fullest(by_seed[seed])) for seed in sorted(by_seed)}
        cells.append(CellResult(pairs[0][0], label, draws))
    cells.sort(key=_reading_order)
    measures = (name for cell in cells for draw in cell.draws.values() for name in draw.scores)
    return Study(cells, _panels(cells), list(dict.fromkeys(measures)), warnings)


def group_by(items: Iterable[T], key: Callable[[T], K]) -> dict[K, list[T]]:
    groups = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return dict(groups)


def unit_of(measure: str) -> float:
    return 1.0 if measure == LOGPROB else 100.0


def as_one_draw(values: Floats) -> Floats:
    """Seeds with identical prompts are one draw, however often it was run."""
    return np.asarray(np.ma.masked_invalid(values).mean(axis=0, keepdims=True).filled(np.nan))


def _tell_apart(records: Sequence[Record]) -> tuple[list[dict[str, Any]], list[str]]:
    """Each record's settings, with one more wherever equal settings hide a difference."""
    settings = [dict(record.cell["settings"]) for record in records]
    warnings = []
    for name, fields, free in HIDDEN_DIFFERENCES:
        marks = [fingerprint(*map(record.cell.get, fields))[:6] for record in records]
        keys = [without(record.cell["settings"], *free) for record in records]
        for peers in group_by(range(len(records)), keys.__getitem__).values():
            if len({marks[index] for index in peers}) > 1:
                for index in peers:
                    settings[index][name] = marks[index]
                warnings.append(
                    "Records of {model} on {dataset} have equal settings".format_map(
                        settings[peers[0]]
                    )
                    + f" but differ in {' or '.join(fields)}. They are kept apart, by {name}."
                )
    return settings, list(dict.fromkeys(warnings))


def _mixed_servers(records: Sequence[Record]) -> Iterator[str]:
    for model, own in group_by(records, lambda record: record.cell["model"]).items():
        names = sorted({name for record in own for name in record.metrics.get("served_by") or []})
        if len(names) > 1:
            yield (
                f"The answers of {model} came from several models ({', '.join(names)}), "
                "so a difference between its cells may be a difference between those."
            )


def _fullest(copies: Sequence[Record]) -> Record:
    return max(copies, key=lambda record: len(record.metrics["measures"]))


def _read_draw(record: Record) -> Draw:
    rows = record.predictions()
    numbers: dict[str, int] = {}
    scores, controls = {}, {}
    try:
        passages = np.array([numbers.setdefault(row["passage"], len(numbers)) for row in rows])
        for measure in record.metrics["measures"]:
            own = [row[measure] for row in rows]
            matched = [row["control"] and row["control"][measure] for row in rows]
            scores[measure] = np.array(own, dtype=float) * unit_of(measure)
            controls[measure] = np.array(matched, dtype=float) * unit_of(measure)
        mistakes = count_mistakes(rows, record.cell["settings"].get("dataset.language") or "en")
    except (KeyError, TypeError, ValueError) as error:
        raise UserError(
            f"{record.folder} is damaged ({error!r}). Delete it and run the sweep again."
        ) from error
    return Draw(record, passages, scores, controls, mistakes)


def _reading_order(cell: CellResult) -> tuple[Any, ...]:
    numbers = [value for value in cell.label.varying.values() if isinstance(value, int | float)]
    order = perturbation_order(cell.perturbation)
    return cell.label.panel, order, numbers, cell.label.perturbation, cell.k


def _panels(cells: Sequence[CellResult]) -> list[Panel]:
    def zero_shot(cell: CellResult) -> str:
        return without(cell.settings, "k", "perturbation", "selection")

    baselines = {zero_shot(cell): cell for cell in cells if cell.k == 0}
    few_shot = group_by(
        (cell for cell in cells if cell.k > 0), lambda c: without(c.settings, "k", "perturbation")
    )
    panels = [Panel(group, baselines.get(zero_shot(group[0]))) for group in few_shot.values()]
    used = {panel.no_demos for panel in panels}
    return panels + [Panel([], cell) for cell in baselines.values() if cell not in used]
