"""Run a grid from Python."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import hydra
from omegaconf import DictConfig

from icl import terminal
from icl.cli.grid import CONF, expand, is_swept, prepare
from icl.cli.mistakes import as_user_errors
from icl.cli.sweeper import import_from_config_dirs
from icl.cli.typed import to_settings
from icl.errors import UserError, require
from icl.sweep import run_sweep

if TYPE_CHECKING:
    from pandas import DataFrame


def run(
    *overrides: str, config_dir: str | Path | None = None, table: str = "summary"
) -> "DataFrame":
    """Run the grid that `icl -m` would, in this process, and return one of the study's tables.

    `table` is `summary` (a row per cell), `results` (per cell and seed) or `headlines`. A dry run
    returns an empty table. Raises `UserError` for a mistake, or if a cell did not finish.
    """
    from pandas import DataFrame

    tables = ("summary", "results", "headlines")
    require(table in tables, f"table must be one of {', '.join(tables)}.")
    require(
        not any(text.startswith("hydra/launcher") for text in overrides),
        "icl.run works in this process. For another launcher, use the command line.",
    )
    search = [] if config_dir is None else [f"hydra.searchpath=['{Path(config_dir).absolute()}']"]
    terminal.show_warnings(afresh=True)
    with as_user_errors(), hydra.initialize_config_dir(str(CONF), version_base="1.3"):
        base = _compose([*search, *(text for text in prepare(overrides) if not is_swept(text))])
        import_from_config_dirs(base.hydra)
        params: Any = base.hydra.sweeper.params or {}
        grid = expand(params, [f"study='{base.study}'", *overrides])
        configs = (_compose([*search, *job]) for job in grid)
        settings = [to_settings(config, config.hydra) for config in configs]
    outcome = run_sweep(settings, is_multirun=len(grid) > 1)
    if outcome.interrupted:
        raise KeyboardInterrupt
    if outcome.failures:
        raise UserError("\n".join(outcome.failures))
    return getattr(outcome.report, table) if outcome.report else DataFrame()


def _compose(overrides: list[str]) -> DictConfig:
    return hydra.compose("config", overrides, return_hydra_config=True)
