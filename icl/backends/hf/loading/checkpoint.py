"""The parts that make a model: its weights, perhaps an adapter on them, and its tokenizer."""

import json
import re
from dataclasses import dataclass
from typing import Any

from icl.backends.hf.loading import folders
from icl.backends.hf.loading.descriptions import ModelFacts
from icl.backends.hf.loading.hub import ADAPTER_CONFIG, Source, explained, locate
from icl.errors import ModelError

_EMBEDDINGS_OR_HEAD = re.compile(r"embed|head|wte|\bshared\b")


@dataclass(frozen=True)
class Checkpoint:
    weights: Source
    adapter: Source | None
    tokenizer: Source

    def sources(self) -> dict[str, Source]:
        """By their keys in the model's identity."""
        found = {"revision": self.adapter or self.weights}
        if self.adapter:
            found["base_revision"] = self.weights
        if self.tokenizer not in found.values():
            found["tokenizer_revision"] = self.tokenizer
        return found

    def can_merge(self, base: ModelFacts, dtype: str) -> bool:
        """Whether the adapter can be added to the weights. Fewer bits would round it away.

        Where the embeddings and the head are one tensor, adding to one would change the other.
        """
        assert self.adapter
        targets = str(_config_of(self.adapter).get("target_modules"))
        changes_tied = base.is_tied and _EMBEDDINGS_OR_HEAD.search(targets)
        return dtype == "float32" and not (base.is_quantized or changes_tied)

    def has_wrapped_keys(self) -> bool:
        if not self.weights.folder:
            return False
        with explained(self.weights.name):
            return folders.has_wrapped_keys(self.weights.folder)


def find_checkpoint(name: str, revision: str | None, tokenizer: str | None) -> Checkpoint:
    named = locate(name, revision)
    adapter = named if named.file(ADAPTER_CONFIG) else None
    weights = _base_of(adapter) if adapter else named
    if weights.folder and not weights.holds(folders.WEIGHTS):
        raise ModelError(
            f"The folder {weights.name} has no weights (model.safetensors or pytorch_model.bin). "
            "If it is still being copied, wait; else check model.name."
        )
    if tokenizer:
        return Checkpoint(weights, adapter, locate(tokenizer))
    return Checkpoint(weights, adapter, adapter if adapter and adapter.has_tokenizer() else weights)


def _config_of(adapter: Source) -> dict[str, Any]:
    path = adapter.file(ADAPTER_CONFIG)
    return dict(json.loads(path.read_bytes())) if path else {}


def _base_of(adapter: Source) -> Source:
    """The weights beside the adapter, or else those that its configuration names."""
    if adapter.folder and not adapter.holds(folders.ADAPTER_WEIGHTS):
        raise ModelError(f"{adapter.name} has {ADAPTER_CONFIG} but no adapter_model.safetensors.")
    if adapter.folder and adapter.holds(folders.WEIGHTS):
        return adapter
    path, config = adapter.file(ADAPTER_CONFIG), _config_of(adapter)
    base = config.get("base_model_name_or_path")
    advice = f"Set base_model_name_or_path in {path} to the base model's folder or hub name."
    if not base:
        raise ModelError(f"The adapter {adapter.name} names no base model. {advice}")
    try:
        return locate(base, config.get("revision"))
    except ModelError as error:
        raise ModelError(f"The adapter {adapter.name} needs its base. {error} {advice}") from error
