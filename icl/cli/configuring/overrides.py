"""Hydra's override grammar: reading it, writing it, and expanding it into a grid's jobs."""

import logging
import re
from collections.abc import Mapping, Sequence
from functools import lru_cache
from itertools import islice, product
from math import prod
from pathlib import Path
from typing import Any, cast

from hydra.core.config_store import ConfigStore
from hydra.core.global_hydra import GlobalHydra
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Glob, Override, Quote, QuotedString, ValueType
from hydra.errors import HydraException
from omegaconf import DictConfig, OmegaConf, flag_override

from icl.cells.settings import MOST_DEMONSTRATIONS
from icl.credentials import hidden, placeholders
from icl.errors import UserError, require
from icl.storage.spec import GROUPS

log = logging.getLogger(__name__)

MOST_JOBS = 10_000
# These options are blanks to fill in, so a glob takes one only if its setting is given.
_BLANKS = {"model=hf": "model.name", "dataset=file": "dataset.eval", "dataset=hub": "dataset.name"}
_BLANKS |= {"selection=fixed": "selection.ids", "prompt=file": "prompt.path"}
_BLANKS |= {"judge=hf": "judge.name"}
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
        elif dot and group.removeprefix("~") in GROUPS and is_grid:
            prepared.append(
                f"++{key_of(text)}={text.partition('=')[2] or 0}"
            )  # for the same reason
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
    prepared = prepare([*(f"{key}={value}" for key, value in params.items()), *overrides])
    for text in prepared:
        override = parse(text)
        key, is_swept = override.get_key_element(), override.is_sweep_override()
        axis = [f"{key}={value}" for value in _values(override)] if is_swept else [text]
        axes[key_of(text)] = _without_blanks(axis, prepared) if _is_glob(override) else axis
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
        if reason := re.search(r"while evaluating '[^(]*\(.*': (.*)", str(error)):
            raise UserError(f"Hydra cannot work out the value of {key}: {reason[1]}.") from error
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
    require(
        override.is_discrete_sweep(),
        f"A grid takes no interval(). Write {key}=A,B or {key}=range(A,B,STEP).",
    )
    if _is_glob(override):
        values = _globbed(override)
    else:
        values = list(islice(override.sweep_string_iterator(), MOST_JOBS + 1))
    require(bool(values), f"The sweep over {key} has no values.")
    require(len(values) <= MOST_JOBS, f"{key} has over {MOST_JOBS:,} values, a grid's limit.")
    return values


def _is_glob(override: Override) -> bool:
    return override.value_type is ValueType.GLOB_CHOICE_SWEEP


def _globbed(override: Override) -> list[str]:
    group, glob = override.key_or_group, cast(Glob, override.value())
    if group == "k":  # it is expanded before Hydra starts
        options = sorted((path.stem for path in (CONF / "k").glob("*.yaml")), key=int)
    else:
        listed = GlobalHydra.instance().config_loader().get_group_options(group)
        options = [name for name in listed if not name.startswith("_")]
    require(
        bool(options), f"glob() picks a group's options, and {group} is none. Write {group}=A,B."
    )
    names = glob.filter(options)
    require(bool(names), f"The glob fits no {group}. Available: {', '.join(options)}.")
    return names


def _without_blanks(axis: list[str], overrides: Sequence[str]) -> list[str]:
    given = set(map(key_of, overrides))
    blanks = [option for option in axis if option in _BLANKS and _BLANKS[option] not in given]
    if blanks == axis:
        return axis  # the job's own check names the setting
    for option in blanks:
        log.warning("The glob leaves out %s, which needs %s.", option, _BLANKS[option])
    return [option for option in axis if option not in blanks]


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
        is_listed = override.is_choice_sweep() and not _is_glob(override)
        value = list(override.sweep_iterator()) if is_listed else []
        value = [getattr(each, "text", each) for each in value]
    found = placeholders(value, key)
    require(
        not (found and key.startswith("hydra")),
        f"{key} holds a key, and Hydra would write it to a file. Export it: workers inherit it.",
    )
    for secret in sorted(found, key=lambda secret: -len(secret)):
        text = text.replace(secret, found[secret])
    return text
