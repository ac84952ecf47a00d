"""Scoring a record's stored replies again, with no model."""

from collections.abc import Callable, Mapping, Sequence, Set
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from typing import Any, Self

from icl.cells.job import Job, columns_read, facts_of
from icl.cells.scoring import Scorer
from icl.data.question_sets import questions_in
from icl.errors import UserError, require
from icl.prompting.builder import PromptBuilder
from icl.storage.records import Change, Record, metric_causes, write_record
from icl.storage.schema import Prediction, Provenance, Totals
from icl.tasks.measure import JUDGED, LOGPROB, Measure
from icl.types import Dataset, Demonstration, Example, QuestionSet

_VOID = ""  # in place of the code of a metric whose values are from before an edit of the columns


@dataclass(frozen=True)
class Rescorer:
    builder: PromptBuilder  # for the task, the data, the stop strings and any demonstrations
    measures: Sequence[Measure]
    metric_code: Mapping[str, str]  # of the user's metrics among them
    question_set: QuestionSet | None = None  # the pool's ids may be the questions' too

    @classmethod
    def of_job(cls, job: Job) -> Self:
        measures = [measure for measure in job.measures if measure is not LOGPROB]
        return cls(job.builder, measures, job.metric_code, job.settings.question_set)

    def reads_otherwise(self, rows: Sequence[Prediction]) -> bool:
        """Whether the task now makes another prediction, or another score, of some reply."""
        own = self.builder.task.measures(self.builder.dataset)
        return _lines(replace(self, measures=own)._rescored(rows)) != _lines(rows)

    def rescore(self, record: Record, metrics: dict[str, Any], learnt: Mapping[str, Any]) -> int:
        """Replace the record if its scores change. Returns how many answers have another score.

        `metrics` is the configuration of ours, and `learnt` holds further fields for cell.json.
        """
        stored, mended = record.predictions(), self.mended(record, metrics)
        about = mended.about.model_copy(update={**learnt, "metric_code": mended.about.metric_code})
        rows, changed = mended.predictions(), count_changed(record, mended)
        void = metric_causes(name for name, code in about.metric_code.items() if code == _VOID)
        causes = (record.causes() | void) - {Change.READING} - metric_causes(self.metric_code)
        if _lines(rows) == _lines(stored) and mended.totals.measures == record.totals.measures:
            record.amend(about.as_stored()).mark(causes)
        else:
            write_record(record.folder, about, rows, mended.totals, record.prompt_parts(), causes)
        return changed

    def mended(self, record: Record, metrics: dict[str, Any]) -> Record:
        """The record as it would now be scored. No file changes."""
        stored, about = record.predictions(), record.about
        rows = self._rescored(stored)
        if about.judge and _predictions(rows) != _predictions(stored):
            return self.mended(without_verdicts(record), metrics)  # they were of other predictions
        rows = self._with_copied(rows, stored, about)
        names = {measure.name for measure in (*self.measures, *([JUDGED] if about.judge else []))}
        outdated = [name for name in record.totals.measures if name not in {*names, LOGPROB.name}]
        require(
            not outdated or _predictions(rows) == _predictions(stored),
            f"The replies in {record.folder} now read otherwise, so its {', '.join(outdated)} must "
            "be worked out again too. Name that metric, with +metrics.NAME=module.function.",
        )
        facts = {each.name: each for each in (*about.measures, *map(facts_of, self.measures))}
        codes = about.metric_code
        if self.metric_code and has_other_columns(about, self.builder.dataset):
            codes = dict.fromkeys(codes, _VOID)
        updates = {
            "measures": list(facts.values()),
            "config": about.config | {"metrics": about.config.get("metrics", {}) | metrics},
            "normalization": self.builder.dataset.normalization,
            "metric_code": {**codes, **self.metric_code},
            **(columns_read(self.builder.dataset, self.question_set) if self.metric_code else {}),
        }
        totals = self._scorer.rescored_totals(rows, record.totals)
        return Record(record.folder, about.model_copy(update=updates), totals, tuple(rows))

    def _rescored(self, rows: Sequence[Prediction]) -> list[Prediction]:
        return [
            self._scorer.rescored_row(row, query, self.builder.request([], query))
            for row, query in zip(rows, self._queries(rows), strict=True)
        ]

    def _with_copied(
        self, rows: Sequence[Prediction], stored: Sequence[Prediction], about: Provenance
    ) -> list[Prediction]:
        """A line names its demonstrations, but only its prompt has their perturbed answers."""
        has_other_rules = about.normalization not in (None, self.builder.dataset.normalization)
        pairs = zip(rows, stored, strict=True)
        due = [new for new, old in pairs if has_other_rules or new.prediction != old.prediction]
        shown: dict[str, Sequence[Demonstration]] = {}
        with suppress(UserError):  # where they cannot be had, nothing is known to be copied
            prompts = self.builder.build(self._queries(due), about.seed) if due else []
            shown = {prompt.query.id: prompt.head.shown for prompt in prompts}

        def mended(row: Prediction) -> Prediction:
            own = (demo for demo in shown.get(row.id, ()) if demo.id in row.demonstrations)
            return row.model_copy(update={"copied": self._scorer.is_copied(row.prediction, own)})

        changed = {row.id: mended(row) for row in due}
        return [changed.get(row.id, row) for row in rows]

    def _queries(self, rows: Sequence[Prediction]) -> list[Example]:
        questions = _by_id(self.builder.dataset, self.question_set)
        return [questions.get(row.id) or question_of(row) for row in rows]

    @cached_property
    def _scorer(self) -> Scorer:
        return Scorer(self.builder.dataset, self.builder.task, self.measures)


@lru_cache(maxsize=8)
def _by_id(dataset: Dataset, question_set: QuestionSet | None) -> dict[str, Example]:
    return {each.id: each for each in questions_in(dataset, question_set)}


def has_other_columns(about: Provenance, dataset: Dataset) -> bool:
    """Whether the data is the record's, but for a column that only the user's metrics can read."""
    if not about.columns_fingerprint or dataset.fingerprint != about.data_fingerprint:
        return False
    return about.columns_fingerprint not in columns_read(dataset, about.question_set).values()


def metrics_to_drop(job: Job, record: Record) -> set[str]:
    """The record's metrics that are marked as out of date, and that the job cannot work out."""
    unasked = record.about.metrics - job.metric_code.keys()
    causes = record.causes() if unasked else set()
    return {name for name in unasked if metric_causes([name]) <= causes}


def drop_metrics(record: Record, names: Set[str]) -> Record:
    """Replace the record with one that lacks these metrics, so that its other scores count."""
    bare, about = _without(record, names.__contains__), record.about
    nodes = {k: v for k, v in about.config.get("metrics", {}).items() if k not in names}
    codes = {k: v for k, v in about.metric_code.items() if k not in names}
    updates = {"config": about.config | {"metrics": nodes}, "metric_code": codes}
    return write_record(
        *(record.folder, bare.about.model_copy(update=updates), bare.predictions(), bare.totals),
        *(record.prompt_parts(), record.causes() - metric_causes(names)),
    )


def without_verdicts(record: Record) -> Record:
    """The record as it was before a judge saw it. No file changes."""
    if record.about.judge is None:
        return record
    bare = _without(record, lambda name: name == JUDGED.name or name.startswith("judge_"))
    return replace(bare, about=bare.about.model_copy(update={"judge": None}))


def _without(record: Record, goes: Callable[[str], bool]) -> Record:
    """`goes` tells by its name whether a measure or a field is to go."""

    def bare(fields: Mapping[str, Any]) -> dict[str, Any]:
        return {k: v for k, v in fields.items() if not goes(k)}

    def line(row: Prediction) -> Prediction:
        control = row.control and bare(row.control.as_stored())
        return Prediction.model_validate(bare(row.as_stored()) | {"control": control})

    rows = tuple(map(line, record.predictions()))
    names = [name for name in record.totals.measures if not goes(name)]
    facts = [each for each in record.about.measures if not goes(each.name)]
    totals = Totals.model_validate(bare(record.totals.as_stored()) | {"measures": names})
    return Record(record.folder, record.about.model_copy(update={"measures": facts}), totals, rows)


def count_changed(stored: Record, mended: Record) -> int:
    def scores(row: Prediction) -> list[object]:
        both = (each.further for each in (row, row.control) if each)
        return [row.prediction, *(each.get(name) for each in both for name in names)]

    names = stored.totals.measures
    pairs = zip(stored.predictions(), mended.predictions(), strict=True)
    return sum(scores(old) != scores(new) for old, new in pairs)


def say_mended(changed: Sequence[int]) -> str:
    """From each record's number of changed answers."""
    return (
        f"Mended from their stored replies: {sum(changed):,} scores changed, in "
        f"{sum(map(bool, changed)):,} records."
    )


def _lines(rows: Sequence[Prediction]) -> list[tuple[object, ...]]:
    return [(row.prediction, row.further, row.control, row.is_cut, row.copied) for row in rows]


def _predictions(rows: Sequence[Prediction]) -> list[tuple[str | None, str | None]]:
    return [(row.prediction, row.control.prediction if row.control else None) for row in rows]


def question_of(row: Prediction) -> Example:
    """All that a line holds of its question, for when the data is not at hand."""
    choices = tuple(row.further.get("choices", ()))
    return Example(row.id, row.question, tuple(row.answers), choices=choices)
