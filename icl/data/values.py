"""Single values of a row: how they are spelled, and how to reach into nested ones."""

import datetime
import re
from collections.abc import Mapping
from typing import Any

from icl.data.columns import plain_name
from icl.errors import UserError

_FLOAT = re.compile(r"-?\d{1,15}(\.\d+|(\.\d+)?[eE][-+]\d\d)")


class Restyled(str):
    """A date or a styled number: Excel did not keep the text that was typed."""


class Merged(str):
    """The text of a cell that is merged with the one above it."""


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


def loose(label: str) -> str:
    """A label as it is looked up: `TRUE` is `true`, and `1.0` and `1E+00` are `1`."""
    is_whole = _FLOAT.fullmatch(label) and float(label).is_integer()
    return str(int(float(label))) if is_whole else label.casefold()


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
