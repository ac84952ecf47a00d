"""What is to have a run, and how that run is brought up to what the study believes.

A run on the server is never deleted. It is marked once its result no longer counts.
"""

import logging
import uuid
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Literal

from icl.analysis.cells import Study, group_by
from icl.hashing import fingerprint
from icl.storage.records import RECEIPT, Record
from icl.storage.schema import Provenance
from icl.tasks.agreement import AGREEMENT
from icl.tracking import client
from icl.tracking.content import (
    SUPERSEDED,
    Content,
    blocks_content,
    record_content,
    summary_content,
)
from icl.tracking.options import WandbOptions
from icl.tracking.privacy import Values, has_own_text
from icl.tracking.receipts import SUMMARY_RECEIPT, Receipt
from icl.tracking.report_files import ReportFiles
from icl.tracking.rows import Passages

REPLACED, OUT_OF_DATE, PILOT = "replaced", "out of date", "pilot"  # why a run is marked
# An older record gains these when it is scored again, which does not make it another result.
_LATER_TOTALS = ("cut", "answered_at")

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Entry:
    """Something that is to have exactly one run."""

    output_dir: Path
    receipt_path: Path
    fingerprint: str
    content: Callable[[bool], Content]  # with or without own text; built only if it is logged
    has_own_text: Callable[[], bool]
    cell_id: str | None = None  # None for the summary
    points: tuple[str, ...] = ()  # a fingerprint of each block, if it is a cell of blocks
    findings: Values = field(default_factory=dict)
    superseded: str | None = None

    def receipt(self) -> Receipt | None:
        """The last receipt, which may be for what this entry has replaced."""
        return Receipt.read(self.receipt_path)

    def is_on_server(self) -> bool:
        receipt = self.receipt()
        return receipt is not None and receipt.is_on_server(self.output_dir)

    def is_logged(self, options: WandbOptions) -> bool:
        """Whether a run holds its result."""
        receipt = self.receipt()
        if receipt is None or receipt.fingerprint != self.fingerprint or receipt.state == "begun":
            return False
        has_texts = receipt.texts is not False
        if has_texts == options.texts or not self.has_own_text():
            return True
        # An offline run can be written anew either way, but the server gives no text back.
        return has_texts and receipt.is_on_server(self.output_dir)

    def is_uploaded(self, options: WandbOptions) -> bool:
        receipt = self.receipt()
        return receipt is not None and self.is_logged(options) and self._is_there(receipt, options)

    def needs_only_its_mark(self) -> bool:
        return self.superseded == OUT_OF_DATE and self.is_on_server()

    def is_stated(self) -> bool:
        """Whether its run has the study's findings, and is marked if and only if it should be."""
        old = self.receipt()
        return old is None or (old.findings, old.superseded) == (self.findings, self.superseded)

    def log(self, mode: Literal["online", "offline"], options: WandbOptions) -> None:
        content, old, folder = self.content(options.texts), self.receipt(), self.output_dir
        is_same = old is not None and old.fingerprint == self.fingerprint
        if old and is_same and mode == "offline" and old.is_on_server(folder):
            return  # it lacks only its texts, and `wandb sync` would make it a second run
        if old and is_same and self._is_there(old, options):
            content = replace(content, history=())
        elif old and mode == "online" and self._has_grown_from(old, options):
            content = replace(content, history=content.history[old.points :])
        elif old and not is_same:
            old.retire(folder)
            old = None
        # The id is stored first, so that a second try after a kill or a failure is the same run.
        run_id = old.run_id if old else uuid.uuid4().hex[:12]
        place = options.project, options.entity, len(self.points), options.texts, options.tags
        facts = options.notes, content.name, self.findings, self.superseded
        receipt = Receipt(run_id, self.fingerprint, "begun", *place, *facts)
        if old is None:
            receipt.write(self.receipt_path)
        if mode == "offline":
            receipt.delete_offline_copies(folder)
            # wandb keeps the id of a failed try locked until this process ends.
            tries = client.runs_folder(folder).glob(f"wandb/run-*-{run_id}")
            if old and (old.state == "begun" or any(tries)):
                run_id += "-again"
        continued = old if old and mode == "online" and self._is_there(old, options) else None
        client.publish(self._stated(content, continued), run_id, mode, folder, options)
        if mode == "online":
            receipt.delete_offline_copies(folder)
        replace(receipt, state=mode).write(self.receipt_path)

    def restate(self) -> None:
        """Change the findings and the mark of its run on the server, and send nothing else."""
        old = self.receipt()
        assert old is not None
        heading = self.content(False).heading()
        if bool(old.superseded) == bool(self.superseded):
            heading = replace(heading, name=None)  # the user may have renamed the run
        _amend(self._stated(heading, old), old, self.output_dir)
        replace(old, findings=self.findings, superseded=self.superseded).write(self.receipt_path)

    def _stated(self, content: Content, old: Receipt | None) -> Content:
        """A run that is continued keeps all that it had, so what no longer holds is set to null."""
        withdrawn = dict.fromkeys(old.findings if old else ())
        content = replace(content, summary={**content.summary, **withdrawn, **self.findings})
        if self.superseded:
            return content.marked(self.superseded)
        if old and old.superseded:
            return replace(content, config={**content.config, SUPERSEDED: None})
        return content

    def _has_grown_from(self, old: Receipt, options: WandbOptions) -> bool:
        """Whether the server has a run with this cell's first blocks, which can be continued."""
        is_prefix = 0 < old.points < len(self.points)
        is_there = self._is_there(old, options)
        return is_prefix and is_there and old.fingerprint == fingerprint(self.points[: old.points])

    def _is_there(self, receipt: Receipt, options: WandbOptions) -> bool:
        """Whether the run is in the project that the options name."""
        # No entity means the account's default, which may well be the one that is named now.
        same_entity = None in (receipt.entity, options.entity) or receipt.entity == options.entity
        is_same_place = same_entity and receipt.project == options.project
        return is_same_place and receipt.is_on_server(self.output_dir)


def mark_replaced(path: Path, receipt: Receipt, output_dir: Path) -> None:
    withdrawn = dict.fromkeys(receipt.findings)
    content = Content(name=receipt.name, group="", job_type="", config={}, summary=withdrawn)
    _amend(content.marked(REPLACED), receipt, output_dir)
    replace(receipt, findings={}, superseded=REPLACED).write(path)


def study_entries(
    output_dir: Path,
    study: Study,
    records: Sequence[Record],
    report: ReportFiles,
    passages: Passages,
) -> list[Entry]:
    """`records` are all that the folder holds, whether the study counts them or not."""
    findings, entries = report.findings(study), {}
    for cell in study.cells:
        own, why = list(cell.records.values()), PILOT if cell.is_pilot else None
        seeds = {record.folder / RECEIPT: record.totals.further for record in own}
        for entry in cell_entries(own, output_dir, passages):
            found = {} if why else dict(findings.get(cell, {}))
            if AGREEMENT.name in found and entry.receipt_path in seeds:  # and not the cell's mean
                found[AGREEMENT.name] = seeds[entry.receipt_path].get(AGREEMENT.name)
            entries[entry.receipt_path] = replace(entry, findings=found, superseded=why)
    counted = {record.folder for cell in study.cells for record in cell.records.values()}
    others = [record for record in records if record.folder not in counted]
    for entry in out_of_date_entries(others, output_dir, passages):
        entries.setdefault(entry.receipt_path, entry)
    return list(entries.values())


def out_of_date_entries(
    records: Sequence[Record], output_dir: Path, passages: Passages
) -> list[Entry]:
    """Only those that have a run to mark."""
    return [
        replace(entry, superseded=OUT_OF_DATE)
        for entry in cell_entries(records, output_dir, passages)
        if entry.receipt()
    ]


def cell_entries(records: Sequence[Record], output_dir: Path, passages: Passages) -> list[Entry]:
    """A run for each seed. Blocks are many and small, so a cell's blocks share one."""
    entries = []
    # The hundred cells of a search are rows of its tables, in the summary's run.
    records = [record for record in records if not record.about.question_set]
    for cell_id, own in group_by(records, lambda record: record.about.cell_id).items():
        own.sort(key=lambda record: record.about.seed)
        marks, is_own = tuple(map(_fingerprint, own)), partial(has_own_text, own[0].about)
        if own[0].about.settings.get("questions_per_seed"):
            path, content = own[0].folder.parent / RECEIPT, partial(blocks_content, own, passages)
            mark = fingerprint(marks)
            entries += [Entry(output_dir, path, mark, content, is_own, cell_id, marks)]
            continue
        for record, mark in zip(own, marks, strict=True):
            path, content = record.folder / RECEIPT, partial(record_content, record, passages)
            entries += [Entry(output_dir, path, mark, content, is_own, cell_id)]
    return entries


def summary_entry(
    output_dir: Path, name: str, cells: Sequence[Provenance], report: ReportFiles
) -> Entry:
    return Entry(
        output_dir,
        output_dir / SUMMARY_RECEIPT,
        report.fingerprint(),
        partial(summary_content, name, cells, report),
        lambda: any(map(has_own_text, cells)),
    )


def _fingerprint(record: Record) -> str:
    identity = [record.about.model_identity, record.about.prompts_fingerprint]
    # Agreement depends on another cell, so it is one of the findings, unless it is a user's metric.
    left_out = {*_LATER_TOTALS, AGREEMENT.name}.difference(record.totals.measures)
    totals = {k: v for k, v in record.totals.as_stored().items() if k not in left_out}
    return fingerprint(identity, totals)


def _amend(content: Content, receipt: Receipt, output_dir: Path) -> None:
    """In the project that has the run. Its tags and notes stay as they are there."""
    place = WandbOptions(project=receipt.project, entity=receipt.entity)
    try:
        client.publish(content, receipt.run_id, "online", output_dir, place, must_exist=True)
    except client.NoSuchRun:
        log.warning(
            "Project '%s' lacks some of the study's W&B runs, which were taken as deleted.",
            receipt.project,
        )
