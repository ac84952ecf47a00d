"""Which of a study's records still stand, now that the model, the data and the code are at hand."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import Any

from icl.analysis.cells import group_by
from icl.analysis.labels import without
from icl.cells.answering import Answerer, more_room
from icl.cells.checked import checked_records
from icl.cells.job import Job
from icl.cells.rescoring import Rescorer, has_other_columns, metrics_to_drop
from icl.errors import UserError, require
from icl.hashing import fingerprint
from icl.storage.cache import PredictionCache
from icl.storage.index import Checked
from icl.storage.places import SERVER_ADDRESS, data_place, data_reading, model_apart_from_address
from icl.storage.records import Change, DamagedRecord, Record, leading, metric_causes
from icl.storage.schema import Prediction
from icl.storage.snapshots import is_other_snapshot
from icl.tasks.measure import LOGPROB
from icl.types import Completion, Dataset


class Standing(Enum):
    FINISHED = auto()
    RESCORE = auto()  # its replies stand, and what it lacks can be worked out from them
    RUN = auto()


@dataclass
class Audit:
    standings: dict[tuple[str, int], Standing] = field(default_factory=dict)  # by cell id and seed
    causes: list[tuple[Record, set[str]]] = field(default_factory=list)  # to be out of date
    to_rescore: list[tuple[Job, Record]] = field(default_factory=list)
    to_confirm: list[tuple[Job, Record]] = field(default_factory=list)  # they stand
    to_replace: list[tuple[Job, Record]] = field(default_factory=list)  # current, but not enough
    to_index: list[tuple[Checked, list[str]]] = field(default_factory=list)  # stamps that stand

    @property
    def changes(self) -> list[tuple[Record, Change | None]]:
        return [(record, leading(causes)) for record, causes in self.causes]


def audit(jobs: Sequence[Job], records: Sequence[Record], may_ask_servers: bool) -> Audit:
    """Looks at all seeds of the jobs' cells, and at what a headline would average them with."""
    own = {job.cell.id: job for job in jobs}
    series = {without(job.cell.settings, "k"): job for job in jobs if job.settings.k}
    models = {_model_of(job.cell.settings): fingerprint(job.model_identity) for job in jobs}
    data = {_data_of(job.cell.settings): job.dataset for job in jobs}
    codes = {_model_of(job.cell.settings): job.model_code for job in jobs}
    found = Audit()
    for cell_id, seeds in group_by(records, lambda record: record.about.cell_id).items():
        about = seeds[0].about
        job = own.get(cell_id)
        if job is None and (kin := series.get(without(about.settings, "k"))):
            job = kin.at_k(about.k)
        model, dataset = _model_of(about.settings), data.get(_data_of(about.settings))
        checked: Checked | None = None
        standing: list[str] = []
        with suppress(UserError):
            checked = checked_records(job) if job else None
        for record in seeds:
            differs = _compared(record, models.get(model), codes.get(model), dataset)
            is_examined = not any(differs.values())
            differs |= _metrics_compared(job or jobs[0], dataset, record)
            how: Standing | None = None
            change: Change | None = None
            if is_examined and job and cell_id in own:
                how, change = _look_at(job, record, checked, found, may_ask_servers)
            elif is_examined and job:
                with suppress(UserError):  # this k can no longer be built, so nothing can be said
                    how, change = examine(job, record, checked)
            if how and change in (None, Change.READING, Change.METRIC):  # its replies stand
                differs |= dict.fromkeys(Change, False)
            if change and change is not Change.METRIC:
                differs[change] = True
            # A cause stays until a sweep that can see it finds it undone.
            marked = record.causes()
            causes = {cause for cause in (*marked, *differs) if differs.get(cause, True)}
            if how or causes != marked or any(differs.values()):
                found.causes.append((record, causes))
            standing += [record.stamp] if how is Standing.FINISHED else []
        if checked and standing:
            found.to_index.append((checked, standing))
    return found


def examine(
    job: Job, record: Record, checked: Checked | None = None
) -> tuple[Standing, Change | None]:
    """For a record in `checked`, no prompt is built and no line is read."""
    about, totals = record.about, record.totals
    if fingerprint(about.model_identity) != fingerprint(job.model_identity):
        return Standing.RUN, Change.MODEL
    if Change.ASKING in record.causes():  # only the server could tell, and it has
        return Standing.RUN, Change.ASKING
    if about.model_code not in (None, job.model_code):
        return Standing.RUN, Change.CODE
    if any(is_other_snapshot(name, job.known_as.snapshot) for name in totals.served_by):
        return Standing.RUN, Change.SNAPSHOT
    if about.data_fingerprint != job.dataset.fingerprint:
        return Standing.RUN, Change.DATA
    try:
        change = None if checked and record.stamp in checked else _change_on_rebuilding(job, record)
    except DamagedRecord:
        return Standing.RUN, None
    if change not in (None, Change.READING):
        return Standing.RUN, change
    lacking = [measure for measure in job.measures if measure.name not in totals.measures]
    if LOGPROB in lacking or (totals.unanswered and job.settings.unanswered == "fail"):
        return Standing.RUN, None
    if _stale_metrics(job, job.dataset, record) & job.metric_code.keys():
        return Standing.RESCORE, Change.METRIC
    own = job.metric_code.keys()
    is_unchecked = own - about.metric_code.keys() or (own and not about.columns_fingerprint)
    is_due = change or lacking or is_unchecked or metrics_to_drop(job, record)
    return Standing.RESCORE if is_due else Standing.FINISHED, change


def _change_on_rebuilding(job: Job, record: Record) -> Change | None:
    """What the record's prompts and lines show. The index saves just this."""
    about = record.about
    if about.prompts_fingerprint != job.prompts_fingerprint(about.seed):
        return Change.PROMPTS
    rows = record.predictions()
    if {row.id for row in rows} != {query.id for query in job.questions_of(about.seed)}:
        return Change.DATA
    is_scored = any(row.further.get("choice_scores") for row in rows)
    has_likelihoods = is_scored or LOGPROB.name in record.totals.measures
    if has_likelihoods and about.likelihood_identity != job.settings.model.likelihood_identity():
        return Change.LIKELIHOODS
    if about.is_of_first_rules and _lacked_room(job, about.seed, rows):
        return Change.ROOM
    return Change.READING if Rescorer.of_job(job).reads_otherwise(rows) else None


def _lacked_room(job: Job, seed: int, rows: Sequence[Prediction]) -> bool:
    """Whether a reply was cut before its answer, and would now be asked again with more room."""
    stopped = {row.id: row for row in rows if row.finish in ("length", "reasoning")}
    prompts = (prompt for lot in job.prompts(seed) for prompt in lot) if stopped else ()
    return any(
        (row.finish == "reasoning" or job.task.is_cut(Completion(row.raw, row.finish), request))
        and more_room(job.settings.model, request)
        for row, request in ((stopped.get(p.query.id), p.request) for p in prompts)
        if row
    )


def _was_asked_wrongly(job: Job, record: Record) -> bool:
    """Whether the server was asked amiss, or its thinking was cut and taken for the answer."""
    model = job.settings.model
    if not record.totals.answered_at and any(map(model.why_out_of_date, record.totals.served_by)):
        return True
    scored = {row.id for row in record.predictions() if row.prediction is not None}
    prompts = (prompt for lot in job.prompts(record.about.seed) for prompt in lot)
    with PredictionCache(job.settings.cache_dir) as cache:
        answerer = Answerer.of_job(job, cache)
        asked = {answerer.key(p.request): p.request for p in prompts if p.query.id in scored}
        return model.is_chat() and any(
            reply.finish == "reasoning" or not model.can_reuse(asked[key], reply, answerer.identity)
            for key, reply in cache.get(list(asked)).items()
            if reply.tokens_generated >= model.max_new_tokens - 1
        )


def _compared(
    record: Record, identity: str | None, code: str | None, dataset: Dataset | None
) -> dict[str, bool]:
    """Whether each cause holds, as far as the grid has the record's model and data."""
    about, differs = record.about, dict[str, bool]()
    if identity:
        differs[Change.MODEL] = identity != fingerprint(about.model_identity)
        differs[Change.CODE] = bool(about.model_code) and code not in (None, about.model_code)
    if dataset:
        differs[Change.DATA] = dataset.fingerprint != about.data_fingerprint
    return differs


def _metrics_compared(job: Job, dataset: Dataset | None, record: Record) -> dict[str, bool]:
    """The same for metrics. One is known to stand only if its function and its columns do."""
    about = record.about
    has_data = dataset is not None and dataset.fingerprint == about.data_fingerprint
    known = about.metrics & job.metric_code.keys()
    standing = metric_causes(known if has_data or not about.columns_fingerprint else ())
    stale = metric_causes(_stale_metrics(job, dataset, record))
    return dict.fromkeys(standing, False) | dict.fromkeys(stale, True)


def _stale_metrics(job: Job, dataset: Dataset | None, record: Record) -> set[str]:
    """The record's metrics that are another function in the job, or all if a column was edited."""
    about, nodes = record.about, job.settings.config["metrics"]
    if job.metric_code and dataset and has_other_columns(about, dataset):
        return about.metrics
    return {
        name
        for name, code in job.metric_code.items()
        if (
            about.metric_code[name] != code
            if name in about.metric_code
            else about.config.get("metrics", {}).get(name, nodes[name]) != nodes[name]
        )
    }


def require_no_loss(job: Job, record: Record) -> None:
    lost = sorted(set(record.totals.measures) - set(job.stored_measures))
    require(
        not lost,
        f"Running {job.cell} again would lose its {', '.join(lost)}. Ask for that too "
        "(logprob=true, +metrics.NAME=..., judge=...), or use another study.",
    )


def _look_at(
    job: Job, record: Record, checked: Checked | None, found: Audit, may_ask_servers: bool
) -> tuple[Standing, Change | None]:
    standing, change = examine(job, record, checked)
    is_due = may_ask_servers and standing is not Standing.RUN and record.about.is_of_first_rules
    if is_due and record.totals.served_by and _was_asked_wrongly(job, record):
        standing, change = Standing.RUN, Change.ASKING
    found.standings[job.cell.id, record.about.seed] = standing
    if standing is Standing.RESCORE:
        found.to_rescore.append((job, record))
    elif standing is Standing.FINISHED:
        found.to_confirm.append((job, record))
    elif standing is Standing.RUN and change is None:
        found.to_replace.append((job, record))
    return standing, change


def _model_of(settings: Mapping[str, Any]) -> str:
    return fingerprint(model_apart_from_address(settings), settings.get(SERVER_ADDRESS))


def _data_of(settings: Mapping[str, Any]) -> str:
    return fingerprint(data_reading(settings), data_place(settings))
