"""One field of a reply in JSON.

A program that reads such replies would fail on JSON in the midst of prose, so that is no JSON here
either, unless a fence sets it off. Otherwise a rule that keeps the prose away would look useless.
"""

import json
import re
from typing import Any

from icl.data.rows.values import Number, as_json
from icl.tasks.replies.extraction import without_reasoning

_FENCE = re.compile(r"```(?:json[5c]?)?\s*(?=[{\[])", re.IGNORECASE)
# 1.50 stays 1.50.
_AS_WRITTEN = json.JSONDecoder(parse_float=Number, parse_int=Number, strict=False)


def json_in(text: str, is_chat: bool) -> Any:
    """The reply's object or list; None if it has none. A base model may run on after it."""
    text = without_reasoning(text) if is_chat else text.lstrip()
    fence = None if text.startswith(("{", "[")) else _FENCE.search(text)
    try:
        value, end = _AS_WRITTEN.raw_decode(text, fence.end() if fence else 0)
    except (ValueError, RecursionError):
        return None
    rest = text[end:].strip()
    is_alone = not (rest and is_chat) or (fence and rest.startswith("```"))
    return value if is_alone and isinstance(value, dict | list) else None


def has_begun(text: str) -> bool:
    return text.lstrip().startswith(("{", "[", "```"))


def field_of(value: Any, path: str) -> str | None:
    """As text; None if it is not there. A key that holds a dot goes before a deeper one."""
    if isinstance(value, list):
        value = {str(place): each for place, each in enumerate(value)}
    if not isinstance(value, dict):
        return None
    if path in value:
        return _as_text(value[path])
    deeper = (key for key in value if path.startswith(f"{key}."))
    found = (field_of(value[key], path[len(key) + 1 :]) for key in deeper)
    return next((each for each in found if each is not None), None)


def _as_text(value: Any) -> str:
    if isinstance(value, list) and all(isinstance(each, str) for each in value):
        return ", ".join(value)
    if value is None or isinstance(value, str):
        return (value or "").strip()
    return as_json(value)
