"""The end of a sweep. All of it is rebuilt from the files, so it works after a failure too."""

import shlex
from collections.abc import Callable, Sequence
from dataclasses import asdict
from functools import cached_property, partial
from typing import TYPE_CHECKING

from icl.analysis.agreement.scores import with_agreement
from icl.analysis.cells import Study
from icl.analysis.loading import Contents, fitted_options, read_contents
from icl.analysis.notes import Gap, OutOfDate
from icl.analysis.options import ReportOptions
from icl.cells.passages import PassageFinder
from icl.credentials import hidden_in
from icl.errors import UserError
from icl.hashing import fingerprint
from icl.reporting.console import stdout
from icl.reporting.last_report import LastReport, last_report, show_heading
from icl.storage.garbage import without_collecting
from icl.storage.holdings import find_records, search
from icl.storage.manifest import damaged_grids, read_grids
from icl.storage.records import Change
from icl.storage.snapshots import answers, of_older_snapshots
from icl.sweep import terminal
from icl.sweep.plan import Plan
from icl.sweep.rounds import Tally
from icl.tracking.runs import Tracker
from icl.tracking.variables import mode_of

if TYPE_CHECKING:
    from pandas import DataFrame

    from icl.reporting.build import Report

# Gives a study's main table by name. It is worked out only if it is asked for.
Tables = Callable[[str], "DataFrame"]


def finish(plans: Sequence[Plan], tally: Tally, tracker: Tracker) -> Tables | None:
    """None if the study has no record to report, or after Ctrl-C, when nobody wants to wait."""
    if tally.interrupted:
        terminal.show_failures(describe_failures(tally))
        path = shlex.quote(str(plans[-1].settings.output_dir))
        terminal.note(f"Run the same command to go on. For a report so far: icl-report {path}")
        return None
    settings, ending = plans[-1].settings, _Ending(plans)
    folder, options = settings.output_dir, settings.report
    is_usual = not (tally.failures or of_older_snapshots(ending.found.records))
    if is_usual and (last := last_report(folder, ending.state, options)):
        ending.log_to_wandb(tracker, last)
        last.show(folder, tally.tokens_computed)
        return ending.table
    _note_older_snapshots(plans, ending.contents.gaps, tally)
    ending.failures, report = describe_failures(tally), None
    if ending.contents.records:
        terminal.note("Writing the report ...")
        report = ending.report
    ending.log_to_wandb(tracker, report)
    if report and (shown := _show(report, tally.tokens_computed)) and is_usual:
        shown.keep(folder, ending.state, options)
    terminal.show_failures(ending.failures)
    return partial(getattr, report) if report else None


class _Ending:
    """The study as the sweep has left it. No line of a record is read until one is needed."""

    def __init__(self, plans: Sequence[Plan]) -> None:
        self._plans, self._settings = plans, plans[-1].settings
        self._folder = folder = self._settings.output_dir
        self.found, self.failures = search(folder), list[str]()
        damaged = list(map(str, damaged_grids(folder)))
        self.state = fingerprint(self.found.state(read_grids(folder)), damaged)

    @cached_property
    def contents(self) -> Contents:
        earlier = next((plan.contents for plan in reversed(self._plans) if plan.contents), None)
        return read_contents([self._folder], found=self.found, earlier=earlier)

    @cached_property
    def _study(self) -> Study:
        return self.contents.study()

    @property
    def _options(self) -> ReportOptions:
        return fitted_options(self._settings.report, self._study)

    @cached_property
    def report(self) -> "Report":
        with without_collecting():
            from icl.reporting.build import write_report  # pandas is slow to import

        return write_report(self._study, self._folder, self._options, self.failures)

    def table(self, name: str) -> "DataFrame":
        from icl.reporting.build import main_tables

        return main_tables(self._study, self._options)[name]

    def log_to_wandb(self, tracker: Tracker, report: "Report | LastReport | None") -> None:
        settings, jobs = self._settings, [job for p in self._plans for job in p.jobs.values()]
        of_cells = {job.cell.id: job.settings.wandb for job in jobs}
        asked = [(asdict(each), mode_of(each)) for each in (settings.wandb, *of_cells.values())]
        stamps = report.stamps if report else None
        inputs = self.state, stamps, settings.study, list(of_cells), asked
        is_on = any(mode != "disabled" for _, mode in asked)
        if is_on and not (stamps and tracker.has_logged(inputs, self.found.records)):
            passages = PassageFinder(self._folder, (job.dataset for job in jobs))
            counting = partial(terminal.counting, activity="Logging to W&B")
            if isinstance(report, LastReport):
                study = with_agreement(self._study, self._options)
            else:
                study = report.analysis.study if report else self._study
            tracker.log_study(study, settings.study, passages, settings.wandb, of_cells, counting)
            tracker.note_logged(inputs, self.found.records)
        if hint := tracker.upload_hint(settings.wandb):
            terminal.note(hint)


def _show(report: "Report", tokens_computed: int) -> LastReport | None:
    """Returns what it takes to show it again, unless the report has a fault."""
    from icl.reporting.terminal import first_warnings, show_results

    warnings = first_warnings(report.warnings)
    try:
        report.analysis.require_reference()
    except UserError as error:
        warnings.insert(0, f"{error} The variant typed first is the reference.")
    show_heading(warnings, tokens_computed, report.page.parent)
    text = stdout.recorded(partial(show_results, report))
    if not (text and report.stamps):
        return None
    return LastReport(report.stamps, list(map(hidden_in, warnings)), hidden_in(text))


def describe_failures(tally: Tally) -> list[str]:
    return [
        f"{'; '.join(dict.fromkeys(map(tally.name, cells)))}: {cause}"
        for cause, cells in tally.failures.items()
    ]


def _note_older_snapshots(plans: Sequence[Plan], gaps: Sequence[Gap], tally: Tally) -> None:
    """Only an answer shows that a server's alias has moved, so the plan could not know."""
    older = {g.cell.id for g in gaps if isinstance(g, OutOfDate) and g.change is Change.SNAPSHOT}
    folder = plans[-1].settings.output_dir
    records, path = find_records(folder) if older else [], shlex.quote(str(folder))
    for record in of_older_snapshots(records, [answers]):  # a mark would keep a judge away
        record.mark({*record.causes(), Change.SNAPSHOT})
    for job in (job for plan in plans for job in plan.jobs.values() if job.cell.id in older):
        tally.fail(
            job.cell,
            "answered or judged by a snapshot that the server has since replaced. Pin a snapshot "
            f"in model.name or judge.name, or ask the new one: icl-study resume {path}",
        )
