"""What icl's own configuration holds, which is public, and so nobody's private text."""

from collections.abc import Iterator, Mapping
from functools import cache
from pathlib import Path
from typing import Any

import yaml

_PACKAGE = Path(__file__).parent.parent
_CONF = _PACKAGE / "conf" if (_PACKAGE / "conf").is_dir() else _PACKAGE.parent / "conf"


@cache
def shipped_texts() -> frozenset[str]:
    """The options' names, and every key and value in their files."""
    return frozenset(texts_in([[path.stem, option] for path, option in _options().items()]))


@cache
def preset_names() -> frozenset[str]:
    """The hub's names for the datasets that have a preset."""
    datasets = (option for path, option in _options().items() if path.parent.name == "dataset")
    return frozenset(option["name"] for option in datasets if option.get("name"))


def shipped_settings(group: str) -> set[str]:
    """The names of the settings that a group's options have."""
    own = (option for path, option in _options().items() if path.parent.name == group)
    return {name for option in own for name in option.get(group, option) or ()}


def texts_in(value: Any, with_keys: bool = True) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, Mapping):
        yield from texts_in(list(value.items() if with_keys else value.values()), with_keys)
    elif isinstance(value, list | tuple):
        for part in value:
            yield from texts_in(part, with_keys)


@cache
def _options() -> dict[Path, Any]:
    loader = getattr(yaml, "CSafeLoader", yaml.SafeLoader)  # not every build has the quick one
    return {path: yaml.load(path.read_bytes(), loader) for path in _CONF.glob("*/*.yaml")}
