"""About how long a model takes on this CPU. No weights are read."""

import copy
from functools import cache

import torch

from icl.backends.hf.kernels.layers import product_rate
from icl.backends.hf.loading.hub import Source, explained, load_config
from icl.backends.hf.loading.weights import auto_class

_OVERHEAD = 2.0  # a whole step's time over that of its matrix products


@cache
def seconds_per_token(weights: Source, dtype: str, trust_remote_code: bool) -> tuple[float, float]:
    """For a token that is read, and for one that is written, which also needs its logits."""
    config = copy.deepcopy(load_config(weights, trust_remote_code))
    with explained(weights.name), torch.device("meta"):
        model = auto_class(config).from_config(config, trust_remote_code=trust_remote_code)
    head = model.get_output_embeddings().weight
    tables = {id(head), id(model.get_input_embeddings().weight)}
    body = sum(weight.numel() for weight in model.parameters() if id(weight) not in tables)
    per_weight = 2 * _OVERHEAD / product_rate(getattr(torch, dtype))  # a multiply and an add
    return body * per_weight, (body + head.numel()) * per_weight
