"""`model.extra`, sorted into what goes in a request's body, its headers and its query."""

import re
from collections.abc import Mapping
from typing import Any

from icl.backends.api.access import KEY_ADVICE
from icl.credentials import placeholders
from icl.errors import require

HEADERS, QUERY = "extra_headers", "extra_query"  # as the openai client names them
_NO_SECRET = "prompt_cache_key"


def parameters(extra: Mapping[str, Any]) -> dict[str, Any]:
    """What goes in the body."""
    return {name: value for name, value in extra.items() if name not in (HEADERS, QUERY)}


def named_values(extra: Mapping[str, Any], part: str) -> dict[str, str]:
    """The headers or the query. `check` refuses a part in another form."""
    given = extra.get(part)
    pairs = given.items() if isinstance(given, Mapping) else ()
    texts = ((name, str(v).lower() if isinstance(v, bool) else v) for name, v in pairs)
    return {str(name): str(value).strip() for name, value in texts if value is not None}


def check(extra: Mapping[str, Any]) -> None:
    """Called before anything is sent, and not sooner, so that a stored study can still be read."""
    for part in (HEADERS, QUERY):
        given = extra.get(part) or {}
        require(
            isinstance(given, Mapping)
            and not any(isinstance(value, Mapping | list) for value in given.values()),
            f"model.extra.{part} takes plain values by name: +model.extra.{part}.NAME=VALUE.",
        )
    headers = named_values(extra, HEADERS).items()
    require(
        all(re.fullmatch(r"[\w-]+\n[ -~]*", f"{name}\n{v}", re.ASCII) for name, v in headers),
        f"model.extra.{HEADERS} may hold only ASCII, with no line break, and no space in a name.",
    )
    for name, value in parameters(extra).items():
        require(
            name == _NO_SECRET or not placeholders(value, name),
            f"model.extra.{name} holds a key, which would be sent in the body of each request. "
            f"{KEY_ADVICE} For another header, use +model.extra.{HEADERS}.NAME=VALUE.",
        )
    nested = extra.get("extra_body") or {}
    names = sorted(map(str, nested)) if isinstance(nested, Mapping) else ["NAME"]
    for name in names:
        require(
            name == "google",  # Gemini reads a field that is itself called extra_body
            f"model.extra is the request's body already. Write +model.extra.{name} in place of "
            f"+model.extra.extra_body.{name}, which a server would ignore.",
        )
