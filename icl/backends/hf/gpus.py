"""Whether this machine has a GPU, without importing torch where that can be helped."""

import ctypes
import os
import platform
import sys
from importlib import metadata

import psutil

from icl.backends.hf.loading.kept import keep, recall

_AMD_DEVICES = ("/dev/kfd", "/dev/dxg")  # the second under Windows' Linux


def has_gpu() -> bool:
    """Only torch knows whether it can use one. If it can, that is remembered until a restart."""
    if "torch" not in sys.modules and not _may_have_driver():
        return False
    visible = {name: value for name, value in os.environ.items() if "VISIBLE_DEVICES" in name}
    key = platform.node(), round(psutil.boot_time()), sys.prefix, metadata.version("torch"), visible
    if "torch" not in sys.modules and recall("gpus", key):
        return True
    from icl.backends.hf.devices import automatic_device

    if found := automatic_device() != "cpu":
        keep("gpus", key, "yes")
    return found


def _may_have_driver() -> bool:
    if sys.platform == "darwin":
        return platform.machine() == "arm64"
    try:
        ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
    except OSError:
        return any(map(os.path.exists, _AMD_DEVICES))
    return True
