"""From each job's overrides to its settings, with few of Hydra's slow compositions."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import hydra
from hydra.core.config_search_path import SearchPathQuery
from hydra.core.global_hydra import GlobalHydra
from hydra.core.override_parser.types import OverrideType
from omegaconf import DictConfig, OmegaConf

from icl.cli.grid import CONF, GROUPS, key_of, parse
from icl.cli.mistakes import as_user_errors
from icl.cli.typed import to_settings
from icl.cli.user_modules import importing_from
from icl.sweep import terminal
from icl.sweep.settings import JobSettings

_PLAIN_KEYS = {"k", "seeds", "limit", "questions_per_seed"}


@contextmanager
def hydra_session(config_dirs: Sequence[Path]) -> Iterator[None]:
    """Hydra as the command line sets it up, for grids that are run from Python."""
    with (
        as_user_errors(),
        importing_from([*config_dirs, Path.cwd()]),
        hydra.initialize_config_dir(str(CONF), version_base="1.3", job_name="icl"),
    ):
        loader: Any = GlobalHydra.instance().config_loader()
        path = loader.get_search_path()
        for folder in config_dirs:
            source = f"file://{folder.absolute()}"
            path.prepend("command-line", source, SearchPathQuery(provider="schema"))
        loader.repository.initialize_sources(path)
        yield


def compose(overrides: list[str]) -> DictConfig:
    return hydra.compose("config", overrides, return_hydra_config=True)


@dataclass
class Composer:
    """Jobs that choose the same options share one composition, into which their values are put."""

    compose: Callable[[list[str]], DictConfig]
    _composed: dict[tuple[str, ...], DictConfig] = field(default_factory=dict)

    def settings_of(self, grid: Sequence[Sequence[str]]) -> list[JobSettings]:
        return [self.settings(overrides) for overrides in terminal.counting(grid, "Checking")]

    def settings(self, overrides: Sequence[str]) -> JobSettings:
        config = self.config(overrides)
        return to_settings(config, config.hydra)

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
