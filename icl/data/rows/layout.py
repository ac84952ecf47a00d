"""A row's layout: which columns hold the question, the passage, the options and the answer.

Roles are given here and nowhere else: by the user's settings first, then by the columns' usual
names, and then by the conventions of known datasets.
"""

import re
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from icl.data.rows.chats import is_chat
from icl.data.rows.conventions import (
    CHAT_NAMES,
    CONVENTIONS,
    USUAL_NAMES,
    Convention,
    Rule,
    option_columns,
    usual_names,
)
from icl.data.rows.options import ReadOptions
from icl.data.rows.values import looks_nested, parsed, plain_name, step_into
from icl.errors import UserError, did_you_mean, require
from icl.types import AnswerForm, Shape

Row = Mapping[str, Any]
ColumnPath = tuple[str, ...]  # a column, then steps into its value
_SAID = {"context": "passage", "unanswerable": "mark of no answer", "answerable": "mark"}
_NEVER_SHARED = ("question", "answer", "id")
_MOST_NAMES = 40  # in one sentence


class Part(NamedTuple):
    """The columns of one role."""

    paths: tuple[ColumnPath, ...]
    read: Callable[[Any], Any] | None = None
    is_several: bool = False

    def value(self, row: Row) -> Any:
        if self.is_several:
            cells = {path[0]: row[path[0]] for path in self.paths}
            return self.read(cells) if self.read else cells
        column, *steps = self.paths[0]
        value = row[column]
        for step in steps:
            value = step_into(parsed(value), step)
        return self.read(value) if self.read else value


@dataclass
class Layout:
    """How rows with the same keys are read."""

    names: tuple[str, ...]  # of all columns, with a role or without
    parts: dict[str, Part] = field(default_factory=dict)  # by role
    conventions: list[Convention] = field(default_factory=list)
    variables: list[ColumnPath] = field(default_factory=list)  # of a prompt, and with no role

    def values(self, row: Row) -> dict[str, Any]:
        return {role: part.value(row) for role, part in self.parts.items()}

    @property
    def answer_is(self) -> AnswerForm | None:
        return next((each.answer_is for each in self.conventions if each.answer_is), None)

    def columns(self) -> set[str]:
        paths = [path for part in self.parts.values() for path in part.paths]
        return {path[0] for path in (*paths, *self.variables)}

    def path(self, role: str) -> ColumnPath:
        return self.parts[role].paths[0]

    def split_role(self) -> str:
        """The role whose cell `list_separator` splits."""
        return next((role for role in ("choices", "aliases") if role in self.parts), "answer")

    def lacks(self, options: ReadOptions) -> str | None:
        """The first role that no row can do without, and that has no column."""
        is_document = options.shape is Shape.LONG_ANSWER and not options.question_column
        is_asked = "question" in self.parts or (is_document and "context" in self.parts)
        if not (is_asked or options.has_variables):
            return "question"
        has_answers = "answer" in self.parts or options.answers_apart
        return "answer" if options.needs_answers and not has_answers else None


def with_stem_lifted(row: Row, options: ReadOptions) -> Row:
    """ARC's own files hold the question's text and its choices inside `question`."""
    if options.shape in (Shape.CHOICE, Shape.REASONING) and not options.question_column:
        match row.get("question"):
            case {"stem": stem, "choices": choices}:
                return {**row, "question": stem, "choices": choices}
    return row


def layout_of(row: Row, options: ReadOptions) -> Layout:
    layout = Layout(tuple(row))
    for role in USUAL_NAMES:
        found = [
            path for path in columns_for(role, row, options) if _may_hold(role, row, path, options)
        ]
        if role == "aliases" and "answer" in layout.parts:
            found = [path for path in found if path != layout.path("answer")]
        if found:
            layout.parts[role] = Part((found[0],))
            names = [plain_name(path[0]) for path in found]
            is_twice = names[1:2] == names[:1]
            require(not is_twice, f"two columns are named {found[0][0]!r}. Rename one.")
    if columns := options_apart(row, options):
        layout.parts["choices"] = Part(tuple((name,) for name in columns), _values, is_several=True)
    if options.answers_apart:
        layout.parts.pop("answer", None)
    if marks := [name for name in row if plain_name(name) == "answerable"]:
        layout.parts["answerable"] = Part(((marks[0],),))
    for convention in CONVENTIONS.values():
        if parts := _fitted(convention, row, layout, options):
            layout.parts |= parts
            layout.conventions.append(convention)
    if "context" in layout.parts and "question" in layout.parts:
        question = layout.parts["question"]
        if question.is_several and layout.path("context") in question.paths:
            del layout.parts["context"]  # it has become a part of the question
    return layout


def columns_for(role: str, columns: Iterable[str], options: ReadOptions) -> list[ColumnPath]:
    """The paths that could hold a role, best first."""
    wanted, names = options.named(role), list(columns)
    if wanted is None:
        return _present([(name,) for name in _usual(role, names, options)], names)
    return columns_named(wanted, names)


def columns_named(wanted: str, columns: Iterable[str]) -> list[ColumnPath]:
    """The paths that a name could mean, best first."""
    names, steps = list(columns), tuple(wanted.split("."))
    if wanted in names:
        return [(wanted,)]
    # As a whole, the plain name of `a.*` would be the column's own.
    paths = [steps] if wanted.endswith(".*") else [(wanted,), steps]
    return _present(dict.fromkeys(paths), names)


def _present(paths: Iterable[ColumnPath], names: Sequence[str]) -> list[ColumnPath]:
    return [
        (name, *steps)
        for first, *steps in paths
        for name in names
        if plain_name(name) == plain_name(first)
    ]


def _usual(role: str, columns: list[str], options: ReadOptions) -> Sequence[str]:
    names = usual_names(role, options.shape)
    if role == "answer" and "b" in map(plain_name, columns):
        return [name for name in names if name != "a"]  # A is then only the first option
    if role == "aliases" and options.answer_column:
        return ()  # the user has said where the answers are
    if role == "context" and columns_for("question", columns, options):
        # Beside a question, `source` or `text` may well be a note and no document.
        return usual_names(role, options.shape, beside_question=True)
    return names


def options_apart(columns: Iterable[str], options: ReadOptions) -> list[str]:
    """The columns that hold one option each, where they are to be read."""
    if options.shape not in (Shape.CHOICE, Shape.REASONING) or columns_for(
        "choices", columns, options
    ):
        return []
    found = option_columns(columns)
    if options.shape is Shape.CHOICE:
        return found
    # Beside a problem, a and b may be its numbers, and sol1 and sol2 its solutions.
    is_plain = found[:3] == ["A", "B", "C"] or "".join(found).lower().startswith(("op", "ch"))
    return found if is_plain else []


def has_input(columns: Iterable[str], options: ReadOptions) -> bool:
    """Whether there is something to ask: a question, a document, or a prompt's variable."""
    if any(columns_named(name, columns) for name in options.variables):
        return True
    if options.possible_variables and not set(options.possible_variables).isdisjoint(columns):
        return True
    if columns_for("question", columns, options):
        return True
    is_optional = options.shape is Shape.LONG_ANSWER and not options.question_column
    return is_optional and bool(columns_for("context", columns, options))


def is_header(names: list[str], options: ReadOptions) -> bool:
    return has_input(names, options) and bool(columns_for("answer", names, options))


def _fitted(
    convention: Convention, row: Row, layout: Layout, options: ReadOptions
) -> dict[str, Part]:
    """The convention's parts in this row, or none. What the user has set outranks it."""
    if (
        options.shape not in convention.shapes
        or (convention.answer_is and options.answer_is)
        or (options.answers_apart and "answer" in convention.rules)
        or (options.answer_column and "aliases" in convention.rules)
        or any(_matches(pattern, row, layout) for pattern in convention.unless.split())
        or not all(_matches(pattern, row, layout) for pattern in convention.needs.split())
    ):
        return {}
    parts = {}
    for role, rule in convention.rules.items():
        part = _part(role, rule, row, layout, options)
        own = layout.parts.get(role)
        if part is None or (options.named(role) and (own is None or own.paths != part.paths)):
            return {}
        parts[role] = part
    return parts


def _part(role: str, rule: Rule, row: Row, layout: Layout, options: ReadOptions) -> Part | None:
    # Several columns are gathered only from those that are free.
    kept = [each for each in USUAL_NAMES if each in _NEVER_SHARED or options.named(each)]
    others = [layout.parts.get(each) for each in kept if each != role and rule.is_several]
    taken = {path for part in others if part for path in part.paths}
    paths: list[ColumnPath] = []
    for pattern in rule.patterns.split():
        found = [path for path in _matches(pattern, row, layout) if path not in taken]
        if holds := rule.holds:
            was_read = pattern.startswith("@") and found and layout.parts[pattern[1:]].read
            found = [path for path in found if not was_read and holds(Part((path,)).value(row))]
        if not found:
            return None
        paths += found if rule.is_several else found[:1]
    return Part(tuple(paths), rule.read, rule.is_several)


def _matches(pattern: str, row: Row, layout: Layout) -> list[ColumnPath]:
    if pattern.startswith("@"):
        return list(layout.parts[pattern[1:]].paths) if pattern[1:] in layout.parts else []
    return [(name,) for name in row if re.fullmatch(pattern, plain_name(name))]


def _may_hold(role: str, row: Row, path: ColumnPath, options: ReadOptions) -> bool:
    """A column named `paragraphs` or `messages` may only count or number them."""
    if role == "question" and not options.question_column and plain_name(path[0]) in CHAT_NAMES:
        return is_chat(row[path[0]])
    if role != "context" or options.context_column or plain_name(path[-1]) != "paragraphs":
        return True
    value = row[path[0]]
    return isinstance(value, list) or (isinstance(value, str) and looks_nested(value))


def _values(cells: Row) -> list[Any]:
    return list(cells.values())


def missing(role: str, row: Row, options: ReadOptions) -> str:
    """What to say where a role has no column. It names only fixes that can work."""
    wanted = options.named(role) or role
    offered = option_columns(row)
    names = [repr(name.strip()[:40])[1:-1] for name in row if name.strip() and name not in offered]
    known = did_you_mean(wanted, names[:_MOST_NAMES] or ["none"])
    if offered:
        known += f" The options are {_quoted(offered)}."
    fault = f"there is no column '{wanted}'. {known}"
    fix = f"Name the {role}'s column with dataset.{role}_column=NAME."
    fitting = (shape for shape in Shape if _is_read(row, replace(options, shape=shape)))
    if not options.named(role) and (shape := next(fitting, None)):
        return f"{fault} These columns are read as they are by task={shape}. Otherwise: {fix}"
    if role == "question" and not (options.answer_column or columns_for("answer", row, options)):
        fix += " Name the answer's too, with dataset.answer_column=NAME."
    if options.shape is Shape.LONG_ANSWER and wanted == "question":
        fix += " For a document with no question, set dataset.context_column."
    if role == "answer" and not options.answer_column:
        fix += (
            " If the answers are in a file of their own, one a line, set dataset.eval_answers=FILE,"
            " and dataset.train_answers=FILE for a training file. With no answers at all, measure"
            " what a change does to the predictions: report.measure=agreement."
        )
    if offered and options.shape is not Shape.CHOICE:
        fix += " Options are read by task=choice."
    return f"{fault} {fix}"


def _is_read(row: Row, options: ReadOptions) -> bool:
    try:
        layout = layout_of(row, options)
        layout.values(row)
    except UserError:
        return False
    return not layout.lacks(options)


def described(layouts: Collection[Layout], options: ReadOptions) -> str:
    """The columns that were read, and those that were not."""
    read: dict[str, list[str]] = {role: [] for role in (*USUAL_NAMES, "answerable")}
    for layout in layouts:
        for role, part in layout.parts.items():
            read[role] += [".".join(path) for path in part.paths]
    uses = (f"{_SAID.get(role, role)} {_quoted(names)}" for role, names in read.items() if names)
    variables = [".".join(path) for layout in layouts for path in layout.variables]
    further = [f"variables {_quoted(variables)}"] if variables else []
    said = f"columns used: {'; '.join([*uses, *further])}."
    used = {name for layout in layouts for name in layout.columns()}
    if unused := [
        name for layout in layouts for name in layout.names if name not in used and name.strip()
    ]:
        said += f" Not used: {_quoted(unused)}."
        if not read["choices"] and _has_options(unused, options):
            said += " Options are read by task=choice."
    return said


def _has_options(names: Collection[str], options: ReadOptions) -> bool:
    as_choice = replace(options, shape=Shape.CHOICE)
    return bool(columns_for("choices", names, as_choice) or option_columns(names))


def _quoted(names: Iterable[str]) -> str:
    shown = [repr(name.strip()[:40]) for name in dict.fromkeys(names)]
    more = f" and {len(shown) - _MOST_NAMES} more" if len(shown) > _MOST_NAMES else ""
    return ", ".join(shown[:_MOST_NAMES]) + more
