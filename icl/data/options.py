"""How rows are read, and which of their columns hold what."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from icl.errors import did_you_mean

Row = tuple[str, Any]  # where it stands, as in "a.csv, line 3", and its columns by name
Rows = Iterator[Row]

# The first of these that a row has is used.
USUAL_NAMES = {
    "question": ("question", "questions", "question_text", "query", "q", "prompt", "input"),
    "answer": (
        *("answers", "answer", "answers_text", "answer_text", "gold_answers"),
        *("golden_answers", "gold_answer", "correct_answer", "gold", "a", "target", "output"),
    ),
    "context": (
        *("context", "contexts", "passage", "paragraph", "document", "story"),
        *("positive_ctxs", "ctxs"),
    ),
    "id": ("id", "qid", "question_id", "query_id", "example_id", "uid"),
    "unanswerable": ("is_impossible", "unanswerable", "is_unanswerable"),
}


@dataclass(frozen=True, kw_only=True)
class ReadOptions:
    """A column left as None is found by its usual name. `a.b` and `a.0.b` name nested ones."""

    question_column: str | None = None
    answer_column: str | None = None
    context_column: str | None = None
    id_column: str | None = None
    unanswerable_column: str | None = None
    encoding: str | None = None
    sheet: str | int | None = None
    skip_bad_rows: bool = False

    def named(self, role: str) -> str | None:
        name: str | None = getattr(self, f"{role}_column")
        return name

    def find(self, role: str, columns: Iterable[str]) -> list[tuple[str, ...]]:
        """The paths that could hold a role, best first: a column, then steps into its value."""
        wanted, names = self.named(role), list(columns)
        paths: list[tuple[str, ...]]
        if wanted is None:
            is_multiple_choice = "b" in map(plain_name, names)  # then A is only the first choice
            paths = [(n,) for n in USUAL_NAMES[role] if not (n == "a" and is_multiple_choice)]
        else:
            paths = list(dict.fromkeys([(wanted,), tuple(wanted.split("."))]))
        if wanted in names:
            return [(wanted,)]
        return [
            (name, *steps)
            for first, *steps in paths
            for name in names
            if plain_name(name) == plain_name(first)
        ]

    def is_header(self, names: list[str]) -> bool:
        return bool(self.find("question", names) and self.find("answer", names))

    def used(self, names: list[str]) -> list[str]:
        """The columns worth reading: all of them where a named one is missing, for the message."""
        if any(self.named(role) and not self.find(role, names) for role in USUAL_NAMES):
            return names
        return sorted({path[0] for role in USUAL_NAMES for path in self.find(role, names)})

    def missing(self, role: str, columns: Iterable[str]) -> str:
        wanted = self.named(role) or role
        names = [repr(name.strip()[:40])[1:-1] for name in columns if name.strip()][:40]
        return (
            f"there is no column '{wanted}'. {did_you_mean(wanted, names or ['none'])} "
            f"Name the {role}'s column with dataset.{role}_column=NAME."
        )


@lru_cache(maxsize=4096)
def plain_name(name: str) -> str:
    """A column's name whatever its case, padding and separators: `Question ID` is `question_id`."""
    return re.sub(r"[\W_]+", "", name.casefold()) or name
