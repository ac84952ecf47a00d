"""Which columns of a row hold what: by their names first, and then by the table of layouts."""

import re
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from icl.data.rows.chats import is_chat
from icl.data.rows.conventions import CHAT_NAMES, LAYOUTS, USUAL_NAMES, Layout, Rule, option_columns
from icl.data.rows.options import ANSWER_APART, ColumnPath, ReadOptions
from icl.data.rows.values import looks_nested, parsed, plain_name, step_into
from icl.errors import UserError, did_you_mean, require
from icl.types import Shape

Row = Mapping[str, Any]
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
class Plan:
    """How rows with the same keys are read."""

    parts: dict[str, Part] = field(default_factory=dict)  # by role
    layouts: list[Layout] = field(default_factory=list)

    def columns(self) -> set[str]:
        return {path[0] for part in self.parts.values() for path in part.paths}

    def path(self, role: str) -> ColumnPath:
        return self.parts[role].paths[0]

    def split_role(self) -> str:
        """The role whose cell `list_separator` splits."""
        return next((role for role in ("choices", "aliases") if role in self.parts), "answer")

    def lacks(self, options: ReadOptions) -> str | None:
        """The first role that no row can do without, and that has no column."""
        is_document = options.shape is Shape.LONG_ANSWER and not options.question_column
        if "question" not in self.parts and not (is_document and "context" in self.parts):
            return "question"
        return None if "answer" in self.parts or options.answers_apart else "answer"


def plan_for(row: Row, options: ReadOptions) -> Plan:
    plan = Plan()
    for role in USUAL_NAMES:
        found = [path for path in options.find(role, row) if _may_hold(role, row, path, options)]
        if role == "aliases" and "answer" in plan.parts:
            found = [path for path in found if path != plan.path("answer")]
        if found:
            plan.parts[role] = Part((found[0],))
            names = [plain_name(path[0]) for path in found]
            is_twice = names[1:2] == names[:1]
            require(not is_twice, f"two columns are named {found[0][0]!r}. Rename one.")
    if columns := options.option_columns(row):
        plan.parts["choices"] = Part(tuple((name,) for name in columns), _values, is_several=True)
    if options.answers_apart:
        plan.parts.pop("answer", None)
    if marks := [name for name in row if plain_name(name) == "answerable"]:
        plan.parts["answerable"] = Part(((marks[0],),))
    for layout in LAYOUTS.values():
        if parts := _fitted(layout, row, plan, options):
            plan.parts |= parts
            plan.layouts.append(layout)
    if "context" in plan.parts and "question" in plan.parts:
        question = plan.parts["question"]
        if question.is_several and plan.path("context") in question.paths:
            del plan.parts["context"]  # it has become a part of the question
    return plan


def _fitted(layout: Layout, row: Row, plan: Plan, options: ReadOptions) -> dict[str, Part]:
    """The layout's parts in this row, or none. What the user has set outranks any layout."""
    if (
        options.shape not in layout.shapes
        or (layout.answer_is and options.answer_is)
        or (options.answers_apart and "answer" in layout.rules)
        or (options.answer_column and "aliases" in layout.rules)
        or any(_matches(pattern, row, plan) for pattern in layout.unless.split())
        or not all(_matches(pattern, row, plan) for pattern in layout.needs.split())
    ):
        return {}
    parts = {}
    for role, rule in layout.rules.items():
        part = _part(role, rule, row, plan, options)
        own = plan.parts.get(role)
        if part is None or (options.named(role) and (own is None or own.paths != part.paths)):
            return {}
        parts[role] = part
    return parts


def _part(role: str, rule: Rule, row: Row, plan: Plan, options: ReadOptions) -> Part | None:
    # Several columns are gathered only from those that are free.
    kept = [each for each in USUAL_NAMES if each in _NEVER_SHARED or options.named(each)]
    others = [plan.parts.get(each) for each in kept if each != role and rule.is_several]
    taken = {path for part in others if part for path in part.paths}
    paths: list[ColumnPath] = []
    for pattern in rule.patterns.split():
        found = [path for path in _matches(pattern, row, plan) if path not in taken]
        if holds := rule.holds:
            was_read = pattern.startswith("@") and found and plan.parts[pattern[1:]].read
            found = [path for path in found if not was_read and holds(Part((path,)).value(row))]
        if not found:
            return None
        paths += found if rule.is_several else found[:1]
    return Part(tuple(paths), rule.read, rule.is_several)


def _matches(pattern: str, row: Row, plan: Plan) -> list[ColumnPath]:
    if pattern.startswith("@"):
        return list(plan.parts[pattern[1:]].paths) if pattern[1:] in plan.parts else []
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
    if role == "question" and not (options.answer_column or options.find("answer", row)):
        fix += " Name the answer's too, with dataset.answer_column=NAME."
    if options.shape is Shape.LONG_ANSWER and wanted == "question":
        fix += " For a document with no question, set dataset.context_column."
    if role == "answer" and not options.answer_column:
        fix += (
            " If the answers are in a file of their own, one a line, set dataset.eval_answers=FILE,"
            " and dataset.train_answers=FILE for a training file."
        )
    if offered and options.shape is not Shape.CHOICE:
        fix += " Options are read by task=choice."
    return f"{fault} {fix}"


def _is_read(row: Row, options: ReadOptions) -> bool:
    try:
        plan = plan_for(row, options)
        for part in plan.parts.values():
            part.value(row)
    except UserError:
        return False
    return not plan.lacks(options)


def described(plans: Mapping[tuple[str, ...], Plan], options: ReadOptions) -> str:
    """The columns that were read, and those that were not. `plans` is by the rows' keys."""
    read: dict[str, list[str]] = {role: [] for role in (*USUAL_NAMES, "answerable")}
    for plan in plans.values():
        for role, part in plan.parts.items():
            read[role] += [".".join(path) for path in part.paths]
    uses = (f"{_SAID.get(role, role)} {_quoted(names)}" for role, names in read.items() if names)
    said = f"columns used: {'; '.join(uses)}."
    used = {name for plan in plans.values() for name in plan.columns()}
    used.add(ANSWER_APART)
    if unused := [name for keys in plans for name in keys if name not in used and name.strip()]:
        said += f" Not used: {_quoted(unused)}."
        if not read["choices"] and _has_options(unused, options):
            said += " Options are read by task=choice."
    return said


def _has_options(names: Collection[str], options: ReadOptions) -> bool:
    as_choice = replace(options, shape=Shape.CHOICE)
    return bool(as_choice.find("choices", names) or option_columns(names))


def _quoted(names: Iterable[str]) -> str:
    shown = [repr(name.strip()[:40]) for name in dict.fromkeys(names)]
    more = f" and {len(shown) - _MOST_NAMES} more" if len(shown) > _MOST_NAMES else ""
    return ", ".join(shown[:_MOST_NAMES]) + more
