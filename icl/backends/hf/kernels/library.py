"""Compile the C files for this machine's own CPU, and keep the library for later processes.

A kept library has a checksum, since loading a damaged one can crash the process.
"""

import ctypes
import os
import subprocess
import tempfile
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from huggingface_hub import cached_assets_path

from icl.backends.hf.loading.kept import unsealed, write_sealed
from icl.hashing import fingerprint

_SOURCES = Path(__file__).parent
_FLAGS = ("-O2", "-ffp-contract=fast", "-fopenmp", "-shared", "-fPIC")


def users_folder() -> Path | None:
    """Users who share a cache get a folder each. None if the cache cannot be made."""
    try:
        return Path(cached_assets_path("icl", "kernels"), f"user-{os.geteuid()}")
    except (OSError, ValueError):
        return None


def load_library(compiler: Sequence[str], folder: Path | None) -> ctypes.CDLL:
    """Raises `OSError` or `SubprocessError` if it cannot be compiled."""
    command = [*compiler, *_FLAGS]
    kept = folder / _key(command) if folder else None
    # Only a private copy is loaded, so nobody can change the file once it has been checked.
    with tempfile.TemporaryDirectory() as scratch:
        path = Path(scratch, "kernels.so")
        if kept and (code := _read(kept)):
            path.write_bytes(code)
            with suppress(OSError):  # it may need a library that only another node has
                return ctypes.CDLL(str(path))
        # Without "-x c" before each file, g++ reads it as C++ and renames its functions.
        sources = [word for each in sorted(_SOURCES.glob("*.c")) for word in ("-x", "c", str(each))]
        _run([*command, *sources, "-o", str(path), "-lm"])
        library = ctypes.CDLL(str(path))
        if kept:
            _keep(kept, path.read_bytes())
        return library


def _key(command: Sequence[str]) -> str:
    """The macros state the compiler's version, the C library's, and each feature of the CPU."""
    macros = _run([*command, "-dM", "-E", "-x", "c", str(_SOURCES / "vectors.h")])
    sources = [each.read_text() for each in sorted(_SOURCES.glob("*.[ch]"))]
    return fingerprint(command, sorted(macros.splitlines()), sources)


def _run(command: Sequence[str]) -> str:
    done = subprocess.run(command, check=True, capture_output=True, timeout=120)
    return done.stdout.decode(errors="replace")


def _read(kept: Path) -> bytes | None:
    with suppress(OSError):
        if _is_private(kept.parent.lstat()):
            with kept.open("rb") as file:
                if _is_private(os.fstat(file.fileno())):
                    return unsealed(kept, file.read())
    return None


def _keep(kept: Path, code: bytes) -> None:
    with suppress(OSError):
        kept.parent.mkdir(mode=0o700, exist_ok=True)
        if _is_private(kept.parent.lstat()):
            write_sealed(kept, code, mode=0o600)


def _is_private(status: os.stat_result) -> bool:
    """Whether only this user can write to it."""
    return status.st_uid == os.geteuid() and not status.st_mode & 0o022
