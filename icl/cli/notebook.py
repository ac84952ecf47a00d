"""Run a grid from Python."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import hydra
from hydra.core.config_search_path import SearchPathQuery
from hydra.core.global_hydra import GlobalHydra
from omegaconf import DictConfig

from icl.cli.grid import CONF, expand, is_swept, prepare
from icl.cli.mistakes import as_user_errors
from icl.cli.sweeper import import_from_config_dirs
from icl.cli.typed import study_name, to_settings
from icl.errors import UserError, require
from icl.sweep import terminal
from icl.sweep.run import run_sweep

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
    require(Path(config_dir or ".").is_dir(), f"config_dir={config_dir} is not a folder.")
    terminal.show_warnings(afresh=True)
    with as_user_errors(), hydra.initialize_config_dir(str(CONF), version_base="1.3"):
        if config_dir is not None:
            loader: Any = GlobalHydra.instance().config_loader()
            path, folder = loader.get_search_path(), f"file://{Path(config_dir).absolute()}"
            path.prepend("command-line", folder, SearchPathQuery(provider="schema"))
            loader.repository.initialize_sources(path)
        base = _compose([text for text in prepare(overrides) if not is_swept(text)])
        import_from_config_dirs(base.hydra)
        params: Any = base.hydra.sweeper.params or {}
        # Each job is composed anew, and would read the clock anew for an unnamed study.
        grid = expand(params, [f"study='{study_name(base)}'", *overrides])
        settings = [to_settings(config, config.hydra) for config in map(_compose, grid)]
    outcome = run_sweep(settings, is_multirun=len(grid) > 1)
    if outcome.interrupted:
        raise KeyboardInterrupt
    if outcome.failures:
        raise UserError("\n".join(outcome.failures))
    return getattr(outcome.report, table) if outcome.report else DataFrame()


def _compose(overrides: list[str]) -> DictConfig:
    return hydra.compose("config", overrides, return_hydra_config=True)
