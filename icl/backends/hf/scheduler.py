"""Which tokens go through the model at each step, and where their keys and values live.

It holds no tensors. A slot is one token's place in the KV store; queries that share a prefix
hold the same slots for it, and a slot is free when no query holds it.
"""

from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from icl.backends.hf.prefixes import depth_first, shared_length
from icl.backends.hf.query import Query

Slots = NDArray[np.int64]
_CHEAP_ROWS = 12  # below this a step costs the reading of the weights, so guesses are nearly free


@dataclass(frozen=True)
class Piece:
    """One query's rows in a step: the tokens that are new to the store, ending with its draft."""

    query: Query
    tokens: list[int]
    draft: Sequence[int]
    slots: Slots  # of every token that it attends to, by position; its own are the last


class Scheduler:
    def __init__(self, queries: Sequence[Query], capacity: int, step_rows: int) -> None:
        """`capacity`, in slots, must hold the longest query."""
        order = depth_first([query.prompt for query in queries])
        self._waiting = deque(queries[index] for index in order)
        self._running: dict[Query, Slots] = {}
        self._holders = np.zeros(capacity, dtype=np.int32)
        self._step_rows = step_rows
        # The slots of the next query's shared prefix, held so that they outlive their first owner.
        self._inherited: Slots = np.zeros(0, dtype=np.int64)

    def next_step(self) -> list[Piece]:
        """Continue the running queries, and fill the step with new ones. Empty at the end."""
        is_cheap = not self._waiting and len(self._running) < _CHEAP_ROWS
        pieces = [self._continue(query, 1 if is_cheap else -1) for query in self._running]
        rows = sum(len(piece.tokens) for piece in pieces)
        while self._waiting and rows < self._step_rows and (piece := self._admit()):
            pieces.append(piece)
            rows += len(piece.tokens)
        for piece in pieces:
            piece.query.computed += len(piece.tokens)
        return pieces

    def release(self, query: Query) -> None:
        self._holders[self._running.pop(query)] -= 1

    def _continue(self, query: Query, boldness: int) -> Piece:
        draft = query.draft(boldness)
        end = len(query.prompt) + len(query.answer) + len(draft)
        return Piece(query, [query.answer[-1], *draft], draft, self._running[query][:end])

    def _admit(self) -> Piece | None:
        """The next query's first piece; None if it must wait for slots."""
        query, shared = self._waiting[0], len(self._inherited)
        own = np.flatnonzero(self._holders == 0)[: query.length - shared]
        if shared + len(own) < query.length:
            return None
        self._holders[own] = 1
        slots = self._running[self._waiting.popleft()] = np.concatenate([self._inherited, own])
        if self._waiting:
            # A prompt's last token is always computed anew, for its logits.
            self._inherited = slots[: shared_length(query.prompt, self._waiting[0].prompt[:-1])]
            self._holders[self._inherited] += 1
        draft = query.target[:-1]  # scoring the target is the same work as checking a draft
        tokens = [*query.prompt[shared:].tolist(), *draft]
        return Piece(query, tokens, draft, slots[: shared + len(tokens)])
