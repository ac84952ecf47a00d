"""Plan: check every job, merge duplicates, and find what the study has of them already."""

import tempfile
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from icl.analysis.cells import group_by
from icl.backends.base import Backend
from icl.data import require_known_exclusions
from icl.errors import NoRoom, UserError, did_you_mean, is_disk_full, require
from icl.hashing import fingerprint
from icl.prompting.window import Window
from icl.storage.cache import PredictionCache
from icl.storage.manifest import Move
from icl.storage.records import Record
from icl.storage.search import find_records
from icl.storage.snapshots import alias_of, newest_snapshots
from icl.sweep import terminal
from icl.sweep.audit import Audit, Standing, audit, require_no_loss
from icl.sweep.baselines import with_baselines
from icl.sweep.continuation import Recogniser, known_moves
from icl.sweep.earlier_ks import with_earlier_ks
from icl.sweep.job import Assignment, Job
from icl.sweep.likelihoods import fitted_to_servers
from icl.sweep.purse import count_earlier_spend
from icl.sweep.settings import JobSettings
from icl.sweep.updating import update_records
from icl.sweep.window_check import require_queries_fit
from icl.tracking import runs

_SWEEP_WIDE = ["study", "output_dir", "dry_run", "max_cost", "report", "logprob", "metrics"]
_SWEEP_WIDE += ["settle", "settle_also", "max_seeds"]


@dataclass
class Plan:
    settings: JobSettings  # of the first job, for what all jobs share
    asked: list[Assignment]  # in the order in which they run
    skipped: list[str]  # why some cells do not apply
    moves: list[Move]
    records: list[Record]  # all that the study held when it was planned
    audit: Audit
    finished: set[tuple[str, int]] = field(default_factory=set)  # by cell id and seed

    @property
    def jobs(self) -> list[Job]:
        return list({job.cell.id: job for job, _ in self.asked}.values())

    def unfinished(self, assignments: Iterable[Assignment]) -> list[Assignment]:
        left = (
            Assignment(job, tuple(s for s in seeds if (job.cell.id, s) not in self.finished))
            for job, seeds in assignments
        )
        return [assignment for assignment in left if assignment.seeds]


def make_plan(grid: Sequence[JobSettings], is_multirun: bool, may_ask_servers: bool) -> Plan:
    """Raises `UserError` for any mistake in the grid. It loads no weights and changes no file."""
    first = grid[0]
    for key in _SWEEP_WIDE:
        is_shared = all(each.config[key] == first.config[key] for each in grid)
        require(is_shared, f"{key} is one for the whole sweep and cannot be swept.")
    if first.settle:
        require(any(each.k for each in grid), "settle needs something to compare: a k above 0.")

    jobs, skipped = _applicable(grid, is_multirun)
    if first.settle:
        jobs, _ = _applicable(with_baselines([job.settings for job in jobs]), is_multirun)
    records = find_records(first.output_dir)
    jobs = fitted_to_servers(jobs, records, may_ask_servers)
    recogniser = Recogniser(records, known_moves(first.output_dir), may_ask_servers)
    jobs = _with_snapshots(recogniser.continued(jobs), records)
    if first.settle:
        jobs = with_earlier_ks(jobs, records)
    asked = _in_running_order(_merged(jobs))
    plan = Plan(first, asked, skipped, recogniser.moves, records, Audit())
    require_known_exclusions((job.settings.dataset, job.dataset) for job in plan.jobs)
    require_queries_fit(plan.jobs)
    for job in plan.jobs:
        _check(job)
    _check_measures(plan.jobs, first)

    plan.audit = audit(plan.jobs, records, may_ask_servers)
    plan.finished = {key for key, how in plan.audit.standings.items() if how is not Standing.RUN}
    return plan


def prepare_to_run(plan: Plan) -> None:
    """The last checks, which may ask a server, and then the plan's changes to the study."""
    left = plan.unfinished(plan.asked)
    rerun = {(job.cell.id, seed) for job, seeds in left for seed in seeds}
    for job, record in plan.audit.to_replace:
        if plan.settings.settle or (job.cell.id, record.about.seed) in rerun:
            require_no_loss(job, record)
    for options in {job.settings.wandb for job in plan.jobs}:
        runs.check(options)
        if line := runs.where_it_logs(options, plan.settings.output_dir):
            terminal.note(line)
    busy = {job.cell.id for job, _ in left}
    for jobs in group_by(plan.jobs, lambda job: id(job.settings.model)).values():
        _check_model(jobs, [job for job in jobs if job.cell.id in busy], plan.records)

    update_records(plan.settings.output_dir, plan.records, plan.audit)
    count_earlier_spend(plan.jobs, plan.records)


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


def _check(job: Job) -> None:
    model, seed = job.settings.model, job.asked_seeds()[0]
    require(
        model.gives_logprob() or not job.settings.logprob,
        f"{model.name} cannot give log-probabilities through its backend. Set logprob=false.",
    )
    job.builder.check()
    job.describe(seed, job.builder.build(job.questions[:1], seed)[0], "")


def _check_measures(jobs: Sequence[Job], settings: JobSettings) -> None:
    for job in jobs if settings.settle else ():
        names = [measure.name for measure in job.measures]
        require(
            settings.settle in names,
            f"settle={settings.settle} is no measure of {job.dataset.name}. "
            + did_you_mean(str(settings.settle), names)
            + " For the log-probability, add logprob=true.",
        )
    names = list({measure.name for job in jobs for measure in job.measures})
    wanted = settings.report.measure
    require(
        wanted is None or wanted in names or not jobs,
        f"report.measure={wanted} is no measure of this grid. {did_you_mean(str(wanted), names)}",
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
