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
        checksum, _, content = _path(kind, key).read_bytes().partition(b"\n")
        if checksum == _checksum(content):
            return content.decode()
    return None


def keep(kind: str, key: object, text: str) -> None:
    """A folder that cannot be written to costs only time."""
    content = text.encode()
    with suppress(OSError, ValueError):
        path = _path(kind, key)
        partial = path.with_name(f".{uuid.uuid4().hex}")
        try:
            partial.write_bytes(_checksum(content) + b"\n" + content)
            os.replace(partial, path)
        finally:
            partial.unlink(missing_ok=True)


def _path(kind: str, key: object) -> Path:
    from huggingface_hub import cached_assets_path

    return cached_assets_path("icl", kind) / fingerprint(key)


def _checksum(content: bytes) -> bytes:
    return hashlib.sha256(content).hexdigest().encode()
