"""The prefix-tree decoder: greedy decoding that computes each distinct token once."""

import logging
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from icl.backends.hf.attention import IMPLEMENTATION, Step, Store, UnsupportedModel
from icl.backends.hf.blocks import plan_blocks
from icl.backends.hf.cpu_kernels import prune_last_mlp, use_fast_layers
from icl.backends.hf.devices import free_bytes
from icl.backends.hf.plain import sum_logprob
from icl.backends.hf.query import Query
from icl.backends.hf.scheduler import Piece, Scheduler

log = logging.getLogger(__name__)

_SLOTS_PER_ROW = 24  # enough to keep steps full; more would only take memory
_PROBE = ([5, 9, 2, 7, 3, 8], [5, 9, 2, 7, 4, 6, 1], [5, 3, 6])


class TreeDecoder:
    def __init__(self, model: Any, batch_size: int | None = None) -> None:
        """Takes over the model, which then serves nothing else. Raises `UnsupportedModel`."""
        self._model = model
        on_cpu = model.device.type == "cpu"
        self._step_rows = batch_size or (512 if on_cpu else 4096)
        self._call_cost = 2_000 if on_cpu else 200_000
        self._store = Store(capacity=64)
        # The lowest ids are often special tokens, whose rounding errors are unusually large.
        first = model.config.get_text_config().vocab_size // 16
        probe = [Query(first + np.array(ids, dtype=np.int32), 1, lambda _: True) for ids in _PROBE]
        with torch.inference_mode():
            expected = {query: self._plain_logits(query) for query in probe}
        model.set_attn_implementation(IMPLEMENTATION)
        self._is_tuned = (
            on_cpu and model.dtype == torch.float32 and not hasattr(model, "hf_device_map")
        )
        self._last_mlp = None
        if self._is_tuned:
            use_fast_layers(model)
            self._last_mlp = prune_last_mlp(model)
        self._verify(expected)
        self._slot_bytes = self._store.bytes_per_slot()
        self._most_slots = max(self._step_rows * _SLOTS_PER_ROW, 1024)

    def decode(self, queries: Sequence[Query]) -> Iterator[Query]:
        """Yield each query as it finishes. When memory runs out, go on with smaller waves."""
        while queries := [query for query in queries if not query.finished]:
            try:
                yield from self._decode(queries)
            except torch.OutOfMemoryError:
                if self._step_rows == 1:
                    raise
                self._step_rows //= 2
                self._most_slots = self._store.capacity // 2
                self._store = Store(capacity=0)
                log.warning("Out of memory: going on with %d tokens a step.", self._step_rows)
                for query in queries:
                    if not query.finished:
                        query.answer.clear()

    def _decode(self, queries: Sequence[Query]) -> Iterator[Query]:
        self._reserve(max(query.length for query in queries))
        scheduler = Scheduler(queries, self._store.capacity, self._step_rows)
        while pieces := scheduler.next_step():
            logits = self._forward(pieces)
            choices = _greedy(logits)
            start = 0
            for piece in pieces:
                query, end = piece.query, start + len(piece.draft) + 1
                if query.target and not query.answer:
                    query.logprob = sum_logprob(logits[start:end], query.target)
                if query.max_new_tokens:
                    query.accept(choices[start:end], piece.draft)
                start = end
                if query.finished:
                    scheduler.release(query)
                    yield query

    def _reserve(self, longest: int) -> None:
        """The store takes up to half of the free memory, and always holds the longest query."""
        held = self._store.capacity if self._store.layers else 0
        affordable = held + free_bytes(self._model) // 2 // self._slot_bytes
        capacity = max(min(self._most_slots, affordable), longest)
        if held < longest or 2 * held < capacity:
            self._store = Store(capacity)

    @torch.inference_mode()
    def _forward(self, pieces: Sequence[Piece]) -> Tensor:
        """The logits after each piece's last known token and after each token of its draft."""
        tokens: list[int] = []
        positions: list[int] = []
        wanted: list[int] = []
        for piece in pieces:
            tokens += piece.tokens
            positions += range(len(piece.slots) - len(piece.tokens), len(piece.slots))
            wanted += range(len(tokens) - len(piece.draft) - 1, len(tokens))
        written = np.concatenate([piece.slots[-len(piece.tokens) :] for piece in pieces])
        device = self._model.device
        kept = torch.tensor(wanted, device=device)
        if self._last_mlp:
            self._last_mlp.rows = kept
        blocks = plan_blocks(pieces, self._call_cost, split_trunks=self._is_tuned)
        output = self._model(
            input_ids=torch.tensor([tokens], device=device),
            position_ids=torch.tensor([positions], device=device),
            logits_to_keep=kept,
            use_cache=False,
            tree_step=Step(self._store, written, blocks),
        )
        logits: Tensor = output.logits[0]
        return logits

    def _plain_logits(self, query: Query) -> Tensor:
        ids = torch.tensor([query.prompt.tolist()], device=self._model.device)
        logits: Tensor = self._model(input_ids=ids, use_cache=False).logits[0, -1]
        return logits

    def _verify(self, expected: dict[Query, Tensor]) -> None:
        """Try a small tree, so that an architecture unknown to us is never served wrongly."""
        pieces = Scheduler(list(expected), self._store.capacity, step_rows=64).next_step()
        wanted = torch.stack([expected[piece.query] for piece in pieces]).float()
        try:
            error = (self._forward(pieces).float() - wanted).abs().max()
        except (TypeError, AttributeError, RuntimeError, IndexError, ValueError) as fault:
            raise UnsupportedModel(f"a forward pass that takes no tree ({fault})") from fault
        if len(self._store.layers) != self._model.config.get_text_config().num_hidden_layers:
            raise UnsupportedModel("layers that are not plain attention")
        tolerance = max(1e-3, 32 * torch.finfo(self._model.dtype).eps)
        if not error <= tolerance * wanted.abs().max():
            raise UnsupportedModel("other logits on a tree than on single prompts")


def _greedy(logits: Tensor) -> list[int]:
    # NumPy's argmax is vectorised, and several times as fast as torch's on a CPU.
    in_numpy = logits.device.type == "cpu" and logits.dtype == torch.float32
    return list((logits.numpy() if in_numpy else logits).argmax(-1).tolist())
