"""Faster float32 layers for the CPU. They compute what the layers that they replace compute."""

import inspect
import math
import os
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn
from transformers.activations import NewGELUActivation
from transformers.pytorch_utils import Conv1D

# oneDNN and torch each keep a kernel per shape, and at their default of 1,024 those take a
# gigabyte. Both read these on first use.
os.environ.setdefault("ONEDNN_PRIMITIVE_CACHE_CAPACITY", "128")
os.environ.setdefault("LRU_CACHE_CAPACITY", "128")


class PackedLinear(nn.Module):
    """A linear layer whose weight is laid out once in the order that oneDNN's kernel reads it."""

    def __init__(self, weight: Tensor, bias: Tensor | None) -> None:
        super().__init__()
        self.packed = torch.ops.mkldnn._reorder_linear_weight(weight.detach().contiguous(), 256)
        self.bias = bias

    def forward(self, hidden: Tensor) -> Tensor:
        linear: Callable[..., Tensor] = torch.ops.mkldnn._linear_pointwise
        return linear(hidden, self.packed, self.bias, "none", [], "")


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


def use_fast_layers(model: nn.Module) -> None:
    can_pack = torch.backends.mkldnn.is_available() and torch.cpu.get_capabilities().get("avx2")
    for parent in [module for module in model.modules() if any(module.children())]:
        for name, child in parent.named_children():
            if isinstance(child, NewGELUActivation):
                setattr(parent, name, SigmoidGelu())
            elif can_pack and type(child) is nn.Linear:
                setattr(parent, name, PackedLinear(child.weight, child.bias))
            elif can_pack and type(child) is Conv1D:
                setattr(parent, name, PackedLinear(child.weight.T, child.bias))
    # What is left still points into the checkpoint's mapped file, and would keep it all in memory.
    for parameter in model.parameters():
        parameter.data = parameter.data.clone()
