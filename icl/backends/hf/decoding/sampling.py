"""Drawing tokens, so that a sample depends on nothing but its key and the model's distribution.

Give each token an exponential waiting time, with its probability as the rate. The first to arrive
is an exact draw (the Gumbel-max trick). Batches change the logits by rounding, which changes the
winner only in a near tie. A draw from the cumulative sum would move with every token before it.

The race has two heats: among about √V groups of tokens, and then within the group that won. So a
draw takes few random numbers, and they can come from the CPU whatever the device.
"""

import math
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from icl.backends.hf.decoding.continuation import Sampler

_COLDEST = 1e-10  # a lower temperature is 0 in float32, or overflows the logits
_USUAL_NUCLEUS = 256  # tokens; the whole vocabulary is sorted only where these do not reach top_p


def draw(logits: Tensor, samplers: Sequence[Sampler], positions: Sequence[int]) -> list[int]:
    """A token for each row of logits. Its position is its place in the answer."""
    rows, size = logits.shape
    side = math.isqrt(size - 1) + 1
    temperatures = [[max(each.temperature, _COLDEST)] for each in samplers]
    logits = logits.float()
    chances = (logits / logits.new_tensor(temperatures)).softmax(-1)
    if any(each.top_p < 1 for each in samplers):
        top_p = logits.new_tensor([[each.top_p] for each in samplers])
        chances = chances.where((chances >= _least_kept(chances, top_p)) | (top_p == 1), 0)
    groups = torch.nn.functional.pad(chances, (0, side * side - size)).view(rows, side, side)
    keys = zip(samplers, positions, strict=True)
    uniform = np.stack([np.random.default_rng([s.key, at]).random((2, side)) for s, at in keys])
    waits = logits.new_tensor(-np.log(uniform))  # rows, heat, side
    group = (groups.sum(-1) / waits[:, 0]).argmax(-1)
    place = (groups[range(rows), group] / waits[:, 1]).argmax(-1)
    return list((group * side + place).tolist())


def _least_kept(chances: Tensor, top_p: Tensor) -> Tensor:
    """The probability of the last of the fewest tokens that together reach `top_p`."""
    likeliest = chances.topk(min(_USUAL_NUCLEUS, chances.shape[1])).values
    least = _last_needed(likeliest, top_p)
    if (is_wide := likeliest.sum(-1) < top_p[:, 0]).any():
        least[is_wide] = _last_needed(chances[is_wide].sort(descending=True).values, top_p[is_wide])
    return least


def _last_needed(descending: Tensor, top_p: Tensor) -> Tensor:
    count = (descending.cumsum(-1) < top_p).sum(-1, keepdim=True)
    return descending.gather(1, count.clamp(max=descending.shape[1] - 1))
