"""What a measure is: how an answer is scored, and how its numbers are read."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from statistics import fmean
from typing import Any, Protocol

from icl.types import Completion, Dataset, Example

Metric = Callable[[str, Example], float]  # a user's own: prediction and question to 0..1
# From each question's (gold answer, prediction), one value per question, from 0 to 1 on average.
Pooled = Callable[[Sequence[tuple[str, str]]], Sequence[float]]


def golds_of(example: Example, dataset: Dataset) -> tuple[str, ...]:
    """Its right answers; for an unanswerable question, the text that abstains."""
    return example.answers or (dataset.no_answer or "",)


@dataclass(frozen=True)
class Answer:
    """What a task made of the model's replies to one question."""

    example: Example
    dataset: Dataset
    prediction: str
    completion: Completion
    details: Mapping[str, Any] = field(default_factory=dict)  # more fields for predictions.jsonl


class Line(Protocol):
    """What a task may read of a line of predictions.jsonl."""

    @property
    def answers(self) -> Sequence[str]: ...
    @property
    def prediction(self) -> str | None: ...
    @property
    def raw(self) -> str: ...
    @property
    def finish(self) -> str: ...
    @property
    def copied(self) -> bool: ...
    @property
    def in_passage(self) -> bool | None: ...
    @property
    def further(self) -> Mapping[str, Any]: ...


class Unit(StrEnum):
    """A measure's unit decides its scale, its range and which margin applies to it."""

    POINTS = "points"  # stored from 0 to 1, and reported from 0 to 100
    NATS = "nats"  # a log-probability, so at most 0
    PLAIN = "units"  # any number, reported as it is


@dataclass(frozen=True)
class Measure:
    """One column of scores. Outside icl/tasks, no code knows a measure by its name.

    Most are a mean over questions of `compute`. One that is not, such as macro-F1, has `pooled`
    instead. That gives the statistic plus each question's influence on it, so the values' mean is
    the statistic and their spread is its uncertainty.
    """

    name: str
    label: str
    compute: Callable[[Answer], float | None] | None = field(default=None, compare=False)
    unit: Unit = Unit.POINTS
    pooled: Pooled | None = field(default=None, compare=False)
    is_pass_or_fail: bool = False  # each answer gets 0 or 1, so an answer can be said to flip
    # From each distinct question's gold answer, the variance that `pooled` values cannot show.
    unseen_variance: Callable[[Sequence[str]], float] | None = field(default=None, compare=False)

    @property
    def scale(self) -> float:
        return 100.0 if self.unit is Unit.POINTS else 1.0

    @property
    def range(self) -> tuple[float, float]:
        top = 0.0 if self.unit is Unit.NATS else math.inf
        return (0.0, 100.0) if self.unit is Unit.POINTS else (-math.inf, top)

    def mean(self, answers: Sequence[Answer]) -> float:
        """Its value over some answers, as it is reported."""
        if self.pooled:
            values = self.pooled([(each.example.answers[0], each.prediction) for each in answers])
        else:
            values = [self.compute(each) or 0.0 for each in answers if self.compute]
        return self.scale * fmean(values)


LOGPROB = Measure("logprob", "log-probability", lambda answer: answer.completion.logprob, Unit.NATS)
# A judge gives it once a record is written, so it has no function.
JUDGED = Measure("judged", "judged accuracy", is_pass_or_fail=True)


def users_measure(name: str, metric: Metric) -> Measure:
    return Measure(name, name, lambda answer: float(metric(answer.prediction, answer.example)))
