"""Call the kernels in tiles.c and panels.c."""

import ctypes
import logging
import math
import mmap
import os
import shlex
import subprocess
import sys
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from icl.backends.hf.kernels.library import load_library, users_folder

log = logging.getLogger(__name__)

_NO_WINDOW = 2**31 - 1
# Python heeds Ctrl-C only between calls, so each call does a fraction of a second's work.
_PRODUCTS_AT_ONCE = 10**10  # for each thread
_WEIGHTS_AT_ONCE = 2**25
_FEWEST_ROWS = 48  # with fewer, a product waits for its weights
_HUGE_PAGE = 2**21  # bytes
_LARGEST_REUSED = 31 * 2**20  # bytes; for more, glibc always asks the system for fresh pages


class _Layer(ctypes.Structure):
    """`Layer` in tiles.c."""

    _fields_ = (
        ("arrays", ctypes.c_void_p * 6),
        ("sizes", ctypes.c_int64 * 8),
        ("scale", ctypes.c_double),
    )


class _Product(ctypes.Structure):
    """`Product` in panels.c."""

    _fields_ = (("arrays", ctypes.c_void_p * 4), ("sizes", ctypes.c_int64 * 4))


class Kernel:
    def __init__(self, library: ctypes.CDLL) -> None:
        pointer, size, count = ctypes.c_void_p, ctypes.c_int64, ctypes.c_int
        self._attend = _function(library.attend, ctypes.POINTER(_Layer), pointer, count, count)
        self._store = _function(library.store, *[pointer] * 3, *[size] * 6, count)
        self._multiply = _function(library.multiply, ctypes.POINTER(_Product), count)
        self._pack = _function(library.pack, *[pointer] * 2, *[size] * 4, count)
        self._no_mass = ctypes.c_float.in_dll(library, "no_mass").value
        self._panel_columns = count.in_dll(library, "panel_columns").value
        self.tile_rows = count.in_dll(library, "tile_rows").value

    def pack(self, weight: Tensor) -> Tensor:
        """From [out size, in size] to [panels, in size, panel columns], filled up with zeros."""
        if weight.dtype != torch.float32:  # C would not notice
            raise RuntimeError(f"A layer of floats got a weight in {weight.dtype}.")
        (out_size, in_size), width = weight.shape, self._panel_columns
        panels = zeros_in_huge_pages((math.ceil(out_size / width), in_size, width), weight.dtype)
        at_once = math.ceil(_WEIGHTS_AT_ONCE / (in_size * width))
        for some, own in zip(panels.split(at_once), weight.split(at_once * width), strict=True):
            layout = *own.shape, *own.stride()
            self._pack(some.data_ptr(), own.data_ptr(), *layout, torch.get_num_threads())
        return panels

    def multiply(
        self, hidden: Tensor, panels: Tensor, bias: Tensor, out_size: int, has_gelu: bool
    ) -> Tensor:
        """`panels` is from `pack`, and `bias` fills as many columns."""
        in_size, threads = panels.shape[1], torch.get_num_threads()
        if hidden.dtype != torch.float32 or hidden.shape[-1] != in_size:  # C would not notice
            raise RuntimeError(f"A layer of {in_size} floats got {hidden.dtype} {hidden.shape}.")
        hidden, shape = hidden.contiguous(), (*hidden.shape[:-1], out_size)
        rows = hidden.numel() // in_size
        if 4 * rows * out_size > _LARGEST_REUSED:  # such as logits
            output = zeros_in_huge_pages(shape, hidden.dtype)
        else:
            output = hidden.new_empty(shape)
        at_once = max(_PRODUCTS_AT_ONCE * threads // panels.numel(), _FEWEST_ROWS)
        for row in range(0, rows, at_once):
            source = hidden.data_ptr() + 4 * row * in_size
            target = output.data_ptr() + 4 * row * out_size
            arrays = source, panels.data_ptr(), bias.data_ptr(), target
            sizes = min(rows - row, at_once), in_size, out_size, has_gelu
            self._multiply(_Product(arrays, sizes), threads)
        return output

    def store(self, stored: Tensor, slots: Tensor, new: Tensor) -> Tensor:
        """`stored[:, slots] = new`, in float32. It returns `stored`."""
        if new.shape != (len(stored), len(slots), stored.shape[2]):  # C would not notice
            raise RuntimeError(f"{len(slots)} slots of {stored.shape} got {new.shape}.")
        new = new if new.stride(2) == 1 else new.contiguous()
        arrays = stored.data_ptr(), new.data_ptr(), slots.data_ptr()
        sizes = *new.shape, stored.shape[1], *new.stride()[:2]
        self._store(*arrays, *sizes, torch.get_num_threads())
        return stored

    def attend(
        self,
        query: Tensor,  # [rows, heads, head size]
        stored: tuple[Tensor, Tensor],
        positions: Tensor,
        tiles_by_depth: Sequence[NDArray[np.int64]],
        scale: float,
        window: int | None,
    ) -> Tensor:
        """All tensors but `positions` are in float32. The result is [rows, heads, head size]."""
        keys, values = stored
        rows, heads, key_size = query.shape
        kv_heads, capacity, value_size = values.shape
        query = query if query.stride(2) == 1 else query.contiguous()
        output = query.new_empty(rows, heads, value_size)
        mass = query.new_full((rows, heads), self._no_mass)
        arrays = tuple(each.data_ptr() for each in (query, keys, values, positions, output, mass))
        sizes = kv_heads, heads // kv_heads, capacity, key_size, value_size, window or _NO_WINDOW
        layer = _Layer(arrays, (*sizes, *query.stride()[:2]), scale)
        for tiles in tiles_by_depth:
            self._attend(layer, tiles.ctypes.data, len(tiles), torch.get_num_threads())
        return output


def _function(function: Any, *argument_types: Any) -> Callable[..., None]:
    function.argtypes, function.restype = argument_types, None
    typed: Callable[..., None] = function
    return typed


def zeros_in_huge_pages(shape: Sequence[int], dtype: torch.dtype) -> Tensor:
    """They are quicker than small pages to fill for the first time, and to read through."""
    size = math.prod(shape) * dtype.itemsize
    if sys.platform != "linux" or size < _HUGE_PAGE:
        return torch.zeros(shape, dtype=dtype)
    try:
        memory = mmap.mmap(-1, size + _HUGE_PAGE, flags=mmap.MAP_PRIVATE)
    except OSError as error:
        raise MemoryError from error
    whole = torch.frombuffer(memory, dtype=torch.uint8)
    start = -whole.data_ptr() % _HUGE_PAGE
    with suppress(OSError):  # Linux can be built without them
        memory.madvise(mmap.MADV_HUGEPAGE, start, size)
    return whole[start : start + size].view(dtype).view(*shape)


def reuse_freed_memory() -> None:
    """glibc returns freed blocks to the system until it has seen a larger one freed.

    Each layer's tensors would then lie in fresh pages, which are slow to touch.
    """
    torch.empty(_LARGEST_REUSED, dtype=torch.uint8)


@cache
def compiled_kernel() -> Kernel | None:
    """None where it cannot be built, and torch's own kernels must do."""
    if sys.platform != "linux":  # elsewhere, a second OpenMP library beside torch's can abort
        return None
    compiler = shlex.split(os.environ.get("CC") or "cc")
    return compile_kernel([*compiler, "-march=native"], users_folder())


def compile_kernel(compiler: Sequence[str], folder: Path | None = None) -> Kernel | None:
    """The library is kept in `folder`, and compiled only if it is not there."""
    try:
        return Kernel(load_library(compiler, folder))
    except (OSError, subprocess.SubprocessError, AttributeError):  # the last: a missing function
        log.warning(
            "%s could not compile the CPU kernels, so local models will be slower. "
            "Install gcc, or name a C compiler with OpenMP in the variable CC.",
            compiler[0],
        )
        return None
