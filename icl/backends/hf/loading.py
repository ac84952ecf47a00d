"""Load a model once per process, and choose its decoder."""

import gc
import logging
from dataclasses import dataclass
from typing import Any

import torch
from transformers import AutoModelForCausalLM, AutoModelForSeq2SeqLM

from icl.backends.hf.attention import UnsupportedModel
from icl.backends.hf.devices import require_device
from icl.backends.hf.hub import explained, load_config
from icl.backends.hf.plain import PlainDecoder
from icl.backends.hf.tree import TreeDecoder

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class LoadOptions:
    name: str
    revision: str
    dtype: str
    device: str
    device_map: str | None
    trust_remote_code: bool
    use_tree: bool
    batch_size: int | None


@dataclass(frozen=True)
class LoadedModel:
    decoder: TreeDecoder | PlainDecoder
    end_tokens: frozenset[int]


_loaded: dict[LoadOptions, LoadedModel] = {}


def load(options: LoadOptions) -> LoadedModel:
    if options not in _loaded:
        _loaded.clear()  # jobs are sorted by model, so the last one is done with
        gc.collect()
        _loaded[options] = _load(options)
    return _loaded[options]


def _load(options: LoadOptions) -> LoadedModel:
    model = _read_weights(options)
    ends = model.generation_config.eos_token_id
    end_tokens = frozenset([ends] if isinstance(ends, int) else ends or ())
    if not options.use_tree:
        return LoadedModel(PlainDecoder(model), end_tokens)
    obstacle = _obstacle(model)
    if obstacle is None:
        try:
            return LoadedModel(TreeDecoder(model, options.batch_size), end_tokens)
        except UnsupportedModel as error:
            obstacle = str(error)
        del model  # the attempt changed its layers
        gc.collect()
        model = _read_weights(options)
    log.warning("%s has %s, so it runs on plain generate, which is slower.", options.name, obstacle)
    return LoadedModel(PlainDecoder(model), end_tokens)


def _read_weights(options: LoadOptions) -> Any:
    require_device(options.device)
    config = load_config(options.name, options.revision, options.trust_remote_code)
    auto: Any = AutoModelForSeq2SeqLM if config.is_encoder_decoder else AutoModelForCausalLM
    with explained(options.name):
        model = auto.from_pretrained(
            options.name,
            revision=options.revision,
            dtype=getattr(torch, options.dtype),
            device_map=options.device_map or (None if options.device == "cpu" else options.device),
            trust_remote_code=options.trust_remote_code,
        )
    return model.eval()


def _obstacle(model: Any) -> str | None:
    """What rules the tree out. Its trial on short prompts would not show the first few."""
    config = model.config.get_text_config()
    layer_types = set(getattr(config, "layer_types", None) or ())
    window = getattr(config, "sliding_window", None)
    rope = str(getattr(config, "rope_parameters", None))
    obstacles = {
        "an encoder": model.config.is_encoder_decoder,
        "sliding-window attention": "sliding_attention" in layer_types
        or (
            not layer_types and window and window < getattr(config, "max_position_embeddings", 1e9)
        ),
        "recurrent or chunked layers": layer_types - {"full_attention"},
        "positions that change with the prompt's length": "dynamic" in rope or "longrope" in rope,
        "an attention of its own (such as ALiBi) or none": not model.is_backend_compatible(),
    }
    return next((name for name, holds in obstacles.items() if holds), None)
