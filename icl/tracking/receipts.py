"""`wandb.json`: which W&B run holds a record or a summary, and what that run says of it."""

import json
import os
import shutil
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, field, fields, replace
from pathlib import Path
from typing import Literal

from icl.credentials import hidden
from icl.storage.files import stamp_of, write_json
from icl.storage.records import CELLS, METRICS, RECEIPT, SUPERSEDED, Record
from icl.tracking import client
from icl.tracking.options import WandbOptions
from icl.tracking.privacy import Values

SUMMARY_RECEIPT = "wandb/summary.json"
_REPLACED = "wandb/replaced"  # the receipts of runs on the server that another has replaced


@dataclass(frozen=True)
class Receipt:
    run_id: str
    fingerprint: str
    state: Literal["begun", "offline", "online"]
    project: str
    entity: str | None
    points: int = 0  # how many blocks the run holds, if it is a cell of blocks
    texts: bool | None = None  # its `wandb.texts`; None in earlier releases, which logged all
    tags: Sequence[str] | None = None
    notes: str | None = None
    name: str | None = None
    findings: Values = field(default_factory=dict)
    superseded: str | None = None  # why the run is marked, if it is

    @classmethod
    def read(cls, path: Path) -> "Receipt | None":
        try:
            stored = json.loads(path.read_bytes())
            return cls(**{f.name: stored[f.name] for f in fields(cls) if f.name in stored})
        except (OSError, ValueError, TypeError):
            return None

    def write(self, path: Path) -> None:
        write_json(path, asdict(replace(self, notes=hidden(self.notes))))

    def options(self, current: WandbOptions) -> WandbOptions:
        """Those that the run was logged with."""
        own = replace(current, project=self.project, entity=self.entity, texts=bool(self.texts))
        return own if self.tags is None else replace(own, tags=tuple(self.tags), notes=self.notes)

    def is_on_server(self, output_dir: Path) -> bool:
        return self.state == "online" or any(map(_is_synced, self._offline_copies(output_dir)))

    def delete_offline_copies(self, output_dir: Path) -> None:
        for copy in self._offline_copies(output_dir):
            shutil.rmtree(copy.parent)

    def retire(self, output_dir: Path) -> None:
        """A run on the server is kept, to be marked. An offline one was only a copy of records."""
        path = output_dir / _REPLACED / f"{self.run_id}.json"
        if self.is_on_server(output_dir) and not path.exists():
            replace(self, state="online").write(path)
        self.delete_offline_copies(output_dir)

    def _offline_copies(self, output_dir: Path) -> list[Path]:
        folder = client.runs_folder(output_dir)
        return list(folder.glob(f"wandb/offline-run-*-{self.run_id}*/*.wandb"))


def retire_set_aside(output_dir: Path, with_summary: bool) -> None:
    """The runs of records that have left `cells/`."""
    for path, receipt in _receipts(output_dir, SUMMARY_RECEIPT) if with_summary else ():
        receipt.retire(output_dir)
        path.unlink(missing_ok=True)
    current = set()
    for path, receipt in _receipts(output_dir, f"{CELLS}/**/{RECEIPT}"):
        # A cell of blocks has its receipt above its seeds' folders, and so leaves it behind.
        if path.with_name(METRICS).exists() or any(path.parent.glob(f"*/{METRICS}")):
            current.add(receipt.run_id)
        else:
            receipt.retire(output_dir)
            path.unlink(missing_ok=True)
    for _, receipt in _receipts(output_dir, f"{SUPERSEDED}/**/{RECEIPT}"):
        if receipt.run_id not in current:
            receipt.retire(output_dir)


def unmarked_replaced(output_dir: Path) -> list[tuple[Path, Receipt]]:
    found = _receipts(output_dir, f"{_REPLACED}/*.json")
    return [(path, receipt) for path, receipt in found if not receipt.superseded]


def has_offline_runs(output_dir: Path) -> bool:
    copies = client.runs_folder(output_dir).glob("wandb/offline-run-*/*.wandb")
    return not all(map(_is_synced, copies))


def stamps(output_dir: Path, records: Sequence[Record]) -> dict[str, str]:
    """Of all files that say what is logged, and where."""
    folders = {each for r in records for each in (str(r.folder), os.path.dirname(r.folder))}
    paths: list[str | Path] = [
        *(f"{folder}/{RECEIPT}" for folder in folders),
        output_dir / SUMMARY_RECEIPT,
        *output_dir.glob(f"{_REPLACED}/*.json"),
        *client.runs_folder(output_dir).glob("wandb/offline-run-*/*.wandb.synced"),
    ]
    return {str(path): stamp_of(path) for path in paths}


def _receipts(output_dir: Path, pattern: str) -> Iterator[tuple[Path, Receipt]]:
    for path in sorted(output_dir.glob(pattern)):
        if receipt := Receipt.read(path):
            yield path, receipt


def _is_synced(copy: Path) -> bool:
    """`wandb sync` leaves a mark beside each run that it has uploaded."""
    return copy.with_suffix(".wandb.synced").exists()
