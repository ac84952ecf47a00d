"""Bringing a study's records up to what the audit found: marks, mended scores, and old keys."""

import logging
from collections.abc import Sequence, Set
from pathlib import Path

from icl.analysis.cells import group_by
from icl.cells.audit import Audit
from icl.cells.rescoring import Rescorer, drop_metrics, metrics_to_drop, say_mended
from icl.credentials import holds_placeholder
from icl.reporting.text.notes import CHANGES
from icl.storage.manifest import read_grids
from icl.storage.migration import scrub
from icl.storage.records import Record, set_aside
from icl.storage.schema import RULES
from icl.sweep import terminal

log = logging.getLogger(__name__)


def update_records(output_dir: Path, records: Sequence[Record], found: Audit) -> None:
    _take_keys_out(output_dir, records)
    _mark(found)
    _mend(found)
    for job, record in found.to_confirm:
        if record.about.rules < RULES:
            # It may have metrics that this job lacks.
            record.amend(job.checked_against() | {"metric_code": record.about.metric_code})
    for checked, stamps in found.to_index:
        checked.hold(stamps)


def set_aside_unasked(
    output_dir: Path, records: Sequence[Record], once_asked: Set[tuple[str, int]]
) -> None:
    """With other data a grid may have other cells or seeds, which then replace its stale ones."""
    dropped = once_asked - set().union(*(grid.asked for grid in read_grids(output_dir)))
    for record in records:
        if (record.about.cell_id, record.about.seed) in dropped and record.change():
            set_aside(record.folder)


def _take_keys_out(output_dir: Path, records: Sequence[Record]) -> None:
    older = (record.about for record in records if record.about.is_of_first_rules)
    if any(holds_placeholder(about.config) for about in older) and (count := scrub(output_dir)):
        log.warning(
            "%d of the study's files held a key, which was taken out. If the folder, its report or "
            "its W&B runs were shared, replace that key.",
            count,
        )


def _mark(found: Audit) -> None:
    mendable = {record.folder for _, record in found.to_rescore}
    newly = [
        (record, change)
        for record, change in found.changes
        if change and not record.change() and record.folder not in mendable
    ]
    for record, causes in found.causes:
        if causes != record.causes():
            record.mark(causes)
    for change, own in group_by(newly, lambda both: both[1]).items():
        log.warning(
            "%d finished records are out of date, as %s changed (such as %s). They are kept, but "
            "count no longer. This sweep redoes those that it names, and `icl-study resume` the "
            "rest.",
            *(len(own), CHANGES[change], own[0][0].folder),
        )


def _mend(found: Audit) -> None:
    changed = []
    for job, own in group_by(found.to_rescore, lambda both: both[0]).items():
        rescorer, metrics = Rescorer.of_job(job), job.settings.config["metrics"]
        for _, record in own:
            if unasked := metrics_to_drop(job, record):
                log.warning(
                    "The values of %s are out of date, and this sweep has no such metric. So its "
                    "cells go on without them. superseded/ keeps the old ones.",
                    ", ".join(sorted(unasked)),
                )
                record = drop_metrics(record, unasked)
            changed.append(rescorer.rescore(record, metrics, job.checked_against()))
    if any(changed):
        terminal.note(say_mended(changed))
