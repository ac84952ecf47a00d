"""The other ways in which Hydra lets a setting be typed. Each becomes the plain one, or is refused.

tests/cli/test_hydra_forms.py lists them all.
"""

import json
import os
from collections.abc import Sequence
from functools import cache
from typing import Any

from hydra.core.override_parser.types import Override
from omegaconf import DictConfig, OmegaConf, read_write

from icl.cli.configuring.overrides import CONF, key_of, parse, quoted, without_keys
from icl.credentials import hidden_in
from icl.errors import require
from icl.storage.spec import GROUPS

HYDRAS_FOLDERS = ("hydra.run.dir", "hydra.sweep.dir")
_ALWAYS_CHOSEN = (*GROUPS, "k")
_INSTEAD_OF_DELETING = {
    "wandb": "wandb.mode=disabled",
    "report": "~report.KEY",
    "metrics": "~metrics.NAME",
    **{group: f"{group}=NAME" for group in GROUPS},
    "k": "k=0",
}


def as_typed(overrides: Sequence[str]) -> list[str]:
    """What a user has typed, in plain forms and with a placeholder for each key."""
    return [plain for text in without_keys(overrides) for plain in _plain_forms(text)]


def follow_hydras_folder(config: DictConfig, is_multirun: bool) -> list[str]:
    """`hydra.run.dir` and `hydra.sweep.dir` mean `output_dir`. Returns the override for the jobs.

    Where both are set, the one for this kind of run counts.
    """
    written: Any = OmegaConf.to_container(config)
    typed = set(map(key_of, [*config.hydra.overrides.task, *config.hydra.overrides.hydra]))
    kinds = ("sweep", "run") if is_multirun else ("run", "sweep")
    own = (kind for kind in kinds if "${output_dir}" not in str(written["hydra"][kind]["dir"]))
    if (kind := next(own, None)) is None:
        return []
    key, folder = f"hydra.{kind}.dir", str(config.hydra[kind].dir)
    if "output_dir" in typed:
        require(
            key not in typed or os.path.abspath(folder) == os.path.abspath(str(config.output_dir)),
            f"{key} and output_dir both say where the results go. Give only output_dir=FOLDER.",
        )
        return []
    if key not in typed and written["output_dir"] != _defaults()["output_dir"]:
        return []  # a YAML file gives each of the two its own place
    override = f"output_dir={quoted(folder)}"
    with read_write(config):
        config.output_dir = parse(override).value()
        config.hydra.run.dir = config.hydra.sweep.dir = "${output_dir}"
    return [override]


def _plain_forms(text: str) -> list[str]:
    text = "judge=none" if text == "judge=null" else text
    override = parse(text)
    key = override.key_or_group
    _require_usable(override)
    if key == "experiment" and (override.is_delete() or text.endswith("=null")):
        return []
    if override.is_delete() and key in _defaults():
        # Hydra would leave the job without the setting. Given a value, it checks that first.
        default = None if key == "cache_dir" else _defaults()[key]
        reset = f"{key}={json.dumps(default)}"
        return [reset] if override.value() is None else [text, f"++{reset}"]
    if _is_group(key) or key == "hydra/launcher":
        return [text.lstrip("+")]  # it is in the defaults list already
    return [text]


def _require_usable(override: Override) -> None:
    key, value = override.key_or_group, override.value()
    require(
        override.package is None or not _is_group(key),
        f"{key} has one place in the settings, so it takes no @. Write {key}=NAME.",
    )
    require(
        not (override.is_delete() and key in _INSTEAD_OF_DELETING),
        f"{key} cannot be deleted. Write {_INSTEAD_OF_DELETING.get(key)}.",
    )
    require(
        not (key in _ALWAYS_CHOSEN and isinstance(value, list)),
        f"{key} takes no list. For several, write -m {key}=A,B.",
    )
    require(
        not (key in GROUPS and isinstance(value, dict)),
        f"{key} needs the name of an option. For its settings, write {key}.KEY=VALUE.",
    )
    require(
        key != "hydra/sweeper" or value == "planning",
        "icl plans a grid itself, so leave hydra/sweeper out. For a search, see settle=MEASURE.",
    )
    require(
        not (override.is_hydra_override() and override.is_sweep_override()),
        f"Hydra's own settings cannot be swept. Give {key} one value.",
    )
    for name in map(str, value) if key == "hydra.job.env_copy" and isinstance(value, list) else ():
        require(name in os.environ, f"{key} names {name}, which is not set. Export it first.")
        require(
            hidden_in(os.environ[name]) == os.environ[name],
            f"Hydra would write the key {name} to a file. Leave {key} out: workers inherit it.",
        )


def _is_group(key: str) -> bool:
    return key.isidentifier() and key != "hydra" and (CONF / key).is_dir()


@cache
def _defaults() -> dict[str, Any]:
    written: Any = OmegaConf.to_container(OmegaConf.load(CONF / "config.yaml"))
    return {key: value for key, value in written.items() if key not in ("defaults", "hydra")}
