"""The layouts of answers: aliases, parts, and a final answer under its rationale."""

import re
from collections.abc import Mapping
from itertools import chain, repeat
from typing import Any

from icl.data.rows.values import by_plain_name, parsed, spelling
from icl.errors import require

_FINAL_MARK = "####"
_FINAL_LINE = re.compile(rf"(?<!#){_FINAL_MARK}(?!#)([^\r\n]*)\Z")
_CALCULATOR_NOTE = re.compile(r"<<[^<>\n]*>>")
_BOX = "\\boxed{"


def flatten(value: Any) -> list[Any]:
    """The answers in a list, or in the layout of SQuAD, TriviaQA or DROP."""
    if isinstance(value, list):
        return [answer for item in value for answer in flatten(item)]
    if isinstance(value, dict):
        parts = by_plain_name(value)
        if known := [parts[key] for key in ("text", "value", "aliases") if key in parts]:
            return flatten(known)
        if {"number", "spans"} <= parts.keys():
            return [_drop_answer(parts)]
    return [value]


def _drop_answer(parts: dict[str, Any]) -> str:
    """The number, else the spans, else the date. Several spans are together one answer."""

    def joined(values: Any, separator: str) -> str:
        texts = (spelling(value, "answer").strip() for value in flatten(values))
        return separator.join(filter(None, texts))

    date = parts.get("date")
    if isinstance(date, dict):
        date = [date.get(unit) for unit in ("day", "month", "year")]
    return joined(parts["number"], ", ") or joined(parts["spans"], ", ") or joined(date, " ")


def is_span_list(value: Any) -> bool:
    parts = parsed(value) if "spans" in str(value) else None
    return isinstance(parts, dict) and "spans" in parts and "number" not in parts


def span_answers(value: Any) -> list[str]:
    """The hub's DROP lists the spans of all annotators in one row, and one answer may have several.

    So a new answer begins at each number or date, and where a span repeats an earlier one's words.
    """
    require(is_span_list(value), f"the answer has no spans, as other rows have: {value!r:.60}.")
    spans, kinds = flatten(parsed(value)["spans"]), parsed(value).get("types")
    answers: list[list[str]] = []
    said: list[set[str]] = []  # the words of each span of the last answer, while it can grow
    for span, kind in zip(spans, chain(flatten(kinds or []), repeat("span")), strict=False):
        text = spelling(span, "answer").strip()
        words = set(re.findall(r"\w+", text.casefold()))
        is_span = kind == "span"
        if not (is_span and said) or any(words <= each or each <= words for each in said):
            answers.append([])
            said = []
        answers[-1].append(text)
        said = [*said, words] if is_span else []
    return [", ".join(parts) for parts in answers]


def is_squad(row: Mapping[str, Any]) -> bool:
    """Whether the row's answers are spans with an `answer_start`, as SQuAD's are."""
    columns = by_plain_name(row)
    answers = columns.get("answers")
    if isinstance(answers, str) and "answer_start" in answers:
        answers = parsed(answers)
    first = answers[0] if isinstance(answers, list) and answers else answers
    is_span = isinstance(first, dict) and "answerstart" in by_plain_name(first)
    return is_span or "answersanswerstart" in columns  # the second is the hub's layout, flattened


def has_parts(value: Any) -> bool:
    """RGB lists the parts of one answer, each as a list of its aliases."""
    is_several = isinstance(value, list) and len(value) > 1
    return is_several and any(isinstance(part, list) for part in value)


def split_solution(text: str) -> tuple[str, str | None]:
    """A solution's steps, and its final answer if that is marked as GSM8K or MATH marks it."""
    if found := _FINAL_LINE.search(text):
        return _CALCULATOR_NOTE.sub("", text[: found.start()]).strip(), found[1].strip()
    before, box, inside = text.rpartition(_BOX)
    depth = 1
    for position, char in enumerate(inside if box else ""):
        depth += (char == "{") - (char == "}")
        if depth == 0:
            is_only_box = not before.strip("$ ") and not inside[position + 1 :].strip("$. ")
            return "" if is_only_box else text, inside[:position].strip()
    return text, None
