"""The options of a config group, as their YAML has them before any override."""

from functools import lru_cache
from pathlib import Path
from typing import Any

import hydra
from hydra.core.config_loader import ConfigLoader
from hydra.core.default_element import ConfigDefault, GroupDefault
from hydra.core.global_hydra import GlobalHydra
from omegaconf import DictConfig, OmegaConf

from icl.hashing import fingerprint
from icl.storage.spec import GROUPS

_DEEPEST = 8  # options that build on each other


def option(group: str, name: str) -> dict[str, Any]:
    return _load_option(group, name, _options_version(GlobalHydra.instance().config_loader()))


@lru_cache(maxsize=1)
def _options_version(loader: ConfigLoader) -> str:
    """A fingerprint of the options' YAML. Each command or `icl.run` call has a new loader."""
    folders = [Path(source.path) for source in loader.get_sources() if source.scheme() == "file"]
    groups = [folder / group for folder in folders for group in GROUPS]
    paths = sorted(path for group in groups for path in group.rglob("*.yaml") if path.is_file())
    sources = [source.full_path() for source in loader.get_sources()]
    return fingerprint(sources, [(str(path), path.read_bytes().hex()) for path in paths])


@lru_cache(maxsize=256)
def _load_option(group: str, name: str, version: str) -> dict[str, Any]:
    """It is kept until some YAML is edited."""
    layers = _layers(group, name, _DEEPEST)
    node: Any = OmegaConf.to_container(OmegaConf.merge(*layers)) if layers else None
    return _composed(group, name) if node is None else dict(node)


def _layers(group: str, name: str, depth: int) -> list[DictConfig] | None:
    """Its files in order, if it only builds on others of its group, as most options do.

    That spares a composition, which takes a tenth of a second.
    """
    loader: Any = GlobalHydra.instance().config_loader()
    file = loader.repository.load_config(f"{group}/{name}") if depth and "/" not in name else None
    if file is None or file.header["package"] or not isinstance(file.config, DictConfig):
        return None
    layers: list[DictConfig] = []
    for entry in file.defaults_list:
        if isinstance(entry, GroupDefault) and entry.override and entry.group != f"/{group}":
            continue  # it chooses another group's option
        if not isinstance(entry, ConfigDefault) or entry.package:
            return None
        more = [file.config] if entry.is_self() else _layers(group, str(entry.path), depth - 1)
        if more is None:
            return None
        layers += more
    return layers if any(each is file.config for each in layers) else [*layers, file.config]


def _composed(group: str, name: str) -> dict[str, Any]:
    # An option may override the groups that config.yaml lists before its own, so they must exist.
    before = ["+k='4'", "+prompt=default", "+task=short_answer"]
    count = {"prompt": 1, "task": 2, "dataset": 3}.get(group, 0)
    overrides = [*before[:count], f"+{group}={name}"]
    config: Any = OmegaConf.to_container(hydra.compose(overrides=overrides))
    return dict(config.get(group, {}))
