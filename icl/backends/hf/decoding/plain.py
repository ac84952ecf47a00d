"""transformers' own `generate` and forward pass: the reference, and in batches the fallback."""

import inspect
from collections.abc import Iterator, Sequence
from enum import Enum, auto
from typing import Any

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence
from transformers import (
    GenerationConfig,
    LogitsProcessor,
    LogitsProcessorList,
    StoppingCriteria,
    StoppingCriteriaList,
)

from icl.backends.hf.decoding.continuation import Continuation
from icl.backends.hf.decoding.decoder import TRIAL_FAULTS, Decoder
from icl.backends.hf.decoding.sampling import draw
from icl.backends.hf.devices import is_out_of_memory
from icl.backends.hf.families import positions_depend_on_length
from icl.backends.hf.prefixes import TokenText, from_ids, to_ids

_SPECIAL_IDS = ("bos_token_id", "eos_token_id", "decoder_start_token_id")

# Continuations that give the model the same input, such as a prompt's one-token choices.
Twins = list[Continuation]


class _Batching(Enum):
    NONE = auto()
    EQUAL_LENGTHS = auto()
    PADDED = auto()


class PlainDecoder(Decoder):
    def __init__(self, model: Any, batch_size: int = 1) -> None:
        """A batch holds `batch_size` tokens, or one prompt if that is longer."""
        super().__init__(model, batch_size)
        # A checkpoint's own sampling settings and penalties would change what it writes.
        special = {name: getattr(model.generation_config, name) for name in _SPECIAL_IDS}
        if model.config.is_encoder_decoder and special["decoder_start_token_id"] is None:
            special["decoder_start_token_id"] = special["bos_token_id"]  # as `generate` does
        model.generation_config = GenerationConfig(**special, pad_token_id=0)
        self._is_seq2seq = model.config.is_encoder_decoder
        self._batching = self._try_batches() if batch_size > 1 else _Batching.NONE

    def _decode(self, work: Sequence[Continuation], batch_size: int) -> Iterator[Continuation]:
        written = [[each] for each in work if not each.target]
        for batch in self._batches(written, batch_size):
            self._generate([each for (each,) in batch])
            for (each,) in batch:
                each.computed += each.prompt_length + len(each.answer) - 1
                yield each
        scored: dict[object, Twins] = {}
        for each in work:
            if each.target:
                scored.setdefault((each.prompt, each.target[:-1]), []).append(each)
        for batch in self._batches(list(scored.values()), batch_size):
            self._score(batch)
            for twins in batch:
                twins[0].computed += twins[0].length - 1
                yield from twins

    def _batches(self, rows: Sequence[Twins], batch_size: int) -> Iterator[list[Twins]]:
        """Rows of similar length go together, as far as the model allows."""
        batch: list[Twins] = []
        for row in sorted(rows, key=lambda row: -row[0].length):
            first = (batch[0] if batch else row)[0]
            is_alike = (row[0].length, row[0].prompt_length) == (first.length, first.prompt_length)
            has_room = (len(batch) + 1) * first.length <= batch_size
            fits = self._batching is _Batching.PADDED or (
                self._batching is _Batching.EQUAL_LENGTHS and is_alike
            )
            if batch and not (has_room and fits):
                yield batch
                batch = []
            batch.append(row)
        if batch:
            yield batch

    @torch.inference_mode()
    def _generate(self, batch: Sequence[Continuation], **options: Any) -> Any:
        return self._model.generate(
            **self._padded(["".join(each.prompt) for each in batch], left=not self._is_seq2seq),
            do_sample=False,
            max_new_tokens=max(each.max_new_tokens for each in batch),
            logits_processor=LogitsProcessorList([_Draws(batch)]),
            stopping_criteria=StoppingCriteriaList([_StopRule(batch)]),
            **options,
        )

    @torch.inference_mode()
    def _score(self, batch: Sequence[Twins]) -> None:
        rows = [twins[0] for twins in batch]
        with self._float32_logits.at(slice(None)):
            logits = self._decoder_logits(rows) if self._is_seq2seq else self._causal_logits(rows)
        for twins, own in zip(batch, logits, strict=True):
            logprobs = own.log_softmax(-1, dtype=torch.float32)
            for each in twins:
                each.logprobs = logprobs[range(len(each.target)), to_ids(each.target)].tolist()

    def _causal_logits(self, rows: Sequence[Continuation]) -> list[Tensor]:
        """For each row, the logits that predict its target's tokens."""
        inputs: dict[str, Any] = self._padded(["".join(each.given) for each in rows])
        width = inputs["input_ids"].shape[1]
        if "logits_to_keep" in inspect.signature(self._model.forward).parameters:
            inputs["logits_to_keep"] = width + 1 - min(each.prompt_length for each in rows)
        logits = self._model(**inputs, use_cache=False).logits
        left_out = width - logits.shape[1]
        return [
            own[each.prompt_length - 1 - left_out :][: len(each.target)]
            for each, own in zip(rows, logits, strict=True)
        ]

    def _decoder_logits(self, rows: Sequence[Continuation]) -> list[Tensor]:
        """The same for an encoder-decoder, whose encoder reads each distinct prompt once."""
        prompts = list(dict.fromkeys(each.prompt for each in rows))
        inputs = self._padded(["".join(prompt) for prompt in prompts])
        which = [prompts.index(each.prompt) for each in rows]
        encoded = self._model.get_encoder()(**inputs)
        encoded.last_hidden_state = encoded.last_hidden_state[which]
        start = from_ids([self._model.generation_config.decoder_start_token_id])
        logits = self._model(
            encoder_outputs=encoded,
            attention_mask=inputs["attention_mask"][which],
            decoder_input_ids=self._padded([start + r.target[:-1] for r in rows])["input_ids"],
            use_cache=False,
        ).logits
        return [own[: len(each.target)] for each, own in zip(rows, logits, strict=True)]

    def _padded(self, rows: Sequence[TokenText], left: bool = False) -> dict[str, Tensor]:
        tensors = [torch.tensor(to_ids(row)) for row in rows]
        ids = pad_sequence(tensors, True, -1, "left" if left else "right").to(self._model.device)
        return {"input_ids": ids.clamp(min=0), "attention_mask": (ids >= 0).long()}

    def _try_batches(self) -> _Batching:
        """Some models ignore the attention mask, and a few mix up the rows of a batch."""
        if not positions_depend_on_length(self._model.config) and self._is_exact_in_batch(None):
            return _Batching.PADDED
        return _Batching.EQUAL_LENGTHS if self._is_exact_in_batch(3) else _Batching.NONE

    def _is_exact_in_batch(self, length: int | None) -> bool:
        """Whether the trial's prompts, cut to `length`, give the logits that they give alone."""

        def logits(prompts: Sequence[TokenText]) -> Tensor:
            batch = [Continuation((prompt,), max_new_tokens=2) for prompt in prompts]
            options = {"output_logits": True, "return_dict_in_generate": True, "min_new_tokens": 2}
            return torch.stack(self._generate(batch, **options).logits, dim=1)

        prompts = [prompt[:length] for prompt in self._trial_prompts()]
        alone = torch.cat([logits([prompt]) for prompt in prompts])
        try:
            return self._agree(logits(prompts), alone)
        except TRIAL_FAULTS as fault:
            if is_out_of_memory(fault):
                raise
            return False


class _Draws(LogitsProcessor):
    """Makes the drawn token the likeliest. `do_sample` would share one generator among the rows."""

    def __init__(self, batch: Sequence[Continuation]) -> None:
        self._batch = batch

    def __call__(self, input_ids: Any, scores: Any) -> Any:
        drawing = [
            (row, c.sampler, len(c.answer)) for row, c in enumerate(self._batch) if c.sampler
        ]
        if drawing:
            rows, samplers, positions = map(list, zip(*drawing, strict=True))
            scores[rows, draw(scores[rows], samplers, positions)] = torch.inf
        return scores


class _StopRule(StoppingCriteria):
    """Called after each token. It hands the token to its answer, and says which have ended."""

    def __init__(self, batch: Sequence[Continuation]) -> None:
        self._batch = batch

    def __call__(self, input_ids: Tensor, scores: Any, **kwargs: Any) -> Any:
        for each, token in zip(self._batch, input_ids[:, -1].tolist(), strict=True):
            if not each.finished:
                each.accept([token])
        return torch.tensor([each.finished for each in self._batch], device=input_ids.device)
