"""Reads records into a study: which are one cell, and which cells can be paired."""

import gc
import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from icl.analysis.cells import CellResult, Draw, Panel, Study, group_by, unit_of
from icl.analysis.labels import label_cells, perturbation_order, without
from icl.analysis.mistakes import count_mistakes
from icl.errors import UserError, require
from icl.hashing import fingerprint
from icl.records import PREDICTIONS, Record, Row, find_records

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


def read_rows(record: Record, indices: Sequence[int] | None = None) -> list[Row]:
    """Some or all predictions. Parsing them as one array takes half as long as line by line."""
    with (record.folder / PREDICTIONS).open("rb") as file:
        lines = file.readlines()
    chosen = lines if indices is None else [lines[index] for index in indices]
    return list(json.loads(b"[" + b",".join(chosen) + b"]"))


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


@contextmanager
def _collector_paused() -> Iterator[None]:
    """Rows hold no cycles, and searching them for some would take a third of the loading time."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


@_collector_paused()
def _read_draw(record: Record) -> Draw:
    numbers: dict[str, int] = {}
    scores, controls = {}, {}
    try:
        rows = read_rows(record)
        passages = np.array([numbers.setdefault(row["passage"], len(numbers)) for row in rows])
        for measure in record.metrics["measures"]:
            own = [row[measure] for row in rows]
            matched = [row["control"] and row["control"][measure] for row in rows]
            scores[measure] = np.array(own, dtype=float) * unit_of(measure)
            controls[measure] = np.array(matched, dtype=float) * unit_of(measure)
        mistakes = count_mistakes(rows, record.cell["settings"].get("dataset.language") or "en")
    except (OSError, KeyError, TypeError, ValueError) as error:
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
