"""The model writes one line, scored by exact match and F1 under the data's normalisation."""

import logging
import re
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from itertools import filterfalse
from statistics import fmean
from typing import Any

from icl.tasks.measure import Answer, Line, Measure
from icl.tasks.replies.extraction import has_lost_answer
from icl.tasks.task import ANY_CHAT, Task
from icl.text import is_unit_sign, normalize, written_language
from icl.types import Completion, Dataset, Example, Normalization

log = logging.getLogger(__name__)

_SAMPLE = 500
_MANY = 0.1  # of the questions
_FEW_LABELS = 10
_WORKED = re.compile(r"####|\\boxed|[Tt]he answer is|\d *= *\S?\d")

KINDS = ("empty", "holds_gold", "cut_off", "copied", "not_in_passage", "other")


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
    if rules != "general":
        language = written_language(example.question + "".join(example.answers), language)
    predicted = normalize(prediction, language, rules)
    golds = [gold for answer in example.answers if (gold := normalize(answer, language, rules))]
    if not example.answers:
        abstains = not predicted or predicted == normalize(no_answer or "", language, rules)
        return {"em": float(abstains), "f1": float(abstains)}
    is_verbatim = bool(prediction.strip()) and prediction.strip() in map(str.strip, example.answers)
    # A gold of which the rules leave nothing, such as "?", must not match an empty prediction.
    if not golds or (is_verbatim and rules == "general"):
        return {"em": float(is_verbatim), "f1": float(is_verbatim)}
    pairs = [(predicted.split(), gold.split()) for gold in golds]
    if rules == "general":
        pairs = [_without_lone_units(*pair) for pair in pairs]
    return {
        "em": float(any(said == gold for said, gold in pairs)),
        "f1": max(_f1(said, gold) for said, gold in pairs),
    }


def _without_lone_units(said: list[str], gold: list[str]) -> tuple[list[str], list[str]]:
    """Signs of units count only where both answers have one: "5" is "$5", and "€5" is not."""
    said_units, gold_units = {*filter(is_unit_sign, said)}, {*filter(is_unit_sign, gold)}
    if said_units and gold_units and said_units != gold_units:
        return said, gold
    return [*filterfalse(is_unit_sign, said)] or said, [*filterfalse(is_unit_sign, gold)] or gold


def _f1(said: list[str], gold: list[str]) -> float:
    return 2 * (Counter(said) & Counter(gold)).total() / (len(said) + len(gold))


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


def sign_of_another_task(dataset: Dataset, budget: int) -> str | None:
    """A sentence that names the task to use. `budget` is the tokens that a reply may take."""
    # Each question is judged by its shortest gold answer, since any one of them is enough.
    golds = [min(each.answers, key=len) for each in dataset.questions[:_SAMPLE] if each.answers]
    if not golds:
        return None
    is_worked = fmean(bool(_WORKED.search(gold)) for gold in golds) > 0.5
    better = "task=reasoning" if is_worked else "task=long_answer"
    if fmean("\n" in gold.strip() for gold in golds) > _MANY:
        return (
            f"Many gold answers of {dataset.name} span lines, and a short answer ends at its "
            f"first line break. Use {better}."
        )
    if fmean(len(gold.encode()) / 4 > budget for gold in golds) > _MANY:  # four bytes a token
        return (
            f"Many gold answers of {dataset.name} are longer than the {budget} tokens that a "
            f"reply may take. Use {better}, or raise model.max_new_tokens."
        )
    golds += [each.answers[0] for each in dataset.pool[:_SAMPLE] if each.answers]
    if len(distinct := set(golds)) <= min(_FEW_LABELS, len(golds) / 4):
        return (
            f"{dataset.name} has only the answers {sorted(distinct)!r:.120}. If they are labels, "
            "use task=choice, which compares their likelihoods."
        )
    return None


def kind_of_mistake(
    measure_names: Collection[str], row: Line, language: str, rules: Normalization = "squad"
) -> str | None:
    """The first of KINDS that fits a wrong short answer. None if it is right, or has no score."""
    if not has_mistakes(measure_names) or row.further["em"] != 0:
        return None
    if not row.prediction:
        return "empty"
    if row.further["f1"] > 0:
        said = f" {normalize(row.prediction, language, rules)} "
        if any(f" {normalize(gold, language, rules)} " in said for gold in row.answers):
            return "holds_gold"
    if row.finish == "length":
        return "cut_off"
    if row.copied:
        return "copied"
    return "not_in_passage" if row.in_passage is False else "other"


def has_mistakes(measure_names: Collection[str]) -> bool:
    """Whether records with these measures hold short answers, the only ones that KINDS fit."""
    return "em" in measure_names and "f1" in measure_names
