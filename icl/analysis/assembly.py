"""Puts records together: which are one cell, which cells are pilots, and which can be paired."""

from collections.abc import Collection, Sequence
from typing import Any

from icl.analysis.answers import LoadedRecord
from icl.analysis.cells import CellResult, Panel, Study, group_by
from icl.analysis.labels import label_cells, perturbation_order, without
from icl.analysis.notes import Concern, Gap, KeptApart, Missing, Pilots
from icl.hashing import fingerprint
from icl.storage.manifest import Grid
from icl.storage.places import at_place, data_place, data_reading
from icl.storage.schema import Provenance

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
    records: Sequence[LoadedRecord], grids: list[Grid], gaps: list[Gap], concerns: Sequence[Concern]
) -> Study:
    cells, kept_apart = _cells(records)
    settling = {cell.id: cell for grid in grids if grid.settle for cell in grid.cells}
    for cell in cells:
        abouts = (record.about for record in cell.records.values())
        cell.is_sequential = cell.about.cell_id in settling or any(r.settle for r in abouts)
        cell.stopped = asked.stopped if (asked := settling.get(cell.about.cell_id)) else None
    # A search judges its own cells, so they are in no panel and change no other cell's name.
    searched = [cell for cell in cells if cell.about.question_set]
    cells = [cell for cell in cells if not cell.about.question_set]
    _mark_pilots(cells, {gap.cell.id for gap in gaps if isinstance(gap, Missing)})
    for own in (cells, searched):
        _label(own)
        own.sort(key=_reading_order)
    pilots = [Pilots(found)] if (found := [c.about.cell for c in cells if c.is_pilot]) else []
    panels, cells = _panels(cells), [*cells, *searched]
    measures = dict.fromkeys(measure for cell in cells for measure in cell.answers)
    return Study(cells, panels, list(measures), grids, gaps, [*concerns, *kept_apart, *pilots])


def _cells(records: Sequence[LoadedRecord]) -> tuple[list[CellResult], list[KeptApart]]:
    def kind(record: LoadedRecord) -> str:
        about = record.about
        return fingerprint(about.cell_id, *(getattr(about, name) for name in _HIDDEN_FIELDS))

    kinds = list(group_by(records, kind).values())
    settings, kept_apart = _tell_apart([own[0].about for own in kinds])
    cells = []
    for same in group_by(zip(settings, kinds, strict=True), lambda both: without(both[0])).values():
        by_seed = group_by((d for _, own in same for d in own), lambda d: d.about.seed)
        # A seed that lies in two of the folders counts once, by its copy with the most measures.
        fullest = {
            s: max(by_seed[s], key=lambda record: len(record.answers)) for s in sorted(by_seed)
        }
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


def _apart_from(cell: CellResult, *groups: str) -> str:
    """Equal for cells of one model and data that differ only in limit and in these groups."""
    own = without(cell.settings, "limit", *groups)
    return fingerprint(own, cell.about.data_fingerprint, cell.about.model_identity)


def _mark_pilots(cells: Sequence[CellResult], unfinished: Collection[str]) -> None:
    """Of the runs of a cell at several limits, one is used. Settling replaces fixed seeds too."""
    for peers in group_by(cells, lambda cell: _apart_from(cell, "k", "perturbation")).values():
        for runs in group_by(peers, _apart_from).values():
            used = _run_to_use(runs, [cell for cell in peers if cell.k and cell not in runs])
            for cell in runs:
                cell.is_pilot = cell is not used
    for runs in group_by(cells, lambda cell: _apart_from(cell, "questions_per_seed")).values():
        settled = [c for c in runs if c.is_sequential and c.about.cell_id not in unfinished]
        for cell in runs:
            if not cell.is_sequential and any(other.limit >= cell.limit for other in settled):
                cell.is_pilot = True


def _run_to_use(runs: Sequence[CellResult], others: Sequence[CellResult]) -> CellResult:
    """The largest, unless another shares more answers with the cells that it is compared with."""

    def shared_answers(run: CellResult) -> int:
        return sum(
            min(record.totals.n, other.records[seed].totals.n)
            for other in others
            for seed, record in run.records.items()
            if seed in other.records
        )

    if len(runs) == 1 or not runs[0].k or any(run.is_sequential for run in runs):
        return max(runs, key=lambda run: run.limit)
    return max(runs, key=lambda run: (shared_answers(run), run.limit))


def _label(cells: Sequence[CellResult]) -> None:
    """A pilot adds a column to the tables, but nothing to the names of the other cells."""
    in_use: dict[CellResult, dict[str, Any]] = {}
    used = (cell for cell in cells if not cell.is_pilot)
    for peers in group_by(used, _zero_shot).values():
        has_one_limit = len({cell.limit for cell in peers}) == 1  # or its name would be untrue
        for cell in peers:
            in_use[cell] = {k: v for k, v in cell.settings.items() if has_one_limit or k != "limit"}
    short = dict(zip(in_use, label_cells(list(in_use.values())), strict=True))
    for cell, full in zip(cells, label_cells([cell.settings for cell in cells]), strict=True):
        cell.label = short.get(cell, full)._replace(columns=full.columns)


def _zero_shot(cell: CellResult) -> str:
    """Equal for the cells that share a cell without demonstrations."""
    return _apart_from(cell, "k", "perturbation", "selection")


def _reading_order(cell: CellResult) -> tuple[Any, ...]:
    numbers = [value for value in cell.label.varying.values() if isinstance(value, int | float)]
    order = perturbation_order(cell.perturbation)
    return cell.is_pilot, cell.label.panel, order, numbers, cell.label.perturbation, cell.k


def _panels(cells: Sequence[CellResult]) -> list[Panel]:
    zero_shot = sorted((c for c in cells if c.k == 0), key=lambda c: (not c.is_pilot, c.limit))
    baselines = {_zero_shot(cell): cell for cell in zero_shot}  # the last of each is kept
    few_shot = group_by((c for c in cells if c.k), lambda c: _apart_from(c, "k", "perturbation"))
    panels = []
    for group in few_shot.values():
        if own := [cell for cell in group if not cell.is_pilot]:
            golds = [cell for cell in group if cell.is_pilot and cell.is_gold]
            panels.append(Panel(own, baselines.get(_zero_shot(group[0])), golds))
    used = {panel.no_demos for panel in panels}
    alone = (c for c in cells if c.k == 0 and c not in used and not c.is_pilot)
    return panels + [Panel([], cell) for cell in alone]
