"""A sweep's three steps: plan, run in rounds, and finish. Start reading here."""

import shutil
import time
import uuid
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import TYPE_CHECKING, Any

from icl.storage.manifest import AskedCell, Grid, Invocation, Stop, add_grid, read_grids
from icl.storage.records import Record
from icl.storage.spending import total_spent
from icl.sweep import terminal
from icl.sweep.board import Board
from icl.sweep.cost import admit
from icl.sweep.dry_run import dry_run
from icl.sweep.finish import finish
from icl.sweep.job import Assignment
from icl.sweep.plan import Plan, make_plan, prepare_to_run, require_writable
from icl.sweep.rounds import InThisProcess, Launcher, Rounds, Tally
from icl.sweep.settings import JobSettings
from icl.sweep.settling import Settler, first_round
from icl.tracking.runs import Tracker

if TYPE_CHECKING:
    from icl.reporting.build import Report


@dataclass(frozen=True)
class Sweep:
    """A grid, as it was asked for."""

    jobs: Sequence[JobSettings]
    invocation: Invocation
    is_multirun: bool = True
    launcher: Launcher = field(default_factory=InThisProcess)


def run_sweep(sweep: Sweep) -> tuple[Tally, "Report | None"]:
    tally, tracker = Tally(), Tracker(sweep.jobs[0].output_dir)
    plan = run_grid(sweep, tally, tracker)
    return tally, None if plan.settings.dry_run else finish([plan], tally, tracker)


def run_grid(sweep: Sweep, tally: Tally, tracker: Tracker) -> Plan:
    """Plan a grid and run what it lacks. The report is left to `finish`."""
    settings = sweep.jobs[0]
    require_writable(settings.output_dir)
    plan = make_plan(sweep.jobs, sweep.is_multirun, may_ask_servers=not settings.dry_run)
    if settings.settle:
        plan.asked = first_round(plan)
    terminal.show_plan(plan.skipped, plan.asked, plan.unfinished(plan.asked))
    if settings.dry_run:
        dry_run(plan, plan.asked)
        return plan

    prepare_to_run(plan)
    board = Board(settings.output_dir / f".board-{uuid.uuid4().hex[:8]}")
    rounds = Rounds(sweep.launcher, board, tracker, tally)
    record = partial(_record_grid, plan, sweep.invocation, time.time())
    try:
        if settings.settle:
            Settler(plan, rounds, record).run()
        else:
            admitted = _within_cap(plan, rounds)
            record(plan.asked, None)
            rounds.run(admitted)
    except KeyboardInterrupt:
        tally.interrupted = True
    finally:
        shutil.rmtree(board.folder, ignore_errors=True)
    return plan


def _within_cap(plan: Plan, rounds: Rounds) -> list[Assignment]:
    left, cap = plan.unfinished(plan.asked), plan.settings.max_cost
    if cap is None:
        return left
    spent = total_spent(plan.settings.output_dir)
    admission = admit(left, cap - spent, rounds.launcher.in_parallel)
    terminal.show_admission(admission, cap, spent)
    for job, _ in admission.refused:
        rounds.tally.fail(job.cell, "left out by max_cost")
    return admission.admitted


def _record_grid(
    plan: Plan,
    invocation: Invocation,
    asked_at: float,
    asked: Sequence[Assignment],
    stops: Mapping[str, Stop] | None,
) -> None:
    settings = plan.settings
    plan.asked = list(asked)
    cells = [
        AskedCell(
            id=job.cell.id,
            settings=dict(job.cell.settings),
            seeds=list(seeds),
            measures=[measure.name for measure in job.measures],
            stopped=(stops or {}).get(job.cell.id),
        )
        for job, seeds in asked
    ]
    grid = Grid(
        study=settings.study,
        asked_at=asked_at,
        invocation=invocation,
        output_dir=str(settings.output_dir),
        cells=cells,
        moves=plan.moves,
        report=settings.config["report"],
        first_report=_first_report(plan),
        settle=settings.settle,
        is_settling=bool(settings.settle) and stops is None,
    )
    add_grid(settings.output_dir, grid)


def _first_report(plan: Plan) -> dict[str, Any]:
    """The report's settings that the study began with. Its first grid may be dropped later."""
    known = [grid.first_report for grid in read_grids(plan.settings.output_dir)]
    oldest = min(plan.records, key=Record.finished_at, default=None)
    known += [oldest.about.config.get("report", {})] if oldest else []
    return dict(next(filter(None, known), plan.settings.config["report"]))
