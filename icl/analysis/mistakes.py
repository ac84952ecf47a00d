"""How wrong answers fail."""

from icl.storage.schema import Prediction
from icl.text import normalize

KINDS = ("empty", "holds_gold", "cut_off", "copied", "not_in_passage", "other")


def kind_of_mistake(row: Prediction, language: str) -> str:
    """The first of KINDS that fits a wrong answer."""
    if not row.prediction:
        return "empty"
    if row.further["f1"] > 0:
        said = f" {normalize(row.prediction, language)} "
        if any(f" {normalize(gold, language)} " in said for gold in row.answers):
            return "holds_gold"
    if row.finish == "length":
        return "cut_off"
    if row.copied:
        return "copied"
    return "not_in_passage" if row.in_passage is False else "other"
