"""The one model that a process keeps loaded between jobs. Nothing here imports torch."""

import gc
from typing import TYPE_CHECKING

from icl.backends.hf.loading.checkpoint import LoadOptions

if TYPE_CHECKING:
    from icl.backends.hf.loading.loader import LoadedModel


class Resident:
    """Jobs are sorted by model, so a model is dropped when another is asked for."""

    def __init__(self) -> None:
        self._held: dict[LoadOptions, LoadedModel] = {}

    def get(self, options: LoadOptions) -> "LoadedModel":
        from icl.backends.hf.loading import loader

        if options not in self._held:
            self.drop()
            self._held[options] = loader.load(options)
        return self._held[options]

    def drop(self) -> None:
        if self._held:
            self._held.clear()
            gc.collect()
