"""What is slow to find out and never changes, kept beside the hub's own cache.

Any of it may be deleted or damaged at any time. It is then found out again.
"""

import hashlib
import os
import uuid
from contextlib import suppress
from pathlib import Path

from icl.hashing import fingerprint


def recall(kind: str, key: object) -> str | None:
    with suppress(OSError, ValueError):
        path = _path(kind, key)
        if (content := unsealed(path, path.read_bytes())) is not None:
            return content.decode()
    return None


def keep(kind: str, key: object, text: str) -> None:
    """A folder that cannot be written to costs only time."""
    with suppress(OSError, ValueError):
        write_sealed(_path(kind, key), text.encode())


def write_sealed(path: Path, content: bytes, mode: int = 0o666) -> None:
    """With a checksum. Workers that write at once each put a whole file in place."""
    partial = path.with_name(f".{uuid.uuid4().hex}")
    try:
        partial.touch(mode, exist_ok=False)
        partial.write_bytes(_checksum(path, content) + b"\n" + content)
        os.replace(partial, path)
    finally:
        partial.unlink(missing_ok=True)


def unsealed(path: Path, stored: bytes) -> bytes | None:
    """The content of a file from `write_sealed`; None if it is damaged, or had another name."""
    checksum, _, content = stored.partition(b"\n")
    return content if checksum == _checksum(path, content) else None


def _path(kind: str, key: object) -> Path:
    from huggingface_hub import cached_assets_path

    return cached_assets_path("icl", kind) / fingerprint(key)


def _checksum(path: Path, content: bytes) -> bytes:
    return hashlib.sha256(path.name.encode() + content).hexdigest().encode()
