"""Turn one row into an example."""

import hashlib
import logging
import re
from collections import Counter
from collections.abc import Mapping
from typing import Any, NamedTuple

from icl.data import passages
from icl.data.answers import flatten, has_parts, is_squad, split_solution
from icl.data.choices import Options, texts_and_keys
from icl.data.columns import USUAL_NAMES, Shape, plain_name
from icl.data.excel import Guessed
from icl.data.labels import Labels
from icl.data.limits import MAX_FIELD
from icl.data.nested import looks_nested, parse_cell
from icl.data.options import ColumnPath, ReadOptions
from icl.data.unused import ROWS_LOOKED_AT, unused_columns
from icl.data.values import spelling, step_into
from icl.errors import UserError, require
from icl.types import Example

log = logging.getLogger(__name__)

_SURROGATE = re.compile("[\ud800-\udfff]")
_TRUTH = dict.fromkeys(("true", "yes", "y", "1", "1.0"), True)
_TRUTH |= dict.fromkeys(("false", "no", "n", "0", "0.0", ""), False)


class _Columns(NamedTuple):
    """Where rows with the same keys hold what."""

    paths: dict[str, ColumnPath]  # by role
    options: list[str]  # the columns that hold one option each
    split_role: str  # the role whose cell `list_separator` splits


class RowReader:
    """Reads one file's rows, and remembers its columns, its ids and what it has warned of."""

    def __init__(
        self, name: str, options: ReadOptions, is_table: bool, need_passages: bool
    ) -> None:
        self._name, self._options = name, options
        self._is_table, self._need_passages = is_table, need_passages
        self._labels = Labels(options.labels) if options.labels else None
        self._columns: dict[tuple[str, ...], _Columns] = {}
        self._ids: set[str] = set()
        self._repeats: Counter[str] = Counter()
        self._passages: dict[str, str] = {}  # so that questions on one passage share one string
        self._warned: set[str] = set()
        self.is_squad = False  # whether a row has had SQuAD's own layout

    def read(self, row: Mapping[str, Any]) -> tuple[Example, Options | None]:
        """The example, and its own options. Which of them it answers takes the whole file."""
        shape = self._options.shape
        if shape is Shape.CHOICE and not self._options.question_column:
            row = _with_stem_lifted(row)
        columns = self._columns.get(tuple(row)) or self._find_columns(row)
        paths = columns.paths
        if len(self._ids) < ROWS_LOOKED_AT:
            used = [*(path[0] for path in paths.values()), *columns.options]
            for topic, message in unused_columns(row, used, paths, self._need_passages):
                self._warn(f"unused {topic}", message)
        values = {role: _dig(row, path) for role, path in paths.items()}
        question = self._text(values.get("question"), "question")
        context = self._passage(values["context"], paths["context"]) if "context" in paths else None
        if "question" in paths:
            require(bool(question), "the question is empty. Fill it in or remove the row.")
        else:
            require(bool(context), "the document is empty. Fill it in or remove the row.")
        answers, rationale = self._answers(values, columns), None
        if len(self._ids) < ROWS_LOOKED_AT:
            self.is_squad |= is_squad(row)
        if shape is Shape.REASONING or "rationale" in paths:
            answers, rationale = self._solution(answers, values.get("rationale"), paths)
        choices = self._choices(row, values, columns)
        labels: tuple[str, ...] = ()
        if self._labels:
            answers = tuple(dict.fromkeys(map(self._labels.word, answers)))
            labels = self._labels.choices if shape is Shape.CHOICE else ()
        name = self._id(values.get("id"), question, context)
        return Example(name, question, answers, context, labels, rationale), choices

    def has_only_blank_passages(self) -> bool:
        has_column = any("context" in each.paths for each in self._columns.values())
        return has_column and not any(self._passages)

    def _find_columns(self, row: Mapping[str, Any]) -> _Columns:
        options = self._options
        paths: dict[str, ColumnPath] = {}
        for role in USUAL_NAMES:
            found = [path for path in options.find(role, row) if self._may_hold(role, row, path)]
            if role == "aliases":
                found = [path for path in found if path != paths["answer"]]
            is_needed = role == "answer" or (role == "question" and not options.has_input(row))
            if found:
                paths[role] = found[0]
            elif is_needed or (options.named(role) and not self._columns):
                raise UserError(options.missing(role, row))
            if len(found) > 1:
                names = [path[0] for path in found]
                twice = plain_name(names[0]) == plain_name(names[1])
                require(not twice, f"two columns are named {names[0]!r}. Rename one.")
                self._warn(role, f"of {names} the first is read. Choose by dataset.{role}_column.")
                self._warned.update(f"unused {name}" for name in names)
        if marks := [key for key in row if plain_name(key) == "answerable"]:
            paths["answerable"] = (marks[0],)
        split_role = next(role for role in ("choices", "aliases", "answer") if role in paths)
        self._columns[tuple(row)] = _Columns(paths, options.option_columns(row), split_role)
        return self._columns[tuple(row)]

    def _may_hold(self, role: str, row: Mapping[str, Any], path: ColumnPath) -> bool:
        """A column named `paragraphs` may only count or number them."""
        if role != "context" or self._options.context_column or not _is_paragraphs(path):
            return True
        value = row[path[0]]
        return isinstance(value, list) or (isinstance(value, str) and looks_nested(value))

    def _text(self, value: Any, role: str) -> str:
        if isinstance(value, Guessed):
            advice = "To keep what you type, format cells as Text."
            self._warn("guessed", f"a date, styled number or error reads '{value}'. {advice}")
        text = value if isinstance(value, str) else spelling(value, role)
        if len(text) > MAX_FIELD:
            raise UserError(f"the {role} is over the limit of {MAX_FIELD:,} characters. Cut it.")
        if not text.isascii() and _SURROGATE.search(text):
            raise UserError(f"the {role} holds half a character (a lone surrogate). Remove it.")
        return text.strip()

    def _passage(self, value: Any, path: ColumnPath) -> str | None:
        if self._is_table and isinstance(value, str) and value.startswith(("[", "{")):
            # Under a singular header, a short answer's passage may well be the text ["a", "b"].
            is_plural = plain_name(path[-1]).endswith("s")
            pieces = passages.from_cell(value)
            is_flat = isinstance(pieces, list) and all(isinstance(p, str | None) for p in pieces)
            if is_plural or not is_flat or self._options.shape is not Shape.SHORT_ANSWER:
                value = pieces
        if passages.is_ranked(value) and not _is_paragraphs(path):
            if len(value) > 1 and self._need_passages:
                fix = f"For all of them, set dataset.context_column={'.'.join(path)}.text."
                self._warn("ranked", f"only the first passage of {path[0]!r} is read. {fix}")
            value = step_into(value[0], "text")
        is_sentences = self._options.shape is Shape.LONG_ANSWER and not _is_paragraphs(path)
        text = self._text(passages.joined(value, " " if is_sentences else "\n"), "context")
        return self._passages.setdefault(text, text) or None

    def _listed(self, value: Any, role: str, columns: _Columns) -> Any:
        """A value that may be a list: a table's cell spells one, or `list_separator` splits it."""
        if not isinstance(value, str):
            return value
        text = self._text(value, role)
        if self._is_table or role == "choices":
            is_plural = plain_name("".join(columns.paths[role])).endswith("s")
            parsed = parse_cell(text, plural=is_plural)
            is_other_json = any(isinstance(part, dict) for part in flatten(parsed))
            if not isinstance(parsed, str) and (role == "choices" or not is_other_json):
                return parsed
        elif looks_nested(text):
            self._warn("list", f"{text!r:.60} is a string, and so one answer, not a list.")
        separator = self._options.list_separator
        return text.split(separator) if separator and role == columns.split_role else text

    def _answers(self, values: Mapping[str, Any], columns: _Columns) -> tuple[str, ...]:
        value, path = self._listed(values["answer"], "answer", columns), columns.paths["answer"]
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
        may_abstain = self._options.shape is Shape.SHORT_ANSWER
        other_way = "set is_impossible to true" if may_abstain else "remove the row"
        require(any(texts), f"the answer is blank. Fill it in, or {other_way}.")
        if "aliases" in values:
            aliases = flatten(self._listed(values["aliases"], "aliases", columns))
            texts += [self._text(alias, "aliases") for alias in aliases]
        return tuple(dict.fromkeys(filter(None, texts)))

    def _solution(
        self, answers: tuple[str, ...], steps: Any, paths: Mapping[str, ColumnPath]
    ) -> tuple[tuple[str, ...], str | None]:
        """The final answers, and the rationale from its own column or from above the answer."""
        solutions = [split_solution(answer) for answer in answers]
        finals = [text if final is None else final for text, final in solutions]
        require(all(finals), "the final answer is blank. Write it after the ####.")
        rationale = next((text for text, final in solutions if final is not None), "")
        if paths.get("rationale", paths["answer"]) != paths["answer"]:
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
        self, row: Mapping[str, Any], values: Mapping[str, Any], columns: _Columns
    ) -> Options | None:
        if "choices" in values:
            texts, keys = texts_and_keys(self._listed(values["choices"], "choices", columns))
        elif columns.options:
            texts, keys = [row[column] for column in columns.options], []
        else:
            return None
        require(
            not self._labels,
            "the row has choices of its own, so dataset.labels has nothing to name. Remove it.",
        )
        options = Options(
            tuple(self._text(text, "choices") for text in texts),
            tuple(self._text(key, "choices") for key in keys),
        )
        require(len(set(options.texts) - {""}) > 1, "it has fewer than two choices. Add more.")
        return options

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

    def _warn(self, topic: str, message: str) -> None:
        if topic not in self._warned:
            self._warned.add(topic)
            log.warning("%s: %s", self._name, message)


def _dig(row: Mapping[str, Any], path: ColumnPath) -> Any:
    value = row[path[0]]
    for step in path[1:]:
        value = step_into(parse_cell(value) if isinstance(value, str) else value, step)
    return value


def _is_paragraphs(path: ColumnPath) -> bool:
    return plain_name(path[-1]) == "paragraphs"


def _with_stem_lifted(row: Mapping[str, Any]) -> Mapping[str, Any]:
    """ARC's own files hold the question's text and its choices inside `question`."""
    match row.get("question"):
        case {"stem": stem, "choices": choices}:
            return {**row, "question": stem, "choices": choices}
    return row
