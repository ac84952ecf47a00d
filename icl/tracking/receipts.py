"""`wandb.json`: which W&B run holds a record or a summary, so that none is logged twice.

An offline run is only a copy of the records, so it is deleted once another run takes its place.
"""

import json
import logging
import shutil
import uuid
from collections.abc import Callable
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Literal

from icl.hashing import fingerprint
from icl.storage.files import write_json
from icl.tracking import client
from icl.tracking.content import Content, superseded_content
from icl.tracking.options import WandbOptions

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Receipt:
    run_id: str
    fingerprint: str
    state: Literal["begun", "offline", "online"]
    project: str
    entity: str | None
    points: int = 0  # how many blocks the run holds, if it is a cell of blocks
    texts: bool = True  # its `wandb.texts`; earlier versions logged every text
    supersedes: str | None = None  # a run on the server that is yet to be marked as replaced


@dataclass(frozen=True)
class Entry:
    """Something that is to have exactly one run."""

    output_dir: Path
    receipt_path: Path
    fingerprint: str
    content: Callable[[bool], Content]  # with or without own text; built only if it is logged
    has_own_text: Callable[[], bool]
    points: tuple[str, ...] = ()  # a fingerprint of each block, if it is a cell of blocks

    def receipt(self) -> Receipt | None:
        """The last receipt, which may be for what this entry has replaced."""
        try:
            return Receipt(**json.loads(self.receipt_path.read_bytes()))
        except (OSError, ValueError, TypeError):
            return None

    def is_logged(self, options: WandbOptions) -> bool:
        receipt = self.receipt()
        if receipt is None or receipt.fingerprint != self.fingerprint or receipt.state == "begun":
            return False
        if receipt.texts == options.texts or not self.has_own_text():
            return True
        # An offline run can be written anew either way, but the server gives no text back.
        return receipt.texts and self._is_on_server(receipt)

    def is_uploaded(self, options: WandbOptions) -> bool:
        receipt = self.receipt()
        if receipt is None or receipt.supersedes:
            return False
        return self.is_logged(options) and self._is_there(receipt, options)

    def log(self, mode: Literal["online", "offline"], options: WandbOptions) -> None:
        content, old = self.content(options.texts), self.receipt()
        supersedes = old.supersedes if old else None
        is_same = old is not None and old.fingerprint == self.fingerprint
        if old and is_same and mode == "offline" and self._is_on_server(old):
            return  # it lacks only its texts, and `wandb sync` would make it a second run
        if old and is_same and self._is_there(old, options):
            content = replace(content, history=())
        elif old and mode == "online" and self._has_grown_from(old, options):
            content = replace(content, history=content.history[old.points :])
        elif old and not is_same:
            if content.job_type == "cell" and self._is_there(old, options):
                supersedes = old.run_id
            self._delete_offline_copies(old)
            old = None
        # The id is stored first, so that a second try after a kill or a failure is the same run.
        run_id = old.run_id if old else uuid.uuid4().hex[:12]
        facts = options.project, options.entity, len(self.points), options.texts, supersedes
        receipt = Receipt(run_id, self.fingerprint, "begun", *facts)
        if old is None:
            write_json(self.receipt_path, asdict(receipt))
        if mode == "offline":
            self._delete_offline_copies(receipt)
            # wandb keeps the id of a failed try locked until this process ends.
            tries = client.runs_folder(self.output_dir).glob(f"wandb/run-*-{run_id}")
            if old and (old.state == "begun" or any(tries)):
                run_id += "-again"
        client.publish(content, run_id, mode, self.output_dir, options)
        if mode == "online":
            self._delete_offline_copies(receipt)
            if supersedes:
                self._supersede_on_server(supersedes, content, options)
                receipt = replace(receipt, supersedes=None)
        write_json(self.receipt_path, asdict(replace(receipt, state=mode)))

    def _has_grown_from(self, old: Receipt, options: WandbOptions) -> bool:
        """Whether the server has a run with this cell's first blocks, which can be continued."""
        is_prefix = 0 < old.points < len(self.points)
        is_there = self._is_there(old, options)
        return is_prefix and is_there and old.fingerprint == fingerprint(self.points[: old.points])

    def _supersede_on_server(self, run_id: str, content: Content, options: WandbOptions) -> None:
        """A replaced record's run would be averaged with the new one as if it were a seed."""
        try:
            apart = superseded_content(content)
            client.publish(apart, run_id, "online", self.output_dir, options, must_exist=True)
        except Exception:  # wandb tells a deleted run from other failures only in its wording
            log.warning(
                "'%s' has a new result, and the old one's W&B run, %s, could not be marked as "
                "superseded. If project '%s' still has it, delete it.",
                *(content.name, run_id, options.project),
            )

    def _is_there(self, receipt: Receipt, options: WandbOptions) -> bool:
        """Whether the run is in the project that the options name."""
        # No entity means the account's default, which may well be the one that is named now.
        same_entity = None in (receipt.entity, options.entity) or receipt.entity == options.entity
        return same_entity and receipt.project == options.project and self._is_on_server(receipt)

    def _is_on_server(self, receipt: Receipt) -> bool:
        return receipt.state == "online" or any(map(_is_synced, self._offline_copies(receipt)))

    def _offline_copies(self, receipt: Receipt) -> list[Path]:
        folder = client.runs_folder(self.output_dir)
        return list(folder.glob(f"wandb/offline-run-*-{receipt.run_id}*/*.wandb"))

    def _delete_offline_copies(self, receipt: Receipt) -> None:
        for copy in self._offline_copies(receipt):
            shutil.rmtree(copy.parent)


def has_offline_runs(output_dir: Path) -> bool:
    copies = client.runs_folder(output_dir).glob("wandb/offline-run-*/*.wandb")
    return not all(map(_is_synced, copies))


def _is_synced(copy: Path) -> bool:
    """`wandb sync` leaves a mark beside each run that it has uploaded."""
    return copy.with_suffix(".wandb.synced").exists()
