"""Writing files so that a kill or a full disk never leaves half of one."""

import json
import os
import re
import uuid
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path


def safe_name(name: str) -> str:
    """One path component, whatever the name holds."""
    return re.sub(r"[^\w.-]+", "_", name)[-60:].strip("._") or "unnamed"


def stamp_of(path: str | Path) -> str:
    """It changes with any write, also one that keeps the size and puts the file's time back."""
    try:
        status = os.stat(path)
    except OSError:
        return "-"
    return f"{status.st_ino}:{status.st_size}:{status.st_mtime_ns}:{status.st_ctime_ns}"


def write_json(path: Path, value: object) -> None:
    write_atomically(path, [json.dumps(value, indent=2, ensure_ascii=False), "\n"])


def write_fields(path: Path, fields: Mapping[str, object]) -> None:
    """JSON with a line for each field, which is smaller and quicker than indenting all of it."""
    lines = (json.dumps({name: value}, ensure_ascii=False)[1:-1] for name, value in fields.items())
    write_atomically(path, ["{\n  ", ",\n  ".join(lines), "\n}\n"])


def write_lines(path: Path, rows: Iterable[object]) -> None:
    # ASCII only, so that no reader splits a row at a Unicode line separator.
    write_atomically(path, (json.dumps(row) + "\n" for row in rows))


def write_atomically(path: Path, pieces: Iterable[str]) -> None:
    write_bytes(path, (piece.encode(errors="backslashreplace") for piece in pieces))


def write_bytes(path: Path, pieces: Iterable[bytes]) -> None:
    """Readers see the old file or the whole new one, even if this process is killed."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.name}.{uuid.uuid4().hex[:8]}")
    try:
        with partial.open("wb") as file:
            file.writelines(pieces)
        os.replace(partial, path)
    except BaseException as error:
        if isinstance(error, OSError) and error.filename in (None, str(partial)):
            error.filename = str(path)  # a failed write names no file by itself
        with suppress(OSError):
            partial.unlink()
        raise
