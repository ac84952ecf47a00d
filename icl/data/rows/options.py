"""How rows are read, and which of their columns hold what."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from icl.data.rows.conventions import option_columns, usual_names
from icl.data.rows.labels import Labels
from icl.data.rows.values import plain_name
from icl.errors import require
from icl.types import AnswerForm, Shape, added_setting

ANSWER_APART = "\0answer"  # the key under which a row gets its line of a file of answers
RawRow = tuple[str, Any]  # where it stands, as in "a.csv, line 3", and its columns by name
RawRows = Iterator[RawRow]
ColumnPath = tuple[str, ...]  # a column, then steps into its value


@dataclass(frozen=True, kw_only=True)
class ReadOptions:
    """A column left as None is found by its usual name. `a.b` and `a.0.b` name nested ones."""

    question_column: str | None = None
    answer_column: str | None = None
    context_column: str | None = None
    id_column: str | None = None
    unanswerable_column: str | None = None
    aliases_column: str | None = added_setting(None)
    choices_column: str | None = added_setting(None)
    rationale_column: str | None = added_setting(None)
    labels: Sequence[Any] | Mapping[Any, Any] | None = added_setting(None)
    answer_is: AnswerForm | None = added_setting(None)
    list_separator: str | None = added_setting(None)
    columns: Sequence[str] | None = added_setting(None)  # of a table that has no header
    encoding: str | None = None
    sheet: str | int | None = None
    skip_bad_rows: bool = False
    shape: Shape = Shape.SHORT_ANSWER  # set by the task
    answers_apart: bool = added_setting(False)  # set where a second file holds the answers

    def __post_init__(self) -> None:
        if self.labels is not None:
            object.__setattr__(self, "labels", Labels(self.labels))
        if self.columns is not None:
            require(
                not isinstance(self.columns, str) and bool(self.columns),
                "dataset.columns is a list of names, as in dataset.columns=[question,answer].",
            )
            object.__setattr__(self, "columns", tuple(self.columns))
        require(self.list_separator != "", "dataset.list_separator is empty. Give one such as ';'.")

    def named(self, role: str) -> str | None:
        name: str | None = getattr(self, f"{role}_column")
        return name

    def find(self, role: str, columns: Iterable[str]) -> list[ColumnPath]:
        """The paths that could hold a role, best first."""
        wanted, names = self.named(role), list(columns)
        paths: list[ColumnPath]
        if wanted is None:
            paths = [(name,) for name in self._usual(role, names)]
        elif wanted.endswith(".*"):  # as a whole, its plain name would be the column's own
            paths = [tuple(wanted.split("."))]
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

    def _usual(self, role: str, columns: list[str]) -> Sequence[str]:
        names = usual_names(role, self.shape)
        if role == "answer" and "b" in map(plain_name, columns):
            return [name for name in names if name != "a"]  # A is then only the first option
        if role == "aliases" and self.answer_column:
            return ()  # the user has said where the answers are
        if role == "context" and self.find("question", columns):
            # Beside a question, `source` or `text` may well be a note and no document.
            return usual_names(role, self.shape, beside_question=True)
        return names

    def option_columns(self, columns: Iterable[str]) -> list[str]:
        """The columns that hold one option each, where they are to be read."""
        if self.shape not in (Shape.CHOICE, Shape.REASONING) or self.find("choices", columns):
            return []
        found = option_columns(columns)
        if self.shape is Shape.CHOICE:
            return found
        # Beside a problem, a and b may be its numbers, and sol1 and sol2 its solutions.
        is_plain = found[:3] == ["A", "B", "C"] or "".join(found).lower().startswith(("op", "ch"))
        return found if is_plain else []

    def has_input(self, columns: Iterable[str]) -> bool:
        """Whether there is something to ask: a question, or a document to write about."""
        if self.find("question", columns):
            return True
        is_optional = self.shape is Shape.LONG_ANSWER and not self.question_column
        return is_optional and bool(self.find("context", columns))

    def is_header(self, names: list[str]) -> bool:
        return self.has_input(names) and bool(self.find("answer", names))
