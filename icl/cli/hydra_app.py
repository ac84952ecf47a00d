"""Where Hydra's own command line hands over: a single run, or a multirun."""

import os
import sys
from collections.abc import Sequence
from contextlib import chdir
from dataclasses import dataclass
from functools import partial
from typing import Any

import hydra
from hydra.core.hydra_config import HydraConfig
from hydra.types import HydraContext
from omegaconf import DictConfig, OmegaConf

from icl.cli.composing import Composer
from icl.cli.grid import CONF, expand, prepare
from icl.cli.implied_grids import LAST_MULTIRUN
from icl.cli.invocation import describe_invocation
from icl.cli.keys import without_keys
from icl.cli.launching import choose_launcher, with_launcher_settings
from icl.cli.mistakes import exiting_on_mistakes
from icl.cli.typed import study_name, to_settings
from icl.sweep import terminal
from icl.sweep.run import Sweep, run_sweep

_UNTOUCHED = {"-sc", "--shell-completion"}  # their arguments are not overrides


def run_hydra(arguments: Sequence[str]) -> None:
    terminal.show_warnings()
    if os.environ.get("HYDRA_FULL_ERROR") == "1":
        os.environ["ICL_TRACEBACK"] = "1"
    os.environ["HYDRA_FULL_ERROR"] = "1"  # makes Hydra raise its errors to us, not print them
    overrides = [text for text in arguments if "=" in text and not text.startswith("-")]
    with exiting_on_mistakes():
        if _UNTOUCHED.isdisjoint(arguments):
            # argparse needs the overrides first and together, but flags may be typed anywhere.
            flags = [text for text in arguments if text not in overrides]
            overrides = without_keys(overrides)
            sys.argv[1:] = [*prepare(with_launcher_settings(overrides)), *flags]
        hydra.main(str(CONF), "config", version_base="1.3")(Command(overrides))()


@dataclass
class Command:
    """Hydra's task function. Hydra calls it for a single run, and gives it to our sweeper."""

    overrides: list[str]  # as they were typed

    def __call__(self, config: DictConfig) -> None:
        hydra_config: Any = HydraConfig.get()
        # Paths mean what they meant where they were typed, whatever hydra.job.chdir says.
        with chdir(hydra_config.runtime.cwd), exiting_on_mistakes():
            jobs = [to_settings(config, hydra_config)]
            invocation = describe_invocation(self.overrides, hydra_config, jobs)
            _exit_on_failure(run_sweep(Sweep(jobs, invocation, is_multirun=False))[0].exit_status)

    def sweep(self, config: DictConfig, context: HydraContext, arguments: list[str]) -> None:
        grid = expand(config.hydra.sweeper.params or {}, arguments)
        terminal.note(f"Checking {len(grid)} jobs of the study {study_name(config)} ...")
        composer = Composer(partial(context.config_loader.load_sweep_config, config))
        jobs = composer.settings_of(grid)
        invocation = describe_invocation(self.overrides, config.hydra, jobs)
        launcher = choose_launcher(config, context, jobs)
        tally, report = run_sweep(Sweep(jobs, invocation, launcher=launcher))
        if report:
            OmegaConf.save(config, jobs[0].output_dir / LAST_MULTIRUN)
        _exit_on_failure(tally.exit_status)


def _exit_on_failure(status: int) -> None:
    if status:
        sys.exit(status)
