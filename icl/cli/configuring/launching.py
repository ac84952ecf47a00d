"""Hydra's launchers: handing them a round of jobs, and one such job inside a worker."""

import logging
import os
from collections.abc import Mapping, Sequence
from contextlib import chdir
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from hydra.core.plugins import Plugins
from hydra.core.utils import env_override
from hydra.types import HydraContext
from omegaconf import DictConfig

from icl.cells.job import Assignment
from icl.cli.configuring.forms import HYDRAS_FOLDERS
from icl.cli.configuring.overrides import CONF, hide_keys, key_of, merged, quoted
from icl.cli.configuring.user_modules import allow_imports, config_dirs
from icl.credentials import holds_placeholder
from icl.storage.manifest import Grid
from icl.storage.spec import CellSpec
from icl.sweep import terminal
from icl.sweep.board import Board
from icl.sweep.rounds import InThisProcess, Launcher
from icl.sweep.worker import run_order
from icl.tracking.runs import Tracker

log = logging.getLogger(__name__)

_JOB_KEY = "_job"  # its number on the board
_SLURM = "submitit_slurm"
_ON_THIS_MACHINE = ("joblib", "submitit_local")


def with_launcher_settings(overrides: Sequence[str]) -> list[str]:
    """Our ready settings for the launcher that the overrides choose, and then the overrides."""
    ready = (path.stem for path in (CONF / "_launcher").glob("*.yaml"))
    return [*(f"_launcher={n}" for n in ready if f"hydra/launcher={n}" in overrides), *overrides]


def launching_overrides(typed: Sequence[str]) -> list[str]:
    """Those that can set Hydra's own settings, which an experiment may do too."""
    own = (text for text in typed if key_of(text).startswith(("hydra", "experiment")))
    return [text for text in own if key_of(text) not in HYDRAS_FOLDERS]


def needs_hydra(hydra_config: DictConfig) -> bool:
    """Hydra's basic launcher only runs a job in this process, so it is of use only to its hooks."""
    return bool(_kind(hydra_config) != "basic" or hydra_config.job.env_set or _hooks(hydra_config))


def choose_launcher(config: DictConfig, context: HydraContext, grid: Grid) -> Launcher:
    kind, models = _kind(config.hydra), (spec.config["model"] for spec in grid.specs)
    if kind == _SLURM and any(m.get("device") == m.get("dtype") == "auto" for m in models):
        log.warning(
            "If the nodes have a GPU and this machine has none, add model.device=cuda. "
            "Else they run in float32, as this machine would."
        )
    return HydraLauncher(config, context, grid) if needs_hydra(config.hydra) else InThisProcess()


@dataclass(frozen=True)
class HydraLauncher:
    config: DictConfig
    context: HydraContext
    grid: Grid

    @property
    def in_parallel(self) -> bool:
        return _kind(self.config.hydra) != "basic"

    def launch(self, assignments: Mapping[int, Assignment], board: Board, tracker: Tracker) -> None:
        kind, workers = _kind(self.config.hydra), len(assignments)
        if kind == "joblib":
            wanted = self.config.hydra.launcher.n_jobs
            workers = min(workers, wanted if wanted > 0 else os.cpu_count() or 1)
        folders = [*config_dirs(self.config.hydra), Path.cwd()]
        worker = partial(_work, board, folders, workers if kind in _ON_THIS_MACHINE else None)
        launcher = Plugins.instance().instantiate_launcher(
            hydra_context=self.context, task_function=worker, config=self.config
        )
        batch = []
        for number, assignment in assignments.items():
            board.give_order(number, assignment)
            batch.append([*self._overrides(assignment.job.settings.spec), f"+{_JOB_KEY}={number}"])
        # A worker imports the callbacks as it unpickles its job, before any code of ours runs.
        path = os.pathsep.join(filter(None, [os.getenv("PYTHONPATH"), *map(str, folders)]))
        try:
            with env_override({"PYTHONPATH": path} if _hooks(self.config.hydra) else {}):
                results = launcher.launch(batch, initial_job_idx=min(assignments))
            for result in results:
                _ = result.return_value  # raises what struck a worker before it reached the board
        except KeyboardInterrupt:
            if kind == _SLURM:
                name = self.config.hydra.job.name
                terminal.note(f"Submitted jobs go on. To stop them: scancel --name {name}")
            raise

    def _overrides(self, spec: CellSpec) -> list[str]:
        """The worker goes by its order. Hydra composes these for its own folders and hooks."""
        own = [t for t in self.grid.invocation.launching if not key_of(t).startswith("hydra")]
        own = list(spec.overrides) if _hooks(self.config.hydra) else own
        if holds_placeholder(spec.config):  # a YAML file may spell the key out
            own.append("hydra.output_subdir=null")
        return merged(own, [f"output_dir={quoted(spec.output_dir)}"])


def _work(
    board: Board, folders: Sequence[Path], neighbours: int | None, config: DictConfig
) -> None:
    """One job of a round, in whatever process the launcher has put it."""
    terminal.show_warnings()
    hide_keys(config)  # submitit stores it with the job's result
    if neighbours:
        os.environ |= {"ICL_WORKER": str(board.worker_number()), "ICL_WORKERS": str(neighbours)}
    with chdir(folders[-1]):  # where the command was typed
        allow_imports(folders)
        run_order(board, config[_JOB_KEY])


def _hooks(hydra_config: DictConfig) -> set[str]:
    return set(hydra_config.callbacks) - {"preflight"}


def _kind(hydra_config: DictConfig) -> str:
    return str(hydra_config.runtime.choices["hydra/launcher"])
