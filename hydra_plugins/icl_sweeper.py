"""Hydra takes a sweeper only from this namespace, and imports it into every Hydra program."""

from collections.abc import Mapping

from hydra.plugins.sweeper import Sweeper
from hydra.types import HydraContext, TaskFunction
from omegaconf import DictConfig


class PlanningSweeper(Sweeper):
    def __init__(self, params: Mapping[str, str] | None = None) -> None:
        """`params` is read from the configuration when the sweep starts."""

    def setup(
        self, *, hydra_context: HydraContext, task_function: TaskFunction, config: DictConfig
    ) -> None:
        self._arguments = (config, hydra_context, task_function)

    def sweep(self, arguments: list[str]) -> None:
        from icl.cli.sweeper import sweep

        sweep(*self._arguments, arguments)
