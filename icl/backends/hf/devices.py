"""Where a model runs, and how much room it has there."""

import os
from typing import Any

import psutil
import torch

from icl.errors import ModelError


def automatic_device() -> str:
    if torch.cuda.is_available():
        # Workers that share a machine are numbered, and take its GPUs in turn.
        return f"cuda:{int(os.environ.get('ICL_WORKER', 0)) % torch.cuda.device_count()}"
    return "mps" if torch.backends.mps.is_available() else "cpu"


def require_device(device: str) -> None:
    kind, _, index = device.partition(":")
    count = {"cuda": torch.cuda.device_count(), "mps": int(torch.backends.mps.is_available())}
    if kind != "cpu" and int(index or 0) >= count[kind]:
        raise ModelError(f"model.device={device} is not on this machine. Try model.device=auto.")


def free_bytes(model: Any) -> int:
    """Free memory, as if each device that holds layers had as little as the fullest."""
    gpus = {weight.device for weight in model.parameters() if weight.device.type == "cuda"}
    if not gpus:
        return int(psutil.virtual_memory().available)
    torch.cuda.empty_cache()
    return len(gpus) * min(torch.cuda.mem_get_info(gpu)[0] for gpu in gpus)
