"""What the two decoders share: recovery from a lack of memory, a trial, and exact logits."""

import logging
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from icl.backends.hf.decoding.continuation import Continuation
from icl.backends.hf.devices import is_out_of_memory
from icl.backends.hf.prefixes import TokenText, from_ids
from icl.errors import ModelError

log = logging.getLogger(__name__)

_TOKENS_AT_ONCE = 8192  # a whole head in float32 would take gigabytes
_TRIAL_PROMPTS = ([5, 9, 2, 7, 3, 8], [5, 9, 2, 7, 4, 6, 1], [5, 3, 6])
# What a forward pass raises when it is given arguments that it was not written for.
TRIAL_FAULTS = (TypeError, AttributeError, RuntimeError, IndexError, ValueError)


class Decoder(ABC):
    def __init__(self, model: Any, batch_size: int) -> None:
        self._model, self._batch_size = model, batch_size
        self._float32_logits = _Float32Logits(model)

    def decode(self, work: Sequence[Continuation]) -> Iterator[Continuation]:
        """Yield each as it finishes. When memory runs out, this call goes on in smaller steps."""
        # One that has finished in the step that fails is still owed.
        batch_size, owed = self._batch_size, dict.fromkeys(work)
        while owed:
            for each in owed:
                each.restart()
            try:
                for each in self._decode(list(owed), batch_size):
                    del owed[each]
                    yield each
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


class _Float32Logits:
    """Logits in float32 from a half-precision model, for the rows that are scored.

    bfloat16 has steps of 0.125 between 16 and 32, where many logits lie. Rounded, close choices
    would tie or swap. Writing needs only the largest logit, and keeps the quicker product.
    """

    def __init__(self, model: Any) -> None:
        """Call it before the model's head is replaced by a faster one."""
        self._model = model
        self._head = None if model.dtype == torch.float32 else model.get_output_embeddings()

    @contextmanager
    def at(self, rows: Tensor | list[int] | slice) -> Iterator[None]:
        """For a forward pass. `rows` are places among the logits that the model is told to keep.

        It acts on the head itself, so that any scaling or capping after it is in float32 too.
        """
        head = self._head
        if head is None or not (isinstance(rows, slice) or len(rows)):
            yield
            return

        def recompute(_: nn.Module, inputs: tuple[Tensor], rounded: Tensor) -> Tensor:
            logits = rounded.float()
            with _Float32Products():
                logits[:, rows] = head.forward(inputs[0][:, rows]).to(logits)
            return logits

        with self._model.get_output_embeddings().register_forward_hook(recompute):
            yield


class _Float32Products(TorchFunctionMode):
    """A head may have an adapter, or weights that are offloaded, so only it can be asked to run."""

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Sequence[Any] = (), kwargs: Any = None
    ) -> Any:
        return (_linear if func is nn.functional.linear else func)(*args, **kwargs or {})


def _linear(input: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    hidden = input.float()
    product = torch.cat([hidden @ part.float().T for part in weight.split(_TOKENS_AT_ONCE)], -1)
    return product if bias is None else product + bias
