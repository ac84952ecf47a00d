"""Which token's keys and values are in which slot of the store. It holds no tensors.

Prompts form a radix tree, so a common prefix has one set of slots. A prompt stays in the tree after
its answer is finished, until its slots are needed for something else.
"""

import heapq
from dataclasses import dataclass, field
from itertools import count
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from icl.backends.hf.prefixes import TokenText, shared_length

Slots = NDArray[np.int64]
_MOST_USES = 16  # a cap, so that the heads of finished cells give way in the end


@dataclass(eq=False)
class _Node:
    tokens: TokenText
    slots: Slots
    parent: "_Node | None"
    children: dict[TokenText, "_Node"] = field(default_factory=dict)  # by their first token
    holders: int = 0  # the claims on it or on a node below it
    uses: int = 0
    worth: int = 0  # the node of least worth is evicted first


class Claim(NamedTuple):
    slots: Slots  # by position: those of the tokens, then the spare ones
    cached: int  # how many of the first slots an earlier claim has filled
    spare: Slots
    end: _Node


class SlotTree:
    """Whoever claims tokens must compute them before, or in the same step as, the next claim.

    Eviction is LFU with dynamic ageing: demonstrations, which many prompts use, outlast the more
    recent questions, which one prompt used.
    """

    def __init__(self, capacity: int) -> None:
        self._root = _Node("", np.zeros(0, dtype=np.int64), None)
        self._is_free = np.ones(capacity, dtype=bool)
        self._held = 0
        self._age = 0  # the worth of the node that was evicted last

    @property
    def capacity(self) -> int:
        return len(self._is_free)

    def grow(self, capacity: int) -> None:
        self._is_free = np.append(self._is_free, np.ones(capacity - self.capacity, dtype=bool))

    def claim(self, tokens: TokenText, spare: int) -> Claim | None:
        """Slots for the tokens and for `spare` more. None if other claims leave too few."""
        path = self._match(tokens)
        cached = sum(len(node.tokens) for node in path)
        new = len(tokens) - cached
        idle = sum(len(node.slots) for node in path if not node.holders)
        if self._held + idle + new + spare > self.capacity:
            return None
        for node in path:
            self._hold(node)
        free = self._free_slots(new + spare)
        # Prompts fill the store from its start and answers from its end. A head then tends to get
        # consecutive slots, which attention reads without a copy.
        own, spares = free[:new].copy(), free[len(free) - spare :].copy()
        self._is_free[own] = self._is_free[spares] = False
        self._held += spare
        if new:
            path[-1].children[tokens[cached]] = leaf = _Node(tokens[cached:], own, path[-1])
            self._hold(leaf)
            path.append(leaf)
        return Claim(np.concatenate([*(n.slots for n in path), spares]), cached, spares, path[-1])

    def release(self, claim: Claim) -> None:
        self._is_free[claim.spare] = True
        self._held -= len(claim.spare)
        node: _Node | None = claim.end
        while node:
            node.holders -= 1
            self._held -= 0 if node.holders else len(node.slots)
            node = node.parent

    def _hold(self, node: _Node) -> None:
        self._held += 0 if node.holders else len(node.slots)
        node.holders += 1
        node.uses += 1
        node.worth = self._age + min(node.uses, _MOST_USES)

    def _match(self, tokens: TokenText) -> list[_Node]:
        """The nodes, from the root, that spell the longest known prefix."""
        path, at = [self._root], 0
        while node := path[-1].children.get(tokens[at : at + 1]):
            if not tokens.startswith(node.tokens, at):
                length = shared_length(node.tokens, tokens[at : at + len(node.tokens)])
                path[-1].children[tokens[at]] = node = _split(node, length)
            path.append(node)
            at += len(node.tokens)
        return path

    def _free_slots(self, needed: int) -> Slots:
        if (short := needed - int(np.count_nonzero(self._is_free))) > 0:
            self._evict(max(short, self.capacity // 16))  # in bulk, since it walks the whole tree
        return np.flatnonzero(self._is_free)

    def _evict(self, wanted: int) -> None:
        nodes, order = [self._root], count()
        for node in nodes:
            nodes += node.children.values()
        leaves = [(n.worth, next(order), n) for n in nodes if not (n.children or n.holders)]
        heapq.heapify(leaves)
        while leaves and wanted > 0:
            worth, _, node = heapq.heappop(leaves)
            if parent := node.parent:
                self._age = max(self._age, worth)
                self._is_free[node.slots] = True
                wanted -= len(node.slots)
                del parent.children[node.tokens[0]]
                if not (parent.children or parent.holders):
                    heapq.heappush(leaves, (parent.worth, next(order), parent))


def _split(node: _Node, length: int) -> _Node:
    """Move the node's first tokens into a new parent, and return that."""
    below = {node.tokens[length]: node}
    standing = node.holders, node.uses, node.worth
    upper = _Node(node.tokens[:length], node.slots[:length], node.parent, below, *standing)
    node.tokens, node.slots, node.parent = node.tokens[length:], node.slots[length:], upper
    return upper
