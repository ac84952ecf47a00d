"""The one model that a process keeps loaded between jobs. Nothing here imports torch."""

import gc
from dataclasses import dataclass
from typing import TYPE_CHECKING

from icl.backends.hf.checkpoint import Checkpoint

if TYPE_CHECKING:
    from icl.backends.hf.loading import LoadedModel


@dataclass(frozen=True)
class LoadOptions:
    checkpoint: Checkpoint
    dtype: str
    device: str
    device_map: str | None
    trust_remote_code: bool
    use_tree: bool
    batch_size: int | None


class Resident:
    """Jobs are sorted by model, so a model is dropped when another is asked for."""

    def __init__(self) -> None:
        self._held: dict[LoadOptions, LoadedModel] = {}

    def get(self, options: LoadOptions) -> "LoadedModel":
        from icl.backends.hf import loading

        if options not in self._held:
            self.drop()
            self._held[options] = loading.load(options)
        return self._held[options]

    def drop(self) -> None:
        if self._held:
            self._held.clear()
            gc.collect()
