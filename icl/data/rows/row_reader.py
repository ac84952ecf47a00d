"""Turn one row into an example."""

import hashlib
import re
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import replace
from functools import lru_cache
from typing import Any

from icl.data.rows import passages
from icl.data.rows.answers import flatten, has_parts, is_squad, split_solution
from icl.data.rows.choices import Options, is_only_a_key, texts_and_keys
from icl.data.rows.conventions import USUAL_NAMES
from icl.data.rows.layout import (
    ColumnPath,
    Layout,
    Row,
    described,
    layout_of,
    missing,
    with_stem_lifted,
)
from icl.data.rows.limits import MAX_FIELD
from icl.data.rows.marks import Places
from icl.data.rows.options import ANSWER_APART, ReadOptions
from icl.data.rows.values import (
    Merged,
    Restyled,
    Unusable,
    as_json,
    field_text,
    looks_nested,
    parse_cell,
    parsed,
    plain_name,
    spelling,
    step_into,
)
from icl.data.variables import RowVariables, fit_variables
from icl.errors import UserError, require
from icl.types import Example, Shape, Variables

_ROWS_LOOKED_AT = 50  # for SQuAD's layout, which an unanswerable row may not show
_SURROGATE = re.compile("[\ud800-\udfff]")
_TRUTH = dict.fromkeys(("true", "yes", "y", "1", "1.0"), True)
_TRUTH |= dict.fromkeys(("false", "no", "n", "0", "0.0", ""), False)


class RowReader:
    """Reads one file's rows, and remembers its columns, its ids and what the user should know."""

    def __init__(self, options: ReadOptions, is_table: bool, need_passages: bool) -> None:
        self._options, self._is_table, self._need_passages = options, is_table, need_passages
        self._layouts: dict[tuple[str, ...], Layout] = {}
        self._variables: dict[tuple[str, ...], RowVariables] = {}
        self._ids: set[str] = set()
        self._repeats: Counter[str] = Counter()
        self._passages: dict[str, str] = {}  # so that questions on one passage share one string
        self._recent = lru_cache(maxsize=4096)(lambda text: text)
        self._notes: dict[str, str] = {}  # the first on each topic
        self.is_squad = False  # whether the rows have SQuAD's own layout
        self.unlabelled = 0  # how many rows have no answer, where they need none

    def read(self, row: Row) -> tuple[Example, Options | None]:
        """The example, and its own options. Which of them it answers takes the whole file."""
        row = with_stem_lifted(row, self._options)
        layout = self._layouts.get(tuple(row)) or self._layout(row)
        values = layout.values(row)
        if self._options.answers_apart:
            values["answer"] = row[ANSWER_APART]
        texts: Mapping[str, str] = {}
        if variables := self._variables.get(tuple(row)):
            question, context, texts = self._filled(variables, row, values, layout)
        else:
            question, context = self._input(values, layout)
        answers, rationale = self._answers(values, layout), None
        if self._options.shape is Shape.REASONING or "rationale" in values:
            answers, rationale = self._solution(answers, values.get("rationale"), layout)
        choices = self._choices(values, answers, layout) if "choices" in values else None
        name = self._id(values.get("id"), question, context)
        if not self.is_squad and len(self._ids) <= _ROWS_LOOKED_AT:
            self.is_squad = is_squad(row)
        cells = self._cells(row, layout, own=(context, *answers))
        example = Example(
            name, question, answers, context, (), rationale, columns=layout.names, cells=cells
        )
        return replace(example, values=texts) if texts else example, choices

    def variables(self) -> Variables:
        return next((each.found for each in self._variables.values()), Variables())

    def _filled(
        self, variables: RowVariables, row: Row, values: Mapping[str, Any], layout: Layout
    ) -> tuple[str, str | None, dict[str, str]]:
        """The question joins all that is asked, so that rows which differ in any of it differ."""
        question, context = self._text(values.get("question"), "question"), None
        if "context" in values:
            context = self._passage(values["context"], layout.path("context"))
        inputs = {"question": question, "context": context or ""}
        texts = {name: inputs[name] for name in inputs if variables.found.roles.get(name) == name}
        for name, cell in variables.cells(row):
            text = as_json(cell) if isinstance(cell, list | dict | tuple) else cell
            stripped = self._text(text, f"value of {{{{{name}}}}}")  # refuses what is unusable
            texts[name] = self._recent(str(text) if isinstance(text, str) else stripped)
        for name, text in texts.items():
            require(
                bool(text.strip()) or self._options.allow_blanks,
                f"the value of {{{{{name}}}}} is blank. Fill it in, or send it blank with "
                "dataset.allow_blanks=true.",
            )
        asked = [question, *(texts[name].strip() for name in variables.others())]
        return "\n".join(filter(None, asked)), context, texts

    def _cells(self, row: Row, layout: Layout, own: Iterable[str | None]) -> tuple[str | None, ...]:
        """The row as text. A cell that the example or a recent row holds too is not copied."""
        held = {text: text for text in own}
        texts = (field_text(row[name]) for name in layout.names)
        return tuple(held.get(text) or self._recent(text) for text in texts)

    def notes(self) -> list[str]:
        notes = [described(self._layouts.values(), self._options), *self._notes.values()]
        if self._need_passages and self._passages and not any(self._passages):
            notes.append("every passage is blank, so the questions are closed-book.")
        return notes

    def _layout(self, row: Row) -> Layout:
        options, keys = self._options, tuple(row)
        row = {name: cell for name, cell in row.items() if name != ANSWER_APART}
        layout = layout_of(row, options)
        named = (role for role in USUAL_NAMES if options.named(role) and role not in layout.parts)
        if role := layout.lacks(options) or (None if self._layouts else next(named, None)):
            raise UserError(missing(role, row, options))
        if options.has_variables:
            variables = fit_variables(layout, row, options, self._need_passages)
            if lacking := sorted(self.variables().columns - variables.found.columns):
                raise UserError(f"it has no {lacking[0]!r}, which the prompt shows. Add it.")
            self._variables[keys] = variables
        elif self._need_passages and "choices" not in layout.parts and not options.answer_column:
            self._refuse_unseen_options(row, layout)
        for convention in layout.conventions:
            if convention.note:
                self._notes[convention.note] = convention.note
        self._layouts[keys] = layout
        return layout

    def _refuse_unseen_options(self, row: Row, layout: Layout) -> None:
        """No model can answer "B" to a question whose options it is not shown."""
        try:
            as_choice = layout_of(row, replace(self._options, shape=Shape.CHOICE))
            options = as_choice.parts.get("choices")
            if not options or as_choice.answer_is or {"question", "answer"} - layout.parts.keys():
                return
            texts = [str(text) for text in texts_and_keys(parsed(options.value(row)))[0]]
        except UserError:
            return  # whatever the columns hold, it is no options
        question, answer = (str(layout.parts[role].value(row)) for role in ("question", "answer"))
        require(
            not is_only_a_key(answer, texts) or all(text in question for text in texts),
            f"the answer {answer!r} names one of the options in {options.paths[0][0]!r}, which "
            f"task={self._options.shape} does not show. Set task=choice. If it is the answer "
            f"itself, say so with dataset.answer_column={layout.path('answer')[0]}.",
        )

    def _input(self, values: Mapping[str, Any], layout: Layout) -> tuple[str, str | None]:
        asked, passage = values.get("question"), values.get("context")
        question, context = self._text(asked, "question"), None
        if "context" in values:
            context = self._passage(passage, layout.path("context"))
        if "question" in values:
            require(bool(question), "the question is empty. Fill it in or remove the row.")
        else:
            require(bool(context), "the document is empty. Fill it in or remove the row.")
        if isinstance(asked, Merged) or isinstance(passage, Merged):
            require(
                any(text and not isinstance(text, Merged) for text in (asked, passage)),
                "it shares its question with the row above. Give each question one row, and "
                'write several answers as ["one", "two"].',
            )
        return question, context

    def _text(self, value: Any, role: str) -> str:
        if isinstance(value, Unusable):
            raise UserError(f"the {role} {value.fault}")
        if isinstance(value, Restyled):
            advice = "To keep what you type, format cells as Text."
            self._notes.setdefault("style", f"a date or styled number reads '{value}'. {advice}")
        text = value if isinstance(value, str) else spelling(value, role)
        if len(text) > MAX_FIELD:
            raise UserError(f"the {role} is over the limit of {MAX_FIELD:,} characters. Cut it.")
        if not text.isascii() and _SURROGATE.search(text):
            raise UserError(f"the {role} holds half a character (a lone surrogate). Remove it.")
        return text.strip()

    def _passage(self, value: Any, path: ColumnPath) -> str | None:
        if self._is_table and isinstance(value, str) and value.startswith(("[", "{")):
            # Under a singular header, a short answer's passage may well be the text ["a", "b"].
            pieces = passages.from_cell(value)
            is_flat = isinstance(pieces, list) and all(isinstance(p, str | None) for p in pieces)
            if _is_plural(path[-1]) or not is_flat or self._options.shape is not Shape.SHORT_ANSWER:
                value = pieces
        is_paragraphs = plain_name(path[-1]) == "paragraphs"
        if passages.is_ranked(value) and not is_paragraphs:
            if len(value) > 1 and self._need_passages:
                fix = f"For all of them, set dataset.context_column={'.'.join(path)}.text."
                self._notes["ranked"] = f"only the first passage of {path[0]!r} is read. {fix}"
            value = step_into(value[0], "text")
        is_sentences = self._options.shape is Shape.LONG_ANSWER and not is_paragraphs
        text = self._text(passages.joined(value, " " if is_sentences else "\n"), "context")
        return self._passages.setdefault(text, text) or None

    def _listed(self, value: Any, role: str, column: str, layout: Layout) -> Any:
        """A value that may be a list: its text spells one, or `list_separator` splits it."""
        if not isinstance(value, str):
            return value
        text, is_plural = self._text(value, role), _is_plural(column)
        if self._is_table or is_plural or role != "answer":
            items = parse_cell(text, plural=is_plural and (self._is_table or role != "answer"))
            is_other_json = any(isinstance(part, dict) for part in flatten(items))
            if not isinstance(items, str) and (role == "choices" or not is_other_json):
                return items
        elif looks_nested(text):
            note = f"{text!r:.60} is a string, and so one answer. A list has no quotes around it."
            self._notes.setdefault("list", note)
        separator = self._options.list_separator
        if separator is None:
            return re.split("[;|]", text) if role == "aliases" else text
        return text.split(separator) if role == layout.split_role() else text

    def _answers(self, values: Mapping[str, Any], layout: Layout) -> tuple[str, ...]:
        if "answer" not in values:
            self.unlabelled += 1
            return ()
        path = ("answer",) if self._options.answers_apart else layout.path("answer")
        value = self._listed(values["answer"], "answer", "".join(path), layout)
        if len(path) == 1 and has_parts(value):
            raise UserError(
                f"the answer has {len(value)} parts, {value!r:.80}, and a right reply needs all "
                "of them. Write them as one text. If any one of them is a whole answer, set "
                f"'dataset.answer_column={path[0]}.*'."
            )
        texts = [self._text(answer, "answer") for answer in flatten(value)]
        if "unanswerable" in values and (mark := self._text(values["unanswerable"], "mark")):
            require(mark.lower() in _TRUTH, f"write true or false for unanswerable, not {mark!r}.")
            if _TRUTH[mark.lower()]:
                return ()
        elif "answerable" in values and str(values["answerable"]).lower() == "false":
            return ()  # MuSiQue's mark
        elif not texts and (isinstance(value, dict) or plain_name("".join(path)) == "answerstext"):
            return ()  # SQuAD 2.0's own mark: nothing in answers.text
        if not any(texts):
            if not (self._options.needs_answers or self._options.skip_bad_rows):
                self.unlabelled += 1
                return ()
            may_abstain = self._options.shape is Shape.SHORT_ANSWER
            other_way = "set is_impossible to true" if may_abstain else "remove the row"
            is_unlabelled = self._options.shape is Shape.CHOICE  # it is left out, and counted
            require(is_unlabelled, f"the answer is blank. Fill it in, or {other_way}.")
            return ()
        if "aliases" in values:
            part, cells = layout.parts["aliases"], values["aliases"]
            for column, cell in cells.items() if part.is_several else [("aliases", cells)]:
                aliases = flatten(self._listed(cell, "aliases", column, layout))
                texts += [self._text(alias, "aliases") for alias in aliases]
        return tuple(dict.fromkeys(filter(None, texts)))

    def _solution(
        self, answers: tuple[str, ...], steps: Any, layout: Layout
    ) -> tuple[tuple[str, ...], str | None]:
        """The final answers, and the rationale from its own column or from above the answer."""
        solutions = [split_solution(answer) for answer in answers]
        finals = [text if final is None else final for text, final in solutions]
        require(all(finals), "the final answer is blank. Write it after the ####.")
        rationale = next((text for text, final in solutions if final is not None), "")
        has_own = "rationale" in layout.parts and (
            "answer" not in layout.parts or layout.path("rationale") != layout.path("answer")
        )
        if has_own:
            if self._is_table and isinstance(steps, str):
                steps = passages.from_cell(steps)
            lines = (self._text(step, "rationale") for step in flatten(steps))
            own = self._text("\n".join(filter(None, lines)), "rationale")
            rationale = split_solution(own)[0] or rationale
        elif not rationale:
            require(
                not any("\n" in final for final in finals),
                "the answer has several lines and no final answer. End it with a line such as "
                "'#### 18', or name the final answer's column with dataset.answer_column.",
            )
        return tuple(dict.fromkeys(finals)), rationale or None

    def _choices(
        self, values: Mapping[str, Any], answers: tuple[str, ...], layout: Layout
    ) -> Options | None:
        value, is_reasoning = values["choices"], self._options.shape is Shape.REASONING
        column = "".join(layout.path("choices"))
        if any(convention.adds_answer for convention in layout.conventions):
            cells = [self._wrong(cell, name, layout) for name, cell in value.items()]
            value = [*answers, *(text for texts in cells for text in texts)]
        value = self._listed(value, "choices", column, layout)
        if is_reasoning and not any(flatten(value)):
            return None  # an open question among those with options
        texts, keys = texts_and_keys(value)
        require(
            not self._options.labels,
            "the row has choices of its own, so dataset.labels has nothing to name. Remove it.",
        )
        options = Options(
            tuple(self._text(text, "choices") for text in texts),
            tuple(self._text(key, "choices") for key in keys),
            form=layout.answer_is,
            shuffles=any(convention.shuffles for convention in layout.conventions),
        )
        require(len(set(options.texts) - {""}) > 1, "it has fewer than two choices. Add more.")
        if isinstance(marks := values.get("answer"), Places):
            require(
                marks.out_of == len(texts),
                f"it has {len(texts)} choices and {marks.out_of} marks. Give each choice one. If "
                "the list holds the places of the right choices, set dataset.answer_is=index0.",
            )
        return options

    def _wrong(self, cell: Any, column: str, layout: Layout) -> list[Any]:
        """The wrong answers in one cell: one, or a list under a plural header."""
        if not _is_plural(column):
            return [cell]
        return texts_and_keys(self._listed(cell, "choices", column, layout))[0]

    def _id(self, value: Any, question: str, context: str | None) -> str:
        name = "" if value is None else self._text(value, "id")
        if name in self._ids:
            raise UserError(f"the id {name!r} is used twice. Make the ids unique, or remove them.")
        if not name:
            digest = hashlib.sha256(f"{question}\0{context or ''}".encode()).hexdigest()
            name = stem = f"q{digest[:12]}"  # the letter keeps Hydra from reading it as a number
            while name in self._ids:
                self._repeats[stem] += 1
                name = f"{stem}-{self._repeats[stem] + 1}"
        self._ids.add(name)
        return name


def _is_plural(column: str) -> bool:
    return plain_name(column).endswith("s")
