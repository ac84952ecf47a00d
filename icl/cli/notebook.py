"""Run a grid from Python."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

from icl.cli.configuring.composing import (
    Composer,
    compose_base,
    hydra_session,
    new_grid,
    search_also,
)
from icl.cli.configuring.forms import as_typed, follow_hydras_folder
from icl.cli.configuring.overrides import expand, quoted
from icl.cli.configuring.resolving import study_name
from icl.cli.configuring.user_modules import config_dirs, importing_from
from icl.errors import UserError, require
from icl.sweep import terminal
from icl.sweep.ctrl_c import heeding_ctrl_c
from icl.sweep.finish import describe_failures
from icl.sweep.run import Sweep, run_sweep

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
    overrides = tuple(as_typed(overrides))
    require(
        not any(text.startswith("hydra/launcher") for text in overrides),
        "icl.run works in this process. For another launcher, use the command line.",
    )
    require(Path(config_dir or ".").is_dir(), f"config_dir={config_dir} is not a folder.")
    terminal.show_warnings(afresh=True)
    folders = [] if config_dir is None else [Path(config_dir)]
    with heeding_ctrl_c(), hydra_session(folders), importing_from([*folders, Path.cwd()]):
        base = compose_base(overrides)
        search_also(base.hydra.searchpath)
        place = follow_hydras_folder(base, is_multirun=True)
        params: Any = base.hydra.sweeper.params or {}
        # Each job is composed anew, and would read the clock anew for an unnamed study.
        jobs = expand(params, [f"study={quoted(study_name(base))}", *overrides, *place])
        grid = new_grid(Composer().specs(jobs), overrides, base.hydra)
        with importing_from(config_dirs(base.hydra)):
            tally, table_named = run_sweep(Sweep(grid, is_multirun=len(jobs) > 1))
    if tally.interrupted:
        raise KeyboardInterrupt
    if tally.failures:
        raise UserError("\n".join(describe_failures(tally)))
    return table_named(table) if table_named else DataFrame()
