"""Attention for a step, planned as a few dense blocks.

One block for the whole step would make every row pay for every other query's tokens; one per
query would read the shared prefix again for each. Neighbours in the tree merge while that pays.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from icl.backends.hf.prefixes import shared_length
from icl.backends.hf.scheduler import Piece, Slots

_MOST_ROWS = 256  # a long prompt is split, so that early rows skip later columns
_READ_COST = 24  # fetching one column's keys and values costs as much as this many rows


@dataclass(frozen=True)
class Block:
    columns: Slots
    visible: NDArray[np.bool_]  # [rows, columns]; the blocks' rows follow each other in the step


def plan_blocks(pieces: Sequence[Piece], call_cost: int) -> list[Block]:
    """`call_cost` is the fixed cost of one block, in cells of its mask."""
    groups: list[list[tuple[Slots, int]]] = []
    rows = columns = 0
    for slots, count in _runs(pieces):
        added = len(slots) - shared_length(groups[-1][-1][0], slots) if groups else 0
        apart = _cost(rows, columns) + _cost(count, len(slots)) + call_cost
        if groups and _cost(rows + count, columns + added) <= apart:
            groups[-1].append((slots, count))
            rows, columns = rows + count, columns + added
        else:
            groups.append([(slots, count)])
            rows, columns = count, len(slots)
    return [_block(group) for group in groups]


def _cost(rows: int, columns: int) -> int:
    return (rows + _READ_COST) * columns


def _runs(pieces: Sequence[Piece]) -> Iterator[tuple[Slots, int]]:
    """Runs of rows, each as the slots that it sees and how many of the last are its own."""
    for piece in pieces:
        end = len(piece.slots)
        for start in range(end - len(piece.tokens), end, _MOST_ROWS):
            stop = min(start + _MOST_ROWS, end)
            yield piece.slots[:stop], stop - start


def _block(runs: Sequence[tuple[Slots, int]]) -> Block:
    in_block = np.zeros(max(slots.max() for slots, _ in runs) + 1, dtype=bool)
    for slots, _ in runs:
        in_block[slots] = True
    column_of = np.cumsum(in_block) - 1
    visible = np.zeros((sum(count for _, count in runs), in_block.sum()), dtype=bool)
    row = 0
    for slots, count in runs:
        visible[row, column_of[slots[:-count]]] = True
        visible[row + 1 : row + count] = visible[row]
        visible[row : row + count, column_of[slots[-count:]]] = np.tri(count, dtype=bool)
        row += count
    return Block(np.flatnonzero(in_block), visible)
