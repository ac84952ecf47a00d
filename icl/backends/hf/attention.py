"""Attention over the KV store, plugged into the model's own forward pass."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import scaled_dot_product_attention
from transformers import AttentionInterface

from icl.backends.hf.blocks import Block
from icl.backends.hf.scheduler import Slots

IMPLEMENTATION = "icl_tree"
_UNSERVED = {"softcap": "soft-capped attention", "s_aux": "attention sinks"}


class UnsupportedModel(Exception):
    """The tree decoder cannot serve this model exactly; the message says what it has."""


@dataclass
class Store:
    """Keys and values by layer, each [slots, heads, head size], on that layer's device."""

    capacity: int
    layers: list[tuple[Tensor, Tensor]] = field(default_factory=list)

    def layer(self, index: int, key: Tensor, value: Tensor) -> tuple[Tensor, Tensor]:
        if index == len(self.layers):
            keys, values = (new.new_empty(self.capacity, *new.shape[1:]) for new in (key, value))
            self.layers.append((keys, values))
        return self.layers[index]

    def bytes_per_slot(self) -> int:
        return sum(keys[0].nbytes + values[0].nbytes for keys, values in self.layers)


@dataclass
class Step:
    """What every layer of one forward pass needs to know."""

    store: Store
    written: Slots  # each row's slot
    blocks: Sequence[Block]
    layers_seen: int = 0
    _tensors: dict[object, tuple[Tensor, list[tuple[Tensor, Tensor]]]] = field(default_factory=dict)

    def tensors(self, like: Tensor, group: int) -> tuple[Tensor, list[tuple[Tensor, Tensor]]]:
        """The written slots, and each block's columns and mask, made once per device."""
        if (like.device, group) not in self._tensors:
            blocks = []
            for block in self.blocks:
                mask = np.where(block.visible, np.float32(0), np.float32("-inf")).repeat(group, 0)
                columns = torch.from_numpy(block.columns).to(like.device)
                blocks.append((columns, torch.from_numpy(mask).to(like)))
            written = torch.from_numpy(self.written).to(like.device)
            self._tensors[like.device, group] = written, blocks
        return self._tensors[like.device, group]


def tree_attention(
    module: torch.nn.Module,
    query: Tensor,  # [1, heads, rows, head size]
    key: Tensor,  # [1, KV heads, rows, head size]
    value: Tensor,
    attention_mask: Tensor | None,
    scaling: float | None = None,
    tree_step: Step | None = None,
    **options: Any,
) -> tuple[Tensor, None]:
    if tree_step is None or attention_mask is not None:
        raise UnsupportedModel("its own way of masking attention")
    for option, feature in _UNSERVED.items():
        if options.get(option) is not None:
            raise UnsupportedModel(feature)

    _, heads, rows, size = query.shape
    group = heads // key.shape[1]
    written, blocks = tree_step.tensors(query, group)
    key, value = key[0].transpose(0, 1), value[0].transpose(0, 1)
    keys, values = tree_step.store.layer(tree_step.layers_seen, key, value)
    tree_step.layers_seen += 1
    # Written first, so that a row may attend to a prefix that is computed in this very step.
    keys.index_copy_(0, written, key)
    values.index_copy_(0, written, value)

    # Heads that share keys become extra rows: [1, KV heads, rows * group, head size].
    folded = query.reshape(-1, group, rows, size).transpose(1, 2).reshape(1, -1, rows * group, size)
    parts = folded.split([len(mask) for _, mask in blocks], dim=2)
    outputs = [
        scaled_dot_product_attention(
            part, _gather(keys, columns), _gather(values, columns), mask, scale=scaling
        )[0].transpose(0, 1)
        for part, (columns, mask) in zip(parts, blocks, strict=True)
    ]
    unfolded = torch.cat(outputs).unflatten(0, (rows, group)).transpose(1, 2)
    return unfolded.reshape(1, rows, heads, -1), None


def _gather(stored: Tensor, columns: Tensor) -> Tensor:
    return stored.index_select(0, columns).transpose(0, 1)[None]


AttentionInterface.register(IMPLEMENTATION, tree_attention)
