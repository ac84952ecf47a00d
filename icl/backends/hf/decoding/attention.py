"""Attention over the KV store, plugged into the model's own forward pass."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn.functional import pad, scaled_dot_product_attention

from icl.backends.hf.decoding import plans
from icl.backends.hf.decoding.batches import Batch, Reach, plan_batches, visible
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


class _Stack(NamedTuple):
    """A batch of blocks, ready for one device."""

    rows: int
    columns: Tensor  # of one block after another
    mask: Tensor  # [1, blocks, rows of a block, columns]

    def read(self, stored: Tensor) -> Tensor:
        return torch.unflatten(stored.index_select(1, self.columns), 1, (self.mask.shape[1], -1))


class _Plan(NamedTuple):
    trunks: list[_Span]  # empty if no rows share a trunk
    branches: list[_Span]


class Method(NamedTuple):
    """How attention is computed on a model's device."""

    call_cost: int  # of one block, in cells of its mask
    is_tuned: bool  # for a CPU; if not, blocks go in batches, as a GPU needs them
    kernel: Kernel | None  # where it serves a layer, there are no blocks


@dataclass
class Step:
    """What every layer of one forward pass needs to know."""

    store: Store
    pieces: Sequence[Piece]
    method: Method
    chunks: Sequence[int | None] = ()  # by layer, where rows see only their own chunk
    far_position: int | None = None  # of one more row, which is there only for LongRoPE to see
    windows: list[int | None] = field(default_factory=list)  # of the layers that have run
    _plans: dict[object, _Plan] = field(default_factory=dict)
    _stacks: dict[object, list[_Stack]] = field(default_factory=dict)
    _tiles: dict[int, list[NDArray[np.int64]]] = field(default_factory=dict)
    _uploaded: dict[torch.device, Tensor] = field(default_factory=dict)

    @cached_property
    def written(self) -> Slots:
        return plans.written_slots(self.pieces)

    @cached_property
    def positions(self) -> Tensor:
        return torch.from_numpy(plans.row_positions(self.pieces))

    def on(self, device: torch.device) -> Tensor:
        """The rows' slots and positions. They are sent once, since a copy waits for the device."""
        if device not in self._uploaded:
            both = torch.stack([torch.from_numpy(self.written), self.positions])
            self._uploaded[device] = both.to(device)
        return self._uploaded[device]

    def reach(self, window: int | None) -> Reach:
        """That of the next layer. A limit that no row comes to is none."""
        chunk = self.chunks[len(self.windows)] if self.chunks else None
        return Reach(*(size if size and size < self._longest else None for size in (window, chunk)))

    def write(self, key: Tensor, value: Tensor, window: int | None) -> tuple[Tensor, Tensor]:
        """Put the next layer's keys and values into the store, and return that layer's part."""
        keys, values = self.store.layer(len(self.windows), key, value)
        self.windows.append(window)
        at = self.on(key.device)[0]
        if kernel := self.method.kernel:
            return kernel.store(keys, at, key), kernel.store(values, at, value)
        if self.method.is_tuned:
            return keys.index_copy_(1, at, key), values.index_copy_(1, at, value)
        keys[:, at], values[:, at] = key, value  # on MPS, index_copy_ scans the whole store
        return keys, values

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

    def stacks(self, like: Tensor, group: int, reach: Reach) -> list[_Stack]:
        if (kind := (like.device, group, reach)) not in self._stacks:
            batches = plan_batches(self.pieces, group, reach)
            self._stacks[kind] = [_stack(batch, like, group) for batch in batches]
        return self._stacks[kind]

    @cached_property
    def _longest(self) -> int:
        return max(len(piece.slots) for piece in self.pieces)

    @cached_property
    def _blocks(self) -> plans.Blocks:
        return plans.plan_blocks(self.pieces, self.method.call_cost)


def tree_attention(
    module: torch.nn.Module,
    query: Tensor,  # [1, heads, rows, head size]
    key: Tensor,  # [1, KV heads, rows, head size]
    value: Tensor,
    attention_mask: Tensor | None,
    scaling: float | None = None,
    sliding_window: int | None = None,
    softcap: float | None = None,
    s_aux: Tensor | None = None,  # [heads]: sinks, which take a share of attention and give nothing
    tree_step: Step | None = None,
    **options: Any,
) -> tuple[Tensor, None]:
    if tree_step is None or attention_mask is not None:
        raise UnsupportedModel("its own way of masking attention")
    if has_far_row := tree_step.far_position is not None:
        query, key, value = query[:, :, :-1], key[:, :, :-1], value[:, :, :-1]
    if getattr(module, "is_tempered_by_tree", False):
        query = _tempered(module, query, tree_step.on(query.device)[1])

    _, heads, rows, size = query.shape
    dtype = query.dtype
    if query.is_cpu:  # torch's half-precision attention takes twice as long there
        query, key, value = query.float(), key.float(), value.float()
    group, scale, kernel = heads // key.shape[1], scaling or size**-0.5, tree_step.method.kernel
    reach = tree_step.reach(sliding_window)
    # Written first, so that a row may attend to a prefix that is computed in this very step.
    stored = tree_step.write(key[0], value[0], sliding_window)
    if kernel and not (softcap or reach.chunk) and s_aux is None:
        by_row, tiles = query[0].transpose(0, 1), tree_step.tiles(group, kernel.tile_rows)
        output = kernel.attend(by_row, stored, tree_step.positions, tiles, scale, sliding_window)
    else:
        # Heads that share keys become extra rows: [1, KV heads, rows * group, head size].
        folded = query.reshape(-1, group, rows, size).transpose(1, 2).flatten(1, 2)[None]
        sinks = None if s_aux is None else s_aux.view(-1, group).T.repeat(rows, 1)
        layer = _Layer(folded, *stored, scale, softcap, sinks)
        if tree_step.method.is_tuned and not reach.chunk:
            output = layer.in_blocks(tree_step.plan(query, group, reach.window))
        else:
            output = layer.in_batches(tree_step.stacks(query, group, reach))
        output = output.unflatten(0, (rows, group)).transpose(1, 2).reshape(rows, heads, -1)
    return (pad(output, (0, 0, 0, 0, 0, 1)) if has_far_row else output)[None].to(dtype), None


def take_over_temperatures(model: Any) -> None:
    """Llama 4 scales a query by its place in the input, which on a tree is not its position."""
    for module in model.modules():
        if getattr(module, "attn_temperature_tuning", False) and not module.use_rope:
            module.attn_temperature_tuning, module.is_tempered_by_tree = False, True


def _tempered(module: Any, query: Tensor, positions: Tensor) -> Tensor:
    steps = ((positions + 1) // module.floor_scale).float()
    factors: Tensor = 1 + module.attn_scale * steps.log1p()
    return (query * factors[:, None]).to(query.dtype)


class _Layer(NamedTuple):
    """One layer's attention. Its outputs are [rows, KV heads, head size].

    A mass is the log of a softmax's denominator.
    """

    query: Tensor
    keys: Tensor
    values: Tensor
    scale: float
    softcap: float | None
    sinks: Tensor | None  # [rows, KV heads]

    def in_blocks(self, plan: _Plan) -> Tensor:
        if not (plan.trunks or self._has_extras):
            pairs = zip(self._split(plan.branches), plan.branches, strict=True)
            return _joined([self._fused(rows, span) for rows, span in pairs])
        output, mass = self._with_mass(plan.branches)
        if plan.trunks:
            # A softmax over trunk and branch together equals the mean of the two separate results,
            # each weighted by its softmax's denominator.
            of_trunk, trunk_mass = self._with_mass(plan.trunks)
            output.lerp_(of_trunk, (trunk_mass - mass).sigmoid_()[..., None].to(output.dtype))
            mass = mass if self.sinks is None else mass.logaddexp(trunk_mass)
        return self._less_sinks(output, mass)

    def in_batches(self, stacks: Sequence[_Stack]) -> Tensor:
        outputs, masses = [], []
        for rows, stack in zip(self._split(stacks), stacks, strict=True):
            _, blocks, height, _ = stack.mask.shape
            missing = blocks * height - stack.rows
            padded = pad(rows[0], (0, 0, 0, missing)) if missing else rows[0]
            padded = padded.unflatten(1, (blocks, height))  # [KV heads, blocks, rows, head size]
            if self._has_extras:
                output, mass = self._unfused(padded, stack)
                masses.append(mass.flatten(1, 2)[None, :, : stack.rows])
            else:
                output = self._fused(padded, stack)
            outputs.append(output.flatten(1, 2)[None, :, : stack.rows])
        return self._less_sinks(_joined(outputs), _joined(masses)) if masses else _joined(outputs)

    @property
    def _has_extras(self) -> bool:
        return bool(self.softcap) or self.sinks is not None

    def _less_sinks(self, output: Tensor, mass: Tensor) -> Tensor:
        if self.sinks is None:
            return output
        return output * (mass - self.sinks).sigmoid_()[..., None].to(output.dtype)

    def _split(self, parts: Sequence[_Span | _Stack]) -> Sequence[Tensor]:
        return self.query.split_with_sizes([part.rows for part in parts], 2)

    def _with_mass(self, spans: Sequence[_Span]) -> tuple[Tensor, Tensor]:
        outputs, masses = zip(*map(self._block, self._split(spans), spans), strict=True)
        return _joined(outputs), _joined(masses)

    def _block(self, rows: Tensor, span: _Span) -> tuple[Tensor, Tensor]:
        if isinstance(span.columns, Tensor) and not len(span.columns):
            mass = rows.new_full(rows.shape[:3], -torch.inf, dtype=torch.float32)
            return rows.new_zeros(*rows.shape[:3], self.values.shape[2]), mass
        if self.softcap:
            return self._unfused(rows, span)
        kernel = torch.ops.aten._scaled_dot_product_flash_attention_for_cpu
        keys, values = span.read(self.keys), span.read(self.values)
        output, mass = kernel(rows, keys, values, attn_mask=span.mask, scale=self.scale)
        return output, mass

    def _fused(self, rows: Tensor, part: _Span | _Stack) -> Tensor:
        keys, values = part.read(self.keys), part.read(self.values)
        return scaled_dot_product_attention(rows, keys, values, part.mask, scale=self.scale)

    def _unfused(self, rows: Tensor, part: _Span | _Stack) -> tuple[Tensor, Tensor]:
        """torch's public attention neither caps scores nor gives their mass."""
        scores, values = (rows @ part.read(self.keys).mT).float(), part.read(self.values)
        if self.softcap:
            scores.mul_(self.scale / self.softcap).tanh_()
        scores.mul_(self.softcap or self.scale)
        if part.mask is not None:
            scores += part.mask
        return scores.softmax(-1).to(values.dtype) @ values, scores.logsumexp(-1)


def _joined(by_block: Sequence[Tensor]) -> Tensor:
    rows_first = [each[0].transpose(0, 1) for each in by_block]
    return torch.cat(rows_first) if len(rows_first) > 1 else rows_first[0]


def _stack(batch: Batch, like: Tensor, group: int) -> _Stack:
    # Both are sent before any work is queued that the copies would wait for.
    slots, paths = (torch.from_numpy(each).to(like.device) for each in (batch.slots, batch.paths))
    is_seen = visible(paths, slots.shape[1])[:, :, None].expand(-1, -1, group, -1)
    # Finite, since a kernel that starts on hidden columns could turn infinities into a NaN.
    mask = like.new_full(is_seen.shape, torch.finfo(like.dtype).min / 2).masked_fill_(is_seen, 0)
    return _Stack(batch.rows * group, slots.flatten(), mask.flatten(1, 2)[None])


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
