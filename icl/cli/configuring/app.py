"""Where Hydra's own command line hands over: a single run, or a multirun."""

import os
import sys
from collections.abc import Sequence
from contextlib import chdir, nullcontext, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import hydra
from hydra.core.hydra_config import HydraConfig
from hydra.experimental.callback import Callback
from hydra.types import HydraContext
from omegaconf import DictConfig, OmegaConf

from icl.cells.building import settings_of
from icl.cli.configuring.composing import Composer, new_grid, search_also
from icl.cli.configuring.flags import read_command_line
from icl.cli.configuring.forms import follow_hydras_folder
from icl.cli.configuring.launching import choose_launcher
from icl.cli.configuring.overrides import CONF, expand, hide_keys
from icl.cli.configuring.resolving import study_name, to_spec
from icl.cli.configuring.stored_grids import LAST_MULTIRUN
from icl.cli.configuring.user_modules import allow_imports, config_dirs
from icl.cli.mistakes import exiting_on_mistakes
from icl.errors import require
from icl.sweep import terminal
from icl.sweep.plan import require_writable
from icl.sweep.run import Sweep, run_sweep


def run_hydra(arguments: Sequence[str]) -> None:
    terminal.show_warnings()
    if os.environ.get("HYDRA_FULL_ERROR") == "1":
        os.environ["ICL_TRACEBACK"] = "1"
    os.environ["HYDRA_FULL_ERROR"] = "1"  # makes Hydra raise its errors to us, not print them
    with exiting_on_mistakes():
        line = read_command_line(arguments)
        sys.argv[1:] = line.for_hydra()
        allow_imports([*line.folders, Path.cwd()])  # Hydra imports callbacks before it calls ours
        # A line that is half typed has no completions, whatever is wrong with it.
        with suppress(Exception) if line.flags.shell_completion else nullcontext():
            hydra.main(str(CONF), "config", version_base="1.3")(TaskFunction(line.overrides))()


class Preflight(Callback):
    """Runs before Hydra writes its copy of the configuration, which may hold a key."""

    def on_run_start(self, config: DictConfig, **kwargs: Any) -> None:
        self.on_multirun_start(config)
        with exiting_on_mistakes():  # Hydra would turn an exception into a warning, and go on
            require(not config.hydra.sweeper.get("params"), "This experiment is a grid: add -m.")
            follow_hydras_folder(config, is_multirun=False)
            settings = settings_of(to_spec(config, config.hydra))
            terminal.note(f"Checking the study {settings.study} ...")
            require_writable(settings.output_dir)

    def on_multirun_start(self, config: DictConfig, **kwargs: Any) -> None:
        hide_keys(config)
        search_also(config.hydra.searchpath)
        allow_imports([*config_dirs(config.hydra), Path.cwd()])


@dataclass
class TaskFunction:
    """Hydra calls it for a single run, and gives it to our sweeper."""

    overrides: list[str]  # as they were typed

    def __call__(self, config: DictConfig) -> None:
        terminal.show_warnings()
        hydra_config: Any = HydraConfig.get()
        # Paths mean what they meant where they were typed, whatever hydra.job.chdir says.
        with chdir(hydra_config.runtime.cwd), exiting_on_mistakes():
            grid = new_grid([to_spec(config, hydra_config)], self.overrides, hydra_config)
            _exit_on_failure(run_sweep(Sweep(grid, is_multirun=False))[0].exit_status)

    def sweep(self, config: DictConfig, context: HydraContext, arguments: list[str]) -> None:
        terminal.show_warnings()
        place = follow_hydras_folder(config, is_multirun=True)
        jobs = expand(config.hydra.sweeper.params or {}, [*arguments, *place])
        terminal.note(f"Checking the grid of the study {study_name(config)} ...")
        specs = Composer(partial(context.config_loader.load_sweep_config, config)).specs(jobs)
        grid = new_grid(specs, self.overrides, config.hydra)
        tally, report = run_sweep(Sweep(grid, launcher=choose_launcher(config, context, grid)))
        if report:
            OmegaConf.save(config, specs[0].output_dir / LAST_MULTIRUN)
        _exit_on_failure(tally.exit_status)


def _exit_on_failure(status: int) -> None:
    if status:
        sys.exit(status)
