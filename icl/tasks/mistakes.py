"""How wrong answers fail."""

from collections.abc import Collection

from icl.tasks.measure import Line
from icl.text import normalize
from icl.types import Normalization

KINDS = ("empty", "holds_gold", "cut_off", "copied", "not_in_passage", "other")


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
