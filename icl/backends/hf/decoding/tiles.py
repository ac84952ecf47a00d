"""Attention for a step, planned as tiles for the kernel in tiles.c. It holds no tensors.

Neighbours in the tree attend together to each stretch of tokens that they share: first to the
demonstrations, then to a passage, and each to its own question last. Tiles of the same depth have
no row in common, so they can run at once.
"""

from collections.abc import Iterator, Sequence
from itertools import accumulate, pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from icl.backends.hf.decoding.blocks import shared_slots
from icl.backends.hf.decoding.scheduler import Piece

_SHORTEST_SHARED = 32  # tokens; a shorter stretch saves less than its tiles cost to set up


class _Stretch(NamedTuple):
    """Some neighbouring pieces, and positions at which all of them have the same slots."""

    pieces: range
    positions: range
    depth: int


def plan_tiles(pieces: Sequence[Piece], group: int, tile_rows: int) -> list[NDArray[np.int64]]:
    """For each depth, an array of `Tile`. They point into the pieces' slots."""
    pieces = [piece for piece in pieces if piece.tokens]
    first_rows = [0, *accumulate(len(piece.tokens) * group for piece in pieces)]
    by_depth: dict[int, list[tuple[int, ...]]] = {}
    for own, positions, depth in _stretches(pieces):
        columns = positions.start, positions.stop, pieces[own.start].slots.ctypes.data
        end = first_rows[own.stop]
        by_depth.setdefault(depth, []).extend(
            (row, min(row + tile_rows, end), *columns)
            for row in range(first_rows[own.start], end, tile_rows)
        )
    return [np.array(tiles, dtype=np.int64) for tiles in by_depth.values()]


def _stretches(pieces: Sequence[Piece]) -> Iterator[_Stretch]:
    """Those of a piece cover each of its positions once."""
    shared = [shared_slots(first.slots, second.slots) for first, second in pairwise(pieces)]
    waiting = [(range(len(pieces)), 0, 0)]
    for own, covered, depth in waiting:
        if len(own) == 1:
            yield _Stretch(own, range(covered, len(pieces[own.start].slots)), depth)
            continue
        length = min(shared[own.start : own.stop - 1])
        if length - covered >= _SHORTEST_SHARED:
            yield _Stretch(own, range(covered, length), depth)
            covered, depth = length, depth + 1
        cuts = [own.start, *(index for index in own[1:] if shared[index - 1] == length), own.stop]
        waiting += [(range(*ends), covered, depth) for ends in pairwise(cuts)]
