"""Lists and dictionaries as pandas writes them into a cell of a table."""

import ast
import json
import re
import warnings
from itertools import accumulate
from typing import Any

from icl.data.limits import MAX_NESTING
from icl.errors import UserError, require

_STRING = r"""'(?:[^'\\]++|\\.)*+'?|"(?:[^"\\]++|\\.)*+"?"""
_LOOKS_NESTED = re.compile(r"""[\[({]\s*(['"]|\{\s*['"]|np\.str_\().*[\])}]|\[\]""", re.DOTALL)
_ONE_PLAIN_STRING = re.compile(r"\['([^'\\]*)'\]")
# NumPy writes no commas, and Python would join the strings on either side into one.
_STRING_AND_GAP = re.compile(rf"""({_STRING})(\s+(?=['".]))?""", re.DOTALL)
_NUMBER = r"-?\d+(?:\.\d+)?"
_NUMBERS = re.compile(rf"\[\s*{_NUMBER}(?:(?:,\s*|\s+){_NUMBER})*\s*\]")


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
