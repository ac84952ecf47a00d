"""Where a model runs, and how much room it has there."""

import os
import re
from typing import Any

import psutil
import torch

from icl.errors import ModelError

_OUT_OF_MEMORY = re.compile(
    "out of memory|(can't|cannot) allocate memory|not enough memory|bad_alloc"
    "|invalid buffer size"  # MPS, for one tensor that is larger than the device allows
    "|_STATUS_ALLOC_FAILED",  # cuBLAS and its kin, which allocate outside torch's own pool
    re.IGNORECASE,
)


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
    """Free memory. Every GPU stores its own layers' keys, so the fullest one sets the limit."""
    gpus = {weight.device for weight in model.parameters() if weight.device.type == "cuda"}
    if model.device.type == "mps":
        return int(torch.mps.recommended_max_memory() - torch.mps.driver_allocated_memory())
    if not gpus:
        return int(psutil.virtual_memory().available)
    torch.cuda.empty_cache()
    return len(gpus) * min(torch.cuda.mem_get_info(gpu)[0] for gpu in gpus)


def is_out_of_memory(error: Exception) -> bool:
    """Only CUDA's allocator has an error of its own. Elsewhere torch raises a `RuntimeError`."""
    is_worded_so = _OUT_OF_MEMORY.search(str(error))
    return isinstance(error, torch.OutOfMemoryError | MemoryError) or bool(is_worded_so)


def share_cores() -> None:
    """Workers on one machine divide its cores, unless the user has set a number of threads."""
    workers = int(os.environ.get("ICL_WORKERS", 1))
    if workers > 1 and "OMP_NUM_THREADS" not in os.environ:
        os.environ["OMP_NUM_THREADS"] = str(threads := max(torch.get_num_threads() // workers, 1))
        torch.set_num_threads(threads)
