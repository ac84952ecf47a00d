"""Attention over the KV store, plugged into the model's own forward pass."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn.functional import scaled_dot_product_attention

from icl.backends.hf.decoding import plans
from icl.backends.hf.decoding.scheduler import Piece
from icl.backends.hf.decoding.slots import Slots
from icl.backends.hf.kernels.native import Kernel


class UnsupportedModel(Exception):
    """The tree decoder cannot serve this model exactly; the message says what it has."""


@dataclass
class Store:
    """Keys and values by layer, each [KV heads, slots, head size], on that layer's device."""

    capacity: int
    layers: list[tuple[Tensor, Tensor]] = field(default_factory=list)

    def layer(self, index: int, key: Tensor, value: Tensor) -> tuple[Tensor, Tensor]:
        if index == len(self.layers):
            self.layers.append((self._empty_like(key), self._empty_like(value)))
        return self.layers[index]

    @torch.inference_mode()
    def grow(self, capacity: int) -> None:
        kept, self.capacity = self.capacity, capacity
        for index, old in enumerate(self.layers):
            keys, values = map(self._empty_like, old)
            keys[:, :kept], values[:, :kept] = old
            self.layers[index] = keys, values

    def bytes_per_slot(self) -> int:
        return sum(keys.nbytes + values.nbytes for keys, values in self.layers) // self.capacity

    def _empty_like(self, some: Tensor) -> Tensor:
        return some.new_empty(some.shape[0], self.capacity, some.shape[2])


class _Span(NamedTuple):
    """A block, ready for one device."""

    rows: int
    columns: Tensor | slice  # consecutive slots are read in place
    mask: Tensor | None

    def read(self, stored: Tensor) -> Tensor:
        at = self.columns
        return (stored[:, at] if isinstance(at, slice) else stored.index_select(1, at))[None]


class _Plan(NamedTuple):
    trunks: list[_Span]  # empty if no rows share a trunk
    branches: list[_Span]


class Method(NamedTuple):
    """How attention is computed on a model's device."""

    call_cost: int  # of one block, in cells of its mask
    splits_trunks: bool
    kernel: Kernel | None  # where it serves a layer, there are no blocks


@dataclass
class Step:
    """What every layer of one forward pass needs to know."""

    store: Store
    pieces: Sequence[Piece]
    method: Method
    windows: list[int | None] = field(default_factory=list)  # of the layers that have run
    _plans: dict[object, _Plan] = field(default_factory=dict)
    _tiles: dict[int, list[NDArray[np.int64]]] = field(default_factory=dict)
    _written: dict[torch.device, Tensor] = field(default_factory=dict)

    @cached_property
    def written(self) -> Slots:
        return plans.written_slots(self.pieces)

    @cached_property
    def positions(self) -> Tensor:
        spans = (range(len(p.slots) - len(p.tokens), len(p.slots)) for p in self.pieces)
        return torch.tensor([position for span in spans for position in span])

    def write(self, key: Tensor, value: Tensor, window: int | None) -> tuple[Tensor, Tensor]:
        """Put the next layer's keys and values into the store, and return that layer's part."""
        keys, values = self.store.layer(len(self.windows), key, value)
        self.windows.append(window)
        if key.device not in self._written:
            self._written[key.device] = torch.from_numpy(self.written).to(key.device)
        at = self._written[key.device]
        return keys.index_copy_(1, at, key), values.index_copy_(1, at, value)

    def tiles(self, group: int, tile_rows: int) -> list[NDArray[np.int64]]:
        if group not in self._tiles:
            self._tiles[group] = plans.plan_tiles(self.pieces, group, tile_rows)
        return self._tiles[group]

    def plan(self, like: Tensor, group: int, window: int | None) -> _Plan:
        """Layers of the same device, head grouping and window share one plan."""
        if (kind := (like.device, group, window)) not in self._plans:
            whole = self._blocks
            blocks = plans.within_window(whole, self.pieces, window) if window else whole
            has_trunk = any(len(block.columns) for block in blocks.trunks)
            self._plans[kind] = _Plan(
                [_span(block, like, group) for block in blocks.trunks if has_trunk],
                [_span(block, like, group) for block in blocks.branches],
            )
        return self._plans[kind]

    @cached_property
    def _blocks(self) -> plans.Blocks:
        return plans.plan_blocks(self.pieces, self.method.call_cost, self.method.splits_trunks)


def tree_attention(
    module: torch.nn.Module,
    query: Tensor,  # [1, heads, rows, head size]
    key: Tensor,  # [1, KV heads, rows, head size]
    value: Tensor,
    attention_mask: Tensor | None,
    scaling: float | None = None,
    sliding_window: int | None = None,
    softcap: float | None = None,
    tree_step: Step | None = None,
    **options: Any,
) -> tuple[Tensor, None]:
    if tree_step is None or attention_mask is not None:
        raise UnsupportedModel("its own way of masking attention")
    if options.get("s_aux") is not None:
        raise UnsupportedModel("attention sinks")

    _, heads, rows, size = query.shape
    dtype = query.dtype
    if query.is_cpu:  # torch's half-precision attention takes twice as long there
        query, key, value = query.float(), key.float(), value.float()
    group, scale, kernel = heads // key.shape[1], scaling or size**-0.5, tree_step.method.kernel
    # Written first, so that a row may attend to a prefix that is computed in this very step.
    stored = tree_step.write(key[0], value[0], sliding_window)
    if kernel and kernel.takes(value.shape[3]) and not softcap:
        by_row, tiles = query[0].transpose(0, 1), tree_step.tiles(group, kernel.tile_rows)
        output = kernel.attend(by_row, stored, tree_step.positions, tiles, scale, sliding_window)
        return output[None].to(dtype), None

    # Heads that share keys become extra rows: [1, KV heads, rows * group, head size].
    folded = query.reshape(-1, group, rows, size).transpose(1, 2).reshape(1, -1, rows * group, size)
    layer = _Layer(folded, *stored, scale, softcap)
    plan = tree_step.plan(query, group, sliding_window)
    if plan.trunks or softcap:
        output, mass = layer.attend_with_mass(plan.branches)
    else:
        output = layer.attend(plan.branches)
    if plan.trunks:
        # A softmax over trunk and branch together equals the mean of the two separate results,
        # each weighted by its softmax's denominator.
        of_trunk, trunk_mass = layer.attend_with_mass(plan.trunks)
        output.lerp_(of_trunk, (trunk_mass - mass).sigmoid_()[..., None].to(output.dtype))
    by_row = output.to(dtype).unflatten(0, (rows, group)).transpose(1, 2)
    return by_row.reshape(1, rows, heads, -1), None


class _Layer(NamedTuple):
    """One layer's attention. Its outputs are [rows, KV heads, head size]."""

    query: Tensor
    keys: Tensor
    values: Tensor
    scale: float
    softcap: float | None

    def attend(self, spans: Sequence[_Span]) -> Tensor:
        outputs = (
            scaled_dot_product_attention(
                rows, span.read(self.keys), span.read(self.values), span.mask, scale=self.scale
            )
            for rows, span in zip(self._split(spans), spans, strict=True)
        )
        return _joined(list(outputs))

    def attend_with_mass(self, spans: Sequence[_Span]) -> tuple[Tensor, Tensor]:
        """Also the mass: the log of each softmax's denominator."""
        outputs, masses = zip(*map(self._block, self._split(spans), spans), strict=True)
        return _joined(outputs), _joined(masses)

    def _split(self, spans: Sequence[_Span]) -> Sequence[Tensor]:
        return self.query.split_with_sizes([span.rows for span in spans], 2)

    def _block(self, rows: Tensor, span: _Span) -> tuple[Tensor, Tensor]:
        keys, values = span.read(self.keys), span.read(self.values)
        if not keys.numel():
            mass = rows.new_full(rows.shape[:3], -torch.inf, dtype=torch.float32)
            return rows.new_zeros(*rows.shape[:3], values.shape[3]), mass
        if not self.softcap:
            kernel = torch.ops.aten._scaled_dot_product_flash_attention_for_cpu
            output, mass = kernel(rows, keys, values, attn_mask=span.mask, scale=self.scale)
            return output, mass
        scores = (rows @ keys.mT).float().mul_(self.scale / self.softcap).tanh_().mul_(self.softcap)
        if span.mask is not None:
            scores += span.mask
        return scores.softmax(-1).to(values.dtype) @ values, scores.logsumexp(-1)


def _joined(by_block: Sequence[Tensor]) -> Tensor:
    rows_first = [each[0].transpose(0, 1) for each in by_block]
    return torch.cat(rows_first) if len(rows_first) > 1 else rows_first[0]


def _span(block: plans.Block, like: Tensor, group: int) -> _Span:
    mask, slots = None, block.columns
    if block.visible is not None:
        # Finite, so that a row whose window hides a whole trunk gets no mass from it, and no NaN.
        hidden = np.float32(torch.finfo(like.dtype).min / 2)
        mask = torch.from_numpy(np.where(block.visible, np.float32(0), hidden).repeat(group, 0))
        mask = mask.to(like)
    if len(slots) and (np.diff(slots) == 1).all():
        return _Span(block.rows * group, slice(slots[0], slots[-1] + 1), mask)
    return _Span(block.rows * group, torch.from_numpy(slots).to(like.device), mask)
