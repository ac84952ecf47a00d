"""Single values of a row: their spelling, and the lists and dictionaries that a cell may spell."""

import ast
import datetime
import json
import re
import warnings
from collections.abc import Mapping
from functools import lru_cache
from itertools import accumulate
from typing import Any

from icl.data.rows.limits import MAX_NESTED_FIELD, MAX_NESTING
from icl.errors import UserError, require

_JSON = json.JSONEncoder(ensure_ascii=False)
_FLOAT = re.compile(r"-?\d{1,15}(\.\d+|(\.\d+)?[eE][-+]\d\d)")

_STRING = r"""'(?:[^'\\]++|\\.)*+'?|"(?:[^"\\]++|\\.)*+"?"""
_LOOKS_NESTED = re.compile(r"""[\[({]\s*(['"]|\{\s*['"]|np\.str_\().*[\])}]|\[\]""", re.DOTALL)
_ONE_PLAIN_STRING = re.compile(r"\['([^'\\]*)'\]")
# NumPy writes no commas, and Python would join the strings on either side into one.
_STRING_AND_GAP = re.compile(rf"""({_STRING})(\s+(?=['".]))?""", re.DOTALL)
_NUMBER = r"-?\d+(?:\.\d+)?"
_NUMBERS = re.compile(rf"\[\s*{_NUMBER}(?:(?:,\s*|\s+){_NUMBER})*\s*\]")


class Restyled(str):
    """A date or a styled number: Excel did not keep the text that was typed."""


class Merged(str):
    """The text of a cell that is merged with the one above it."""


class Number(str):
    """A number in JSON, in the file's own spelling."""


class Unusable(str):
    """A cell that is refused if its column is read."""

    fault: str


def unusable(text: str, fault: str) -> Unusable:
    cell = Unusable(text)
    cell.fault = fault
    return cell


def spelling(value: Any, role: str) -> str:
    if isinstance(value, str):
        return value
    if value is None or value != value:  # NaN is how pandas says "blank"
        return ""
    if isinstance(value, list | dict | tuple | bytes):
        raise UserError(
            f"the {role} is not text but {value!r:.80}. "
            f"Name the part that is, as in dataset.{role}_column=COLUMN.text or COLUMN.0."
        )
    if isinstance(value, datetime.datetime):
        return str(value).removesuffix(" 00:00:00")  # Arrow reads 2024-02-01 as a point in time
    if isinstance(value, float):
        return str(value).removesuffix(".0")  # pandas turns whole numbers beside a blank to floats
    return str(value).lower() if isinstance(value, bool) else str(value)


def field_text(value: Any) -> str | None:
    """A value as `Example.fields` holds it. None for one that is binary, or nested and large."""
    if not isinstance(value, list | dict | tuple | bytes):
        return spelling(value, "field").strip()
    try:
        text = _JSON.encode(value)
    except TypeError:  # it holds bytes, or something else that JSON cannot write
        return None
    return text if len(text) <= MAX_NESTED_FIELD else None


def as_json(value: Any) -> str:
    """A list or a dictionary as JSON, with the numbers that its file had."""
    if isinstance(value, dict):
        pairs = (f"{_JSON.encode(str(key))}: {as_json(part)}" for key, part in value.items())
        return "{" + ", ".join(pairs) + "}"
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(as_json, value))}]"
    if isinstance(value, Number):
        return value
    is_json = isinstance(value, str | int | float | None)
    return _JSON.encode(value if is_json else spelling(value, "variable"))


def loose(label: str) -> str:
    """A label as it is looked up: `TRUE` is `true`, and `1.0` and `1E+00` are `1`."""
    is_whole = _FLOAT.fullmatch(label) and float(label).is_integer()
    return str(int(float(label))) if is_whole else label.casefold()


@lru_cache(maxsize=4096)
def plain_name(name: str) -> str:
    """A column's name whatever its case, padding and separators: `Question ID` is `question_id`."""
    return re.sub(r"[\W_]+", "", name.casefold()) or name


def by_plain_name(value: Mapping[str, Any]) -> dict[str, Any]:
    return {plain_name(key): part for key, part in value.items()}


def step_into(value: Any, step: str) -> Any:
    """One step into a nested value: a key, a position, or a key of every item of a list."""
    if isinstance(value, list):
        if step.isdecimal():
            return value[int(step)] if int(step) < len(value) else None
        return value if step == "*" else [step_into(item, step) for item in value]
    if value is None:
        return None
    keys = list(value) if isinstance(value, dict) else []
    for key in keys:
        if plain_name(key) == plain_name(step):
            return value[key]
    raise UserError(f"there is no {step!r} in {value!r:.60}. Its keys are {keys}.")


def looks_nested(text: str) -> bool:
    return _LOOKS_NESTED.fullmatch(text) is not None


def parsed(value: Any) -> Any:
    """The value, or the list or dictionary that it spells."""
    return parse_cell(value) if isinstance(value, str) else value


def parse_cell(text: str, plural: bool = False) -> Any:
    """The list or dictionary that a cell spells, else the cell's text.

    `[1, 2]` could well be one answer, so it is a list only under a `plural` header.
    """
    if plural and _NUMBERS.fullmatch(text):
        return re.findall(_NUMBER, text)
    if not looks_nested(text):
        return text
    if found := _ONE_PLAIN_STRING.fullmatch(text):
        return [found[1]]
    unquoted = re.sub(_STRING, "", text, flags=re.DOTALL)
    depth = max(accumulate((char in "[({") - (char in "])}") for char in unquoted))
    require(depth <= MAX_NESTING, f"a cell is nested deeper than the limit of {MAX_NESTING}.")
    try:
        return json.loads(text, parse_int=str, parse_float=str)
    except ValueError:
        source = _STRING_AND_GAP.sub(lambda found: found[1] + ("," if found[2] else ""), text)
    try:
        with warnings.catch_warnings(action="ignore"):  # about stray backslashes
            value = _literal(ast.parse(source, mode="eval").body)
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        if text.startswith(("['", '["')) and text.endswith(("']", '"]')):
            raise UserError(f"{text!r:.80} is not a readable list. Mend its quotes.") from None
        return text
    return text if isinstance(value, str) else value


def _literal(node: ast.expr | None) -> Any:
    """Read an expression without running it."""
    match node:
        case ast.Constant(value=str() | None as value):
            return value
        case ast.Constant(value=int() | float()) | ast.UnaryOp():
            return ast.unparse(node)
        case ast.Name(id="nan"):
            return None
        case ast.List(elts=items) | ast.Tuple(elts=items):
            return [_literal(item) for item in items]
        case ast.Dict(keys=keys, values=values):
            pairs = zip(keys, values, strict=True)
            return {str(_literal(key)): _literal(value) for key, value in pairs}
        case ast.Call(func=ast.Name(id="array") | ast.Attribute(attr="str_"), args=[first]):
            return _literal(first)
    raise ValueError("not a literal")
