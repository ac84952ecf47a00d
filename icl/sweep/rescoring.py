"""Scoring a record's stored replies again, with no model."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

from icl.errors import UserError, require
from icl.prompting.builder import PromptBuilder
from icl.storage.records import Record, write_record
from icl.storage.schema import Prediction
from icl.sweep.job import Job, facts_of
from icl.sweep.scoring import Scorer
from icl.tasks.measure import LOGPROB, Measure
from icl.types import Example


@dataclass(frozen=True)
class Rescorer:
    builder: PromptBuilder  # for the task, the data, and each query's stop strings
    measures: Sequence[Measure]

    @classmethod
    def of_job(cls, job: Job) -> Self:
        return cls(job.builder, [measure for measure in job.measures if measure is not LOGPROB])

    def reads_otherwise(self, rows: Sequence[Prediction]) -> bool:
        """Whether the task now makes another prediction, or another score, of some reply."""
        own = self.builder.task.measures(self.builder.dataset)
        return _lines(replace(self, measures=own)._rescored(rows)) != _lines(rows)

    def rescore(self, record: Record, metrics: dict[str, Any]) -> bool:
        """Replace the record if its scores change, and say so. `metrics` is their configuration."""
        stored, about = record.predictions(), record.about
        rows = self._rescored(stored)
        if _lines(rows) == _lines(stored):
            return False
        names = {measure.name for measure in self.measures}
        outdated = [name for name in record.totals.measures if name not in {*names, LOGPROB.name}]
        require(
            not outdated or _predictions(rows) == _predictions(stored),
            f"The replies in {record.folder} now read otherwise, so its {', '.join(outdated)} must "
            "be worked out again too. Name that metric, with +metrics.NAME=module.function.",
        )
        facts = [each for each in about.measures if each.name not in names]
        updates = {
            "measures": [*facts, *map(facts_of, self.measures)],
            "config": about.config | {"metrics": about.config.get("metrics", {}) | metrics},
        }
        totals = self._scorer.rescored_totals(rows, record.totals)
        write_record(
            record.folder, about.model_copy(update=updates), rows, totals, record.prompt_parts()
        )
        return True

    def _rescored(self, rows: Sequence[Prediction]) -> list[Prediction]:
        queries = (self._questions.get(row.id) or question_of(row) for row in rows)
        return [
            self._scorer.rescored_row(row, query, self.builder.request([], query))
            for row, query in zip(rows, queries, strict=True)
        ]

    @cached_property
    def _scorer(self) -> Scorer:
        return Scorer(self.builder.dataset, self.builder.task, self.measures)

    @cached_property
    def _questions(self) -> dict[str, Example]:
        return {question.id: question for question in self.builder.dataset.questions}


def _lines(rows: Sequence[Prediction]) -> list[tuple[object, ...]]:
    return [(row.prediction, row.further, row.control) for row in rows]


def _predictions(rows: Sequence[Prediction]) -> list[tuple[str | None, str | None]]:
    return [(row.prediction, row.control.prediction if row.control else None) for row in rows]


def question_of(row: Prediction) -> Example:
    """All that a line holds of its question, for when the data is not at hand."""
    if row.in_passage is not None:
        raise UserError("The records do not hold the passages, and their data is not at hand.")
    choices = tuple(row.further.get("choices", ()))
    return Example(row.id, row.question, tuple(row.answers), choices=choices)
