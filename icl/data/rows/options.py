"""The settings that say how rows are read."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from icl.data.rows.labels import Labels
from icl.errors import require
from icl.types import AnswerForm, Shape, added_setting

ANSWER_APART = "\0answer"  # the key under which a row gets its line of a file of answers
RawRows = Iterator[tuple[str, Any]]  # each row's place, as in "a.csv, line 3", and its cells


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
    needs_answers: bool = True  # false where the study measures agreement
    answers_apart: bool = added_setting(False)  # set where a second file holds the answers
    # Set by prompt files. The possible ones are variables only where a column has that very name.
    variables: tuple[str, ...] = added_setting(())
    possible_variables: tuple[str, ...] = added_setting(())
    allow_blanks: bool = added_setting(False)  # in the variables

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

    @property
    def has_variables(self) -> bool:
        return bool(self.variables or self.possible_variables)

    def named(self, role: str) -> str | None:
        name: str | None = getattr(self, f"{role}_column")
        return name
