"""Faster float32 layers for the CPU. They compute what the layers that they replace compute."""

from collections.abc import Callable

import torch
from torch import Tensor, nn
from transformers.activations import NewGELUActivation
from transformers.pytorch_utils import Conv1D

_ROW_MULTIPLE = 16  # oneDNN compiles and keeps a kernel per shape, so shapes are kept few


class PackedLinear(nn.Module):
    """A linear layer whose weight is laid out once in the order that oneDNN's kernel reads it."""

    def __init__(self, weight: Tensor, bias: Tensor | None) -> None:
        super().__init__()
        self.packed = torch.ops.mkldnn._reorder_linear_weight(weight.detach().contiguous(), 256)
        self.bias = bias

    def forward(self, hidden: Tensor) -> Tensor:
        linear: Callable[..., Tensor] = torch.ops.mkldnn._linear_pointwise
        return linear(hidden, self.packed, self.bias, "none", [], "")


def use_fast_layers(model: nn.Module) -> None:
    can_pack = torch.backends.mkldnn.is_available() and torch.cpu.get_capabilities().get("avx2")
    for parent in [module for module in model.modules() if any(module.children())]:
        for name, child in parent.named_children():
            if isinstance(child, NewGELUActivation):
                setattr(parent, name, nn.GELU(approximate="tanh"))
            elif can_pack and type(child) is nn.Linear:
                setattr(parent, name, PackedLinear(child.weight, child.bias))
            elif can_pack and type(child) is Conv1D:
                setattr(parent, name, PackedLinear(child.weight.T, child.bias))
