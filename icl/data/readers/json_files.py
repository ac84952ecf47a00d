"""JSON and JSON Lines, in the layouts of SQuAD, MRQA, DROP, DPR and pandas."""

import json
import re
from collections import Counter
from collections.abc import Iterator
from itertools import chain, islice
from typing import Any

from icl.data.rows.chats import is_chat
from icl.data.rows.layout import columns_for, has_input
from icl.data.rows.limits import MAX_NESTING
from icl.data.rows.options import RawRows, ReadOptions
from icl.data.rows.values import Number, plain_name
from icl.errors import UserError, require

_NEXT_BRACKET = re.compile(r'(?:[^"{}\[\]]++|"(?:[^"\\]++|\\.)*+")*+([{}\[\]])', re.DOTALL)
_NEXT_VALUE = re.compile(r"[^\s\ufeff]")  # files joined end to end keep their byte-order marks
_FENCED = re.compile(r"```\w*+(.*)```\s*", re.DOTALL)  # as it is copied from a chat


class Located(dict[str, Any]):
    """A JSON object that knows where it begins."""

    __slots__ = ("where",)
    where: str


def json_rows(text: str, name: str, options: ReadOptions) -> RawRows:
    if fenced := _FENCED.fullmatch(text):
        text = fenced[1]
    values = json_values(text, name)
    first = list(islice(values, 2))
    # A document's row may hold only lists (its sentences and its summaries), and so look like a
    # table of columns. It is taken for one only where it is the whole file.
    if len(first) == 1 and isinstance(table := first[0][1], Located) and _columns(table, options):
        yield from _table_rows(table, options)
        return
    for where, value in chain(first, values):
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
        parse_int=Number,
        parse_float=Number,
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
            there = text[error.pos : error.pos + 20].partition("\n")[0]
            raise UserError(
                f"{name}, line {error.lineno}, column {error.colno} is not valid JSON: "
                f"{error.msg.removesuffix(' at')}{f' at {there!r}' if there else ''}. "
                "Look there and at the end of the line before."
            ) from None
        except RecursionError:
            raise _too_deep(where) from None
        yield where, value


def _is_short_line(text: str, start: int) -> bool:
    """Whether this is a row of JSON Lines with too few brackets to need a scan."""
    line = text[start : text.find("\n", start, start + 10_000) + 1 or start]
    opened = line.count("{") + line.count("[")
    return 0 < opened == line.count("}") + line.count("]") <= MAX_NESTING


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


def _rows(where: str, value: Any, options: ReadOptions) -> RawRows:
    """Unwrap whatever holds the questions."""
    if isinstance(value, list) and is_chat(value):
        yield where, {"messages": value}
    elif (
        options.columns
        and isinstance(value, list)
        and not isinstance(next(iter(value), []), list | dict)
    ):
        names = options.columns
        require(len(value) == len(names), f"{where} has {len(value)} values for dataset.columns.")
        yield where, dict(zip(names, value, strict=True))
    elif isinstance(value, list):
        for item in value:
            yield from _rows(where, item, options)
    elif not isinstance(value, Located):
        raise UserError(
            f'{where}: expected {{"question": …, "answer": …}}, not {value!r:.60}. If each row is '
            "a list, name its values, as in dataset.columns=[question,answer]."
        )
    elif isinstance(value.get(options.question_column or "question"), str):
        yield value.where, value
    else:
        yield from _unwrap(value, options)


def _unwrap(value: Located, options: ReadOptions) -> RawRows:
    if list(map(plain_name, value)) == ["header"]:  # MRQA's first line
        return
    if questions := _questions_key(value):
        yield from _under_passage(value, questions, options)
    elif value and all(map(_questions_key, value.values())):  # DROP keys its passages by name
        for passage in value.values():
            yield from _unwrap(passage, options)
    elif columns_for("question", value, options) and _columns(value, options):
        yield from _table_rows(value, options)
    elif value and all(_is_row(part, options) for part in value.values()):
        for key, row in value.items():
            yield row.where, row if columns_for("id", row, options) else row | {"id": key}
    elif inner := _inner_list(value, options):
        yield from _rows(value.where, value[inner], options)
    else:
        yield value.where, value


def _questions_key(value: Any) -> str | None:
    """The key under which a passage holds its questions."""
    keys = value if isinstance(value, dict) else ()
    return next((key for key in keys if plain_name(key) in ("qas", "qapairs")), None)


def _under_passage(passage: Located, qas: str, options: ReadOptions) -> RawRows:
    """SQuAD's, MRQA's and DROP's questions, each with the passage that they stand under."""
    shared = {key: value for key, value in passage.items() if key not in (qas, "id")}
    for where, question in _rows(passage.where, passage[qas], options):
        match question.get("answers"):
            case []:
                question["answers"] = {"text": []}  # unanswerable, as the hub spells it
            case [{"text": _} as first, *_]:
                first.setdefault("answer_start", None)  # SQuAD's layout, even without the places
        yield where, shared | question


def _table_rows(table: Located, options: ReadOptions) -> RawRows:
    columns = _columns(table, options)
    for index in next(iter(columns.values())):
        yield f"{table.where}, row {index}", {name: columns[name][index] for name in columns}


def _columns(table: Located, options: ReadOptions) -> dict[str, dict[Any, Any]]:
    """The cells of a table written as {column: values}, as pandas does; else nothing."""
    columns = {}
    for name, cells in table.items():
        if not isinstance(cells, list | dict) or is_chat(cells):
            return {}
        columns[name] = cells if isinstance(cells, dict) else dict(enumerate(cells))
    is_rectangle = len({tuple(cells) for cells in columns.values()}) == 1
    # Rows that are numbered are pandas' own, whatever their layout.
    is_numbered = all(isinstance(cells, dict) and "0" in cells for cells in table.values())
    is_table = has_input(table, options) and (is_numbered or columns_for("answer", table, options))
    return columns if is_rectangle and is_table else {}


def _inner_list(value: Located, options: ReadOptions) -> str | None:
    """The key of a wrapper's rows, such as SQuAD's `data` and `paragraphs`."""
    if columns_for("answer", value, options) or columns_for("choices", value, options):
        return None
    lists = [
        key
        for key, part in value.items()
        if isinstance(part, list) and all(isinstance(item, dict) for item in part)
        if not is_chat(part)
    ]
    sets = [key for key in lists if value[key] and _is_row(value[key][0], options)]
    require(len(sets) < 2, f"{value.where} holds several sets: {sets}. Give each its own file.")
    usual = [key for key in lists if plain_name(key) in ("data", "paragraphs")]
    return next(iter(sets or usual), None)


def _is_row(value: Any, options: ReadOptions) -> bool:
    return isinstance(value, dict) and has_input(value, options)
