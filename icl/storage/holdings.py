"""Finding a study's own records, apart from copies and from those that were set aside."""

import json
import os
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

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
    finish_replacing,
    read_record,
    seed_folder,
    study_folder,
)
from icl.storage.schema import Provenance

_NO_RECORDS = {SUPERSEDED, "wandb", ".jobs", ".submitit"}  # beside a study's `cells`


@dataclass
class Holdings:
    records: list[Record] = field(default_factory=list)
    damaged: list[DamagedRecord] = field(default_factory=list)
    copies: list[Path] = field(default_factory=list)  # records that lie outside their own place


def search(*folders: Path) -> Holdings:
    """A folder may be a study, a part of one, or hold several."""
    found = Holdings()
    for folder in folders:
        records: list[Record] = []
        damaged = []
        for place in _finished_places(folder):
            try:
                records += filter(None, [read_record(place)])
            except DamagedRecord as fault:
                damaged.append(fault)
        # A study inside a study is a backup of it.
        placed = [record for record in records if _is_in_place(record)]
        studies = {study_folder(record.folder) for record in placed}
        if (folder / CELLS).is_dir():
            studies.add(folder.absolute())
        outermost = {study for study in studies if studies.isdisjoint(study.parents)}
        own = [r for r in placed if study_folder(r.folder) in outermost] if studies else records
        kept = {record.folder for record in own}
        found.records += own
        found.copies += [record.folder for record in records if record.folder not in kept]
        found.damaged += [each for each in damaged if not studies or _lies_in(each, outermost)]
    return found


def find_records(*folders: Path) -> list[Record]:
    return search(*folders).records


def answered_cells(output_dir: Path) -> Iterator[Provenance]:
    """The cell.json of each seed that a model has answered, even if the rest is damaged."""
    for path in sorted(output_dir.glob(f"{CELLS}/*/*/*/*/{CELL}")):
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


def _finished_places(folder: Path) -> Iterator[Path]:
    for top, children, files in os.walk(folder):
        if CELLS in children:
            children[:] = set(children) - _NO_RECORDS
        for name in [name for name in children if name.endswith(REPLACEMENT)]:
            place = Path(top, name).with_suffix("")
            finish_replacing(place)
            children[:] = {*children, place.name} - {name}
        children.sort()
        if METRICS in files and (CELL in files or PREDICTIONS in files):
            yield Path(top)


def _is_in_place(record: Record) -> bool:
    own = seed_folder(study_folder(record.folder), record.about.cell, record.about.seed)
    return own == record.folder.absolute()


def _lies_in(fault: DamagedRecord, studies: set[Path]) -> bool:
    study = study_folder(fault.folder)
    return study in studies and fault.folder.absolute().is_relative_to(study / CELLS)
