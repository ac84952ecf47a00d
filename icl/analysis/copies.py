"""Which rows of a dataset ask the same. A model answers them alike, so they are one cluster."""

import re
from collections.abc import Hashable, Iterable, Sequence

from icl.data.twins import wording
from icl.types import Example

# A wording drops these, but 6-2 is not 6/2, and 3.5 is not 3,5.
_SIGNS = re.compile(r"[*/%#]|(?<![^\W\d]{2})[-−](?=\s*(?:[\d(]|\w\b))|(?<=\d)[.:](?=\d)|\((?=\d)")


def what_is_asked(question: str, passage: str | None, choices: Iterable[str]) -> Hashable:
    """Equal for copies, whatever their case, spacing, punctuation and order of choices."""
    return wording(question), tuple(_SIGNS.findall(question)), passage or None, frozenset(choices)


def count_copies(questions: Sequence[Example]) -> int:
    """How many rows repeat an earlier one."""
    distinct = {what_is_asked(each.question, each.context, each.choices) for each in questions}
    return len(questions) - len(distinct)
