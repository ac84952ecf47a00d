"""Sentences with a blank that one of their options fills, as in WinoGrande."""

import re
from functools import lru_cache

from icl.types import Dataset

_BLANK = re.compile(r"(?<![A-Za-z0-9_})\]\\])_+")  # not the one in snake_case or x_1
_LEAST_SHARE = 0.8  # science questions have a blank now and then, and are still questions


@lru_cache(maxsize=16)
def has_blanks(dataset: Dataset) -> bool:
    """Whether nearly all rows have options and exactly one blank."""
    rows = [*dataset.pool, *dataset.questions]
    count = sum(bool(row.choices) and len(_BLANK.findall(row.question)) == 1 for row in rows)
    return count > _LEAST_SHARE * len(rows)


def around_blank(sentence: str) -> tuple[str, str]:
    """The text before the blank and after it. Without exactly one, the answer follows it all."""
    parts = _BLANK.split(sentence)
    return (parts[0], parts[1]) if len(parts) == 2 else (f"{sentence} ", "")
