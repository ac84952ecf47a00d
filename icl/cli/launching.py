"""Hydra's launchers: handing them a round of jobs, and one such job inside a worker."""

import logging
import os
from collections.abc import Mapping, Sequence
from contextlib import chdir
from dataclasses import dataclass
from typing import Any

from hydra.core.hydra_config import HydraConfig
from hydra.core.plugins import Plugins
from hydra.types import HydraContext
from omegaconf import DictConfig

from icl.cli.grid import CONF, key_of, quoted
from icl.cli.keys import hide_keys
from icl.cli.typed import JOB_KEY, to_settings
from icl.cli.user_modules import import_from_config_dirs
from icl.credentials import holds_placeholder
from icl.sweep import terminal
from icl.sweep.board import Board, Order
from icl.sweep.job import Assignment, Job
from icl.sweep.rounds import InThisProcess, Launcher
from icl.sweep.settings import JobSettings
from icl.sweep.worker import run_assignments
from icl.tracking.runs import Tracker

log = logging.getLogger(__name__)

_SLURM = "submitit_slurm"
_ON_THIS_MACHINE = ("joblib", "submitit_local")


def with_launcher_settings(overrides: Sequence[str]) -> list[str]:
    """Our ready settings for the launcher that the overrides choose, and then the overrides."""
    ready = (path.stem for path in (CONF / "_launcher").glob("*.yaml"))
    return [*(f"_launcher={n}" for n in ready if f"hydra/launcher={n}" in overrides), *overrides]


def choose_launcher(
    config: DictConfig, context: HydraContext, jobs: Sequence[JobSettings]
) -> Launcher:
    kind, models = _kind(config.hydra), (each.config["model"] for each in jobs)
    if kind == _SLURM and any(m.get("device") == m.get("dtype") == "auto" for m in models):
        log.warning(
            "If the nodes have a GPU and this machine has none, add model.device=cuda. "
            "Else the plan assumes another dtype, and does not see which cells are finished."
        )
    # Hydra's basic launcher would compose each job again, only to run it in this process. That
    # is of use only to what hooks into its jobs.
    has_hooks = config.hydra.job.env_set or set(config.hydra.callbacks) - {"preflight"}
    return InThisProcess() if kind == "basic" and not has_hooks else HydraLauncher(config, context)


@dataclass(frozen=True)
class HydraLauncher:
    config: DictConfig
    context: HydraContext

    @property
    def in_parallel(self) -> bool:
        return _kind(self.config.hydra) != "basic"

    def launch(self, assignments: Mapping[int, Assignment], board: Board, tracker: Tracker) -> None:
        launcher = Plugins.instance().instantiate_launcher(
            hydra_context=self.context, task_function=run_worker, config=self.config
        )
        workers = len(assignments)
        if _kind(self.config.hydra) == "joblib":
            wanted = self.config.hydra.launcher.n_jobs
            workers = min(workers, wanted if wanted > 0 else os.cpu_count() or 1)
        batch = []
        for number, (job, seeds) in assignments.items():
            board.give_order(number, Order(seeds=seeds, continuation=job.continuation))
            own = [text for text in job.settings.overrides if key_of(text) != "study"]
            # The worker must not name an unnamed study after its own clock.
            place = [f"study={quoted(job.settings.study)}"]
            if holds_placeholder(job.settings.config):  # a YAML file may spell the key out
                place.append("hydra.output_subdir=null")
            batch.append([*own, *place, f"+{JOB_KEY}=[{number},{workers},'{board.folder.name}']"])
        try:
            for result in launcher.launch(batch, initial_job_idx=min(assignments)):
                _ = result.return_value  # raises what struck a worker before it reached the board
        except KeyboardInterrupt:
            if _kind(self.config.hydra) == _SLURM:
                name = self.config.hydra.job.name
                terminal.note(f"Submitted jobs go on. To stop them: scancel --name {name}")
            raise


def run_worker(config: DictConfig) -> None:
    """One job of a round, in whatever process the launcher has put it."""
    terminal.show_warnings()
    hide_keys(config)  # submitit stores it with the job's result
    hydra_config: Any = HydraConfig.get()
    with chdir(hydra_config.runtime.cwd):
        import_from_config_dirs(hydra_config)
        settings = to_settings(config, hydra_config)
        number, workers, board_name = config[JOB_KEY]
        board = Board(settings.output_dir / board_name)
        if _kind(hydra_config) in _ON_THIS_MACHINE:
            os.environ |= {"ICL_WORKER": str(board.worker_number()), "ICL_WORKERS": str(workers)}
        order = board.order(number)
        assignment = Assignment(Job(settings, order.continuation), order.seeds)
        run_assignments({number: assignment}, board, Tracker(settings.output_dir))


def _kind(hydra_config: DictConfig) -> str:
    return str(hydra_config.runtime.choices["hydra/launcher"])
