"""Hydra takes a sweeper only from this namespace, and imports it into every Hydra program."""

from collections.abc import Mapping
from typing import Any

from hydra.plugins.sweeper import Sweeper
from hydra.types import HydraContext, TaskFunction
from omegaconf import DictConfig


class PlanningSweeper(Sweeper):
    """It hands the whole grid back to icl's command, which is the task function."""

    def __init__(self, params: Mapping[str, str] | None = None) -> None:
        """`params` is read from the configuration when the sweep starts."""

    def setup(
        self, *, hydra_context: HydraContext, task_function: TaskFunction, config: DictConfig
    ) -> None:
        self._command: Any = task_function
        self._arguments = (config, hydra_context)

    def sweep(self, arguments: list[str]) -> None:
        self._command.sweep(*self._arguments, arguments)
