"""Load a model, choose its decoder, and keep it between jobs."""

import gc
import logging
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

import torch
from transformers import MODEL_FOR_CAUSAL_LM_MAPPING

from icl.backends.hf.decoding.attention import UnsupportedModel
from icl.backends.hf.decoding.decoder import Decoder
from icl.backends.hf.decoding.longrope import LongRopeDecoder
from icl.backends.hf.decoding.plain import PlainDecoder
from icl.backends.hf.decoding.tree import TreeDecoder
from icl.backends.hf.devices import is_out_of_memory, require_device, share_cores
from icl.backends.hf.families import rope_switch, tree_obstacle
from icl.backends.hf.kernels.layers import product_rate
from icl.backends.hf.kernels.native import compiled_kernel
from icl.backends.hf.loading.checkpoint import Checkpoint
from icl.backends.hf.loading.hub import load_config
from icl.backends.hf.loading.weights import read_model
from icl.errors import ModelError

log = logging.getLogger(__name__)

_FALLBACK_BATCH = 4096  # tokens


@dataclass(frozen=True)
class LoadOptions:
    checkpoint: Checkpoint
    dtype: str
    device: str
    device_map: str | None
    trust_remote_code: bool
    use_tree: bool
    batch_size: int | None


@dataclass(frozen=True)
class LoadedModel:
    decoder: Decoder
    end_tokens: frozenset[int]
    vocabulary: int  # how many tokens it has embeddings for


class Resident:
    """Jobs are sorted by model, so a model is dropped when another is asked for."""

    def __init__(self) -> None:
        self._held: dict[LoadOptions, LoadedModel] = {}

    def get(self, options: LoadOptions) -> LoadedModel:
        if options not in self._held:
            self.drop()
            self._held[options] = load(options)
        return self._held[options]

    def drop(self) -> None:
        if self._held:
            self._held.clear()
            gc.collect()


RESIDENT = Resident()  # a backend lasts for one job, and the model outlives it


def load(options: LoadOptions) -> LoadedModel:
    """A lack of memory is a `ModelError`, so that the model's other cells do not try again."""
    try:
        return _load(options)
    except (RuntimeError, MemoryError) as error:
        if not is_out_of_memory(error):
            raise
        fixes = ["model.dtype=bfloat16"] if options.dtype == "float32" else []
        if options.device != "cpu" and not options.device_map:
            fixes.append("model.device_map=auto")
        raise ModelError(
            f"Out of memory while loading {options.checkpoint.weights.name} on {options.device}. "
            f"Try {', or '.join([*fixes, 'a device with more free memory'])}."
        ) from error


def _load(options: LoadOptions) -> LoadedModel:
    require_device(options.device)
    share_cores()
    if options.device == "cpu" and options.dtype != "float32":
        _warn_if_slower(options.dtype)
    with ThreadPoolExecutor(1) as meanwhile:
        if options.device == "cpu" and not options.device_map and _may_use_tree(options):
            meanwhile.submit(compiled_kernel)
        model = _read(options)
    ends = model.generation_config.eos_token_id
    facts = (
        frozenset([ends] if isinstance(ends, int) else ends or ()),
        len(model.get_input_embeddings().weight),
    )
    if not options.use_tree:
        return LoadedModel(PlainDecoder(model), *facts)
    obstacle = tree_obstacle(model.config)
    if not (obstacle or model.is_backend_compatible()):
        obstacle = "an attention of its own (such as ALiBi) or none"
    if obstacle is None:
        try:
            if switch := rope_switch(model.config):
                return LoadedModel(LongRopeDecoder(model, options.batch_size, switch), *facts)
            return LoadedModel(TreeDecoder(model, options.batch_size), *facts)
        except UnsupportedModel as error:
            obstacle = str(error)
        del model  # the attempt changed its layers
        gc.collect()
        model = _read(options)
    name = options.checkpoint.weights.name
    log.warning("%s has %s, so it runs on plain generate, which is slower.", name, obstacle)
    return LoadedModel(PlainDecoder(model, options.batch_size or _FALLBACK_BATCH), *facts)


def _may_use_tree(options: LoadOptions) -> bool:
    """As far as can be told before the weights are read."""
    if not options.use_tree:
        return False
    config = load_config(options.checkpoint.weights, options.trust_remote_code)
    if tree_obstacle(config):
        return False
    family: Any = MODEL_FOR_CAUSAL_LM_MAPPING.get(type(config), None)
    return family is None or bool(family.is_backend_compatible())


def _read(options: LoadOptions) -> Any:
    device_map = options.device_map or (None if options.device == "cpu" else options.device)
    return read_model(options.checkpoint, options.dtype, device_map, options.trust_remote_code)


def _warn_if_slower(dtype: str) -> None:
    ratio = product_rate(torch.float32) / product_rate(getattr(torch, dtype))
    if ratio > 1.1:
        log.warning(
            "On this CPU, matrix products take %.1f times as long in %s as in float32. "
            "Unless memory is short, leave model.dtype at auto.",
            ratio,
            dtype,
        )
