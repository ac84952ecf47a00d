"""Logging a sweep: a run per seed, or per cell of blocks, and a summary. A failure only warns."""

import logging
import os
import shlex
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

from icl.analysis.cells import Study
from icl.errors import UserError
from icl.storage.holdings import find_records
from icl.storage.index import recall, remember
from icl.storage.records import Record
from icl.tracking import client, receipts
from icl.tracking.entries import (
    OUT_OF_DATE,
    Entry,
    cell_entries,
    mark_replaced,
    out_of_date_entries,
    study_entries,
    summary_entry,
)
from icl.tracking.options import WandbOptions
from icl.tracking.report_files import ReportFiles
from icl.tracking.rows import Passages
from icl.tracking.variables import mode_of, overruled

OUTAGE_SECONDS = 30 * 60  # how long a study stays offline after the server has failed it
_NOTE = "wandb"

log = logging.getLogger(__name__)


@dataclass
class Tracker:
    """Logs one study for one command."""

    output_dir: Path
    has_given_up: bool = False  # it could not log even offline
    is_behind: bool = False  # a run on the server could not be brought up to date
    is_complete: bool = True  # each entry that it was given now has its run
    started: float = field(default_factory=time.time)

    def log_record(self, record: Record, passages: Passages, options: WandbOptions) -> None:
        """As soon as it is written, but only online. An offline run waits for its verdicts."""
        (entry,) = cell_entries([record], self.output_dir, passages)
        if not entry.is_logged(options):
            self._online(partial(entry.log, "online", options), options)

    def mark_out_of_date(self, records: Sequence[Record], options: WandbOptions) -> None:
        """Before their replacements arrive, so that no plot has both while the sweep runs."""
        stale = [record for record in records if record.change()]
        for entry in out_of_date_entries(stale, self.output_dir, lambda about: {}):
            if entry.is_on_server() and not entry.is_stated():
                self._online(entry.restate, options)

    def log_study(
        self,
        study: Study,
        name: str,
        passages: Passages,
        options: WandbOptions,
        of_cells: Mapping[str, WandbOptions],
        counting: Callable[[Sequence[Entry]], Iterable[Entry]] = iter,
    ) -> None:
        """Bring all of a study's runs up to what it believes. Call it after the report is written.

        `of_cells` has the options of the cells that the command named, by id. No other cell gains
        a run, but those that it has are kept right.
        """
        folder = self.output_dir
        if all(mode_of(each) == "disabled" for each in (options, *of_cells.values())):
            return
        with self._only_warning():
            records, report = find_records(folder), ReportFiles.read(folder)
            for entry in counting(study_entries(folder, study, records, report, passages)):
                own = of_cells.get(entry.cell_id or "")
                if own and entry.superseded != OUT_OF_DATE:
                    self.log(entry, own)
                elif entry.receipt():
                    self.log(entry, _as_before(entry, options))
            if study.cells:
                self.log(summary_entry(folder, name, [r.about for r in records], report), options)
            receipts.retire_set_aside(folder, with_summary=not study.cells)
            for path, receipt in receipts.unmarked_replaced(folder):
                self._amend(partial(mark_replaced, path, receipt, folder), options)
            self.tidy()

    def log(self, entry: Entry, options: WandbOptions) -> None:
        if mode_of(options) == "disabled" or self.has_given_up:
            return
        with self._only_warning():
            is_there = entry.needs_only_its_mark() or entry.is_logged(options)
            if not (is_there or self._online(partial(entry.log, "online", options), options)):
                entry.log("offline", options)
            if not entry.is_stated():
                if entry.is_on_server():
                    self._amend(entry.restate, options)
                else:
                    entry.log("offline", _as_before(entry, options))
            self.is_complete &= (is_there or entry.is_logged(options)) and entry.is_stated()

    def note_logged(self, inputs: object, records: Sequence[Record]) -> None:
        """After `log_study`. `inputs` stands for all that it was given, and for the report."""
        if self.is_complete and not (self.has_given_up or self.is_behind):
            stamps = receipts.stamps(self.output_dir, records)
            remember(self.output_dir, _NOTE, (inputs, stamps), True)

    def has_logged(self, inputs: object, records: Sequence[Record]) -> bool:
        """Whether `log_study` would find nothing to do."""
        stamps = receipts.stamps(self.output_dir, records)
        return bool(recall(self.output_dir, _NOTE, (inputs, stamps)))

    def tidy(self) -> None:
        """A run that was written anew without the user's text leaves copies of its old tables."""
        with suppress(OSError):  # another sweep of the study is at work in the same folder
            client.remove_unused_tables(self.output_dir, before=self.started)

    def upload_hint(self, options: WandbOptions) -> str | None:
        command = f"wandb login && {_upload_command(self.output_dir)}"
        if self.is_behind:
            return f"W&B still shows results that have changed. To mend that: {command}"
        if mode_of(options) != "disabled" and receipts.has_offline_runs(self.output_dir):
            return f"W&B runs are offline. To upload them: {command}"
        return None

    def _amend(self, send: Callable[[], None], options: WandbOptions) -> None:
        self.is_behind |= not self._online(send, options)

    def _online(self, send: Callable[[], None], options: WandbOptions) -> bool:
        """False if it was not sent."""
        # A file, so that no other worker of the sweep waits for the same time-out.
        outage = self.output_dir / "wandb" / "outage"
        try:
            if _is_recent(outage) or not _goes_online(options):
                return False
            send()
        except Exception as error:
            if not _is_recent(outage):
                with suppress(OSError):  # logging offline will meet this too, and say so
                    outage.parent.mkdir(parents=True, exist_ok=True)
                    outage.touch()
                log.warning("Could not log to W&B online (%s). Logging offline.", describe(error))
            return False
        return True

    @contextmanager
    def _only_warning(self) -> Iterator[None]:
        try:
            yield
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
    """For the start of a sweep; None if it logs nothing. It asks no server."""
    if mode_of(options) == "disabled":
        return None
    place, is_online = f"offline, in {client.runs_folder(output_dir) / 'wandb'}", False
    with suppress(Exception):  # a set-up that is not valid gets its warning with the first run
        if is_online := _goes_online(options):
            project = "/".join(filter(None, (options.entity, options.project)))
            place = f"online, to project '{project}' at {client.server_name()}"
    texts = ". Your own texts stay out, unless wandb.texts=true."
    if options.texts:
        texts = ", with your own questions, answers and prompts (wandb.texts=true)."
    return "\n".join([f"W&B logs {place}{texts}", *overruled(options, is_online)])


def require_key(purpose: str) -> None:
    fix = "Run `wandb login`, or set WANDB_API_KEY."
    try:
        found = client.has_key()
    except Exception as error:
        raise UserError(f"W&B's set-up is not valid ({describe(error)}). {fix}") from error
    if not found:
        raise UserError(f"{purpose} needs a W&B key, and there is none. {fix}")


def describe(error: Exception) -> str:
    """An error of wandb's on one line."""
    text = " ".join(str(error).split()) or type(error).__name__
    key = os.environ.get("WANDB_API_KEY", "").strip()
    return (text.replace(key, "***") if key else text)[:300]


def _goes_online(options: WandbOptions) -> bool:
    mode = mode_of(options)
    if not client.may_have_key():
        return False
    is_wanted = mode == "online" or (mode == "auto" and not client.is_switched_off())
    return is_wanted and client.has_key()


def _as_before(entry: Entry, options: WandbOptions) -> WandbOptions:
    """A run that is logged again keeps its destination, and does not go online unasked."""
    receipt = entry.receipt()
    assert receipt is not None
    may_go_online = entry.is_on_server() or mode_of(options) == "disabled"
    return receipt.options(options if may_go_online else replace(options, mode="offline"))


def _is_recent(outage: Path) -> bool:
    return outage.exists() and time.time() - outage.stat().st_mtime < OUTAGE_SECONDS


def _upload_command(output_dir: Path) -> str:
    return f"icl-wandb upload {shlex.quote(str(output_dir))}"
