"""Hydra's override grammar: reading it, writing it, and expanding it into a grid's jobs."""

import re
from collections.abc import Mapping, Sequence
from functools import lru_cache
from itertools import islice, product
from math import prod
from pathlib import Path
from typing import Any

from hydra.core.config_store import ConfigStore
from hydra.core.global_hydra import GlobalHydra
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Override, Quote, QuotedString
from hydra.errors import HydraException
from omegaconf import DictConfig, OmegaConf, flag_override

from icl.cells.settings import MOST_DEMONSTRATIONS
from icl.credentials import hidden, placeholders
from icl.errors import UserError, require
from icl.storage.spec import GROUPS

MOST_JOBS = 10_000
_PACKAGE = Path(__file__).parents[2]
CONF = _PACKAGE / "conf" if (_PACKAGE / "conf").is_dir() else _PACKAGE.parent / "conf"


def prepare(overrides: Sequence[str]) -> list[str]:
    """The overrides as Hydra needs them: it takes only strings as a group's options."""
    prepared, parsed = [], [parse(text) for text in overrides]
    is_grid = any(o.is_sweep_override() or o.key_or_group == "experiment" for o in parsed)
    for text, override in zip(overrides, parsed, strict=True):
        group, dot, _ = text.partition("=")[0].partition(".")
        if dot and group in GROUPS and is_grid:
            # Hydra tries it on the default option first. Each job's own check refuses a wrong key.
            text = f"++{text}"
        elif group in (*GROUPS, "experiment") and not dot and not override.is_sweep_override():
            value = override.value()
            require(isinstance(value, str), f"{group} needs the name of an option, not '{text}'.")
        if override.key_or_group == "k" and not override.is_delete():
            text = "k=" + ",".join(f"'{_register_k(value)}'" for value in _values(override))
        elif override.key_or_group == "experiment" and override.is_sweep_override():
            raise UserError(
                "An experiment is a whole grid, so only one runs at a time. "
                "Run them one after the other, with the same study=NAME."
            )
        prepared.append(text)
    return prepared


def expand(params: Mapping[str, object], overrides: Sequence[str]) -> list[list[str]]:
    """Each job's overrides. Those given replace the experiment's `params` of the same key."""
    axes: dict[str, list[str]] = {}
    for text in prepare([*(f"{key}={value}" for key, value in params.items()), *overrides]):
        override = parse(text)
        key, is_swept = override.get_key_element(), override.is_sweep_override()
        axes[key.lstrip("+")] = [f"{key}={v}" for v in _values(override)] if is_swept else [text]
    size = prod(map(len, axes.values()))
    require(size <= MOST_JOBS, f"The grid has {size:,} jobs; the limit is {MOST_JOBS:,}. Split it.")
    return [list(job) for job in product(*axes.values())]


def is_swept(override: str) -> bool:
    return parse(override).is_sweep_override()


def key_of(override: str) -> str:
    return override.partition("=")[0].lstrip("+~")


def merged(overrides: Sequence[str], later: Sequence[str]) -> list[str]:
    """The later ones replace those of the same key. A new launcher drops the old one's settings."""
    keys = set(map(key_of, later))
    dropped = ("hydra.launcher", "_launcher") if "hydra/launcher" in keys else ()
    kept = (t for t in overrides if key_of(t) not in keys and not key_of(t).startswith(dropped))
    return [*kept, *later]


def quoted(text: object) -> str:
    """Text as an override's value, where a quote or a `${` in it stays text."""
    escaped = re.sub(r"(\\*)\$\{", r"\1\1\\${", str(text))
    return QuotedString(escaped, Quote.single).with_quotes()


@lru_cache(maxsize=4096)  # Hydra's parser is slow, and the jobs of a grid share their overrides
def parse(text: str) -> Override:
    try:
        return OverridesParser.create().parse_override(text)
    except HydraException as error:
        key, equals, value = text.partition("=")
        require(bool(equals), f"'{text}' is not an override. Write key=value, without spaces.")
        if "://" in value:
            value = "..."  # an address may hold credentials
        raise UserError(
            f"Hydra cannot read the value of {key}. Put text with spaces, brackets, commas or "
            f"accents in two pairs of quotes: \"{key}='{value}'\""
        ) from error


def _values(override: Override) -> list[str]:
    if not override.is_sweep_override():
        return [override.get_value_element_as_str()]
    key = override.key_or_group
    require(override.is_discrete_sweep(), f"{key} needs a list or a range(), not an interval.")
    if override.is_choice_sweep() or override.is_range_sweep():
        values = list(islice(override.sweep_string_iterator(), MOST_JOBS + 1))
    else:
        override.config_loader = GlobalHydra.instance().config_loader()
        values = [name for name in override.sweep_string_iterator() if not name.startswith("_")]
    require(bool(values), f"The sweep over {key} has no values.")
    require(len(values) <= MOST_JOBS, f"{key} has over {MOST_JOBS:,} values, a grid's limit.")
    return values


def _register_k(value: str) -> int:
    digits = value.strip("'\"")
    require(
        digits.isdecimal() and int(digits) <= MOST_DEMONSTRATIONS,
        f"k must be a whole number from 0 to {MOST_DEMONSTRATIONS}, not {value}. "
        "For several, write -m k=1,2,4.",
    )
    k = int(digits)
    if not (CONF / "k" / f"{k}.yaml").exists():
        ConfigStore.instance().store(group="k", name=str(k), node={"k": k}, package="_global_")
    return k


def without_keys(overrides: Sequence[str]) -> list[str]:
    """A placeholder takes each key's place before Hydra writes its copy of the overrides."""
    return list(map(_without_keys, overrides))


def hide_keys(config: DictConfig) -> None:
    """The same for the keys that a YAML file spells out."""
    written: Any = OmegaConf.to_container(config)
    if "hydra" in written:
        written["hydra"] = {"sweeper": {"params": written["hydra"]["sweeper"].get("params")}}
    if (clean := hidden(written)) != written:
        with flag_override(config, "readonly", False):
            config.merge_with(clean)


def _without_keys(text: str) -> str:
    override, key = parse(text), key_of(text)
    value: Any = override.value()
    if override.is_sweep_override():
        value = list(override.sweep_iterator()) if override.is_choice_sweep() else None
        value = [getattr(each, "text", each) for each in value or ()]
    found = placeholders(value, key)
    require(
        not (found and key.startswith("hydra")),
        f"{key} holds a key, and Hydra would write it to a file. Export it: workers inherit it.",
    )
    for secret in sorted(found, key=lambda secret: -len(secret)):
        text = text.replace(secret, found[secret])
    return text
