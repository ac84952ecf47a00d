"""A GPU's plan for a step's attention: blocks of one shape, which one call computes together.

The host lists each block's slots, and two numbers for each row. The device makes the mask.

A row sees a path through the tree, and neighbouring rows share the start of theirs. So a block's
columns are its first row's path, and then what each later row adds to the path of the row before.
A column is visible from the row that added it until a row leaves the path at or before it.
"""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from icl.backends.hf.decoding.plans import row_positions, shared_slots
from icl.backends.hf.decoding.scheduler import Piece

# Gathering a column's keys and values costs about as much as this many rows that attend to it.
# It is an estimate from an H100's bandwidth and arithmetic, and changes no result.
_READ_COST = 200
_ALIGNMENT = 16  # columns; CUDA's attention would copy a mask of another width in every layer

Integers = NDArray[np.int64]


class Reach(NamedTuple):
    """How far back a layer's rows see: within a sliding window, within their chunk, or all."""

    window: int | None = None
    chunk: int | None = None

    def earliest(self, positions: Integers) -> Integers:
        if self.window:
            return np.maximum(positions - self.window + 1, 0)
        return positions - (positions % self.chunk if self.chunk else positions)


class Batch(NamedTuple):
    """Some rows of the step, which follow those of the batch before."""

    rows: int  # the last block is filled up with copies of the last row
    slots: NDArray[np.int32]  # [blocks, columns]
    paths: NDArray[np.int32]  # [3, blocks, rows]: see `visible`


def plan_batches(pieces: Sequence[Piece], group: int, reach: Reach) -> list[Batch]:
    """Answers add many columns for each row and prompts add one, so their best blocks differ."""
    pieces = [piece for piece in pieces if piece.tokens]
    answers = sum(bool(piece.owner.answer) for piece in pieces)
    return [_batch(some, group, reach) for some in (pieces[:answers], pieces[answers:]) if some]


def visible(paths: Tensor, columns: int) -> Tensor:
    """[blocks, rows, columns], made on the device of `paths`.

    A row sees the positions from `earliest` up to `stop`. It adds those from `start` on.
    """
    earliest, start, stop = paths.unbind()
    blocks, rows = start.shape
    row = torch.arange(rows, dtype=paths.dtype, device=paths.device)[:, None]
    column = torch.arange(columns, device=paths.device).repeat(blocks, 1)
    ends = (stop - start).cumsum(1)
    added_by = torch.searchsorted(ends, column, right=True)  # no row, if the column is padding
    position = (column + (stop - ends).gather(1, added_by.clamp(max=rows - 1)))[:, None]
    has_left = (row > added_by[:, None]) & (start[..., None] <= position)
    left_by = torch.where(has_left, row, rows).amin(1, keepdim=True)
    return (row >= added_by[:, None]) & (row < left_by) & (position >= earliest[..., None])


def _batch(pieces: Sequence[Piece], group: int, reach: Reach) -> Batch:
    positions = row_positions(pieces)
    rows, counts = len(positions), [len(piece.tokens) for piece in pieces]
    firsts = np.cumsum([0, *counts[:-1]])
    shared = positions.copy()
    shared[firsts] = [0, *(shared_slots(a.slots, b.slots) for a, b in pairwise(pieces))]
    by_row = np.stack([reach.earliest(positions), np.minimum(shared, positions), positions + 1])

    def cost(paths: Integers) -> int:
        _, blocks, height = paths.shape
        return int(blocks * (height * group + _READ_COST) * _widths(paths).max())

    heights = (-(-rows // 2**halvings) for halvings in range(rows.bit_length() + 1))
    paths = min((_in_blocks(by_row, height) for height in heights), key=cost)

    # Within a block, the rows of one piece add one stretch of its slots.
    cuts = np.union1d(firsts, np.arange(0, rows, paths.shape[2]))
    _, start, stop = paths.reshape(3, -1)
    owners = np.searchsorted(firsts, cuts, side="right") - 1
    stretches = np.stack([owners, start[cuts], stop[np.append(cuts[1:], rows) - 1]], 1).tolist()
    added = np.concatenate([pieces[owner].slots[a:b] for owner, a, b in stretches])
    widths = _widths(paths)
    # Padding is a slot that has been written. Another may hold a NaN, which no mask hides.
    slots = np.full((len(widths), -(-widths.max() // _ALIGNMENT) * _ALIGNMENT), added[0], np.int32)
    slots[np.arange(slots.shape[1]) < widths[:, None]] = added
    return Batch(rows, slots, paths.astype(np.int32))


def _in_blocks(by_row: Integers, height: int) -> Integers:
    rows = by_row.shape[1]
    paths = by_row.take(np.arange(rows + -rows % height), axis=1, mode="clip")
    paths[1, rows:] = paths[2, rows:]  # a copy adds nothing
    paths = paths.reshape(3, -1, height)
    paths[1, :, 0] = 0
    # Positions that none of a block's rows can reach get no columns.
    np.maximum(paths[1], paths[0].min(1, keepdims=True), out=paths[1])
    return paths


def _widths(paths: Integers) -> Integers:
    widths: Integers = (paths[2] - paths[1]).sum(1)
    return widths
