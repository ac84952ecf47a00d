"""Reads records into a study: which are one cell, and which cells can be paired."""

from collections.abc import Iterator, Sequence
from operator import itemgetter
from pathlib import Path
from typing import Any

import numpy as np

from icl.analysis.cells import CellResult, Draw, Panel, Study, group_by, unit_of
from icl.analysis.labels import label_cells, perturbation_order, without
from icl.analysis.mistakes import KINDS, kind_of_mistake
from icl.errors import UserError, require
from icl.hashing import fingerprint
from icl.stats.estimate import Floats
from icl.storage.records import Record
from icl.storage.search import find_records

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


def load_study(folders: Sequence[Path]) -> Study:
    for folder in folders:
        require(folder.is_dir(), f"{folder} is not a folder. Give a sweep's output_dir.")
    records = [record for record in find_records(*folders) if not record.change()]
    names = ", ".join(map(str, folders))
    require(bool(records), f"There is no finished cell under {names}. Run a sweep into it first.")
    settings, warnings = _tell_apart(records)
    warnings += _server_warnings(records)
    by_cell = group_by(zip(settings, records, strict=True), lambda pair: without(pair[0]))
    labels = label_cells([pairs[0][0] for pairs in by_cell.values()])
    cells = []
    for label, pairs in zip(labels, by_cell.values(), strict=True):
        by_seed = group_by((record for _, record in pairs), lambda record: int(record.about.seed))
        draws = {seed: _read_draw(_fullest(by_seed[seed])) for seed in sorted(by_seed)}
        cells.append(CellResult(pairs[0][0], label, draws))
    cells.sort(key=_reading_order)
    measures = (name for cell in cells for draw in cell.draws.values() for name in draw.scores)
    return Study(cells, _panels(cells), list(dict.fromkeys(measures)), warnings)


def _tell_apart(records: Sequence[Record]) -> tuple[list[dict[str, Any]], list[str]]:
    """Each record's settings, with one more wherever equal settings hide a difference."""
    settings = [dict(record.about.settings) for record in records]
    warnings = []
    for name, fields, free in HIDDEN_DIFFERENCES:
        marks = [fingerprint(*(getattr(record.about, f) for f in fields))[:6] for record in records]
        keys = [without(record.about.settings, *free) for record in records]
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


def _server_warnings(records: Sequence[Record]) -> Iterator[str]:
    for model, own in group_by(records, lambda record: record.about.model).items():
        names = sorted({name for record in own for name in record.totals.served_by})
        if len(names) > 1:
            yield (
                f"The answers of {model} came from several models ({', '.join(names)}), "
                "so a difference between its cells may be a difference between those."
            )
        if any(record.totals.sampled for record in own):
            yield f"Answers of {model} were sampled, not greedy, so another run may give others."


def _fullest(copies: Sequence[Record]) -> Record:
    return max(copies, key=lambda record: len(record.totals.measures))


def _read_draw(record: Record) -> Draw:
    """One pass that keeps no row, as this loop takes most of a large report's time."""
    measures = record.totals.measures
    language = record.about.settings.get("dataset.language") or "en"
    values_of = itemgetter(*measures)
    numbers: dict[str, int] = {}
    scores: list[float | None] = []
    passages, mistakes = [], dict.fromkeys(KINDS, 0)
    try:
        lines = record.predictions()
        controls = np.full((len(lines), len(measures)), np.nan)
        for index, row in enumerate(lines):
            passages.append(numbers.setdefault(row.passage, len(numbers)))
            scores += values_of(row.further)
            if row.control:
                controls[index] = values_of(row.control.further)
            if row.further["em"] == 0:
                mistakes[kind_of_mistake(row, language)] += 1
        own = np.array(scores, dtype=float).reshape(controls.shape)
    except (OSError, KeyError, TypeError, ValueError) as error:
        raise UserError(
            f"{record.folder} is damaged ({error!r}). Delete it and run the sweep again."
        ) from error

    def by_measure(table: Floats) -> dict[str, Floats]:
        return {name: table[:, column] * unit_of(name) for column, name in enumerate(measures)}

    return Draw(record, np.array(passages), by_measure(own), by_measure(controls), mistakes)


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
