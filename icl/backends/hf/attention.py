"""Attention over the KV store, plugged into the model's own forward pass."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import scaled_dot_product_attention
from transformers import AttentionInterface

from icl.backends.hf.blocks import Block, Blocks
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


class _Span(NamedTuple):
    """A block, ready for one device."""

    rows: int
    columns: Tensor | slice  # consecutive slots are read in place
    mask: Tensor | None

    def read(self, stored: Tensor) -> Tensor:
        at = self.columns
        chosen = stored[at] if isinstance(at, slice) else stored.index_select(0, at)
        return chosen.transpose(0, 1)[None]


@dataclass
class Step:
    """What every layer of one forward pass needs to know."""

    store: Store
    written: Slots  # each row's slot
    blocks: Blocks
    layers_seen: int = 0
    _ready: dict[object, tuple[Tensor, list[_Span], list[_Span]]] = field(default_factory=dict)

    def ready(self, like: Tensor, group: int) -> tuple[Tensor, list[_Span], list[_Span]]:
        """The written slots, the trunks and the branches, made once per device."""
        if (like.device, group) not in self._ready:
            trunks, branches = ([_span(b, like, group) for b in each] for each in self.blocks)
            written = torch.from_numpy(self.written).to(like.device)
            self._ready[like.device, group] = written, trunks, branches
        return self._ready[like.device, group]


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
    written, trunks, branches = tree_step.ready(query, group)
    key, value = key[0].transpose(0, 1), value[0].transpose(0, 1)
    keys, values = tree_step.store.layer(tree_step.layers_seen, key, value)
    tree_step.layers_seen += 1
    # Written first, so that a row may attend to a prefix that is computed in this very step.
    keys.index_copy_(0, written, key)
    values.index_copy_(0, written, value)

    # Heads that share keys become extra rows: [1, KV heads, rows * group, head size].
    folded = query.reshape(-1, group, rows, size).transpose(1, 2).reshape(1, -1, rows * group, size)
    if any(len(block.columns) for block in tree_step.blocks.trunks):
        of_trunk, trunk_mass = _attend_with_mass(folded, keys, values, trunks, scaling)
        of_branch, branch_mass = _attend_with_mass(folded, keys, values, branches, scaling)
        # One softmax over both is the two, each weighted by its share of the total.
        output = of_branch.lerp_(of_trunk, (trunk_mass - branch_mass).sigmoid_()[..., None])
    else:
        output = _attend(folded, keys, values, branches, scaling)
    return output.unflatten(0, (rows, group)).transpose(1, 2).reshape(1, rows, heads, -1), None


def _attend(
    query: Tensor, keys: Tensor, values: Tensor, spans: Sequence[_Span], scale: float | None
) -> Tensor:
    """[rows, KV heads, head size]"""
    outputs = (
        scaled_dot_product_attention(
            rows, span.read(keys), span.read(values), span.mask, scale=scale
        )
        for rows, span in zip(query.split([span.rows for span in spans], 2), spans, strict=True)
    )
    return torch.cat([output[0].transpose(0, 1) for output in outputs])


def _attend_with_mass(
    query: Tensor, keys: Tensor, values: Tensor, spans: Sequence[_Span], scale: float | None
) -> tuple[Tensor, Tensor]:
    """Also the log of each softmax's denominator, which only the CPU's kernel gives."""
    kernel = torch.ops.aten._scaled_dot_product_flash_attention_for_cpu
    outputs, masses = [], []
    for rows, span in zip(query.split([span.rows for span in spans], 2), spans, strict=True):
        if (key := span.read(keys)).numel():
            output, mass = kernel(rows, key, span.read(values), attn_mask=span.mask, scale=scale)
        else:
            output, mass = torch.zeros_like(rows), rows.new_full(rows.shape[:3], -torch.inf)
        outputs.append(output[0].transpose(0, 1))
        masses.append(mass[0].transpose(0, 1))
    return torch.cat(outputs), torch.cat(masses)


def _span(block: Block, like: Tensor, group: int) -> _Span:
    mask, slots = None, block.columns
    if block.visible is not None:
        added = np.where(block.visible, np.float32(0), np.float32("-inf")).repeat(group, 0)
        mask = torch.from_numpy(added).to(like)
    if len(slots) and (np.diff(slots) == 1).all():
        return _Span(block.rows * group, slice(slots[0], slots[-1] + 1), mask)
    return _Span(block.rows * group, torch.from_numpy(slots).to(like.device), mask)


AttentionInterface.register(IMPLEMENTATION, tree_attention)
