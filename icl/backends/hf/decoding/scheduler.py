"""Which tokens go through the model at each step. It holds no tensors."""

from collections import deque
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from icl.backends.hf.decoding.continuation import Continuation
from icl.backends.hf.decoding.slots import Claim, Slots, SlotTree
from icl.backends.hf.prefixes import TokenText, to_ids

_CHEAP_ROWS = 12  # a step with fewer rows costs about the same, since it must read all weights
_RECENT = 2048  # how far back in its prompt an answer looks for a draft


class Piece(NamedTuple):
    """One continuation's part of a step."""

    owner: Continuation
    tokens: list[int]  # its rows; none if others' rows in this step give all that it needs
    slots: Slots  # of every token so far, by position; those of its rows are the last
    wanted: int  # it needs the logits of this many last slots
    draft: Sequence[int] = ()  # the last of `tokens`, if they are a guess


class _Reading(NamedTuple):
    """A continuation whose given tokens have not all gone through the model."""

    owner: Continuation
    given: TokenText
    position: int
    first_wanted: int  # the first position whose logits no piece has asked for yet


class Scheduler:
    def __init__(self, work: Sequence[Continuation], tree: SlotTree, step_rows: int) -> None:
        """The tree must have room for the longest continuation."""
        # Sorted, those that share a prefix are neighbours, so it is not evicted between them.
        self._waiting = deque(sorted(work, key=lambda each: each.given))
        self._tree, self._step_rows = tree, step_rows
        self._claims: dict[Continuation, Claim] = {}
        self._reading: _Reading | None = None
        self._writing: dict[Continuation, TokenText] = {}  # with the end of each one's prompt
        self._read_pieces: list[Piece] = []  # of the next step
        self._in_step = np.zeros(tree.capacity, dtype=bool)  # the slots that those write

    def read_ahead(self) -> None:
        """Plan the next step's prompts. Unlike its answers, they need no result of this step."""
        if (room := self._step_rows - 2 * len(self._writing)) > 0:  # a token and a guess for each
            self._fill(room)

    def next_step(self) -> list[Piece]:
        """Continue the answers, and fill the step with prompts. Empty at the end."""
        is_reading = self._waiting or self._reading or self._read_pieces
        is_cheap = not is_reading and len(self._writing) < _CHEAP_ROWS
        pieces = [self._write(each, 1 if is_cheap else -1) for each in self._writing if each.answer]
        if not (self._read_pieces and self._reading):  # else reading ahead has filled the step
            rows = sum(len(piece.tokens) for piece in (*pieces, *self._read_pieces))
            self._fill(self._step_rows - rows)
        pieces += self._read_pieces
        self._read_pieces, self._in_step = [], np.zeros_like(self._in_step)
        for piece in pieces:
            piece.owner.computed += len(piece.tokens)
        return pieces

    def release(self, finished: Continuation) -> None:
        self._tree.release(self._claims.pop(finished))
        self._writing.pop(finished, None)

    def _fill(self, room: int) -> None:
        while reading := self._reading or self._admit():
            self._read_pieces.append(piece := self._read(reading, max(room, 0)))
            self._in_step[piece.slots[reading.position :]] = True
            room -= len(piece.tokens)
            if self._reading:
                break

    def _write(self, owner: Continuation, boldness: int) -> Piece:
        draft = owner.draft(self._writing[owner], boldness)
        slots = self._claims[owner].slots[: owner.prompt_length + len(owner.answer) + len(draft)]
        return Piece(owner, [owner.answer[-1], *draft], slots, 1 + len(draft), draft)

    def _admit(self) -> _Reading | None:
        """None if nothing waits, or if the next must wait for slots."""
        if not self._waiting:
            return None
        owner = self._waiting[0]
        given = "".join(owner.given)
        if (claim := self._tree.claim(given, owner.max_new_tokens)) is None:
            return None
        self._claims[self._waiting.popleft()] = claim
        # Logits are needed from the prompt's last token on, and the store keeps none. So a cached
        # token from there on is computed again, unless it is a row of this step already.
        position = min(claim.cached, owner.prompt_length - 1)
        while position < claim.cached and self._in_step[claim.slots[position]]:
            position += 1
        return _Reading(owner, given, position, owner.prompt_length - 1)

    def _read(self, reading: _Reading, room: int) -> Piece:
        """As many given tokens as there is room for; a long prompt takes several steps."""
        owner, given, start, first_wanted = reading
        stop = min(start + room, len(given))
        wanted = max(stop - first_wanted, 0)
        rest = _Reading(owner, given, stop, first_wanted + wanted)
        self._reading = rest if stop < len(given) else None
        if owner.max_new_tokens and not self._reading:
            self._writing[owner] = given[-_RECENT:]
        return Piece(owner, to_ids(given[start:stop]), self._claims[owner].slots[:stop], wanted)
