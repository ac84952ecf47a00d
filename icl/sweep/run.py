"""A sweep's three steps: plan, run, finish. None of them knows Hydra."""

import logging
import shutil
import uuid
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from icl.errors import ModelError, explain
from icl.hashing import fingerprint
from icl.storage.records import read_record, write_prompts
from icl.storage.search import find_records
from icl.sweep import terminal
from icl.sweep.board import Board, Status, Ticker
from icl.sweep.cell import run_cell
from icl.sweep.cost import Cost, Ledger
from icl.sweep.job import Job
from icl.sweep.plan import Plan, make_plan
from icl.sweep.progress import watching
from icl.sweep.settings import JobSettings
from icl.tracking import runs

if TYPE_CHECKING:
    from icl.reporting.build import Report

log = logging.getLogger(__name__)

Launch = Callable[[Sequence[Job], Board], None]  # calls `run_job` for each job, anywhere


@dataclass
class Outcome:
    failures: list[str] = field(default_factory=list)
    interrupted: bool = False
    report: "Report | None" = None

    @property
    def exit_status(self) -> int:
        return 130 if self.interrupted else int(bool(self.failures))


def run_here(jobs: Sequence[Job], board: Board) -> None:
    for number, job in enumerate(jobs):
        run_job(job, board, number)


def run_sweep(
    grid: Sequence[JobSettings],
    is_multirun: bool,
    launch: Launch = run_here,
    in_parallel: bool = False,
) -> Outcome:
    plan = make_plan(grid, is_multirun, in_parallel)
    terminal.show_plan(plan)
    if plan.settings.dry_run:
        _dry_run(plan)
        return Outcome()

    outcome, crash = Outcome(), "its worker ended without a result"
    board = Board(plan.settings.output_dir / f".board-{uuid.uuid4().hex[:8]}")
    try:
        with watching(plan.jobs, board):
            if plan.jobs:
                launch(plan.jobs, board)
    except KeyboardInterrupt:
        outcome.interrupted = True
    except Exception as error:  # a launcher raises when a worker is killed
        crash = explain(error)
    statuses = [board.status(number) for number in range(len(plan.jobs))]
    shutil.rmtree(board.folder, ignore_errors=True)
    _finish(plan, statuses, outcome, crash)
    return outcome


def run_job(job: Job, board: Board, number: int) -> None:
    """Run one cell. Its outcome goes on the board, never into an exception."""
    model = fingerprint(repr(job.settings.model))
    try:
        board.raise_if_stopped(model)
        total = len(job.questions) * len(job.seeds)
        computed = run_cell(job, Ticker(board, number, model, total))
        status = Status("finished", total, total, computed)
    except ModelError as error:
        board.stop_model(model, str(error))
        status = Status("failed", error=str(error))
    except Exception as error:
        status = Status("failed", error=explain(error))
    try:
        board.post(number, status)
    except OSError as error:
        log.warning("%s", explain(error))


def _finish(plan: Plan, statuses: Sequence[Status], outcome: Outcome, crash: str) -> None:
    """Everything here is rebuilt from the files, so it works after a failure or Ctrl-C too."""
    from icl.analysis.loading import load_study
    from icl.reporting.build import write_report
    from icl.reporting.terminal import show_report

    settings = plan.settings
    causes: dict[str, list[Job]] = {}
    for job, status in zip(plan.jobs, statuses, strict=True):
        if status.state != "finished":
            cause = status.error or ("interrupted" if outcome.interrupted else crash)
            causes.setdefault(cause, []).append(job)
    for job, _ in plan.over_budget:
        causes.setdefault("left out by max_cost", []).append(job)
    outcome.failures = [f"{terminal.name_cells(jobs)}: {cause}" for cause, jobs in causes.items()]

    if find_records(folder := settings.output_dir):
        study = load_study([folder])
        terminal.note("Writing the report ...")
        outcome.report = write_report(study, folder, settings.report, outcome.failures)
        show_report(outcome.report, sum(status.tokens_computed for status in statuses))
        if not outcome.interrupted:
            _log_to_wandb(plan, outcome.report)
    terminal.show_failures(outcome.failures)


def _log_to_wandb(plan: Plan, report: "Report") -> None:
    settings = plan.settings
    for job in plan.asked:
        for seed in job.seeds:
            # Workers log their own records; this catches those that a kill kept from it.
            if record := read_record(job.folder(seed)):
                runs.log_record(record, settings.output_dir, job.settings.wandb)
    tables = {"summary": report.summary, "results": report.results, "headlines": report.headlines}
    runs.log_summary(settings.study, settings.output_dir, tables, report.figures, settings.wandb)
    if hint := runs.upload_hint(settings.output_dir, settings.wandb):
        terminal.note(hint)


def _dry_run(plan: Plan) -> None:
    ledger, costs = Ledger(), dict[str, Cost]()
    unfinished = {(job.cell.id, seed) for job in plan.jobs for seed in job.seeds}
    for job in terminal.counting(plan.asked, "Writing prompts"):
        pending = []
        for seed in job.seeds:
            prompts = job.prompts(seed)
            write_prompts(job.folder(seed), job.describe(seed, prompts), (p.row() for p in prompts))
            pending += prompts if (job.cell.id, seed) in unfinished else []
        cost, keys = ledger.quote(job, pending)
        ledger.counted |= keys
        model = job.cell.settings["model"]
        costs[model] = costs.get(model, Cost()) + cost
    terminal.show_dry_run(plan, costs)
