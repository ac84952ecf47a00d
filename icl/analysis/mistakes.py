"""How wrong answers fail."""

from collections.abc import Iterable

from icl.records import Row
from icl.text import normalize

KINDS = ("empty", "holds_gold", "cut_off", "copied", "not_in_passage", "other")


def count_mistakes(rows: Iterable[Row], language: str) -> dict[str, int]:
    """Each wrong answer counts once, under the first of KINDS that fits it."""
    counts = dict.fromkeys(KINDS, 0)
    for row in rows:
        if row["em"] == 0:
            counts[_kind(row, language)] += 1
    return counts


def _kind(row: Row, language: str) -> str:
    if not row["prediction"]:
        return "empty"
    if row["f1"] > 0:
        said = f" {normalize(row['prediction'], language)} "
        if any(f" {normalize(gold, language)} " in said for gold in row["answers"]):
            return "holds_gold"
    if row["finish"] == "length":
        return "cut_off"
    if row["copied"]:
        return "copied"
    return "not_in_passage" if row["in_passage"] is False else "other"
