"""Settings that torch's native libraries read from the environment as they start."""

import os

_DEFAULTS = {
    # An OpenMP thread spins while it waits. At the default of several milliseconds, it takes a
    # busy machine's cores from the very thread that it waits for.
    "GOMP_SPINCOUNT": "3000",
    # oneDNN and torch each keep a kernel per shape. The default of 1,024 takes a gigabyte.
    "ONEDNN_PRIMITIVE_CACHE_CAPACITY": "128",
    "LRU_CACHE_CAPACITY": "128",
}


def set_library_defaults() -> None:
    """Call it before torch is imported. What the user has set stays."""
    for name, value in _DEFAULTS.items():
        if not (name == "GOMP_SPINCOUNT" and "OMP_WAIT_POLICY" in os.environ):
            os.environ.setdefault(name, value)
