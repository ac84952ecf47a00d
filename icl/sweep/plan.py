"""Plan: check every job, merge duplicates, and find what the study has of them already."""

import logging
import tempfile
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from icl.analysis.cells import group_by
from icl.analysis.loading import Contents
from icl.backends.base import Backend
from icl.cells.audit import Audit, Standing, audit, require_no_loss
from icl.cells.building import settings_of
from icl.cells.checked import checked_records
from icl.cells.job import Assignment, Job
from icl.cells.judging.records import newest_snapshot, require_one_judge
from icl.cells.prompt_files import fitted_to_prompt_files, keep_copies
from icl.cells.settings import JobSettings
from icl.data.source import require_known_exclusions
from icl.errors import NoRoom, UserError, did_you_mean, is_disk_full, require
from icl.hashing import fingerprint
from icl.prompting.window import Window
from icl.storage.cache import PredictionCache
from icl.storage.files import write_atomically
from icl.storage.holdings import find_records
from icl.storage.manifest import Move
from icl.storage.records import Record
from icl.storage.snapshots import alias_of, newest_snapshots
from icl.storage.spec import SWEEP_WIDE, CellSpec
from icl.sweep import terminal
from icl.sweep.cost import count_earlier_spend
from icl.sweep.moves import Recogniser, fitted_to_servers, known_moves
from icl.sweep.strategies import Strategy, strategy_for
from icl.sweep.updating import update_records
from icl.tasks.agreement import AGREEMENT
from icl.tasks.catalogue import TASKS
from icl.tasks.measure import JUDGED, LOGPROB
from icl.tracking import destination, runs

_IDS_IN_A_MESSAGE = 100

log = logging.getLogger(__name__)


@dataclass
class Plan:
    settings: JobSettings  # of the first job, for what all jobs share
    strategy: Strategy
    typed: list[Assignment]  # with the seeds that were typed, in the order in which they run
    skipped: list[str]  # why some cells do not apply
    moves: list[Move]
    records: list[Record]  # all that the study held when it was planned
    order: list[str] = field(default_factory=list)  # the cells' ids, as they were typed
    jobs: dict[str, Job] = field(default_factory=dict)  # by cell id
    finished: set[tuple[str, int]] = field(default_factory=set)  # by cell id and seed
    contents: Contents | None = None  # as its strategy read them last

    def take_on(self, jobs: Iterable[Job], may_ask_servers: bool) -> Audit:
        """Check the cells that are new to the plan, and find which of their records stand."""
        new = list({job.cell.id: job for job in jobs if job.cell.id not in self.jobs}.values())
        require_queries_fit(new)
        # Those of the plan's own cells were audited, and may have been replaced since.
        records = [r for r in self.records if r.about.cell_id not in self.jobs] if new else []
        stamps = {record.about.cell_id: record.stamp for record in records}
        for job in new:
            _check(job, stamps.get(job.cell.id))
            self.jobs[job.cell.id] = job
        found = audit(new, records, may_ask_servers)
        self.finished |= {key for key, how in found.standings.items() if how is not Standing.RUN}
        return found

    def unfinished(self, assignments: Iterable[Assignment]) -> list[Assignment]:
        left = (
            Assignment(job, tuple(s for s in seeds if (job.cell.id, s) not in self.finished))
            for job, seeds in assignments
        )
        return [assignment for assignment in left if assignment.seeds]


def make_plan(
    specs: Sequence[CellSpec], is_multirun: bool, may_ask_servers: bool
) -> tuple[Plan, Audit]:
    """Raises `UserError` for any mistake in the grid. It loads no weights and changes no file."""
    # Mistakes in the settings are refused before any data, model or large study is read.
    grid = list(map(settings_of, destination.with_destination(specs)))
    first = grid[0]
    if all(type(each.task) in TASKS.values() for each in grid):  # a user's may have any measure
        _require_measures(first, {name for each in grid for name in _possible_measures(each)})
    strategy = strategy_for(first)
    for key in (*SWEEP_WIDE, strategy.key):
        is_shared = all(each.config.get(key) == first.config.get(key) for each in grid)
        require(is_shared, f"{key} is one for the whole sweep and cannot be swept.")
    records = find_records(first.output_dir)
    stored = list({record.about.cell_id: record.about for record in records}.values())
    jobs, skipped = _applicable(fitted_to_prompt_files(grid, stored), is_multirun)
    if first.judge:
        require_one_judge(records, first.judge)
        if snapshot := newest_snapshot(records, first.judge):
            jobs = [job.continued(judge_snapshot=snapshot) for job in jobs]
    jobs = fitted_to_servers(jobs, records, may_ask_servers)
    recogniser = Recogniser(records, known_moves(first.output_dir), may_ask_servers)
    jobs = _with_snapshots(recogniser.continued(jobs), records)
    jobs = strategy.cells(jobs, [record.about for record in records])
    require_known_exclusions((job.settings.dataset, job.dataset) for job in jobs)
    if jobs:  # the data may have ruled some out
        _require_measures(first, {name for job in jobs for name in job.measure_names})
    typed = _in_running_order(_merged(jobs))
    plan = Plan(first, strategy, typed, skipped, recogniser.moves, records)
    plan.order = list(dict.fromkeys(job.cell.id for job in jobs))
    return plan, plan.take_on((job for job, _ in typed), may_ask_servers)


def prepare_to_run(plan: Plan, found: Audit, left: Sequence[Assignment]) -> None:
    """The last checks, which may ask a server, and then the plan's changes to the study."""
    rerun, jobs = {(job.cell.id, seed) for job, seeds in left for seed in seeds}, plan.jobs.values()
    for job, record in found.to_replace:
        if plan.strategy.is_adaptive or (job.cell.id, record.about.seed) in rerun:
            require_no_loss(job, record)
    for options in {job.settings.wandb for job in jobs}:
        runs.check(options)
        if line := runs.where_it_logs(options, plan.settings.output_dir):
            terminal.note(line)
    if judge := plan.settings.judge:
        judge.check(plan.settings.max_cost)
    busy = {job.cell.id for job, _ in left}
    for own in group_by(jobs, lambda job: id(job.settings.model)).values():
        _check_model(own, [job for job in own if job.cell.id in busy], plan.records)
    update_records(plan.settings.output_dir, plan.records, found)
    keep_copies(job.settings for job in jobs)
    nodes = [job.settings.config["wandb"] for job in jobs]
    destination.keep(plan.settings.output_dir, nodes or [plan.settings.config["wandb"]])
    runs.Tracker(plan.settings.output_dir).mark_out_of_date(plan.records, plan.settings.wandb)
    count_earlier_spend(plan.settings.output_dir, list(jobs), plan.records)


def _with_snapshots(jobs: Sequence[Job], records: Sequence[Record]) -> list[Job]:
    newest = newest_snapshots(records)
    found = (newest.get(alias_of(job.model_identity)) for job in jobs)
    return [job.continued(snapshot=at) if at else job for job, at in zip(jobs, found, strict=True)]


def require_writable(folder: Path) -> None:
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryFile(dir=folder, buffering=0) as probe:
            probe.write(b"\0")
    except OSError as error:
        raise (NoRoom if is_disk_full(error) else UserError)(
            f"{folder} cannot be written to: {error.strerror}. Mend that, or change output_dir."
        ) from error


def _applicable(grid: Sequence[JobSettings], is_multirun: bool) -> tuple[list[Job], list[str]]:
    # Jobs with equal model settings share one backend, and so all that it has looked up.
    models: dict[str, Backend] = {}
    windows: dict[str, Window] = {}
    jobs, skipped = [], []
    for settings in grid:
        model = models.setdefault(repr(settings.model), settings.model)
        job = Job(replace(settings, model=model), windows=windows)
        if reason := job.builder.why_not_applicable():
            require(is_multirun, reason)
            skipped.append(reason)
        else:
            jobs.append(job)
    return jobs, list(dict.fromkeys(skipped))


def _merged(jobs: Sequence[Job]) -> list[Assignment]:
    """Each cell and seed once. `-m seeds=0,1` still gives each seed a job of its own."""
    seen: set[tuple[str, int]] = set()
    asked = []
    for job in jobs:
        if seeds := tuple(seed for seed in job.asked_seeds() if (job.cell.id, seed) not in seen):
            seen.update((job.cell.id, seed) for seed in seeds)
            asked.append(Assignment(job, seeds))
    return asked


def _in_running_order(asked: Sequence[Assignment]) -> list[Assignment]:
    """Each model is loaded once, and each k follows the smaller one whose prompts it extends."""
    by_model = group_by(asked, lambda each: fingerprint(each.job.model_identity))
    return [
        assignment
        for own in by_model.values()
        for series in group_by(own, _series).values()
        for assignment in sorted(series, key=lambda each: each.job.settings.k)
    ]


def _series(assignment: Assignment) -> str:
    return fingerprint({key: v for key, v in assignment.job.cell.settings.items() if key != "k"})


def _check(job: Job, stamp: str | None) -> None:
    """`stamp` is of one of the cell's records. If that is indexed, its prompts can be built."""
    model, seed = job.settings.model, job.asked_seeds()[0]
    require(
        job.dataset.is_labelled or not job.settings.logprob,
        f"logprob=true measures the right answer, and {job.dataset.name} has none. Remove it.",
    )
    require(
        model.gives_logprob() or not job.settings.logprob,
        f"{model.name} cannot give log-probabilities through its backend. Set logprob=false.",
    )
    if model.is_sampling() and not job.is_repeated:
        log.warning(
            "The temperature of %s changes nothing, since the choices are scored and no answer is "
            "written. To sample, set task.method=generate.",
            model.name,
        )
    job.builder.check()
    if not (stamp and stamp in (checked_records(job) or ())):
        job.describe(seed, job.builder.build(job.questions[:1], seed)[0], "")


def _possible_measures(settings: JobSettings) -> list[str]:
    optional = [LOGPROB] * settings.logprob + [JUDGED] * bool(settings.judge)
    measures = AGREEMENT, *settings.task.scored_by, *optional
    return [*(measure.name for measure in measures), *settings.metrics]


def _require_measures(settings: JobSettings, names: set[str]) -> None:
    wanted = {key: getattr(settings, key) for key in ("settle", "trim", "pick")}
    for key, name in (wanted | {"report.measure": settings.report.measure}).items():
        if name is not None and name not in names:
            hint = " For the log-probability, add logprob=true." * (LOGPROB.name not in names)
            raise UserError(
                f"{key}={name} is no measure of this grid. {did_you_mean(name, names)}{hint}"
            )


def _check_model(jobs: Sequence[Job], with_work: Sequence[Job], records: Sequence[Record]) -> None:
    model, identity = jobs[0].settings.model, jobs[0].model_identity
    model.check()
    with PredictionCache(jobs[0].settings.cache_dir) as cache:
        cache.claim(jobs[0].cache_identity, jobs[0].model_code)
    own = (r for r in records if fingerprint(r.about.model_identity) == fingerprint(identity))
    served_by = {name for record in own for name in record.totals.served_by}
    model.check_records(served_by, identity, bool(with_work))
    firsts = (job.builder.build(job.questions[:1], 0)[0] for job in with_work)
    if any(request.target is not None for prompt in firsts for request in prompt.requests):
        model.check_logprob()


def require_queries_fit(jobs: Sequence[Job]) -> None:
    """A query is never cut, so one that cannot fit the window stops the sweep before it starts.

    The way out names every too-long question of the whole grid, so that cells stay paired.
    """
    kinds = {_what_sets_lengths(job): job for job in jobs}
    stuck = [job for job in kinds.values() if _too_long(job, job.settings.limit)]
    if not stuck:
        return
    first, window = stuck[0], stuck[0].settings.model.context_window()
    ids = [*first.settings.dataset.settings().get("exclude", ())]
    ids += [name for job in kinds.values() for name in _too_long(job, None)]
    ids = list(dict.fromkeys(ids))
    value = "[" + ",".join(f"'{name}'" for name in ids) + "]"
    if len(ids) > _IDS_IN_A_MESSAGE or any(set(name) & set("'\"\\$`!") for name in ids):
        path = first.settings.output_dir / "too-long.txt"
        write_atomically(path, (f"{name}\n" for name in ids))
        value = f"'{path}'"
    raise UserError(
        f"Question {_too_long(first, first.settings.limit)[0]} of {first.dataset.name} does not "
        f"fit the {window}-token window of {first.cell.settings['model']} even alone, and a query "
        f"is never cut. To leave out all {len(ids)} such questions, on the record, add:\n"
        f'  "dataset.exclude={value}"'
    )


def _what_sets_lengths(job: Job) -> tuple[object, ...]:
    settings, task = job.settings, fingerprint(job.task.settings())
    prompt = settings.prompt, settings.k > 0  # drawn demonstrations replace a file's own
    return job.dataset, id(job.builder.window), prompt, settings.limit, task


def _too_long(job: Job, limit: int | None) -> list[str]:
    window, queries = job.builder.window, job.dataset.questions[:limit]
    lengths = zip(queries, job.builder.lengths(queries), strict=True)
    return [query.id for query, length in lengths if window and length > window.size]
