"""Plan: check every job, merge duplicates, and drop what is finished or does not apply."""

import logging
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from icl.errors import UserError, require
from icl.storage.files import write_atomically
from icl.storage.records import Change, Record
from icl.storage.search import find_records
from icl.sweep.cost import Cost, Ledger
from icl.sweep.job import Job
from icl.sweep.settings import JobSettings
from icl.tracking import runs

log = logging.getLogger(__name__)

_SWEEP_WIDE = ("study", "output_dir", "dry_run", "max_cost", "report", "logprob", "metrics")
_IDS_IN_A_MESSAGE = 100


@dataclass
class Plan:
    settings: JobSettings  # of the first job, for what all jobs share
    jobs: list[Job] = field(default_factory=list)  # each with its unfinished seeds only
    asked: list[Job] = field(default_factory=list)  # each with all of its seeds
    skipped: list[str] = field(default_factory=list)
    over_budget: list[tuple[Job, Cost]] = field(default_factory=list)
    admitted_cost: float = 0.0


def make_plan(grid: Sequence[JobSettings], is_multirun: bool, in_parallel: bool) -> Plan:
    """Raises `UserError` for any mistake in the grid. It loads no weights and calls no API."""
    plan = Plan(grid[0])
    for key in _SWEEP_WIDE:
        is_shared = all(each.config[key] == plan.settings.config[key] for each in grid)
        require(is_shared, f"{key} is one for the whole sweep and cannot be swept.")
    require_writable(plan.settings.output_dir)

    seen: set[tuple[str, int]] = set()
    for job in map(Job, grid):
        if reason := job.builder.why_not_applicable():
            require(is_multirun, reason)
            plan.skipped += [] if reason in plan.skipped else [reason]
        elif seeds := [s for s in job.seeds if (job.cell.id, s) not in seen]:
            seen.update((job.cell.id, seed) for seed in seeds)
            plan.asked.append(_with_seeds(job, seeds))
    _require_queries_fit(plan.asked)
    for job in plan.asked:
        _check(job)

    models = list(dict.fromkeys(str(job.model_identity) for job in plan.asked))
    plan.asked.sort(key=lambda job: models.index(str(job.model_identity)))
    stale = [record for job in plan.asked for record in _drop_finished(job, plan)]
    if not plan.settings.dry_run:
        _apply_cap(plan, in_parallel)
        _retire(stale)
    return plan


def require_writable(folder: Path) -> None:
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryFile(dir=folder, buffering=0) as probe:
            probe.write(b"\0")
    except OSError as error:
        raise UserError(
            f"{folder} cannot be written to: {error.strerror}. Mend that, or change output_dir."
        ) from error


def _check(job: Job) -> None:
    settings, model = job.settings, job.settings.model
    require(
        model.gives_logprob() or not settings.logprob,
        f"{model.name} cannot give log-probabilities through its backend. Set logprob=false.",
    )
    if not settings.dry_run:
        model.check()
        runs.check(settings.wandb)
    job.builder.check()
    job.describe(job.seeds[0], job.builder.build(job.questions[:1], job.seeds[0]))


def _require_queries_fit(jobs: Sequence[Job]) -> None:
    """The way out names every too-long question of the whole grid, so that cells stay paired."""
    kinds = {
        (job.dataset, id(job.builder.window), job.settings.prompt, job.settings.limit): job
        for job in jobs
    }
    stuck = [job for job in kinds.values() if _too_long(job, len(job.questions))]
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
        f"Question {_too_long(first, len(first.questions))[0]} of {first.dataset.name} does not "
        f"fit the {window}-token window of {first.cell.settings['model']} even alone, and a query "
        f"is never cut. To leave out all {len(ids)} such questions, on the record, add:\n"
        f'  "dataset.exclude={value}"'
    )


def _too_long(job: Job, limit: int | None) -> list[str]:
    window, queries = job.builder.window, job.dataset.questions[:limit]
    lengths = zip(queries, job.builder.lengths(queries), strict=True)
    return [query.id for query, length in lengths if window and length > window.size]


def _drop_finished(job: Job, plan: Plan) -> list[Record]:
    """Add the job's unfinished seeds to the plan, and return its cell's stale records."""
    records = find_records(job.folder(0).parent)
    current = [
        record
        for record in records
        if record.about.seed in job.seeds and job.is_current(record, job.prompts(record.about.seed))
    ]
    finished = {record.about.seed for record in current if job.is_complete(record)}
    if not (seeds := [seed for seed in job.seeds if seed not in finished]):
        return []
    rewritten = (record for record in current if record.about.seed in seeds)
    lost = {name for r in rewritten for name in r.totals.measures} - {m.name for m in job.measures}
    require(
        not lost,
        f"Running {job.cell} again would lose its {', '.join(sorted(lost))}. Ask for that too "
        "(logprob=true, +metrics.NAME=...), or use another study.",
    )
    plan.jobs.append(_with_seeds(job, seeds))
    # Seeds that this job does not name are checked too, lest old and new be averaged together.
    others = (record for record in records if record not in current)
    return [r for r in others if not job.is_current(r, job.prompts(r.about.seed))]


def _retire(stale: Sequence[Record]) -> None:
    for record in stale:
        record.mark(Change.PROMPTS)
    if stale:
        log.warning(
            "The model, data or prompts of %d finished records have changed since they were run "
            "(such as %s). They no longer count, and those that this sweep names are run again.",
            *(len({record.folder for record in stale}), stale[0].folder),
        )


def _apply_cap(plan: Plan, in_parallel: bool) -> None:
    """Admit, in order, the jobs whose worst case fits what is left of `max_cost`."""
    if (cap := plan.settings.max_cost) is None:
        return
    ledger, wanted, plan.jobs = Ledger(), plan.jobs, []
    for job in wanted:
        require(
            job.settings.model.price(0, 0) is not None,
            f"max_cost needs the prices of {job.settings.model.name}: "
            "set model.price_in and model.price_out.",
        )
        cost, keys = ledger.quote(job, [p for s in job.seeds for p in job.prompts(s)])
        if plan.admitted_cost + cost.money > cap:
            plan.over_budget.append((job, cost))
        else:
            plan.jobs.append(job)
            plan.admitted_cost += cost.money
            if not in_parallel:  # jobs that run at once may each pay for a prompt that they share
                ledger.counted |= keys


def _with_seeds(job: Job, seeds: Sequence[int]) -> Job:
    return Job(replace(job.settings, seeds=tuple(dict.fromkeys(seeds))))
