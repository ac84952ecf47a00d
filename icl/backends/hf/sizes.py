"""About how long a model takes, from its configuration alone."""

import time
from functools import cache
from typing import Any, NamedTuple

_OVERHEAD = 1.5  # a whole step's time over that of its matrix products
_NOMINAL_CPU, _NOMINAL_GPU = 5e10, 2e13  # weights a second
_WRITING = 2  # a written token's cost over a read one's: its steps are small, and drafts are lost


class Sizes(NamedTuple):
    """How many weights a token passes."""

    body: int
    head: int  # only where the next token is wanted

    def effort(self, read: float, written: float, is_on_cpu: bool) -> float:
        weights = read * self.body + _WRITING * written * (self.body + self.head)
        return weights / (_NOMINAL_CPU if is_on_cpu else _NOMINAL_GPU)


def sizes_of(config: Any) -> Sizes:
    """As if it were a plain transformer, which is near enough for the others too."""
    text = config.get_text_config()

    def first(*keys: str) -> int:
        values = (getattr(text, key, None) for key in keys)
        return next((value for value in values if isinstance(value, int) and value), 0)

    width, heads = first("hidden_size"), first("num_attention_heads") or 1
    head_size = first("head_dim") or width // heads
    attention = 2 * width * head_size * (heads + (first("num_key_value_heads") or heads))
    inner = first("moe_intermediate_size", "intermediate_size", "n_inner", "ffn_dim", "d_ff")
    # A gated MLP has a third matrix. It came in with RMS norms, which the configuration names.
    mlp = (3 if hasattr(text, "rms_norm_eps") else 2) * width * (inner or 4 * width)
    layer = attention + mlp * (first("num_experts_per_tok") or 1)
    return Sizes(first("num_hidden_layers") * layer, width * first("vocab_size"))


@cache
def cpu_pace() -> float:
    """How many times as long this CPU takes as the nominal one."""
    import numpy as np

    rows, weight = np.ones((512, 1024), np.float32), np.ones((1024, 1024), np.float32)
    seconds = []
    for _ in range(5):  # on a busy machine, most are interrupted
        started = time.perf_counter()
        rows @ weight
        seconds.append(time.perf_counter() - started)
    return _NOMINAL_CPU * _OVERHEAD * min(seconds) / (len(rows) * weight.size)
