"""A prompt file's variables in a row: their columns, their text, and what the row is known by."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

from icl.data.rows.layout import ColumnPath, Layout, Part, Row, columns_named
from icl.data.rows.options import ReadOptions
from icl.errors import UserError, did_you_mean, require
from icl.types import Shape, Variables

_INPUTS = ("question", "context")  # a variable of this name is that role, whatever its column
_MOST_NAMES = 40  # in one sentence


@dataclass(frozen=True)
class RowVariables:
    """How rows with the same keys fill the variables."""

    paths: dict[str, ColumnPath]  # by name, for those that are a column's own text
    found: Variables

    def cells(self, row: Row) -> Iterator[tuple[str, Any]]:
        return ((name, Part((path,)).value(row)) for name, path in self.paths.items())

    def others(self) -> list[str]:
        """A name for each column that is neither the question nor the passage."""
        names = {path: name for name, path in self.paths.items() if not self.found.roles[name]}
        return [names[path] for path in sorted(names)]


def fit_variables(
    layout: Layout, row: Row, options: ReadOptions, use_context: bool
) -> RowVariables:
    """It also changes the layout: a question or a passage that no prompt shows has no part."""
    usual = set(layout.parts)
    paths = _paths(row, options)
    if not _is_shown("question", layout, paths):
        layout.parts.pop("question", None)
    is_passage = "question" in layout.parts or options.shape is Shape.LONG_ANSWER
    is_shown = not use_context or _is_shown("context", layout, paths)  # hidden by choice counts
    if not (options.context_column or (is_passage and is_shown)):
        layout.parts.pop("context", None)

    roles = {name: _role(name, path, layout, options) for name, path in paths.items()}
    for name, path in paths.items():
        if path is None and not roles[name]:
            raise UserError(no_such_variable(name, row))
        _refuse_the_answer(name, None if roles[name] == name else path, layout)
    require(bool(roles.keys() - {"choices"}), no_variable(row))
    own = {name: path for name, path in paths.items() if path and roles[name] != name}
    others = {path for name, path in own.items() if not roles[name]}
    is_usual = not others and usual == layout.parts.keys()
    known_by = {role for role in _INPUTS if role in roles.values()}
    known_by |= {".".join(path) for path in others}
    if len(others) == 1 and "question" not in layout.parts:  # the only input is the question
        layout.parts["question"] = Part(tuple(others))
        roles |= {name: "question" for name, path in own.items() if path in others}
    layout.variables = [path for name, path in own.items() if not roles[name]]
    columns = frozenset(paths.keys() & row.keys())
    return RowVariables(own, Variables(roles, tuple(sorted(known_by)), is_usual, columns))


def no_such_variable(name: str, columns: Iterable[str]) -> str:
    known = did_you_mean(name, _names(columns))
    return f"there is no column for the prompt's variable {{{{{name}}}}}. {known}"


def no_variable(columns: Iterable[str]) -> str:
    names = _names(columns)
    return (
        "the prompt has no variable, so it would be the same for every row. Write a column's name "
        f"in two braces, as in {{{{{next(iter(names), 'text')}}}}}. Available: {', '.join(names)}."
    )


def _names(columns: Iterable[str]) -> list[str]:
    return [repr(name.strip()[:40])[1:-1] for name in columns if name.strip()][:_MOST_NAMES]


def _paths(row: Row, options: ReadOptions) -> dict[str, ColumnPath | None]:
    paths: dict[str, ColumnPath | None] = {n: (n,) for n in options.possible_variables if n in row}
    for name in options.variables:
        found = columns_named(name, row)
        is_twice = len(found) > 1 or f"{name} " in row  # a table pads a name that it repeats
        require(not is_twice, f"two columns are named {name!r}. Rename one.")
        paths[name] = next(iter(found), None)
    return paths


def _is_shown(role: str, layout: Layout, paths: dict[str, ColumnPath | None]) -> bool:
    return any(_stands_for(role, name, path, layout) for name, path in paths.items())


def _stands_for(role: str, name: str, path: ColumnPath | None, layout: Layout) -> bool:
    if (part := layout.parts.get(role)) is None:
        return False
    if name == role:
        return path is None or path[0] in {column for column, *_ in part.paths}
    return role in _INPUTS and part == Part((path or (),))


def _role(name: str, path: ColumnPath | None, layout: Layout, options: ReadOptions) -> str | None:
    if name == "choices" and path is None and options.shape is Shape.CHOICE:
        return name  # the labels
    return next((r for r in (*_INPUTS, "choices") if _stands_for(r, name, path, layout)), None)


def _refuse_the_answer(name: str, path: ColumnPath | None, layout: Layout) -> None:
    parts = (layout.parts[role] for role in ("answer", "aliases") if role in layout.parts)
    for other in (other for part in parts for other in part.paths):
        require(
            path is None or path[: len(other)] != other[: len(path)],
            f"the prompt's variable {{{{{name}}}}} holds the answer, which the model must not see. "
            "Remove it from the prompt, or name the real answer with dataset.answer_column=NAME.",
        )
