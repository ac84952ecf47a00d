"""A CPU's plans for a step's attention: dense blocks for torch, and tiles for tiles.c.

One block for the whole step would make every row pay for every other query's tokens; one per
query would read the shared prefix again for each. So neighbours in the tree attend to the trunk
that they share as one block, and to their own branches in blocks that merge while that pays.

Tiles do the same for each shared stretch: first the demonstrations, then a passage, and each
question last. Tiles of the same depth have no row in common, so they can run at once.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from icl.backends.hf.decoding.scheduler import Piece
from icl.backends.hf.decoding.slots import Slots

_MOST_ROWS = 128  # a long prompt is split, so that early rows skip later columns
_READ_COST = 16  # fetching one column's keys and values costs as much as this many rows
_SHORTEST_SHARED = 32  # tokens; a shorter stretch saves less than its tiles cost to set up


@dataclass(frozen=True)
class Block:
    """Some rows of the step, which follow those of the block before, and what they attend to."""

    rows: int
    columns: Slots
    visible: NDArray[np.bool_] | None = None  # [rows, columns]; None if all are


class Blocks(NamedTuple):
    """Each list covers every row. A row sees the columns of its trunk and of its branch."""

    trunks: list[Block]
    branches: list[Block]


class _Run(NamedTuple):
    slots: Slots  # what its last row sees
    rows: int  # how many of the last slots are its own


def plan_blocks(pieces: Sequence[Piece], call_cost: int) -> Blocks:
    """`call_cost` is the fixed cost of one block, in cells of its mask."""
    runs = list(_runs(pieces))
    shared = [shared_slots(a.slots[: -a.rows], b.slots[: -b.rows]) for a, b in pairwise(runs)]
    trunks, branches = [], []
    for group, length in _by_trunk(runs, shared, call_cost):
        trunks.append(Block(sum(run.rows for run in group), group[0].slots[:length]))
        branches += [_Run(run.slots[length:], run.rows) for run in group]
    return Blocks(trunks, [_block(group) for group in _merged(branches, call_cost)])


def within_window(blocks: Blocks, pieces: Sequence[Piece], window: int) -> Blocks:
    """The blocks of a sliding-window layer: a row sees itself and `window - 1` tokens before it."""
    if all(len(piece.slots) <= window for piece in pieces):
        return blocks
    position = np.zeros(max(piece.slots.max(initial=0) for piece in pieces) + 1, dtype=np.int64)
    for piece in pieces:
        position[piece.slots] = np.arange(len(piece.slots))
    earliest = position[written_slots(pieces)] - window + 1

    def narrowed(cover: list[Block]) -> Iterator[Block]:
        by_block = np.split(earliest, np.cumsum([block.rows for block in cover[:-1]], dtype=int))
        for block, firsts in zip(cover, by_block, strict=True):
            kept = position[block.columns] >= firsts.min()
            visible = position[block.columns[kept]] >= firsts[:, None]
            if block.visible is not None:
                visible &= block.visible[:, kept]
            yield Block(block.rows, block.columns[kept], visible)

    return Blocks(list(narrowed(blocks.trunks)), list(narrowed(blocks.branches)))


def written_slots(pieces: Sequence[Piece]) -> Slots:
    """The slot of each row of the step."""
    return np.concatenate([p.slots[len(p.slots) - len(p.tokens) :] for p in pieces])


def row_positions(pieces: Sequence[Piece]) -> NDArray[np.int64]:
    """The position of each row of the step, in its own prompt."""
    counts = np.array([len(piece.tokens) for piece in pieces])
    offsets = np.array([len(piece.slots) for piece in pieces]) - counts.cumsum()
    positions: NDArray[np.int64] = np.arange(counts.sum()) + offsets.repeat(counts)
    return positions


def shared_slots(first: Slots, second: Slots) -> int:
    if not (length := min(len(first), len(second))):
        return 0
    differs = first[:length] != second[:length]
    return at if differs[at := int(differs.argmax())] else length


def _runs(pieces: Sequence[Piece]) -> Iterator[_Run]:
    for piece in pieces:
        end = len(piece.slots)
        for start in range(end - len(piece.tokens), end, _MOST_ROWS):
            stop = min(start + _MOST_ROWS, end)
            yield _Run(piece.slots[:stop], stop - start)


def _by_trunk(
    runs: Sequence[_Run], shared: Sequence[int], call_cost: int
) -> Iterator[tuple[Sequence[_Run], int]]:
    """Groups of neighbouring runs, each with the length of the trunk that it shares.

    `shared[i]` is how many slots run i has in common with run i + 1.
    """
    if _READ_COST * max(shared, default=0) <= call_cost:
        yield runs, 0
    elif 2 * (length := min(shared)) >= np.median(shared):
        yield runs, length
    else:  # the step holds several trunks, such as two seeds' demonstrations
        cuts = [index + 1 for index, each in enumerate(shared) if each == length]
        for start, end in pairwise([0, *cuts, len(runs)]):
            yield from _by_trunk(runs[start:end], shared[start : end - 1], call_cost)


def _merged(runs: Sequence[_Run], call_cost: int) -> list[list[_Run]]:
    """Each run joins the block before it, unless a block of its own would cost less."""
    groups: list[list[_Run]] = []
    rows = columns = 0
    for run in runs:
        added = len(run.slots) - shared_slots(groups[-1][-1].slots, run.slots) if groups else 0
        apart = _cost(rows, columns) + _cost(run.rows, len(run.slots)) + call_cost
        if groups and _cost(rows + run.rows, columns + added) <= apart:
            groups[-1].append(run)
            rows, columns = rows + run.rows, columns + added
        else:
            groups.append([run])
            rows, columns = run.rows, len(run.slots)
    return groups


def _cost(rows: int, columns: int) -> int:
    return (rows + _READ_COST) * columns


def _block(runs: Sequence[_Run]) -> Block:
    """A row sees the slots that precede its run, and its run's rows up to itself."""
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
    return Block(row, np.flatnonzero(in_block), visible)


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
