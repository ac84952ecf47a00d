"""Faster layers for the CPU. They compute what the layers that they replace compute."""

import inspect
import math
import time
from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from transformers.activations import NewGELUActivation
from transformers.pytorch_utils import Conv1D

from icl.backends.hf.kernels.native import (
    Kernel,
    compiled_kernel,
    reuse_freed_memory,
    zeros_in_huge_pages,
)


class PackedLinear(nn.Module):
    """A linear layer whose weight is laid out once in the order that oneDNN's kernel reads it."""

    def __init__(self, weight: Tensor, bias: Tensor | None) -> None:
        super().__init__()
        self.packed = torch.ops.mkldnn._reorder_linear_weight(weight.detach().contiguous(), 256)
        self.bias = bias

    def forward(self, hidden: Tensor) -> Tensor:
        linear: Callable[..., Tensor] = torch.ops.mkldnn._linear_pointwise
        return linear(hidden, self.packed, self.bias, "none", [], "")


class PanelLinear(nn.Module):
    """A linear layer in float32, on the kernel in panels.c."""

    def __init__(self, kernel: Kernel, weight: Tensor, bias: Tensor | None) -> None:
        super().__init__()
        self.has_gelu = False  # GPT-2's, applied while the sums are still in the cache
        self._kernel, self._out_size = kernel, len(weight)
        self._panels = kernel.pack(weight.detach())
        self._bias = weight.new_zeros(self._panels[:, 0].numel())
        if bias is not None:
            self._bias[: len(bias)] = bias.detach()

    def forward(self, hidden: Tensor) -> Tensor:
        return self._kernel.multiply(
            hidden, self._panels, self._bias, self._out_size, self.has_gelu
        )


class CentredHead(nn.Module):
    """Logits in float32 from a half-precision product.

    GPT-2's logits lie near -100, where bfloat16 has steps of 0.5. So the product gives only each
    logit's distance from their mean, which is small, and the mean is added in float32.
    """

    def __init__(self, head: nn.Linear) -> None:
        super().__init__()
        self.original = head  # for the logits that are scored
        self.mean = head.weight.detach().mean(0, dtype=torch.float32)
        centred = torch.cat([(rows - self.mean).to(rows) for rows in head.weight.split(4096)])
        self.product = PackedLinear(centred, head.bias)

    def forward(self, hidden: Tensor) -> Tensor:
        logits: Tensor = self.product(hidden).float()
        return logits.add_((hidden.float() @ self.mean)[..., None])


class SigmoidGelu(nn.Module):
    """GPT-2's GELU, by (1 + tanh(u)) / 2 = sigmoid(2u). torch's tanh takes twice as long."""

    def forward(self, hidden: Tensor) -> Tensor:
        slope = 2 * math.sqrt(2 / math.pi)
        inner = torch.addcmul(hidden.new_tensor(slope), hidden, hidden, value=0.044715 * slope)
        return inner.mul_(hidden).sigmoid_().mul_(hidden)


class SomeRows(nn.Module):
    """A row-wise layer that computes only `rows`, and leaves zeros in the others."""

    def __init__(self, layer: nn.Module) -> None:
        super().__init__()
        self.layer = layer
        self.rows = torch.zeros(0, dtype=torch.long)

    def forward(self, hidden: Tensor) -> Tensor:
        return torch.zeros_like(hidden).index_copy_(1, self.rows, self.layer(hidden[:, self.rows]))


def prune_last_mlp(model: nn.Module) -> SomeRows | None:
    """Nothing reads the last layer's output but the logits, which few rows need."""
    layers: list[Any] = [module for module in model.modules() if hasattr(module, "mlp")]
    if not layers or list(inspect.signature(layers[-1].mlp.forward).parameters)[1:]:
        return None
    if not type(layers[-1].mlp).__name__.endswith("MLP"):
        return None  # a mixture of experts may return more than one tensor
    layers[-1].mlp = pruned = SomeRows(layers[-1].mlp)
    return pruned


def fast_linear(
    dtype: torch.dtype, kernel: Kernel | None
) -> Callable[[Tensor, Tensor | None], nn.Module]:
    """What makes a linear layer from its weight and bias, where `can_pack(dtype)`."""
    return partial(PanelLinear, kernel) if kernel and dtype == torch.float32 else PackedLinear


def use_fast_layers(model: Any, kernel: Kernel | None) -> None:
    is_exact = model.dtype == torch.float32  # in half precision, one fused step rounds less
    # The layers of an adapter that is not merged read each other's weights.
    has_adapter = any(hasattr(module, "base_layer") for module in model.modules())
    packs, head = can_pack(model.dtype) and not has_adapter, model.get_output_embeddings()
    linear = fast_linear(model.dtype, kernel)
    for parent in [module for module in model.modules() if any(module.children())]:
        for name, child in parent.named_children():
            if isinstance(child, NewGELUActivation):
                setattr(parent, name, SigmoidGelu() if is_exact else nn.GELU("tanh"))
            elif packs and type(child) is nn.Linear:
                is_centred = child is head and not is_exact
                packed = CentredHead(child) if is_centred else linear(child.weight, child.bias)
                setattr(parent, name, packed)
            elif packs and type(child) is Conv1D:
                setattr(parent, name, linear(child.weight.T, child.bias))
        if type(parent).__name__ == "GPT2MLP":
            _fuse_gelu(parent)
    # What is left still points into the checkpoint's mapped file, and would keep it all in memory.
    for parameter in model.parameters():
        parameter.data = _copy(parameter.data)
    reuse_freed_memory()


def _copy(weight: Tensor) -> Tensor:
    if type(weight) is not Tensor or not weight.is_contiguous():  # such as a quantised one
        return weight.clone()
    return zeros_in_huge_pages(weight.shape, weight.dtype).copy_(weight)


def _fuse_gelu(mlp: Any) -> None:
    if isinstance(mlp.c_fc, PanelLinear) and isinstance(mlp.act, SigmoidGelu):
        mlp.c_fc.has_gelu, mlp.act = True, nn.Identity()


def product_rate(dtype: torch.dtype) -> float:
    """Operations a second of a linear layer on this CPU."""
    rows, weight = torch.ones(128, 1024, dtype=dtype), torch.ones(1024, 1024, dtype=dtype)
    layer: Callable[[Tensor], Tensor] = partial(nn.functional.linear, weight=weight)
    if can_pack(dtype):
        layer = fast_linear(dtype, compiled_kernel())(weight, None)
    seconds: list[float] = []
    while len(seconds) < 3 or sum(seconds) < 0.1:  # on a busy machine, most are interrupted
        started = time.perf_counter()
        layer(rows)
        seconds.append(time.perf_counter() - started)
    return 2 * len(rows) * weight.numel() / min(seconds)


def can_pack(dtype: torch.dtype) -> bool:
    is_x86 = torch.backends.cpu.get_cpu_capability().startswith("AVX")
    if not (is_x86 and torch.backends.mkldnn.is_available()):
        return False
    if dtype == torch.bfloat16:
        return bool(torch.ops.mkldnn._is_mkldnn_bf16_supported())
    return dtype == torch.float32
