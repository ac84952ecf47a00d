"""Whether two predictions are the same answer. That takes no gold answer."""

from collections.abc import Mapping
from typing import Any

from icl.tasks.measure import Measure
from icl.tasks.replies.same_answer import is_same_answer
from icl.tasks.short_answer import score
from icl.text import normalize
from icl.types import Example, Normalization, Shape

# No record stores it, since it depends on another cell. `analysis/agreement/` works it out.
AGREEMENT = Measure("agreement", "agreement", is_pass_or_fail=True)


def agree(
    one: str | None, other: str | None, settings: Mapping[str, Any], rules: Normalization | None
) -> bool | None:
    """None where neither is an answer: two empty or unreadable replies show no agreement.

    `settings` are the cell's. Reading a study runs no code of a user's, so the predictions of
    their own tasks agree only where they are equal.
    """
    if not (one and other):
        return False if one or other else None
    if one == other:
        return True
    language = settings.get("dataset.language") or "en"
    match settings.get("task", Shape.SHORT_ANSWER):
        case Shape.SHORT_ANSWER:
            as_gold = Example("", "", (other,))
            return bool(score(one, as_gold, language, rules=rules or "general")["em"])
        case Shape.REASONING:
            return is_same_answer(one, other, language)
        case Shape.LONG_ANSWER:
            return normalize(one, language, "general") == normalize(other, language, "general")
    return False
