"""JSON and JSON Lines, in the layouts of SQuAD, MRQA, DPR and pandas."""

import json
import re
from collections import Counter
from collections.abc import Iterator
from typing import Any

from icl.data.limits import MAX_NESTING
from icl.data.options import ReadOptions, Rows, plain_name
from icl.errors import UserError, require

_NEXT_BRACKET = re.compile(r'(?:[^"{}\[\]]++|"(?:[^"\\]++|\\.)*+")*+([{}\[\]])', re.DOTALL)
_NEXT_VALUE = re.compile(r"[^\s\ufeff]")  # files joined end to end keep their byte-order marks


class Located(dict[str, Any]):
    """A JSON object that knows where it begins."""

    __slots__ = ("where",)
    where: str


def json_rows(text: str, name: str, options: ReadOptions) -> Rows:
    for where, value in json_values(text, name):
        yield from _rows(where, value, options)


def json_values(text: str, name: str) -> Iterator[tuple[str, Any]]:
    """The file's top-level values, one or many. A number stays its own spelling."""
    object_lines: list[int] = []

    def locate(pairs: list[tuple[str, Any]]) -> Located:
        found = Located(pairs)
        found.where = f"{name}, line {object_lines.pop()}" if object_lines else where
        if len(found) < len(pairs):
            [(key, _)] = Counter(key for key, _ in pairs).most_common(1)
            raise UserError(f"{found.where} has the key {key!r} twice. Keep one.")
        return found

    decoder = json.JSONDecoder(
        object_pairs_hook=locate,
        parse_int=str,
        parse_float=str,
        parse_constant=lambda spelling: None if spelling == "NaN" else spelling,  # pandas' blank
        strict=False,
    )
    line, start, end = 1, 0, 0
    while found := _NEXT_VALUE.search(text, end):
        line += text.count("\n", start, found.start())
        start, where = found.start(), f"{name}, line {line}"
        if not _is_short_line(text, start):
            object_lines = _object_lines(text, start, line, name)[::-1]
        try:
            value, end = decoder.raw_decode(text, start)
        except json.JSONDecodeError as error:
            raise UserError(
                f"{name}, line {error.lineno}, column {error.colno} is not valid JSON: "
                f"{error.msg.removesuffix(' at')}. Look there and at the end of the line before."
            ) from None
        except RecursionError:
            raise _too_deep(where) from None
        yield where, value


def _is_short_line(text: str, start: int) -> bool:
    """Whether this is a row of JSON Lines with too few brackets to need a scan."""
    line = text[start : text.find("\n", start, start + 10_000) + 1 or start].rstrip()
    return line.endswith("}") and line.count("{") + line.count("[") <= MAX_NESTING


def _object_lines(text: str, position: int, line: int, name: str) -> list[int]:
    """The line on which each object of one value opens, in the order in which they close."""
    opened, closed = [], []
    while found := _NEXT_BRACKET.match(text, position):
        line += text.count("\n", position, found.end())
        position = found.end()
        if found[1] in "{[":
            opened.append(line)
            if len(opened) > MAX_NESTING:
                raise _too_deep(f"{name}, line {line}")
        elif opened:
            first_line = opened.pop()
            if found[1] == "}":
                closed.append(first_line)
        if not opened:
            break
    return closed


def _too_deep(where: str) -> UserError:
    return UserError(f"{where} is nested deeper than the limit of {MAX_NESTING}. Flatten it.")


def _rows(where: str, value: Any, options: ReadOptions) -> Rows:
    """Unwrap whatever holds the questions."""
    if isinstance(value, list):
        for item in value:
            yield from _rows(where, item, options)
        return
    if not isinstance(value, Located):
        raise UserError(f'{where}: expected {{"question": …, "answer": …}}, not {value!r:.60}.')
    where, keys = value.where, {plain_name(key): key for key in value}
    if "qas" in keys:
        yield from _passage_rows(value, keys["qas"], options)
    elif "paragraphs" in keys and "question" not in keys:
        yield from _rows(where, value[keys["paragraphs"]], options)
    elif keys.keys() != {"header"}:  # MRQA's first line
        yield from _plain_rows(value, keys, options)


def _passage_rows(passage: Located, qas: str, options: ReadOptions) -> Rows:
    """SQuAD's and MRQA's questions, each with the passage that they stand under."""
    shared = {key: value for key, value in passage.items() if key not in (qas, "id")}
    for where, question in _rows(passage.where, passage[qas], options):
        marked = {"answers": {"text": []}} if question.get("answers") == [] else {}
        yield where, shared | question | marked


def _plain_rows(value: Located, keys: dict[str, str], options: ReadOptions) -> Rows:
    parts = list(value.values())
    nested = [part for part in parts if isinstance(part, list | dict) and part]
    if not nested or not all(isinstance(value[key], list | dict) for key in _asked(keys, options)):
        yield value.where, value
    elif options.is_header(list(value)):
        yield from _by_column(value, options)
    elif len(nested) == len(parts) and all(_is_row(part, options) for part in parts):
        yield from ((row.where, row) for row in parts)  # keyed by id or by index
    else:
        lists = [key for key, part in value.items() if _holds_rows(part, options)]
        require(len(lists) < 2, f"{value.where} holds several sets: {lists}. Give each a file.")
        yield from _rows(value.where, value[lists[0]], options) if lists else [(value.where, value)]


def _asked(keys: dict[str, str], options: ReadOptions) -> list[str]:
    """The question's column, if there is one. The usual name is tried first, for speed."""
    if "question" in keys and options.question_column is None:
        return [keys["question"]]
    return [path[0] for path in options.find("question", keys.values())[:1]]


def _is_row(value: Any, options: ReadOptions) -> bool:
    return isinstance(value, dict) and bool(options.find("question", value))


def _holds_rows(value: Any, options: ReadOptions) -> bool:
    first = value[0] if isinstance(value, list) and value else None
    return _is_row(first, options) or (
        isinstance(first, dict) and bool({"paragraphs", "qas"} & set(map(plain_name, first)))
    )


def _by_column(table: Located, options: ReadOptions) -> Rows:
    """A table as {column: values}, which is how pandas writes JSON unless told otherwise."""
    columns = {
        name: {str(index): cell for index, cell in enumerate(cells)}
        if isinstance(cells, list)
        else cells
        for name, cells in table.items()
        if isinstance(cells, list | dict)
    }
    question, *steps = options.find("question", table)[0]
    answer = options.find("answer", table)[0][0]
    if steps or answer not in columns or columns[question].keys() != columns[answer].keys():
        yield table.where, table  # one row, whose question is nested
        return
    for index in columns[question]:
        row = {name: cells.get(index) for name, cells in columns.items()}
        yield f"{table.where}, row {index}", row
