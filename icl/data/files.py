"""Read a data file, whatever its format."""

import gzip
import io
import os
import re
import stat
import zlib
from pathlib import Path

from icl.data.arrow import ARROW_MARKS, ipc_rows, parquet_rows, saved_rows
from icl.data.encoding import decode
from icl.data.examples import Examples, to_examples
from icl.data.excel import excel_rows
from icl.data.json_files import json_rows
from icl.data.limits import check_size
from icl.data.options import RawRows, ReadOptions
from icl.data.tables import delimited_rows
from icl.errors import UserError, did_you_mean, require

_OTHER_FORMATS = (b"\xd0\xcf\x11\xe0", b"BZh9", b"\xfd7zXZ", b"\x28\xb5\x2f\xfd", b"%PDF")
_FORMATS = "Save it as JSON, JSON Lines, CSV, TSV, Excel (.xlsx), Parquet or Arrow."


def read_examples(
    path: Path, options: ReadOptions, need_passages: bool = False, answers: Path | None = None
) -> Examples:
    """A file's questions in its order. `need_passages`: if any row has a passage, all must."""
    try:
        rows, is_table = _rows(path, options)
        return to_examples(rows, str(path), options, need_passages=need_passages, is_table=is_table)
    except MemoryError:
        raise UserError(f"{path} does not fit in memory. Use a part of it.") from None


def read_bytes(path: Path) -> bytes:
    """A file's content, decompressed if it is gzipped."""
    try:
        check_size(path.stat().st_size, str(path))
        require(path.is_file(), f"{path} is a folder or a device. Name a file.")
        data = path.read_bytes()
        return _gunzip(data, str(path)) if data.startswith(b"\x1f\x8b") else data
    except FileNotFoundError:
        beside = sorted(found.name for found in path.parent.glob("[!.]*"))[:40]
        hint = did_you_mean(path.name, beside) if beside else "Its folder is missing or empty."
        raise UserError(f"There is no file {path}. {hint}") from None
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise UserError(f"{path} is a damaged gzip file ({error}). Fetch it again.") from None
    except OSError as error:
        raise UserError(f"Cannot read {path}: {error.strerror}. Name a readable file.") from None


def file_stamp(path: Path) -> tuple[object, ...] | None:
    """A value that changes when a file does, or the tables of a save_to_disk folder."""
    try:
        status = path.stat()
    except OSError:
        return None  # reading it will say what is wrong
    if stat.S_ISDIR(status.st_mode):
        return tuple(map(file_stamp, sorted([*path.glob("*.arrow"), *path.glob("*/*.arrow")])))
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


def _gunzip(data: bytes, name: str) -> bytes:
    with gzip.open(io.BytesIO(data)) as file:
        while file.read(1 << 22):  # measure first, so that too much is never held in memory
            check_size(file.tell(), name)
        size = file.tell()
        file.seek(0)
        return file.read(size)


def _rows(path: Path, options: ReadOptions) -> tuple[RawRows, bool]:
    """The rows, and whether their cells are all text. A missing extension does no harm."""
    name = str(path)
    if os.path.isdir(path):
        return _guarded(saved_rows(path, options), "save_to_disk folder", name), False
    data = read_bytes(path)
    if data.startswith(ARROW_MARKS):
        return _guarded(ipc_rows(data, name, options), "Arrow file", name), False
    if data.startswith(b"PAR1"):
        return _guarded(parquet_rows(data, name, options), "Parquet file", name), False
    if data.startswith(b"PK\x03\x04"):
        return _guarded(excel_rows(data, name, options), "Excel file", name), True
    require(not data.startswith(_OTHER_FORMATS), f"{name} is in an unknown format. {_FORMATS}")
    text = decode(data, name, options.encoding)
    require(bool(text) and not text.isspace(), f"{name} is empty.")
    is_named_json = re.search(r"\.(json|jsonl|ndjson)(\.gz)?$", name, re.IGNORECASE)
    if is_named_json or re.match(r'[\s\ufeff]*+(\[\s*+)?\{\s*+"', text):
        return json_rows(text, name, options), False
    return delimited_rows(text, name, options), True


def _guarded(rows: RawRows, kind: str, name: str) -> RawRows:
    try:
        yield from rows
    except (UserError, MemoryError):
        raise
    except Exception as error:  # the libraries raise nearly every type on a damaged file
        raise UserError(f"{name} is not a readable {kind} ({error}). {_FORMATS}") from None
