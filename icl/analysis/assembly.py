"""Puts records together: which are one cell, which cells are pilots, and which can be paired."""

import math
from collections.abc import Collection, Sequence
from typing import Any

from icl.analysis.answers import Draw
from icl.analysis.cells import CellResult, Panel, Study, group_by
from icl.analysis.labels import label_cells, perturbation_order, without
from icl.analysis.notes import Concern, Gap, KeptApart, Missing, Pilots
from icl.hashing import fingerprint
from icl.storage.manifest import Grid
from icl.storage.places import at_place, data_place, data_reading
from icl.storage.schema import Provenance
from icl.types import GOLD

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
_HIDDEN_FIELDS = [name for _, fields, _ in HIDDEN_DIFFERENCES for name in fields]


def assemble(
    draws: Sequence[Draw], grids: list[Grid], gaps: list[Gap], concerns: Sequence[Concern]
) -> Study:
    cells, kept_apart = _cells(draws)
    settling = {cell.id: cell for grid in grids if grid.settle for cell in grid.cells}
    for cell in cells:
        records = (draw.record.about for draw in cell.draws.values())
        cell.is_sequential = cell.about.cell_id in settling or any(r.settle for r in records)
        cell.stopped = asked.stopped if (asked := settling.get(cell.about.cell_id)) else None
    _mark_pilots(cells, {gap.cell.id for gap in gaps if isinstance(gap, Missing)})
    _label(cells)
    cells.sort(key=_reading_order)
    pilots = [Pilots(found)] if (found := [c.about.cell for c in cells if c.is_pilot]) else []
    measures = dict.fromkeys(measure for cell in cells for measure in cell.answers)
    return Study(
        cells, _panels(cells), list(measures), grids, gaps, [*concerns, *kept_apart, *pilots]
    )


def _cells(draws: Sequence[Draw]) -> tuple[list[CellResult], list[KeptApart]]:
    def kind(draw: Draw) -> str:
        about = draw.record.about
        return fingerprint(about.cell_id, *(getattr(about, name) for name in _HIDDEN_FIELDS))

    kinds = list(group_by(draws, kind).values())
    settings, kept_apart = _tell_apart([own[0].record.about for own in kinds])
    cells = []
    for same in group_by(zip(settings, kinds, strict=True), lambda both: without(both[0])).values():
        by_seed = group_by((d for _, own in same for d in own), lambda d: d.record.about.seed)
        # A seed that lies in two of the folders counts once, by its copy with the most measures.
        fullest = {s: max(by_seed[s], key=lambda draw: len(draw.answers)) for s in sorted(by_seed)}
        cells.append(CellResult(same[0][0], fullest))
    return cells, kept_apart


def _tell_apart(records: Sequence[Provenance]) -> tuple[list[dict[str, Any]], list[KeptApart]]:
    """Each record's settings, with one more wherever equal settings hide a difference."""
    places: dict[tuple[str, str], dict[str, Any]] = {}
    settings = []
    for about in records:  # the same data at another path is the same data
        own = data_place(about.settings)
        first = places.setdefault((data_reading(about.settings), about.data_fingerprint), own)
        settings.append(at_place(about.settings, own, first))
    stored, kept_apart = [dict(each) for each in settings], []
    for name, fields, free in HIDDEN_DIFFERENCES:
        marks = [fingerprint(*(getattr(about, f) for f in fields))[:6] for about in records]
        keys = [without(each, *free) for each in stored]
        for peers in group_by(range(len(records)), keys.__getitem__).values():
            if len({marks[index] for index in peers}) > 1:
                for index in peers:
                    settings[index][name] = marks[index]
                about = records[peers[0]]
                kept_apart.append(KeptApart(about.model, about.dataset, fields, name))
    return settings, list(dict.fromkeys(kept_apart))


def _mark_pilots(cells: Sequence[CellResult], unfinished: Collection[str]) -> None:
    def apart_from_size(cell: CellResult) -> str:
        own = without(cell.settings, "limit", "questions_per_seed")
        return fingerprint(own, cell.about.data_fingerprint, cell.about.model_identity)

    for peers in group_by(cells, apart_from_size).values():
        finished = [cell for cell in peers if cell.about.cell_id not in unfinished]
        for cell in peers:
            cell.is_pilot = any(_supersedes(other, cell) for other in finished)


def _supersedes(cell: CellResult, pilot: CellResult) -> bool:
    """A larger limit does, and so does settling on no fewer questions."""
    size, pilots_size = (each.settings.get("limit") or math.inf for each in (cell, pilot))
    if cell.questions_per_seed == pilot.questions_per_seed:
        return bool(size > pilots_size)
    return cell.is_sequential and not pilot.is_sequential and bool(size >= pilots_size)


def _label(cells: Sequence[CellResult]) -> None:
    """A pilot adds a column to the tables, but nothing to the names of the other cells."""
    in_use = [cell for cell in cells if not cell.is_pilot]
    short = dict(zip(in_use, label_cells([cell.settings for cell in in_use]), strict=True))
    for cell, full in zip(cells, label_cells([cell.settings for cell in cells]), strict=True):
        cell.label = short.get(cell, full)._replace(columns=full.columns)


def _reading_order(cell: CellResult) -> tuple[Any, ...]:
    numbers = [value for value in cell.label.varying.values() if isinstance(value, int | float)]
    order = perturbation_order(cell.perturbation)
    return cell.is_pilot, cell.label.panel, order, numbers, cell.label.perturbation, cell.k


def _panels(cells: Sequence[CellResult]) -> list[Panel]:
    def zero_shot(cell: CellResult) -> str:
        return without(cell.settings, "k", "perturbation", "selection")

    baselines = {zero_shot(cell): cell for cell in cells if cell.k == 0}
    few_shot = group_by(
        (cell for cell in cells if cell.k > 0), lambda c: without(c.settings, "k", "perturbation")
    )
    panels = []
    for group in few_shot.values():
        if own := [cell for cell in group if not cell.is_pilot]:
            golds = [cell for cell in group if cell.is_pilot and cell.perturbation == GOLD]
            panels.append(Panel(own, baselines.get(zero_shot(group[0])), golds))
    used = {panel.no_demos for panel in panels}
    alone = (cell for cell in baselines.values() if cell not in used and not cell.is_pilot)
    return panels + [Panel([], cell) for cell in alone]
