"""Logits in float32 from a half-precision model, for the rows that are scored.

bfloat16 has steps of 0.125 between 16 and 32, where many logits lie. So rounded logits make close
choices tie or swap. Writing needs only the largest logit, and keeps the quicker product.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

_TOKENS_AT_ONCE = 8192  # a whole head in float32 would take gigabytes


class Float32Logits:
    def __init__(self, model: Any) -> None:
        """Call it before the model's head is replaced by a faster one."""
        self._model = model
        self._head = None if model.dtype == torch.float32 else model.get_output_embeddings()

    @contextmanager
    def at(self, rows: list[int] | slice) -> Iterator[None]:
        """For a forward pass. `rows` are places among the logits that the model is told to keep.

        It acts on the head itself, so that any scaling or capping after it is in float32 too.
        """
        head = self._head
        if head is None or not rows:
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
