"""A sweep's three steps: plan, run a strategy's rounds, and finish. Start reading here."""

import time
import uuid
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from icl.analysis.cells import Study
from icl.analysis.loading import read_contents
from icl.cells.job import Assignment
from icl.cells.sources import keep_sources
from icl.errors import require
from icl.storage.manifest import AskedCell, Grid, Stop, add_grid, read_grids
from icl.storage.records import Record
from icl.storage.spending import total_spent
from icl.sweep import terminal
from icl.sweep.board import Board
from icl.sweep.cost import admit
from icl.sweep.dry_run import dry_run, warn_of_changed_data
from icl.sweep.finish import Tables, finish
from icl.sweep.judging import judge_records, unjudged
from icl.sweep.plan import Plan, make_plan, prepare_to_run, require_writable
from icl.sweep.rounds import InThisProcess, Launcher, Tally, run_round
from icl.sweep.settled import note_settled, settled_round
from icl.sweep.strategies.strategy import Round, SoFar
from icl.sweep.updating import set_aside_unasked, update_records
from icl.tracking.runs import Tracker


@dataclass(frozen=True)
class Sweep:
    grid: Grid
    is_multirun: bool = True
    launcher: Launcher = field(default_factory=InThisProcess)


def run_sweep(sweep: Sweep) -> tuple[Tally, Tables | None]:
    tally, tracker = Tally(), Tracker(sweep.grid.specs[0].output_dir)
    plan = run_grid(sweep, tally, tracker)
    return tally, None if plan.settings.dry_run else finish([plan], tally, tracker)


def run_grid(sweep: Sweep, tally: Tally, tracker: Tracker) -> Plan:
    """Plan a grid and run what it lacks. The report is left to `finish`."""
    first = sweep.grid.specs[0]
    require_writable(first.output_dir)
    plan, audit = make_plan(sweep.grid.specs, sweep.is_multirun, not first.config["dry_run"])
    loop = _Loop(_as_planned(sweep.grid, plan), plan, sweep.launcher, tally, tracker)
    asked = _distinct(plan.strategy.next_round(loop.so_far))
    terminal.show_grid(plan.skipped, asked)
    require(
        _is_within_max_requests(asked, plan),
        f"This asks for {sum(each.size for each in asked):,} answers to begin with, and "
        f"max_requests is {plan.settings.max_requests}. Raise it, or lower limit.",
    )
    warn_of_changed_data(plan, audit, asked)
    if plan.settings.dry_run:
        terminal.show_work(asked, plan.unfinished(asked))
        dry_run(plan, asked)
        return plan
    prepare_to_run(plan, audit, plan.unfinished(asked))
    keep_sources(sweep.grid)
    try:
        loop.run()
    except KeyboardInterrupt:
        tally.interrupted = True
    finally:
        loop.board.clear()
    return plan


@dataclass
class _Loop:
    """Runs any strategy. Money, failures, files and printing are here, and not in the strategy."""

    grid: Grid  # its `cells` are those that it asked when it ran last
    plan: Plan
    launcher: Launcher
    tally: Tally
    tracker: Tracker
    _has_written: bool = True  # since the plan's `contents` were read
    _rounds_run: int = 0  # not those that were on disk already
    _named: int = 0  # how many cells the plan had when they were named
    _judged: set[tuple[str, int]] = field(default_factory=set)  # by cell id and seed

    def __post_init__(self) -> None:
        self.board = Board(self.plan.settings.output_dir / f".board-{uuid.uuid4().hex[:8]}")
        plan = self.plan
        self.so_far = SoFar(plan.typed, [], self._results, plan.finished, looks=self.grid.looks)

    def run(self) -> None:
        if last := settled_round(self.plan):
            self._end(last)
            return
        rounds_shown = 0
        while not self.tally.interrupted:
            round_ = self.plan.strategy.next_round(self.so_far)
            for line in round_.lines if self._rounds_run > rounds_shown else ():
                terminal.note(line)
            rounds_shown = self._rounds_run
            if list(round_.assignments) == list(self.so_far.asked):
                self._end(round_)
                if not (self.so_far.failed or self.so_far.caps):
                    note_settled(self.plan, round_)
                return
            if not _is_within_max_requests(_distinct(round_), self.plan):
                if self._may_ask_for_less(Stop.MAX_REQUESTS):
                    continue
                self._fail(round_.assignments, "max_requests does not cover the next round")
                return
            left = self._left(round_)
            admitted = self._within_cap(left)
            if admitted == left or not self.plan.strategy.is_adaptive:
                self._run(round_, left, admitted)
            elif not self._may_ask_for_less(Stop.MAX_COST):
                self._record(round_, is_last=False)
                which = "next" if self.so_far.asked else "first"
                self._fail(left, f"max_cost does not cover the {which} round")
                return

    def _may_ask_for_less(self, cap: Stop) -> bool:
        """The strategy is told once of each cap that has refused a round."""
        is_news = cap not in self.so_far.caps
        self.so_far = replace(self.so_far, caps=self.so_far.caps | {cap})
        return is_news and bool(self.so_far.asked)

    def _left(self, round_: Round) -> list[Assignment]:
        plan = self.plan
        audit = plan.take_on((job for job, _ in round_.assignments), may_ask_servers=True)
        update_records(plan.settings.output_dir, [], audit)
        if self._named < len(plan.jobs):
            self.tally.name_cells(job.cell for job in plan.jobs.values())
            self._named = len(plan.jobs)
        left = plan.unfinished(_distinct(round_))
        return [each for each in left if each.job.cell.id not in self.so_far.failed]

    def _within_cap(self, left: list[Assignment]) -> list[Assignment]:
        if (cap := self.plan.settings.max_cost) is None or not left:
            return left
        spent = total_spent(self.plan.settings.output_dir)
        admission = admit(left, cap - spent, self.launcher.in_parallel)
        if not self.plan.strategy.is_adaptive:
            terminal.show_admission(admission, cap, spent)
        return admission.admitted

    def _run(self, round_: Round, left: list[Assignment], admitted: list[Assignment]) -> None:
        finished = []
        if left:
            self._record(round_, is_last=False)
            self._fail([each for each in left if each not in admitted], "left out by max_cost")
            if round_.purpose:
                terminal.note(f"{sum(each.size for each in left):,} answers: {round_.purpose}.")
            elif not self._rounds_run:
                terminal.show_work(round_.assignments, left)
            self._has_written, self._rounds_run = True, self._rounds_run + 1
            means = self.launcher, self.board, self.tracker, self.tally
            whole = "round" if self.plan.strategy.is_adaptive else "sweep"
            finished = run_round(admitted, *means, is_quiet=bool(round_.purpose), whole=whole)
        self.plan.finished.update((job.cell.id, seed) for job, seeds in finished for seed in seeds)
        failed = {job.cell.id for job, _ in self.plan.unfinished(left)} | self._judge(round_)
        self.so_far = replace(
            self.so_far, asked=round_.assignments, failed=self.so_far.failed | failed
        )

    def _judge(self, round_: Round) -> set[str]:
        """Returns the ids of the cells that the judge failed on."""
        if self.tally.interrupted or not self.plan.settings.judge:
            return set()
        due = []
        for job, seeds in _distinct(round_):
            keys = {(job.cell.id, seed) for seed in seeds} & self.plan.finished - self._judged
            due.append(Assignment(job, tuple(sorted(seed for _, seed in keys))))
            self._judged |= keys
        if work := list(unjudged(due)):
            self._record(round_, is_last=False)
            self._has_written = True
        snapshot = due[0].job.known_as.judge_snapshot if due else None
        failures = judge_records(work, self.plan.settings, snapshot, self.tally)
        for record, cause in failures:
            self.tally.fail(record.about.cell, cause)
        return {record.about.cell_id for record, _ in failures}

    def _fail(self, assignments: Sequence[Assignment], cause: str) -> None:
        for job, _ in assignments:
            self.tally.fail(job.cell, cause)

    def _results(self) -> Study:
        plan = self.plan
        if self._has_written or not plan.contents:
            plan.contents = read_contents([plan.settings.output_dir], earlier=plan.contents)
            self._has_written = False
        asked = _distinct(Round(self.so_far.asked))
        seeds = {(job.cell.id, seed) for job, own in asked for seed in own}
        return plan.contents.with_only(seeds, of_cells=plan.jobs.keys()).study()

    def _end(self, last: Round) -> None:
        if not self._rounds_run:
            terminal.show_work(last.assignments, [])
        if not self.so_far.failed:
            self._record(last, is_last=True)
            set_aside_unasked(self.plan.settings.output_dir, self.plan.records, self.grid.asked)

    def _record(self, round_: Round, is_last: bool) -> None:
        cells = [
            AskedCell(
                id=job.cell.id,
                settings=dict(job.cell.settings),
                seeds=list(seeds),
                measures=job.stored_measures,
                stopped=round_.stops.get(job.cell.id) if is_last else None,
            )
            for job, seeds in _distinct(round_)
        ]
        is_settling = self.plan.strategy.is_adaptive and not is_last
        looks = list(dict.fromkeys(filter(None, [*self.grid.looks, round_.look])))
        news = {"cells": cells, "is_settling": is_settling, "looks": looks, "result": round_.result}
        add_grid(self.plan.settings.output_dir, self.grid.model_copy(update=news))


def _as_planned(grid: Grid, plan: Plan) -> Grid:
    """The study's first choices are handed on from grid to grid, as the first may be dropped."""
    settings, grids = plan.settings, read_grids(plan.settings.output_dir)
    reports = [each.first_report for each in grids]
    if plan.records and not any(reports):
        reports.append(min(plan.records, key=Record.finished_at).about.config.get("report", {}))
    order = [cell_id for each in grids for cell_id in each.order]
    if plan.records and not order:  # an earlier release's study keeps the reference that it had
        order = [cell.about.cell_id for cell in read_contents([settings.output_dir]).study().cells]
    fields = {
        "asked_at": time.time(),
        "output_dir": str(settings.output_dir),
        "cells": next((each.cells for each in grids if each.name == grid.name), grid.cells),
        "order": list(dict.fromkeys([*order, *plan.order])),
        "moves": plan.moves,
        "report": settings.config["report"],
        "first_report": next(filter(None, reports), settings.config["report"]),
        "settle": settings.settle,
        "search": next((f"{k}={v}" for k in ("trim", "pick") if (v := getattr(settings, k))), None),
        "looks": list(dict.fromkeys(look for each in (*grids, grid) for look in each.looks)),
    }
    return grid.model_copy(update=fields)


def _is_within_max_requests(asked: Sequence[Assignment], plan: Plan) -> bool:
    most = plan.settings.max_requests
    return most is None or sum(each.size for each in asked) <= most


def _distinct(round_: Round) -> list[Assignment]:
    return [Assignment(job, job.distinct_seeds(seeds)) for job, seeds in round_.assignments]
