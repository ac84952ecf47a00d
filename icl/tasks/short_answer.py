"""The model writes one line, scored by exact match and F1 as the official SQuAD 2.0 script does."""

import logging
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Any

from icl.tasks.extraction import has_lost_answer
from icl.tasks.measure import Answer, Line, Measure
from icl.tasks.task import ANY_CHAT, Task
from icl.tasks.wrong_task import sign_of_another_task
from icl.text import normalize
from icl.types import Completion, Dataset, Example, Normalization

log = logging.getLogger(__name__)


def score(
    prediction: str,
    example: Example,
    language: str = "en",
    no_answer: str | None = None,
    rules: Normalization = "squad",
) -> dict[str, float]:
    """`em` and `f1` from 0 to 1, each the best over the gold answers.

    A prediction of `no_answer` abstains, which is right for an unanswerable question.
    """
    predicted = normalize(prediction, language, rules)
    golds = [gold for answer in example.answers if (gold := normalize(answer, language, rules))]
    if not example.answers:
        abstains = not predicted or predicted == normalize(no_answer or "", language, rules)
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


def _doubt_about_accents(pairs: Iterable[tuple[str, Sequence[str]]], language: str) -> str | None:
    """A sentence, if a prediction differs from its gold answers only in how Unicode spells it.

    The official scripts count it as wrong, and so do we, but nobody can see why.
    """

    def composed(text: str) -> str:
        return normalize(unicodedata.normalize("NFC", text), language)

    for prediction, golds in pairs:
        if all(unicodedata.is_normalized("NFC", text) for text in (prediction, *golds)):
            continue
        is_same = normalize(prediction, language) in (normalize(gold, language) for gold in golds)
        if not is_same and composed(prediction) in map(composed, golds):
            return (
                "some predictions count as wrong only because Unicode has two ways to write an "
                "accent, and their gold answers use the other. Convert the text to the form NFC."
            )
    return None


def _scores(answer: Answer) -> dict[str, float]:
    data = answer.dataset
    return score(
        answer.prediction, answer.example, data.language, data.no_answer, data.normalization
    )


EM = Measure("em", "EM", lambda answer: _scores(answer)["em"], is_pass_or_fail=True)
F1 = Measure("f1", "F1", lambda answer: _scores(answer)["f1"])


@dataclass(frozen=True, kw_only=True)
class ShortAnswer(Task):
    scored_by = (EM, F1)

    def check(self, dataset: Dataset) -> None:
        # A user who has set the stop strings has seen how long the answers are.
        if self.stop is None and (sign := sign_of_another_task(dataset, self.budget)):
            log.warning("%s", sign)

    def settings(self) -> dict[str, Any]:
        """The released cells had no task, so this one leaves no trace at its defaults."""
        settings = super().settings()
        return {} if settings == {"task": "short_answer"} else settings

    def main_measure(self, dataset: Dataset) -> Measure:
        return F1

    def answer_given(self, text: str, example: Example, dataset: Dataset) -> Answer:
        """It is scored as it stands, as the official scripts do."""
        return Answer(example, dataset, text, Completion(text))

    def doubts(self, pairs: Iterable[tuple[str, Sequence[str]]], dataset: Dataset) -> list[str]:
        return [doubt] if (doubt := _doubt_about_accents(pairs, dataset.language)) else []

    def warnings(self, rows: Sequence[Line], dataset: Dataset, is_chat: bool, k: int) -> list[str]:
        def is_lost(row: Line) -> bool:
            said = row.prediction or ""
            return has_lost_answer(row.raw, said, row.answers, ANY_CHAT, dataset.language)

        found = super().warnings(rows, dataset, is_chat, k)
        if is_chat and fmean(map(is_lost, rows)) > 0.1:
            found.append(
                "over a tenth of one seed's replies hold a gold answer that their prediction "
                "lacks. Read `raw` in its record, and say where the answer is with task.pattern."
            )
        return found
