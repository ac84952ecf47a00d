"""Compile and call the kernels in tiles.c and panels.c.

They are compiled in each process, for that machine's own CPU, since a cluster's nodes may differ.
"""

import ctypes
import logging
import os
import shlex
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from functools import cache
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

log = logging.getLogger(__name__)

_SOURCES = [str(Path(__file__).with_name(name)) for name in ("tiles.c", "panels.c")]
_FLAGS = ("-O2", "-ffp-contract=fast", "-fopenmp", "-shared", "-fPIC")
_NO_WINDOW = 2**31 - 1
_NO_MASS = -1e30  # finite, so that a row whose window hides a whole tile gets no NaN


class _Layer(ctypes.Structure):
    """`Layer` in tiles.c."""

    _fields_ = (
        ("arrays", ctypes.c_void_p * 6),
        ("sizes", ctypes.c_int64 * 6),
        ("scale", ctypes.c_double),
    )


class _Product(ctypes.Structure):
    """`Product` in panels.c."""

    _fields_ = (("arrays", ctypes.c_void_p * 4), ("sizes", ctypes.c_int64 * 3))


class Kernel:
    def __init__(self, library: ctypes.CDLL) -> None:
        self._attend = library.attend
        self._attend.argtypes = ctypes.POINTER(_Layer), ctypes.c_void_p, ctypes.c_int, ctypes.c_int
        self._attend.restype = None
        self._band = ctypes.c_int.in_dll(library, "band").value
        self.tile_rows = ctypes.c_int.in_dll(library, "tile_rows").value
        self._multiply = library.multiply
        self._multiply.argtypes = ctypes.POINTER(_Product), ctypes.c_int
        self._multiply.restype = None
        self.panel_columns = ctypes.c_int.in_dll(library, "panel_columns").value

    def multiply(self, hidden: Tensor, panels: Tensor, bias: Tensor, out_size: int) -> Tensor:
        """`panels` is [panels, in size, panel columns], and `bias` fills as many columns."""
        in_size = panels.shape[1]
        if hidden.dtype != torch.float32 or hidden.shape[-1] != in_size:  # C would not notice
            raise RuntimeError(f"A layer of {in_size} floats got {hidden.dtype} {hidden.shape}.")
        hidden, output = hidden.contiguous(), hidden.new_empty(*hidden.shape[:-1], out_size)
        arrays = hidden.data_ptr(), panels.data_ptr(), bias.data_ptr(), output.data_ptr()
        sizes = hidden.numel() // in_size, in_size, out_size
        self._multiply(_Product(arrays, sizes), torch.get_num_threads())
        return output

    def takes(self, value_size: int) -> bool:
        return value_size % self._band == 0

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
        output = query.new_zeros(rows, heads, value_size)
        mass = query.new_full((rows, heads), _NO_MASS)
        arrays = query.contiguous(), keys, values, positions, output, mass
        sizes = kv_heads, heads // kv_heads, capacity, key_size, value_size, window or _NO_WINDOW
        layer = _Layer(tuple(array.data_ptr() for array in arrays), sizes, scale)
        for tiles in tiles_by_depth:
            self._attend(layer, tiles.ctypes.data, len(tiles), torch.get_num_threads())
        return output


@cache
def compiled_kernel() -> Kernel | None:
    """None where it cannot be built, and torch's own kernels must do."""
    if sys.platform != "linux":  # elsewhere, a second OpenMP library beside torch's can abort
        return None
    return compile_kernel([*shlex.split(os.environ.get("CC") or "cc"), "-march=native"])


def compile_kernel(compiler: Sequence[str]) -> Kernel | None:
    try:
        with tempfile.TemporaryDirectory() as folder:
            library = f"{folder}/kernels.so"
            # Without "-x c" before each file, g++ reads it as C++ and renames its functions.
            sources = [word for path in _SOURCES for word in ("-x", "c", path)]
            command = [*compiler, *_FLAGS, *sources, "-o", library, "-lm"]
            subprocess.run(command, check=True, capture_output=True, timeout=120)
            return Kernel(ctypes.CDLL(library))
    except (OSError, subprocess.SubprocessError, AttributeError):  # the last: a missing function
        log.warning(
            "%s could not compile the CPU kernels, so local models will be slower. "
            "Install gcc, or name a C compiler with OpenMP in the variable CC.",
            compiler[0],
        )
        return None
