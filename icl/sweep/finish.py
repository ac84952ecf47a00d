"""The end of a sweep. All of it is rebuilt from the files, so it works after a failure too."""

import logging
from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING

from icl.analysis.cells import Study
from icl.analysis.loading import fitted_options, read_contents
from icl.analysis.notes import Gap, OutOfDate
from icl.cells.passages import PassageFinder
from icl.errors import UserError
from icl.storage.holdings import find_records
from icl.storage.records import Change
from icl.storage.snapshots import of_older_snapshots
from icl.sweep import terminal
from icl.sweep.plan import Plan
from icl.sweep.rounds import Tally
from icl.tracking.runs import Tracker

if TYPE_CHECKING:
    from icl.reporting.build import Report

log = logging.getLogger(__name__)


def finish(plans: Sequence[Plan], tally: Tally, tracker: Tracker) -> "Report | None":
    from icl.reporting.build import write_report  # pandas is slow to import
    from icl.reporting.terminal import show_report

    settings, report = plans[-1].settings, None
    contents = read_contents([settings.output_dir])
    if not tally.interrupted:
        _note_older_snapshots(plans, contents.gaps, tally)
    failures = describe_failures(tally)
    if contents.records:
        study = contents.study()
        options = fitted_options(settings.report, study)
        terminal.note("Writing the report ...")
        report = write_report(study, settings.output_dir, options, failures)
        try:
            report.analysis.require_reference()
        except UserError as error:
            log.warning("%s The variant typed first is the reference.", error)
    if not tally.interrupted:
        _log_to_wandb(plans, report.analysis.study if report else contents.study(), tracker)
    if report:
        show_report(report, tally.tokens_computed)
    terminal.show_failures(failures)
    return report


def describe_failures(tally: Tally) -> list[str]:
    return [
        f"{'; '.join(dict.fromkeys(map(tally.name, cells)))}: {cause}"
        for cause, cells in tally.failures.items()
    ]


def _note_older_snapshots(plans: Sequence[Plan], gaps: Sequence[Gap], tally: Tally) -> None:
    """Only an answer shows that a server's alias has moved, so the plan could not know."""
    older = {g.cell.id for g in gaps if isinstance(g, OutOfDate) and g.change is Change.SNAPSHOT}
    for record in of_older_snapshots(find_records(plans[-1].settings.output_dir)) if older else ():
        record.mark(Change.SNAPSHOT)
    for job in (job for plan in plans for job in plan.jobs.values() if job.cell.id in older):
        tally.fail(
            job.cell,
            "answered by a snapshot that the server has since replaced. Run the same command again "
            "to ask the new one, or pin a snapshot in model.name.",
        )


def _log_to_wandb(plans: Sequence[Plan], study: Study, tracker: Tracker) -> None:
    settings, jobs = plans[-1].settings, [job for plan in plans for job in plan.jobs.values()]
    passages = PassageFinder(settings.output_dir, (job.dataset for job in jobs))
    of_cells = {job.cell.id: job.settings.wandb for job in jobs}
    counting = partial(terminal.counting, activity="Logging to W&B")
    tracker.log_study(study, settings.study, passages, settings.wandb, of_cells, counting)
    if hint := tracker.upload_hint(settings.wandb):
        terminal.note(hint)
