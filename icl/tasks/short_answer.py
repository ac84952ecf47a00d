"""The model writes one line, scored by exact match and F1 as the official SQuAD 2.0 script does."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from icl.tasks.extraction import extract_prediction
from icl.tasks.measure import Answer, Measure
from icl.tasks.task import Task
from icl.text import normalize
from icl.types import Dataset, Example, Request


def score(
    prediction: str, example: Example, language: str = "en", no_answer: str | None = None
) -> dict[str, float]:
    """`em` and `f1` from 0 to 1, each the best over the gold answers.

    A prediction of `no_answer` abstains, which is right for an unanswerable question.
    """
    predicted = normalize(prediction, language)
    golds = [gold for answer in example.answers if (gold := normalize(answer, language))]
    if not example.answers:
        abstains = not predicted or predicted == normalize(no_answer or "", language)
        return {"em": float(abstains), "f1": float(abstains)}
    if not golds:
        # Every gold is punctuation or an article, which an empty prediction must not match.
        same = bool(prediction.strip()) and prediction.strip() in map(str.strip, example.answers)
        return {"em": float(same), "f1": float(same)}
    return {"em": float(predicted in golds), "f1": max(_f1(predicted, gold) for gold in golds)}


def _f1(predicted: str, gold: str) -> float:
    predicted_words, gold_words = predicted.split(), gold.split()
    shared = (Counter(predicted_words) & Counter(gold_words)).total()
    return 2 * shared / (len(predicted_words) + len(gold_words))


def _scores(answer: Answer) -> dict[str, float]:
    dataset = answer.dataset
    return score(answer.prediction, answer.example, dataset.language, dataset.no_answer)


EM = Measure("em", "EM", lambda answer: _scores(answer)["em"], is_pass_or_fail=True)
F1 = Measure("f1", "F1", lambda answer: _scores(answer)["f1"])
MEASURES = (EM, F1)


@dataclass(frozen=True, kw_only=True)
class ShortAnswer(Task):
    def settings(self) -> dict[str, Any]:
        """The released cells had no task, so this one leaves no trace at its defaults."""
        settings = super().settings()
        return {} if settings == {"task": "short_answer"} else settings

    def measures(self, dataset: Dataset) -> Sequence[Measure]:
        return MEASURES

    def main_measure(self, dataset: Dataset) -> Measure:
        return F1

    def read(self, text: str, request: Request) -> str:
        return extract_prediction(text, request)
