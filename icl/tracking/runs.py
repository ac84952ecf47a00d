"""Logging a sweep: a run per seed, or per cell of blocks, and a summary. A failure only warns."""

import logging
import os
import shlex
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from icl.errors import UserError
from icl.hashing import fingerprint
from icl.storage.records import RECEIPT, Record
from icl.storage.search import find_records
from icl.tracking import client
from icl.tracking.content import blocks_content, record_content, summary_content
from icl.tracking.options import WandbOptions
from icl.tracking.privacy import has_own_text
from icl.tracking.receipts import Entry, has_offline_runs

if TYPE_CHECKING:
    from pandas import DataFrame

OUTAGE_SECONDS = 30 * 60  # how long a study stays offline after the server has failed it
# An older record gains these when it is scored again, which does not make it another result.
_LATER_TOTALS = ("cut", "answered_at")

log = logging.getLogger(__name__)


@dataclass
class Tracker:
    """Logs one study for one command."""

    output_dir: Path
    has_given_up: bool = False  # it could not log even offline
    started: float = field(default_factory=time.time)

    def log_record(self, record: Record, options: WandbOptions) -> None:
        self._log(record_entry(record, self.output_dir), options)

    def log_cell(self, records: Sequence[Record], options: WandbOptions) -> None:
        if _mode(options) != "disabled":
            for entry in cell_entries(records, self.output_dir):
                self._log(entry, options)

    def log_summary(
        self,
        study: str,
        tables: Mapping[str, "DataFrame"],
        figures: Sequence[Path],
        options: WandbOptions,
    ) -> None:
        """Call it after `summary.csv` is written."""
        self._log(summary_entry(study, self.output_dir, tables, figures), options)
        if _mode(options) != "disabled":
            self.tidy()

    def tidy(self) -> None:
        """A run that was written anew without the user's text leaves copies of its old tables."""
        with suppress(OSError):  # another sweep of the study is at work in the same folder
            client.remove_unused_tables(self.output_dir, before=self.started)

    def upload_hint(self, options: WandbOptions) -> str | None:
        if _mode(options) == "disabled" or not has_offline_runs(self.output_dir):
            return None
        command = _upload_command(self.output_dir)
        return f"W&B runs are offline. To upload them: wandb login && {command}"

    def _log(self, entry: Entry, options: WandbOptions) -> None:
        mode = _mode(options)
        if mode == "disabled" or self.has_given_up or entry.is_logged(options):
            return
        try:
            if mode == "offline" or not _log_online(entry, options):
                entry.log("offline", options)
        except Exception as error:
            self.has_given_up = True
            log.warning(
                "W&B logging failed and has stopped (%s). "
                "No result is lost; log them later with: %s",
                describe(error),
                _upload_command(self.output_dir),
            )


def check(options: WandbOptions) -> None:
    """Refuse `online` without a key before the sweep starts, and without asking the server."""
    if options.mode == "online":
        require_key("wandb.mode=online")


def where_it_logs(options: WandbOptions, output_dir: Path) -> str | None:
    """One line for the start of a sweep; None if it logs nothing. It asks no server."""
    mode = _mode(options)
    if mode == "disabled":
        return None
    place = f"offline, in {client.runs_folder(output_dir) / 'wandb'}"
    with suppress(Exception):  # a set-up that is not valid gets its warning with the first run
        if mode != "offline" and client.has_key():
            project = "/".join(filter(None, (options.entity, options.project)))
            place = f"online, to project '{project}' at {client.server_name()}"
    if options.texts:
        return f"W&B logs {place}, with your own questions, answers and prompts (wandb.texts=true)."
    return f"W&B logs {place}. Your own texts stay out, unless wandb.texts=true."


def require_key(purpose: str) -> None:
    fix = "Run `wandb login`, or set WANDB_API_KEY."
    try:
        found = client.has_key()
    except Exception as error:
        raise UserError(f"W&B's set-up is not valid ({describe(error)}). {fix}") from error
    if not found:
        raise UserError(f"{purpose} needs a W&B key, and there is none. {fix}")


def cell_entries(records: Sequence[Record], output_dir: Path) -> list[Entry]:
    """A run for each seed. Blocks are many and small, so a cell's blocks share one."""
    if not records[0].about.settings.get("questions_per_seed"):
        return [record_entry(record, output_dir) for record in records]
    blocks = sorted(records, key=lambda record: record.about.seed)
    marks = tuple(record_entry(record, output_dir).fingerprint for record in blocks)
    receipt = blocks[0].folder.parent / RECEIPT
    content, is_own = partial(blocks_content, blocks), partial(has_own_text, blocks[0].about)
    return [Entry(output_dir, receipt, fingerprint(marks), content, is_own, marks)]


def record_entry(record: Record, output_dir: Path) -> Entry:
    identity = [record.about.model_identity, record.about.prompts_fingerprint]
    totals = {k: v for k, v in record.totals.as_stored().items() if k not in _LATER_TOTALS}
    return Entry(
        output_dir,
        record.folder / RECEIPT,
        fingerprint(identity, totals),
        partial(record_content, record),
        partial(has_own_text, record.about),
    )


def summary_entry(
    study: str, output_dir: Path, tables: Mapping[str, "DataFrame"], figures: Sequence[Path]
) -> Entry:
    # The file stands for the tables, so that a sweep and a later upload agree on what is new.
    source = output_dir / "summary.csv"
    if source.exists():
        identity = fingerprint(source.read_text(encoding="utf-8", errors="replace"))
    else:
        identity = fingerprint({name: table.to_csv() for name, table in tables.items()})
    return Entry(
        output_dir,
        output_dir / "wandb" / "summary.json",
        identity,
        lambda texts: summary_content(study, find_records(output_dir), tables, figures, texts),
        lambda: any(has_own_text(record.about) for record in find_records(output_dir)),
    )


def describe(error: Exception) -> str:
    """An error of wandb's on one line."""
    text = " ".join(str(error).split()) or type(error).__name__
    key = os.environ.get("WANDB_API_KEY", "").strip()
    return (text.replace(key, "***") if key else text)[:300]


def _log_online(entry: Entry, options: WandbOptions) -> bool:
    # A file, so that no other worker of the sweep waits for the same time-out.
    outage = entry.output_dir / "wandb" / "outage"
    if _is_recent(outage):
        return False
    try:
        if not client.has_key():
            return False
        entry.log("online", options)
    except Exception as error:
        if not _is_recent(outage):
            outage.parent.mkdir(parents=True, exist_ok=True)
            outage.touch()
            log.warning("Could not log to W&B online (%s). Logging offline.", describe(error))
        return False
    return True


def _is_recent(outage: Path) -> bool:
    return outage.exists() and time.time() - outage.stat().st_mtime < OUTAGE_SECONDS


def _mode(options: WandbOptions) -> str:
    if options.mode != "auto":
        return options.mode
    inherited = os.environ.get("WANDB_MODE", "")
    return {"offline": "offline", "dryrun": "offline", "disabled": "disabled"}.get(
        inherited, "auto"
    )


def _upload_command(output_dir: Path) -> str:
    return f"icl-wandb upload {shlex.quote(str(output_dir))}"
