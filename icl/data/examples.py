"""Turn rows of any format into examples, or say which row is wrong."""

import hashlib
import logging
import re
from collections import Counter
from collections.abc import Mapping
from typing import Any

from icl.data.excel import Guessed
from icl.data.limits import MAX_FIELD
from icl.data.nested import looks_nested, parse_cell
from icl.data.options import USUAL_NAMES, ReadOptions, Rows, plain_name
from icl.errors import UserError, require
from icl.types import Example

log = logging.getLogger(__name__)

_SURROGATE = re.compile("[\ud800-\udfff]")
_TRUTH = dict.fromkeys(("true", "yes", "y", "1", "1.0"), True)
_TRUTH |= dict.fromkeys(("false", "no", "n", "0", "0.0", ""), False)
_SKIP = "dataset.skip_bad_rows=true leaves such rows out."
_SHORTEST_PASSAGE, _ROWS_LOOKED_AT = 100, 50  # for the warning of an unread long column

Paths = dict[str, tuple[str, ...]]


def to_examples(
    rows: Rows, name: str, options: ReadOptions, *, need_passages: bool, is_table: bool = False
) -> list[Example]:
    reader = _RowReader(name, options, is_table)
    examples: list[Example] = []
    faults: list[str] = []
    first_without_passage = None
    for where, row in rows:
        try:
            example = reader.example(row)
        except UserError as error:
            hint = f" {_SKIP}" if examples else ""
            require(options.skip_bad_rows, f"{where}: {error}{hint}")
            faults.append(f"{where}: {error}")
            continue
        examples.append(example)
        if example.context is None:
            first_without_passage = first_without_passage or where
    require(bool(examples), faults[0] if faults else f"{name} holds no questions.")
    if faults:
        log.warning("Left out %d bad rows. The first is %s", len(faults), faults[0])
    if need_passages and first_without_passage:
        if not any(reader.passages) and any("context" in each for each in reader.paths.values()):
            log.warning("%s: every passage is blank, so the questions are closed-book.", name)
        return _all_or_no_passages(examples, first_without_passage, options)
    return examples


def _all_or_no_passages(examples: list[Example], where: str, options: ReadOptions) -> list[Example]:
    kept = [example for example in examples if example.context is not None]
    if not kept:
        return examples
    fault = f"{len(examples) - len(kept)} of {len(examples)} rows have no passage, first {where}."
    fix = f"Give each one, or ask all without: dataset.use_context=false. {_SKIP}"
    require(options.skip_bad_rows, f"{fault} {fix}")
    log.warning("%s They are left out.", fault)
    return kept


class _RowReader:
    """Reads one file's rows, and remembers its columns, its ids and what it has warned of."""

    def __init__(self, name: str, options: ReadOptions, is_table: bool) -> None:
        self.name, self.options, self.is_table = name, options, is_table
        self.paths: dict[tuple[str, ...], Paths] = {}
        self.ids: set[str] = set()
        self.repeats: Counter[str] = Counter()
        self.passages: dict[str, str] = {}  # so that questions on one passage share one string
        self.warned: set[str] = set()

    def example(self, row: Mapping[str, Any]) -> Example:
        paths = self.paths.get(tuple(row)) or self._find_columns(row)
        values = {role: self._dig(row, path) for role, path in paths.items()}
        question = self._text(values["question"], "question")
        require(bool(question), "the question is empty. Fill it in or remove the row.")
        context = self._passage(values["context"]) if "context" in values else None
        if "context" not in paths and len(self.ids) < _ROWS_LOOKED_AT:
            self._look_for_passage(row, paths)
        answers = self._answers(values, column=plain_name("".join(paths["answer"])))
        return Example(self._id(values.get("id"), question, context), question, answers, context)

    def _find_columns(self, row: Mapping[str, Any]) -> Paths:
        paths = {}
        for role in USUAL_NAMES:
            found = self.options.find(role, row)
            if found:
                paths[role] = found[0]
            elif role in ("question", "answer") or (self.options.named(role) and not self.paths):
                raise UserError(self.options.missing(role, row))
            if len(found) > 1:
                names = [path[0] for path in found]
                twice = plain_name(names[0]) == plain_name(names[1])
                require(not twice, f"two columns are named {names[0]!r}. Rename one.")
                self._warn(role, f"of {names} the first is read. Choose by dataset.{role}_column.")
        self.paths[tuple(row)] = paths
        return paths

    def _look_for_passage(self, row: Mapping[str, Any], paths: Paths) -> None:
        for key in row.keys() - {path[0] for path in paths.values()}:
            if isinstance(row[key], str) and len(row[key]) >= _SHORTEST_PASSAGE:
                self._warn("passage", f"is {key!r} the passage? Then set dataset.context_column.")

    def _dig(self, row: Mapping[str, Any], path: tuple[str, ...]) -> Any:
        value = row[path[0]]
        for step in path[1:]:
            value = _step(parse_cell(value) if isinstance(value, str) else value, step)
        return value

    def _text(self, value: Any, role: str) -> str:
        if isinstance(value, Guessed):
            advice = "To keep what you type, format cells as Text."
            self._warn("guessed", f"a date, styled number or error reads '{value}'. {advice}")
        text = value if isinstance(value, str) else _spelling(value, role)
        if len(text) > MAX_FIELD:
            raise UserError(f"the {role} is over the limit of {MAX_FIELD:,} characters. Cut it.")
        if not text.isascii() and _SURROGATE.search(text):
            raise UserError(f"the {role} holds half a character (a lone surrogate). Remove it.")
        return text.strip()

    def _passage(self, value: Any) -> str | None:
        if isinstance(value, list) and value and isinstance(value[0], dict):
            value = _step(value[0], "text")  # DPR ranks its passages
        elif isinstance(value, list) and len(value) < 2:
            value = value[0] if value else None
        text = self._text(value, "context")
        return self.passages.setdefault(text, text) or None

    def _answers(self, values: Mapping[str, Any], column: str) -> tuple[str, ...]:
        value = values["answer"]
        if isinstance(value, str):
            value = self._text(value, "answer")
            if self.is_table:
                parsed = parse_cell(value, plural=column.endswith("s"))
                is_other_json = any(isinstance(part, dict) for part in _flatten(parsed))
                value = value if is_other_json else parsed
            elif looks_nested(value):
                self._warn("list", f"{value!r:.60} is a string, and so one answer, not a list.")
        texts = [self._text(answer, "answer") for answer in _flatten(value)]
        answers = tuple(dict.fromkeys(filter(None, texts)))
        if "unanswerable" in values and (mark := self._text(values["unanswerable"], "mark")):
            require(mark.lower() in _TRUTH, f"write true or false for unanswerable, not {mark!r}.")
            if _TRUTH[mark.lower()]:
                return ()
        elif not texts and (isinstance(value, dict) or column == "answerstext"):
            return ()  # SQuAD 2.0's own mark: nothing in answers.text
        require(bool(answers), "the answer is blank. Fill it in, or set is_impossible to true.")
        return answers

    def _id(self, value: Any, question: str, context: str | None) -> str:
        name = "" if value is None else self._text(value, "id")
        if name in self.ids:
            raise UserError(f"the id {name!r} is used twice. Make the ids unique, or remove them.")
        if not name:
            digest = hashlib.sha256(f"{question}\0{context or ''}".encode()).hexdigest()
            name = stem = f"q{digest[:12]}"  # the letter keeps Hydra from reading it as a number
            while name in self.ids:
                self.repeats[stem] += 1
                name = f"{stem}-{self.repeats[stem] + 1}"
        self.ids.add(name)
        return name

    def _warn(self, topic: str, message: str) -> None:
        if topic not in self.warned:
            self.warned.add(topic)
            log.warning("%s: %s", self.name, message)


def _spelling(value: Any, role: str) -> str:
    if value is None or value != value:  # NaN is how pandas says "blank"
        return ""
    if isinstance(value, list | dict | tuple | bytes):
        raise UserError(
            f"the {role} is not text but {value!r:.80}. "
            f"Name the part that is, as in dataset.{role}_column=COLUMN.text or COLUMN.0."
        )
    if isinstance(value, float):
        return str(value).removesuffix(".0")  # pandas turns whole numbers beside a blank to floats
    return str(value).lower() if isinstance(value, bool) else str(value)


def _step(value: Any, step: str) -> Any:
    """One step into a nested value: a key, a position, or a key of every item of a list."""
    if isinstance(value, list):
        if step.isdecimal():
            return value[int(step)] if int(step) < len(value) else None
        return [_step(item, step) for item in value]
    if value is None:
        return None
    keys = list(value) if isinstance(value, dict) else []
    for key in keys:
        if plain_name(key) == plain_name(step):
            return value[key]
    raise UserError(f"there is no {step!r} in {value!r:.60}. Its keys are {keys}.")


def _flatten(value: Any) -> list[Any]:
    """The answers in a list, in SQuAD's `text`, or in TriviaQA's `value` and `aliases`."""
    if isinstance(value, list):
        return [answer for item in value for answer in _flatten(item)]
    if isinstance(value, dict):
        parts = {plain_name(key): part for key, part in value.items()}
        if known := [parts[key] for key in ("text", "value", "aliases") if key in parts]:
            return _flatten(known)
    return [value]
