"""From each job's overrides to its spec, with few of Hydra's slow compositions."""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import hydra
from hydra.core.config_search_path import SearchPathQuery
from hydra.core.global_hydra import GlobalHydra
from hydra.core.override_parser.types import OverrideType
from omegaconf import DictConfig, OmegaConf

from icl.cli.configuring.launching import launching_overrides, needs_hydra
from icl.cli.configuring.overrides import CONF, hide_keys, is_swept, key_of, parse, prepare
from icl.cli.configuring.resolving import to_spec
from icl.cli.configuring.user_modules import config_dirs
from icl.cli.mistakes import as_user_errors
from icl.storage.manifest import Grid, Invocation
from icl.storage.spec import GROUPS, CellSpec
from icl.sweep import terminal
from icl.tracking.shipped import texts_in

_PLAIN_KEYS = {"k", "seeds", "limit", "questions_per_seed"}


@contextmanager
def hydra_session(config_dirs: Sequence[Path]) -> Iterator[None]:
    """Hydra as the command line sets it up, for grids that are run from Python."""
    with as_user_errors(), hydra.initialize_config_dir(str(CONF), "icl", version_base="1.3"):
        search_also(f"file://{folder.absolute()}" for folder in config_dirs if folder.is_dir())
        yield


def search_also(sources: Iterable[str]) -> None:
    """From now on in every composition. Hydra heeds `hydra.searchpath` only where it is given."""
    loader: Any = GlobalHydra.instance().config_loader()
    path = loader.get_search_path()
    for source in sources:
        path.prepend("command-line", source, SearchPathQuery(provider="schema"))
    loader.repository.initialize_sources(path)


def compose(overrides: list[str]) -> DictConfig:
    return hydra.compose("config", overrides, return_hydra_config=True)


def compose_base(overrides: Sequence[str]) -> DictConfig:
    """What all jobs of a grid share, for Hydra's own settings."""
    base = compose([text for text in prepare(overrides) if not is_swept(text)])
    hide_keys(base)
    return base


def new_grid(specs: list[CellSpec], typed: Sequence[str], hydra_config: DictConfig) -> Grid:
    """With what it takes to find its files again, from elsewhere and after a move."""
    here = Path.cwd()
    folders = [
        str(folder.relative_to(here) if folder.is_relative_to(here) else folder)
        for folder in config_dirs(hydra_config)
    ]
    texts = {
        text for spec in specs for group in GROUPS for text in texts_in(spec.config[group], False)
    }
    # A `_target_` may name a module in the working folder.
    texts |= {text.partition(".")[0] + ".py" for text in texts}
    invocation = Invocation(
        overrides=list(typed),
        config_dirs=folders,
        working_dir=str(here),
        relative_paths=sorted(filter(is_relative_path, {*folders, *texts})),
        launching=launching_overrides(typed) if needs_hydra(hydra_config) else [],
    )
    study, output_dir = str(specs[0].config["study"]), str(specs[0].output_dir)
    return Grid(study=study, asked_at=0, invocation=invocation, output_dir=output_dir, specs=specs)


def is_relative_path(text: str) -> bool:
    return bool(text) and not os.path.isabs(text) and os.path.exists(text)


@dataclass
class Composer:
    """Jobs that choose the same options share one composition, into which their values are put."""

    compose: Callable[[list[str]], DictConfig] = compose
    prompt_texts: dict[str, str] = field(default_factory=dict)  # by path; each is read once
    _composed: dict[tuple[str, ...], DictConfig] = field(default_factory=dict)

    def specs(self, grid: Sequence[Sequence[str]]) -> list[CellSpec]:
        return [self.spec(overrides) for overrides in terminal.counting(grid, "Checking")]

    def spec(self, overrides: Sequence[str]) -> CellSpec:
        config = self.config(overrides)
        return to_spec(config, config.hydra, self.prompt_texts)

    def config(self, overrides: Sequence[str]) -> DictConfig:
        """It is valid until the next call."""
        values = {key_of(text): parse(text).value() for text in overrides if _is_plain(text)}
        shape = tuple(text.partition("=")[0] if _is_plain(text) else text for text in overrides)
        if shape not in self._composed:
            self._composed[shape] = self.compose(list(overrides))
            return self._composed[shape]
        config = self._composed[shape]
        for key, value in values.items():
            OmegaConf.update(config, key, int(str(value)) if key == "k" else value, merge=False)
        config.hydra.overrides.task = [t for t in overrides if not key_of(t).startswith("hydra")]
        return config


def _is_plain(text: str) -> bool:
    """Whether an override only sets one value, and so cannot change what is composed."""
    override, key = parse(text), key_of(text)
    group, dot, _ = key.partition(".")
    is_value = key in _PLAIN_KEYS or (bool(dot) and group in GROUPS and "@" not in key)
    return (
        is_value
        and override.type is not OverrideType.DEL
        and not isinstance(override.value(), dict)
    )
