"""What the two decoders share: recovery from a lack of memory, and the trial on loading."""

import logging
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from typing import Any

import torch
from torch import Tensor

from icl.backends.hf.decoding.continuation import Continuation
from icl.backends.hf.decoding.logits import Float32Logits
from icl.backends.hf.devices import is_out_of_memory
from icl.backends.hf.prefixes import TokenText, from_ids
from icl.errors import ModelError

log = logging.getLogger(__name__)

_TRIAL_PROMPTS = ([5, 9, 2, 7, 3, 8], [5, 9, 2, 7, 4, 6, 1], [5, 3, 6])
# What a forward pass raises when it is given arguments that it was not written for.
TRIAL_FAULTS = (TypeError, AttributeError, RuntimeError, IndexError, ValueError)


class Decoder(ABC):
    def __init__(self, model: Any, batch_size: int) -> None:
        self._model, self._batch_size = model, batch_size
        self._float32_logits = Float32Logits(model)

    def decode(self, work: Sequence[Continuation]) -> Iterator[Continuation]:
        """Yield each as it finishes. When memory runs out, this call goes on in smaller steps."""
        batch_size = self._batch_size
        while work := [each for each in work if not each.finished]:
            for each in work:
                each.restart()
            try:
                yield from self._decode(work, batch_size)
            except (RuntimeError, MemoryError) as error:
                if not is_out_of_memory(error):
                    raise
                if batch_size == 1:
                    raise ModelError(
                        "Out of memory, even on one prompt. Try a smaller k or model.window, "
                        "model.dtype=bfloat16, or model.device_map=auto."
                    ) from error
                batch_size //= 2
                log.warning("Out of memory: going on with %d tokens a step.", batch_size)

    @abstractmethod
    def _decode(self, work: Sequence[Continuation], batch_size: int) -> Iterator[Continuation]: ...

    def _trial_prompts(self) -> list[TokenText]:
        # The lowest ids are often special tokens, whose rounding errors are unusually large.
        first = self._model.config.get_text_config().vocab_size // 16
        return [from_ids(first + each for each in ids) for ids in _TRIAL_PROMPTS]

    def _agree(self, logits: Tensor, expected: Tensor) -> bool:
        tolerance = max(1e-3, 32 * torch.finfo(self._model.dtype).eps)
        error = (logits.float() - expected.float()).abs().max()
        return bool(error <= tolerance * expected.abs().max())
