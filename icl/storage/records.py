"""The record: one folder per cell and seed, from which everything else is rebuilt."""

import json
import logging
import os
import re
import uuid
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from icl.errors import UserError
from icl.types import Cell

FORMAT_VERSION = 1
CELL, METRICS, PREDICTIONS, PROMPTS = (
    "cell.json",
    "metrics.json",
    "predictions.jsonl",
    "prompts.jsonl",
)

Row = Mapping[str, Any]
log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Record:
    """One finished cell and seed. docs/formats.md lists the fields."""

    folder: Path
    cell: Row
    metrics: Row

    def predictions(self) -> list[dict[str, Any]]:
        path = self.folder / PREDICTIONS
        try:
            with path.open(encoding="utf-8") as lines:
                return [json.loads(line) for line in lines]
        except (OSError, ValueError) as error:
            raise UserError(
                f"{path} is damaged ({error}). Delete its folder and run the sweep again."
            ) from error


def seed_folder(output_dir: Path, cell: Cell, seed: int) -> Path:
    model, dataset, perturbation = (
        safe_name(cell.settings[key]) for key in ("model", "dataset", "perturbation")
    )
    name = f"{perturbation}-k{cell.settings['k']}-{cell.id[:8]}"
    return output_dir / "cells" / model / dataset / name / f"seed{seed}"


def safe_name(name: str) -> str:
    """One path component, whatever the name holds."""
    return re.sub(r"[^\w.-]+", "_", name)[-60:].strip("._") or "unnamed"


def write_record(folder: Path, cell: Row, predictions: Iterable[Row], metrics: Row) -> Record:
    """Replace what the folder holds. `metrics.json` comes last, and means "finished"."""
    for stale in (METRICS, PROMPTS):
        (folder / stale).unlink(missing_ok=True)
    _write_cell(folder, cell)
    _write_lines(folder / PREDICTIONS, predictions)
    write_json(folder / METRICS, metrics)
    return Record(folder, {"format_version": FORMAT_VERSION, **cell}, metrics)


def write_prompts(folder: Path, cell: Row, prompts: Iterable[Row]) -> None:
    """A dry run's files. A finished result in the folder is left as it is."""
    if not (folder / METRICS).exists():
        _write_cell(folder, cell)
    _write_lines(folder / PROMPTS, prompts)


def retire(record: Record) -> None:
    """Make a record count as unfinished. Its predictions stay until they are replaced."""
    (record.folder / METRICS).unlink(missing_ok=True)


def read_record(folder: Path) -> Record | None:
    """The folder's record; None if it is unfinished or damaged."""
    if not (folder / METRICS).exists():
        return None
    try:
        cell, metrics = (json.loads((folder / name).read_bytes()) for name in (CELL, METRICS))
        is_newer = cell["format_version"] > FORMAT_VERSION
        with (folder / PREDICTIONS).open("rb") as lines:
            if not is_newer and sum(1 for _ in lines) != metrics["n"] + metrics["unanswered"]:
                raise ValueError(f"{PREDICTIONS} has lost lines")
    except (OSError, ValueError, KeyError, TypeError) as error:
        log.warning("%s is damaged and counts as unfinished: %s", folder, error)
        return None
    if is_newer:
        raise UserError(f"{folder} was written by a newer version of icl. Upgrade to read it.")
    return Record(folder, cell, metrics)


def find_records(*folders: Path) -> list[Record]:
    """Every finished record under the folders."""
    found = (path.parent for folder in folders for path in sorted(folder.rglob(METRICS)))
    return [record for path in found if (path / CELL).exists() and (record := read_record(path))]


def recorded_study(output_dir: Path) -> str | None:
    """The name of the study that a folder holds, if it holds one."""
    records = (read_record(path.parent) for path in output_dir.glob(f"cells/*/*/*/*/{METRICS}"))
    return next((str(record.cell["study"]) for record in records if record), None)


def write_json(path: Path, value: object) -> None:
    write_atomically(path, [json.dumps(value, indent=2, ensure_ascii=False), "\n"])


def write_atomically(path: Path, pieces: Iterable[str]) -> None:
    """Readers see the old file or the whole new one, even if this process is killed."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.name}.{uuid.uuid4().hex[:8]}")
    try:
        with partial.open("w", encoding="utf-8", errors="backslashreplace", newline="") as file:
            file.writelines(pieces)
        os.replace(partial, path)
    finally:
        partial.unlink(missing_ok=True)


def _write_cell(folder: Path, cell: Row) -> None:
    write_json(folder / CELL, {"format_version": FORMAT_VERSION, **cell})


def _write_lines(path: Path, rows: Iterable[Row]) -> None:
    # ASCII only, so that no reader splits a row at a Unicode line separator.
    write_atomically(path, (json.dumps(row) + "\n" for row in rows))
