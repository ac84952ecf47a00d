"""Notice a column that looks as if it should have been read."""

import re
from collections.abc import Collection, Iterator, Mapping
from typing import Any

from icl.data.columns import Shape, option_columns, plain_name, usual_names

ROWS_LOOKED_AT = 50
_SHORTEST_PASSAGE = 100  # characters, for a column whose name gives no hint

# These are searched for in a column's plain name.
_PASSAGES = re.compile("paragraph|passage|context|ctx|document|^docs?$")
_MAYBE_PASSAGES = re.compile("article|evidence|snippet|^support$|searchresult|retrieved|^positive$")
_ALIASES = re.compile(
    "alias|synonym|alternat|answers$|^(alt|other|accept|possible).*answer|^answer[2-9]$"
)
_NEITHER = re.compile("incorrect|wrong|negative|distractor|plausible|detected|tokens|url|source.")
_ABOUT_A_PASSAGE = re.compile("(id|ids|idx|index|title|titles|type|len|length)$")
_ABOUT_THE_ANSWER = re.compile("answer|question|rationale|solution|explanation|reasoning")


def unused_columns(
    row: Mapping[str, Any], used: Collection[str], roles: Collection[str], need_passages: bool
) -> Iterator[tuple[str, str]]:
    """A topic and a warning for each such column. `roles` are those that have their column."""
    unused = [column for column in row if column not in used]
    if options := option_columns(unused):
        yield "options", f"the options {options} are not read. To score them, set task=choice."
    for column in unused:
        name = plain_name(column)
        texts = list(filter(None, _texts(row[column])))
        if not texts or column in options or _NEITHER.search(name):
            continue
        if name in map(plain_name, usual_names("choices", Shape.CHOICE)):
            yield column, f"{column!r} is not read. To score its options, set task=choice."
        elif _ALIASES.search(name):
            fix = "Then set dataset.aliases_column, and dataset.list_separator to split a cell."
            yield column, f"{column!r} is not read. Does it hold more right answers? {fix}"
        elif need_passages and _is_passage(name, max(texts, key=len), "context" in roles):
            yield column, f"is {column!r} the passage? It is not read. Set dataset.context_column."


def _is_passage(name: str, longest: str, has_passage: bool) -> bool:
    if longest.isdecimal() or _ABOUT_A_PASSAGE.search(name) or _ABOUT_THE_ANSWER.search(name):
        return False
    if _PASSAGES.search(name):
        return True
    is_long = len(longest) >= _SHORTEST_PASSAGE
    return not has_passage and (is_long or bool(_MAYBE_PASSAGES.search(name)))


def _texts(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value.strip()
    elif isinstance(value, list | dict):
        for part in value.values() if isinstance(value, dict) else value:
            yield from _texts(part)
