"""The record: one folder per cell and seed, from which everything else is rebuilt.

A finished record is never destroyed. Its replacement is written beside it, and only when that is
complete does the old one move to `superseded/`.
"""

import json
import os
import shutil
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from enum import StrEnum
from itertools import count, filterfalse
from pathlib import Path
from typing import Any

from pydantic import ValidationError
from pydantic_core import from_json

from icl.errors import UserError
from icl.storage.files import (
    safe_name,
    stamp_of,
    write_bytes,
    write_fields,
    write_json,
    write_lines,
)
from icl.storage.migration import migrated_cell, migrated_lines
from icl.storage.schema import FORMAT_VERSION, Prediction, Provenance, Totals
from icl.types import Cell

CELLS, SUPERSEDED = "cells", "superseded"
CELL, METRICS, PREDICTIONS = "cell.json", "metrics.json", "predictions.jsonl"
PROMPTS, RECEIPT, OUT_OF_DATE = "prompts.jsonl", "wandb.json", "out_of_date.json"
PROMPT_PARTS = "prompt_parts.json.gz"
REPLACEMENT = ".new"  # the suffix of a folder that is about to replace its neighbour
_DEPTH = 5  # cells/<model>/<dataset>/<cell>/<seed>


class DamagedRecord(UserError):
    def __init__(self, folder: Path, fault: str) -> None:
        super().__init__(f"{folder} is damaged: {fault}.")
        self.folder = folder


class Change(StrEnum):
    """What has changed since a record was written, so that it no longer counts.

    Of several, the first leads. So those that a reader can mend or check for itself come last.
    """

    MODEL = "model"
    DATA = "data"
    CODE = "code"  # of the user's own backend
    ASKING = "asking"  # how a server is asked, or its reply is told from its thinking
    PROMPTS = "prompts"
    LIKELIHOODS = "likelihoods"  # the precision in which they are computed
    ROOM = "room"  # replies that were cut before their answer now get more
    METRIC = "metric"  # the function behind one of the user's metrics, or a column that it can read
    READING = "reading"  # how a reply becomes a prediction
    SNAPSHOT = "snapshot"  # the model that a server answers with under one name


def metric_causes(names: Iterable[str]) -> set[str]:
    """A cause is a `Change`, but each metric is its own: a grid may have only some of them."""
    return {f"{Change.METRIC} {name}" for name in names}


def leading(causes: Iterable[str]) -> Change | None:
    kinds = {cause.partition(" ")[0] for cause in causes}
    return next((change for change in Change if change in kinds), None) if kinds else None


@dataclass(frozen=True)
class Record:
    """One finished cell and seed."""

    folder: Path
    about: Provenance
    totals: Totals
    mended_lines: tuple[Prediction, ...] = ()  # they stand in for the file's
    stamp: str = field(default="", compare=False)  # of its files, from before they were read

    def predictions(self) -> list[Prediction]:
        """Raises `DamagedRecord` unless the lines are whole and agree with metrics.json."""
        if self.mended_lines:
            return list(self.mended_lines)
        try:
            rows = list(map(_parse_line, self._lines()))
        except (OSError, ValueError) as error:
            raise DamagedRecord(self.folder, _fault(PREDICTIONS, error)) from error
        if fault := _disagreement(rows, self.totals):
            raise DamagedRecord(self.folder, f"{PREDICTIONS} {fault}")
        return migrated_lines(self.about, rows)

    def answered_at(self, places: Collection[int]) -> dict[int, Prediction]:
        """Some of the answered questions, by their place among those. The rest are not parsed."""
        if self.totals.unanswered or self.mended_lines:
            answered = [row for row in self.predictions() if row.prediction is not None]
            return {place: answered[place] for place in places}
        lines = self._lines()
        return {place: _parse_line(lines[place]) for place in places}

    def _lines(self) -> list[bytes]:
        with (self.folder / PREDICTIONS).open("rb", buffering=1 << 18) as file:
            return list(filterfalse(bytes.isspace, file))

    def prompt_parts(self) -> bytes | None:
        path = self.folder / PROMPT_PARTS
        return path.read_bytes() if path.exists() else None

    def finished_at(self) -> float:
        return (self.folder / METRICS).stat().st_mtime

    def change(self) -> Change | None:
        return leading(self.causes())

    def causes(self) -> set[str]:
        """Each reason that a sweep has found for it to be out of date, and none has seen undone."""
        if not os.access(f"{self.folder}/{OUT_OF_DATE}", os.F_OK):  # quicker than a failed read
            return set()
        with suppress(OSError, ValueError, KeyError, TypeError):
            mark = json.loads((self.folder / OUT_OF_DATE).read_bytes())
            # A newer record may have been copied over the one that was marked.
            if mark["sources"] == self.about.sources:
                change = Change(mark["changed"])
                alone = metric_causes(self.about.metrics) if change is Change.METRIC else [change]
                return set(map(str, mark.get("causes", alone)))
        return set()

    def amend(self, fields: Mapping[str, Any]) -> "Record":
        """Write what has been learnt about the record into its cell.json. No answer changes."""
        about = Provenance.model_validate(self.about.as_stored() | dict(fields))
        if about != self.about:
            write_fields(self.folder / CELL, about.as_stored())
        return Record(self.folder, about, self.totals)

    def mark(self, causes: Collection[str]) -> None:
        if not causes:
            (self.folder / OUT_OF_DATE).unlink(missing_ok=True)
        else:
            mark = {"changed": leading(causes), "causes": sorted(causes)}
            write_json(self.folder / OUT_OF_DATE, {**mark, "sources": self.about.sources})


def cell_folder(output_dir: Path, cell: Cell) -> Path:
    model, dataset, perturbation = (
        safe_name(cell.settings[key]) for key in ("model", "dataset", "perturbation")
    )
    name = f"{perturbation}-k{cell.settings['k']}-{cell.id[:8]}"
    return output_dir / CELLS / model / dataset / name


def seed_folder(output_dir: Path, cell: Cell, seed: int) -> Path:
    return cell_folder(output_dir, cell) / f"seed{seed}"


def study_folder(record_folder: Path) -> Path:
    parents = record_folder.absolute().parents
    return parents[min(_DEPTH, len(parents)) - 1]


def write_record(
    folder: Path,
    about: Provenance,
    predictions: Iterable[Prediction],
    totals: Totals,
    prompt_parts: bytes | None = None,
    causes: Collection[str] = (),
) -> Record:
    """metrics.json comes last, and means "finished". With `causes`, it is out of date at once."""
    is_replacement = (folder / METRICS).exists()
    target = folder.with_suffix(REPLACEMENT) if is_replacement else folder
    for stale in (METRICS, PROMPTS, PROMPT_PARTS):
        (target / stale).unlink(missing_ok=True)
    Record(target, about, totals).mark(causes)
    write_fields(target / CELL, about.as_stored())
    write_lines(target / PREDICTIONS, (row.as_stored() for row in predictions))
    if prompt_parts:
        write_bytes(target / PROMPT_PARTS, [prompt_parts])
    if is_replacement and (folder / RECEIPT).exists():
        shutil.copyfile(folder / RECEIPT, target / RECEIPT)
    write_json(target / METRICS, totals.as_stored())
    if is_replacement:
        set_aside(folder)
        finish_replacing(folder)
    return Record(folder, about, totals, stamp=record_stamp(folder))


def record_stamp(folder: str | Path) -> str:
    names = CELL, METRICS, PREDICTIONS, PROMPT_PARTS
    return " ".join([stamp_of(f"{folder}/{name}") for name in names])


def finish_replacing(folder: Path) -> None:
    """Move a complete replacement into its place, which a kill may have left empty."""
    replacement = folder.with_suffix(REPLACEMENT)
    if not folder.exists() and (replacement / METRICS).exists():
        with suppress(FileNotFoundError):  # another process was quicker
            replacement.rename(folder)


def write_prompts(folder: Path, about: Provenance, prompts: Iterable[Mapping[str, object]]) -> None:
    """A dry run's files. A finished result in the folder is left as it is."""
    if not (folder / METRICS).exists():
        write_fields(folder / CELL, about.as_stored())
    write_lines(folder / PROMPTS, prompts)


def read_record(folder: Path, stamp: str = "", like: Record | None = None) -> Record | None:
    """The folder's record, or None if it is unfinished. Raises `DamagedRecord`.

    It shares the configuration of the record `like` if theirs are equal, which saves memory.
    """
    if not os.path.exists(f"{folder}/{METRICS}"):
        return None
    name = CELL
    try:
        fields = _read_json(folder, CELL)
        if fields["format_version"] > FORMAT_VERSION:
            raise UserError(f"{folder} was written by a newer version of icl. Upgrade to read it.")
        if like and like.about.config and fields.get("config") == like.about.config:
            fields["config"] = like.about.config
        about, name = migrated_cell(fields), METRICS
        totals = Totals.model_validate(_read_json(folder, METRICS))
        for measure in totals.measures:
            float(totals.further[measure] or 0)
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise DamagedRecord(folder, _fault(name, error)) from error
    return Record(folder, about, totals, stamp=stamp)


def _read_json(folder: Path, name: str) -> Any:
    with open(f"{folder}/{name}", "rb", buffering=0) as file:
        data = file.readall()
    try:
        return from_json(data)
    except ValueError:  # as in `_parse_line`
        return json.loads(data)


def set_aside(folder: Path) -> None:
    study = study_folder(folder)
    place = study / SUPERSEDED / folder.absolute().relative_to(study / CELLS)
    place.mkdir(parents=True, exist_ok=True)
    folder.rename(next(place / str(n) for n in count(1) if not (place / str(n)).exists()))


# What model_validate_json calls. Its wrapper adds a quarter to the time of a large study's lines.
_validate_line: Callable[[bytes], Prediction] = Prediction.__pydantic_validator__.validate_json


def _parse_line(line: bytes) -> Prediction:
    try:
        return _validate_line(line)
    except ValidationError:
        # Python's parser is slower, but also takes half a surrogate pair, which models can write.
        return Prediction.model_validate(json.loads(line))


def _disagreement(rows: Sequence[Prediction], totals: Totals) -> str | None:
    if len(rows) != (expected := totals.n + totals.unanswered):
        return f"has {len(rows)} lines, and should have {expected}"
    if len({row.id for row in rows}) < len(rows):
        return "has a question twice"
    answers = [row.further for row in rows if row.prediction is not None]
    if len(answers) != totals.n:
        return f"has {len(answers)} predictions, and should have {totals.n}"
    answers += [row.control.further for row in rows if row.control]
    for name in totals.measures:
        # A measure that is not a mean over questions, such as macro-F1, is on no line.
        kinds = {type(answer.get(name)) for answer in answers}
        if not (kinds <= {float, int} or kinds == {type(None)}):
            return f"has a line without a number for {name}"
    return None


def _fault(name: str, error: Exception) -> str:
    if isinstance(error, FileNotFoundError):
        return f"{name} is missing"
    if isinstance(error, ValidationError):
        first = error.errors()[0]
        return f"{name} has no valid {'.'.join(map(str, first['loc'])) or 'content'}"
    if isinstance(error, KeyError):
        return f"{name} lacks {error}"
    return f"{name} cannot be read ({error})"
