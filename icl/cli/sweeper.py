"""Where Hydra hands over: a multirun, a single run, and one job under any launcher."""

import logging
import os
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from hydra.core.hydra_config import HydraConfig
from hydra.core.plugins import Plugins
from hydra.experimental.callback import Callback
from hydra.types import HydraContext, TaskFunction
from omegaconf import DictConfig, OmegaConf

from icl.cli.grid import expand
from icl.cli.mistakes import exiting_on_mistakes
from icl.cli.typed import JOB_KEY, study_name, to_settings
from icl.errors import require
from icl.sweep import terminal
from icl.sweep.board import Board
from icl.sweep.job import Job
from icl.sweep.plan import require_writable
from icl.sweep.run import run_job, run_sweep

log = logging.getLogger(__name__)


def sweep(config: DictConfig, context: HydraContext, task: TaskFunction, args: list[str]) -> None:
    """Expand the grid, plan it, hand what is left to Hydra's launcher, and finish."""
    grid = expand(config.hydra.sweeper.params or {}, args)
    terminal.note(f"Checking {len(grid)} jobs of the study {study_name(config)} ...")
    compose = context.config_loader.load_sweep_config
    configs = (compose(config, overrides) for overrides in terminal.counting(grid, "Checking"))
    settings = [to_settings(each, each.hydra) for each in configs]

    def launch(jobs: Sequence[Job], board: Board) -> None:
        OmegaConf.save(config, jobs[0].settings.output_dir / "multirun.yaml")
        launcher = Plugins.instance().instantiate_launcher(
            hydra_context=context, task_function=task, config=config
        )
        batch = [
            [
                *job.settings.overrides,
                f"seeds={list(job.seeds)}",
                f"+{JOB_KEY}=[{number},'{board.folder.name}']",
            ]
            for number, job in enumerate(jobs)
        ]
        for result in launcher.launch(batch, initial_job_idx=0):
            _ = result.return_value  # raises what struck a worker before it reached the board

    kind = config.hydra.runtime.choices["hydra/launcher"]
    models = (each.config["model"] for each in settings)
    if kind == "submitit_slurm" and any(
        m.get("device") == m.get("dtype") == "auto" for m in models
    ):
        log.warning(
            "If the nodes have a GPU and this machine has none, add model.device=cuda. "
            "Else the plan assumes another dtype, and does not see which cells are finished."
        )
    outcome = run_sweep(settings, is_multirun=True, launch=launch, in_parallel=kind != "basic")
    if kind == "submitit_slurm" and outcome.interrupted:
        terminal.note(f"Submitted jobs go on. To stop them: scancel --name {config.hydra.job.name}")
    _exit_on_failure(outcome.exit_status)


def task(config: DictConfig) -> None:
    """Hydra's task function: a whole single run, or one job of a sweep."""
    terminal.show_warnings()
    hydra_config: Any = HydraConfig.get()
    import_from_config_dirs(hydra_config)
    settings = to_settings(config, hydra_config)
    if JOB_KEY not in config:
        with exiting_on_mistakes():
            _exit_on_failure(run_sweep([settings], is_multirun=False).exit_status)
        return
    number, board_name = config[JOB_KEY]
    board = Board(settings.output_dir / board_name)
    if hydra_config.runtime.choices["hydra/launcher"] in ("joblib", "submitit_local"):
        os.environ["ICL_WORKER"] = str(board.worker_number())
    run_job(Job(settings), board, number)


class Preflight(Callback):
    """Runs before Hydra writes its copy of the overrides, which may hold what must be refused."""

    def on_run_start(self, config: DictConfig, **kwargs: Any) -> None:
        import_from_config_dirs(config.hydra)
        with exiting_on_mistakes():  # Hydra would turn an exception into a warning, and go on
            require(not config.hydra.sweeper.get("params"), "This experiment is a grid: add -m.")
            settings = to_settings(config, config.hydra)
            terminal.note(f"Checking the study {settings.study} ...")
            require_writable(settings.output_dir)

    def on_multirun_start(self, config: DictConfig, **kwargs: Any) -> None:
        import_from_config_dirs(config.hydra)


def import_from_config_dirs(hydra_config: DictConfig) -> None:
    """Let a `_target_` name a module beside its YAML or in the working folder."""
    sources = hydra_config.runtime.config_sources
    folders = [s.path for s in sources if s.schema == "file" and s.provider != "main"]
    sys.path += [path for path in (*folders, str(Path.cwd())) if path not in sys.path]


def _exit_on_failure(status: int) -> None:
    if status:
        sys.exit(status)
