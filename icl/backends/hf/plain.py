"""Plain `generate`, one prompt at a time: the reference, and the fallback."""

from collections.abc import Iterator, Sequence
from typing import Any

import torch
from torch import Tensor
from transformers import GenerationConfig, StoppingCriteria, StoppingCriteriaList

from icl.backends.hf.query import Query

_SPECIAL_IDS = ("bos_token_id", "eos_token_id", "pad_token_id", "decoder_start_token_id")


class PlainDecoder:
    def __init__(self, model: Any) -> None:
        self._model = model
        # A checkpoint's own sampling settings and penalties would make decoding other than greedy.
        special = {name: getattr(model.generation_config, name) for name in _SPECIAL_IDS}
        model.generation_config = GenerationConfig(**special)

    def decode(self, queries: Sequence[Query]) -> Iterator[Query]:
        for query in queries:
            self._answer(query)
            yield query

    @torch.inference_mode()
    def _answer(self, query: Query) -> None:
        prompt = torch.tensor([query.prompt.tolist()], device=self._model.device)
        if query.max_new_tokens:
            self._generate(query, prompt)
        if query.target:
            query.logprob = self._logprob(prompt, query.target)
            query.computed += len(query.prompt) + len(query.target) - 1

    def _generate(self, query: Query, prompt: Tensor) -> None:
        start = 1 if self._model.config.is_encoder_decoder else len(query.prompt)
        output = self._model.generate(
            input_ids=prompt,
            attention_mask=torch.ones_like(prompt),
            do_sample=False,
            max_new_tokens=query.max_new_tokens,
            stopping_criteria=StoppingCriteriaList([_StopRule(query, start)]),
        )
        query.answer = output[0, start:].tolist()
        query.stopped = query.is_complete(query.answer)
        query.computed = len(query.prompt) + len(query.answer) - 1

    def _logprob(self, prompt: Tensor, target: Sequence[int]) -> float:
        ids = prompt.new_tensor([target])
        if self._model.config.is_encoder_decoder:
            logits = self._model(input_ids=prompt, labels=ids).logits
        else:
            logits = self._model(input_ids=torch.cat([prompt, ids[:, :-1]], dim=1)).logits
        return sum_logprob(logits[0, -len(target) :], target)


class _StopRule(StoppingCriteria):
    def __init__(self, query: Query, start: int) -> None:
        self._query, self._start = query, start

    def __call__(self, input_ids: Tensor, scores: Any, **kwargs: Any) -> Any:
        is_complete = self._query.is_complete(input_ids[0, self._start :].tolist())
        return torch.tensor([is_complete], device=input_ids.device)


def sum_logprob(logits: Tensor, target: Sequence[int]) -> float:
    """The log-probability of a continuation, from one row of logits per token of it."""
    return float(logits.float().log_softmax(-1)[range(len(target)), list(target)].sum())
