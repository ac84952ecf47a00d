"""Keeping keys out of files: wherever a setting is stored or shown, a placeholder stands for one.

A placeholder holds a short hash of its key. So settings that differ in a key still differ, and a
worker or a later command finds the key again among the environment's variables.
"""

import os
import re
from collections.abc import Iterable, Iterator, Mapping
from itertools import pairwise
from typing import Any, TypeVar

from icl.errors import UserError
from icl.hashing import fingerprint

Value = TypeVar("Value")

_PLACEHOLDER = re.compile(r"hidden-key-[0-9a-f]{8}")
_SHORTEST = 7  # below this a key is itself a placeholder, such as vLLM's "EMPTY"
# These groups hold the user's own words, such as a label `password_reset`, and take no key.
_PLAIN_GROUPS = ("dataset", "prompt", "data_dir", "output_dir", "cache_dir", "study")

_SURELY_A_KEY = re.compile(
    r"(api|access|auth|secret|private|subscription|bearer|hf|session).?(key|token)s?$"
    r"|(authorization|secret|passw(or)?d|cookie|credentials?)$",
    re.IGNORECASE,
)
# Under these names a value may also be a word, as in `pad_token` or `sort_key`.
_PERHAPS_A_KEY = re.compile(r"(key|token|auth|sig|signature)s?$|(headers?|query)\.", re.IGNORECASE)
_KEY_VARIABLE = re.compile(r"(^|_)(key|token|auth)$", re.IGNORECASE)
_OWN_VARIABLE = re.compile(r"ICL_[0-9A-F]{8}_KEY")
_WORD = re.compile(r"[A-Za-z][a-z]{0,15}(_[a-z]{1,15})*|[A-Z]{1,16}")
# It has a digit or mixed case, and is not the name of a variable, such as MY_KEY_2.
_NOT_A_WORD = re.compile(r"(?![A-Z\d]+(_[A-Z\d]+)+$)(?=.*(\d|[a-z][A-Z]|[^\W_]{20}))\S{7,}")
# A date marks a version, as in `2024-08-01-preview`.
_RANDOM = re.compile(
    r"(?!.*\d{4}-\d\d-\d\d)(?=[^\s]*\d)(?=[^\s]*[A-Za-z])[\w.~+/=:-]{12,}|[\w-]{32,}"
)
_KNOWN_KEY = re.compile(r"\b(?:sk-[\w-]{8,}|hf_[A-Za-z\d]{20,}|gsk_\w{20,}|AIza[\w-]{20,})")
_SCHEME = re.compile(r"\A(?:Bearer|Basic|Token|Api-?Key) +", re.IGNORECASE)
_URL = re.compile(r"https?://(?:([^\s/@]+)@)?[^\s/?'\"]+([^\s?'\",]*)(?:\?([^\s'\",]*))?")
_KEY_IN_A_PATH = re.compile(r"(?=.*(\d|[A-Z]))[^/]{12,}|[^/]{24,}|.*(key|token|secret).{4,}")
_BEFORE_A_NAME = {"deployments", "models", "endpoints", "serving-endpoints", "locations"}
_INTERPOLATION = re.compile(r"\$\{[^{}]*\}")


def hidden(value: Value, name: str = "") -> Value:
    """The value with a placeholder for each key in it, at any depth. `name` is its dotted key.

    The keys go into this process's environment, where `revealed` finds them, also in a worker.
    """
    return _replaced(value, placeholders(value, name), name)  # type: ignore[no-any-return]


def hidden_in(text: str) -> str:
    """A message, less the keys that the settings or the environment are known to hold."""
    return str(_replaced(text, {key: _placeholder(key) for key in _keys_of_environment()}, ""))


def hidden_in_source(source: str, named: Iterable[tuple[str, str]]) -> str:
    """A user's file, less its keys. `named` has its texts, each with the name that it is given.

    Here a word stays even under a key's name, since replacing it would change what the code does.
    """
    for name, text in named:
        bare = _SCHEME.sub("", text.strip())
        if _is_key(name, bare) and _NOT_A_WORD.fullmatch(bare):
            source = source.replace(bare, _placeholder(bare))
    return hidden(source)


def placeholders(value: Any, name: str = "") -> dict[str, str]:
    """The keys in a value, each with its placeholder."""
    known, found = list(_keys_of_environment()), {}
    for path, text in _texts(value, name):
        for key in (*_keys_in(text, path), *(key for key in known if key in text)):
            if len(key) >= _SHORTEST and not _PLACEHOLDER.search(key):
                found[key] = _placeholder(key)
                os.environ[f"ICL_{found[key].removeprefix('hidden-key-').upper()}_KEY"] = key
    return found


def revealed(value: Value) -> Value:
    """The value with its keys back in place. Raises `UserError` if one is not at hand."""
    wanted = {each: path for path, text in _texts(value, "") for each in _PLACEHOLDER.findall(text)}
    at_hand = {_placeholder(key.strip()): key.strip() for key in os.environ.values() if wanted}
    for path in (path for each, path in wanted.items() if each not in at_hand):
        raise UserError(
            f"{path} held a key, and keys are never stored. Give that setting again, or export "
            "the key in an environment variable of any name."
        )
    return _replaced(value, {each: at_hand[each] for each in wanted}, "")  # type: ignore[no-any-return]


def holds_placeholder(value: Any) -> bool:
    return any(_PLACEHOLDER.search(text) for _, text in _texts(value, ""))


def _placeholder(key: str) -> str:
    return f"hidden-key-{fingerprint(key)[:8]}"


def _keys_in(text: str, path: str) -> Iterator[str]:
    text = _INTERPOLATION.sub(" ", text).strip()  # ${oc.env:MY_KEY} only says where a key is
    yield from _KNOWN_KEY.findall(text)
    addresses = _URL.findall(text)
    for user, place, query in addresses:
        steps = place.split("/")
        yield user
        yield from (pair.partition("=")[2] for pair in query.split("&") if _is_key_pair(pair))
        for before, step in pairwise(steps):
            if before not in _BEFORE_A_NAME and _KEY_IN_A_PATH.fullmatch(step):
                yield step
    bare = _SCHEME.sub("", text)
    is_one_word = bare != text and " " not in bare
    if not addresses and (_is_key(path, bare) or (is_one_word and _RANDOM.fullmatch(bare))):
        yield bare


def _is_key_pair(pair: str) -> bool:
    name, _, text = pair.partition("=")
    return _is_key(f"query.{name}", text)


def _is_key(name: str, text: str) -> bool:
    return bool(
        _SURELY_A_KEY.search(name) or (_PERHAPS_A_KEY.search(name) and _RANDOM.fullmatch(text))
    )


def _is_key_of_digits(value: object, path: str) -> bool:
    """Hydra and YAML read such a key as a number."""
    if type(value) is not int:
        return False
    is_long = len(str(value)) >= _SHORTEST
    return bool(_SURELY_A_KEY.search(path)) or (is_long and str(value) in _keys_of_environment())


def _keys_of_environment() -> Iterator[str]:
    for name in os.environ:
        text = os.environ.get(name, "").strip()
        # `SORT_KEY=completions` and `BASIC_AUTH=disabled` are settings, whose words must stay.
        may_be_one = _KEY_VARIABLE.search(name) and not _WORD.fullmatch(text)
        is_one = may_be_one or _SURELY_A_KEY.search(name) or _OWN_VARIABLE.fullmatch(name)
        if is_one and len(text) >= _SHORTEST and not os.path.isabs(text):
            yield text


def _texts(value: Any, path: str) -> Iterator[tuple[str, str]]:
    if path.partition(".")[0] in _PLAIN_GROUPS:
        return
    if isinstance(value, str):
        yield path, value
    elif _is_key_of_digits(value, path):
        yield path, str(value)
    elif isinstance(value, Mapping):
        for name, part in value.items():
            yield from _texts(part, f"{path}.{name}".lstrip("."))
    elif isinstance(value, list | tuple):
        for part in value:
            yield from _texts(part, path)


def _replaced(value: Any, new: Mapping[str, str], path: str) -> Any:
    if not new or path.partition(".")[0] in _PLAIN_GROUPS:
        return value
    if isinstance(value, str):
        for old in sorted(new, key=lambda old: -len(old)):  # one key may hold another
            value = value.replace(old, new[old])
    elif _is_key_of_digits(value, path):
        return new.get(str(value), value)
    elif isinstance(value, Mapping):
        return {k: _replaced(v, new, f"{path}.{k}".lstrip(".")) for k, v in value.items()}
    elif isinstance(value, list | tuple):
        return type(value)(_replaced(part, new, path) for part in value)
    return value
