"""The prefix-tree decoder: decoding and scoring that compute each distinct token once."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.attention import SDPBackend, sdpa_kernel
from transformers import AttentionInterface

from icl.backends.hf.decoding.attention import (
    Method,
    Step,
    Store,
    UnsupportedModel,
    take_over_temperatures,
    tree_attention,
)
from icl.backends.hf.decoding.continuation import Continuation, Sampler
from icl.backends.hf.decoding.decoder import TRIAL_FAULTS, Decoder
from icl.backends.hf.decoding.sampling import draw
from icl.backends.hf.decoding.scheduler import Piece, Scheduler
from icl.backends.hf.decoding.slots import SlotTree
from icl.backends.hf.devices import free_bytes, is_out_of_memory
from icl.backends.hf.families import chunk_sizes, sliding_windows
from icl.backends.hf.kernels.layers import prune_last_mlp, use_fast_layers
from icl.backends.hf.kernels.native import compiled_kernel
from icl.backends.hf.prefixes import TokenText, to_ids

ATTENTION = "icl_tree"
_SLOTS_PER_ROW = 24  # enough to keep steps full; more would only take memory
_DRAWS_AT_ONCE = 128  # answers; each takes a few copies of a row of logits
_MOST_MASK_CELLS = 2**26  # of a step whose masks cover whole prompts, as on a GPU
# cuDNN's attention is left out: it plans anew for each shape, and each step has other shapes.
_KERNELS = (SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH)


class _Memory(NamedTuple):
    """Keys and values, and the tree that says whose they are."""

    tree: SlotTree
    store: Store
    far_position: int | None = None  # as in the steps that wrote them


class TreeDecoder(Decoder):
    def __init__(self, model: Any, batch_size: int | None = None, prunes: bool = True) -> None:
        """Takes over the model. Raises `UnsupportedModel`.

        `prunes` lets it skip rows in the last layer, so that the model can serve nothing else.
        """
        on_cpu = _is_on_cpu(model)
        super().__init__(model, batch_size or (512 if on_cpu else 4096))
        self._is_spread = hasattr(model, "hf_device_map")
        self._is_tuned = on_cpu and not self._is_spread
        kernel = compiled_kernel() if self._is_tuned else None
        self._method = Method(2_000, self._is_tuned, kernel)
        self._chunks = chunk_sizes(model.config)
        self._memory: _Memory | None = None
        expected = self._plain_logits(self._trial_prompts())
        AttentionInterface.register(ATTENTION, tree_attention)
        model.set_attn_implementation(ATTENTION)
        take_over_temperatures(model)
        self._last_mlp = None
        if self._is_tuned:
            use_fast_layers(model, kernel)
            # A mixture of experts returns its routing too, even where it is named an MLP.
            if prunes and not any(hasattr(module, "experts") for module in model.modules()):
                self._last_mlp = prune_last_mlp(model)
        self._slot_bytes = self._verify(expected).bytes_per_slot()

    def _decode(self, work: Sequence[Continuation], batch_size: int) -> Iterator[Continuation]:
        return self._walk(work, batch_size)

    def _walk(
        self, work: Sequence[Continuation], batch_size: int, far_position: int | None = None
    ) -> Iterator[Continuation]:
        longest = max(each.length for each in work)
        memory = self._take_memory(longest, batch_size)
        if memory.far_position != far_position:
            memory = _Memory(SlotTree(memory.store.capacity), memory.store, far_position)
        if not self._is_tuned:
            batch_size = min(batch_size, _MOST_MASK_CELLS // longest)
        scheduler = Scheduler(work, memory.tree, batch_size)
        while pieces := scheduler.next_step():
            step = Step(memory.store, pieces, self._method, self._chunks, far_position)
            logits, rows = self._forward(step)
            if not self._is_tuned:  # a GPU is still at work, until its logits are read
                scheduler.read_ahead()
            _advance(pieces, logits, rows)
            del logits  # the next step needs their room
            for piece in pieces:
                if piece.owner.finished:
                    scheduler.release(piece.owner)
                    yield piece.owner
        # A call that breaks off does not get here, and its half-written memory is dropped.
        self._memory = memory

    def _take_memory(self, longest: int, batch_size: int) -> _Memory:
        """Room for the longest prompt and, within half of the free memory, for full steps."""
        memory, self._memory = self._memory or _Memory(SlotTree(0), Store(0)), None
        held, working = memory.store.capacity, max(batch_size * _SLOTS_PER_ROW, 1024)
        if held < max(longest + working // 4, working):
            affordable = held + free_bytes(self._model) // 2 // self._slot_bytes
            capacity = max(min(max(longest + working // 2, working), affordable), longest)
            if held < longest or capacity > held + working // 8:  # growing copies the store
                memory.tree.grow(capacity)
                memory.store.grow(capacity)
        return memory

    @torch.inference_mode()
    def _forward(self, step: Step) -> tuple[Tensor, list[int]]:
        """Logits, and the row of them for each slot that the pieces want, in order."""
        tokens = [token for piece in step.pieces for token in piece.tokens]
        row_of = np.zeros(step.store.capacity, dtype=np.int64)
        row_of[step.written] = np.arange(len(tokens))
        wanted = np.concatenate([p.slots[len(p.slots) - p.wanted :] for p in step.pieces])
        kept, rows = np.unique(row_of[wanted] if len(wanted) else [0], return_inverse=True)
        if self._last_mlp:
            self._last_mlp.rows = torch.from_numpy(kept)
        is_scored = np.repeat(
            [bool(piece.owner.target) for piece in step.pieces], [p.wanted for p in step.pieces]
        )
        scored = np.unique(rows[is_scored]).tolist() if len(wanted) else []
        device = self._model.device
        positions = step.on(device)[1].clone()  # some models change them in place
        if step.far_position is not None:
            tokens.append(tokens[-1])
            positions = torch.nn.functional.pad(positions, (0, 1), value=step.far_position)
        with sdpa_kernel(list(_KERNELS)), self._float32_logits.at(self._index(scored)):
            output = self._model(
                input_ids=torch.tensor([tokens], device=device),
                position_ids=positions[None],
                logits_to_keep=self._index(kept.tolist()),
                use_cache=False,
                tree_step=step,
            )
        return output.logits[0], rows.tolist()

    def _index(self, rows: list[int]) -> Tensor | list[int]:
        """A list is copied to a GPU where it is used, and that copy waits for the whole pass.

        Still, a spread model gets one. accelerate would move a tensor to the first GPU, and the
        last one reads it.
        """
        if self._is_spread or self._is_tuned:
            return rows
        return torch.tensor(rows, dtype=torch.long, device=self._model.device)

    @torch.inference_mode()
    def _plain_logits(self, prompts: Sequence[TokenText]) -> dict[Continuation, Tensor]:
        """In one batch, since each pass reads all weights. No token sees the padding after it."""
        longest = max(map(len, prompts))
        ids = [to_ids(prompt.ljust(longest, prompt[-1])) for prompt in prompts]
        batch = torch.tensor(ids, device=self._model.device)
        logits = self._model(input_ids=batch, use_cache=False).logits
        return {Continuation((p,), 1): logits[row, len(p) - 1] for row, p in enumerate(prompts)}

    def _verify(self, expected: dict[Continuation, Tensor]) -> Store:
        """Try a small tree, so that an architecture unknown to us is never served wrongly."""
        pieces = Scheduler(list(expected), SlotTree(64), 64).next_step()
        step = Step(Store(64), pieces, self._method, self._chunks)
        try:
            logits, rows = self._forward(step)
        except TRIAL_FAULTS as fault:
            if is_out_of_memory(fault):
                raise
            raise UnsupportedModel(f"a forward pass that takes no tree ({fault})") from fault
        if len(step.windows) != self._model.config.get_text_config().num_hidden_layers:
            raise UnsupportedModel("layers that are not plain attention")
        # The trial's prompts are shorter than any window, so they cannot show a missing one.
        if step.windows != sliding_windows(self._model.config):
            raise UnsupportedModel("a sliding window that its layers do not state")
        if not self._agree(logits[rows], torch.stack([expected[p.owner] for p in step.pieces])):
            raise UnsupportedModel("other logits on a tree than on single prompts")
        return step.store


def _is_on_cpu(model: Any) -> bool:
    return bool(model.device.type == "cpu")


def _advance(pieces: Sequence[Piece], logits: Tensor, rows: Sequence[int]) -> None:
    """Give each piece's owner its next tokens, or the log-probabilities of its target's."""
    choices = _greedy(logits) if any(_is_greedy(piece.owner) for piece in pieces) else []
    scored: list[tuple[Continuation, int, int]] = []
    sampled: list[tuple[Piece, Sampler, Sequence[int]]] = []
    start = 0
    for piece in pieces:
        owner, own_rows = piece.owner, rows[start : start + piece.wanted]
        start += piece.wanted
        if owner.target:
            following = to_ids(owner.target[len(owner.logprobs) :][: piece.wanted])
            scored += [(owner, *pair) for pair in zip(own_rows, following, strict=True)]
        elif own_rows and owner.sampler:
            sampled.append((piece, owner.sampler, own_rows))
        elif own_rows:
            owner.accept([choices[row] for row in own_rows], piece.draft)
    for start in range(0, len(sampled), _DRAWS_AT_ONCE):
        _sample(sampled[start : start + _DRAWS_AT_ONCE], logits)
    if scored:
        owners, at, tokens = zip(*scored, strict=True)
        logprobs = logits.log_softmax(-1, dtype=torch.float32)[list(at), list(tokens)]
        for owner, logprob in zip(owners, logprobs.tolist(), strict=True):
            owner.logprobs.append(logprob)


def _sample(pieces: Sequence[tuple[Piece, Sampler, Sequence[int]]], logits: Tensor) -> None:
    """Answers that share a row of logits each draw from it for themselves."""
    wanted = (
        (row, sampler, position)
        for piece, sampler, rows in pieces
        for position, row in enumerate(rows, start=len(piece.owner.answer))
    )
    at, samplers, positions = zip(*wanted, strict=True)
    tokens = iter(draw(logits[list(at)], samplers, positions))
    for piece, _, rows in pieces:
        piece.owner.accept([next(tokens) for _ in rows], piece.draft)


def _is_greedy(owner: Continuation) -> bool:
    return bool(owner.max_new_tokens) and owner.sampler is None


def _greedy(logits: Tensor) -> list[int]:
    # NumPy's argmax is vectorised, and several times as fast as torch's on a CPU.
    in_numpy = logits.device.type == "cpu"
    return list((logits.float().numpy() if in_numpy else logits).argmax(-1).tolist())
