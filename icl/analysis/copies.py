"""Which rows of a dataset ask the same. A model answers them alike, so they are one cluster."""

import re
import unicodedata
from collections.abc import Hashable, Iterable, Sequence

from icl.types import Example

# Marks of arithmetic and those inside a number stay, as 1+2 is not 1-2 and 3.5 is not 3,5.
_PUNCTUATION = re.compile(r"""[?!;"'`“”‘’„«»¿¡？！。，؟]|[.,:](?!\d)|(?<=[^\W\d])-(?=[^\W\d]{2})""")


def what_is_asked(question: str, passage: str | None, choices: Iterable[str]) -> Hashable:
    """Equal for copies, whatever their case, spacing, punctuation and order of choices."""
    folded = unicodedata.normalize("NFC", question).casefold()
    wording = " ".join(_PUNCTUATION.sub(" ", folded).split()) or question
    return wording, passage or None, frozenset(choices)


def count_copies(questions: Sequence[Example]) -> int:
    """How many rows repeat an earlier one."""
    distinct = {what_is_asked(each.question, each.context, each.choices) for each in questions}
    return len(questions) - len(distinct)
