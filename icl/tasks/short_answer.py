"""Exact match and F1, as the official SQuAD 2.0 script defines them."""

from collections import Counter
from collections.abc import Callable

from icl.text import normalize
from icl.types import Example

Metric = Callable[[str, Example], float]  # a user's own: prediction and question to 0..1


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
