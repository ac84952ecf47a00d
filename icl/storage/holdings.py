"""Finding a study's own records, apart from copies and from those that were set aside."""

import json
import os
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from weakref import WeakValueDictionary

from icl.hashing import fingerprint
from icl.storage.garbage import without_collecting
from icl.storage.manifest import Grid
from icl.storage.migration import migrated_cell
from icl.storage.records import (
    CELL,
    CELLS,
    METRICS,
    PREDICTIONS,
    REPLACEMENT,
    SUPERSEDED,
    DamagedRecord,
    Record,
    cell_folder,
    finish_replacing,
    read_record,
    record_stamp,
    seed_folder,
    study_folder,
)
from icl.storage.schema import Provenance

_NO_RECORDS = {SUPERSEDED, "wandb", ".jobs", ".submitit"}  # beside a study's `cells`
_IS_REPLACEMENT = re.compile(rf"seed-?\d+{re.escape(REPLACEMENT)}").fullmatch
_held: WeakValueDictionary[str, Record] = WeakValueDictionary()  # by folder


@dataclass
class Holdings:
    records: list[Record] = field(default_factory=list)
    damaged: list[DamagedRecord] = field(default_factory=list)
    copies: list[Path] = field(default_factory=list)  # records that lie outside their own place

    def state(self, grids: Sequence[Grid]) -> str:
        """Equal for two looks at a study only if they would show the same."""
        records = [(str(each.folder), each.stamp, each.change()) for each in self.records]
        others = list(map(str, [*self.damaged, *self.copies]))
        return fingerprint(records, others, [grid.substance for grid in grids])


@without_collecting()
def search(*folders: Path) -> Holdings:
    """A folder may be a study, a part of one, or hold several.

    A record that this process still holds is read again only if its files have changed.
    """
    found = Holdings()
    for folder in folders:
        records: list[Record] = []
        damaged = []
        for place in _finished_places(folder):
            try:
                records += filter(None, [_current(place, records[-1] if records else None)])
            except DamagedRecord as fault:
                damaged.append(fault)
        # A study inside a study is a backup of it.
        homes = list(_homes(records))
        studies = set(filter(None, homes))
        if (folder / CELLS).is_dir():
            studies.add(folder.absolute())
        outermost = {study for study in studies if studies.isdisjoint(study.parents)}
        for record, home in zip(records, homes, strict=True):
            if home in outermost or not studies:
                found.records.append(record)
            else:
                found.copies.append(record.folder)
        found.damaged += [each for each in damaged if not studies or _lies_in(each, outermost)]
    return found


def find_records(*folders: Path) -> list[Record]:
    return search(*folders).records


def answered_cells(output_dir: Path, listed: Sequence[Grid] = ()) -> Iterator[Provenance]:
    """The cell.json of each seed that a model has answered, even if the rest is damaged.

    Those that the grids `listed` have asked for are left out, and not read.
    """
    asked = defaultdict[Path, set[str]](set)
    for cell in (cell for grid in listed for cell in grid.cells):
        asked[cell_folder(output_dir, cell.cell)].update(f"seed{seed}" for seed in cell.seeds)
    for path in (
        folder / name / CELL
        for folder in sorted(output_dir.glob(f"{CELLS}/*/*/*"))
        for name in sorted({each.name for each in folder.glob("*")} - asked[folder])
    ):
        try:
            about = migrated_cell(json.loads(path.read_bytes()))
        except (OSError, ValueError, KeyError, TypeError):
            continue
        is_answered = any(path.with_name(name).exists() for name in (PREDICTIONS, METRICS))
        if is_answered and path.parent == seed_folder(output_dir, about.cell, about.seed):
            yield about


def recorded_study(output_dir: Path) -> str | None:
    """The name of the study that a folder holds, if it holds one."""
    for path in output_dir.glob(f"{CELLS}/*/*/*/*/{METRICS}"):
        try:
            if record := read_record(path.parent):
                return record.about.study
        except DamagedRecord:
            continue
    return None


def _current(place: str, neighbour: Record | None) -> Record | None:
    stamp, record = record_stamp(place), _held.get(place)
    if record is None or record.stamp != stamp:
        record = read_record(Path(place), stamp, neighbour)
        # What an earlier release's record shows depends on the keys that are known by now.
        if record and not record.about.is_of_first_rules:
            _held[place] = record
    return record


def _finished_places(folder: Path) -> Iterator[str]:
    for top, children, files in os.walk(folder):
        if CELLS in children:
            children[:] = set(children) - _NO_RECORDS
        for name in list(filter(_IS_REPLACEMENT, children)):
            place = Path(top, name).with_suffix("")
            finish_replacing(place)
            children[:] = {*children, place.name} - {name}
        children.sort()
        if METRICS in files and (CELL in files or PREDICTIONS in files):
            yield top


def _homes(records: Sequence[Record]) -> Iterator[Path | None]:
    """Each record's study; None unless it lies in its own place there."""
    last, home = None, None
    for record in records:
        about, (parent, name) = record.about, os.path.split(record.folder.absolute())
        if (key := (parent, about.cell_id, about.settings)) != last:  # a cell's seeds are in a row
            last, study = key, study_folder(record.folder)
            is_there = cell_folder(study, about.cell) == Path(parent)
            home = study if is_there else None
        yield home if name == f"seed{about.seed}" else None


def _lies_in(fault: DamagedRecord, studies: set[Path]) -> bool:
    study = study_folder(fault.folder)
    return study in studies and fault.folder.absolute().is_relative_to(study / CELLS)
