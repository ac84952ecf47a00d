"""Read a data file, whatever its format."""

import gzip
import io
import os
import re
import stat
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from icl.data.readers.arrow import ARROW_MARKS, ipc_rows, parquet_rows, saved_rows
from icl.data.readers.delimited import delimited_rows
from icl.data.readers.encoding import decode
from icl.data.readers.excel import EXCEL_MARK, Workbook
from icl.data.readers.json_files import json_rows
from icl.data.rows.examples import Examples, to_examples
from icl.data.rows.layout import columns_for
from icl.data.rows.limits import check_size
from icl.data.rows.options import ANSWER_APART, RawRows, ReadOptions
from icl.errors import UserError, did_you_mean, require
from icl.types import Shape

_OTHER_FORMATS = (b"\xd0\xcf\x11\xe0", b"BZh9", b"\xfd7zXZ", b"\x28\xb5\x2f\xfd", b"%PDF")
_FORMATS = "Save it as JSON, JSON Lines, CSV, TSV, Excel (.xlsx), Parquet or Arrow."


class _Content(NamedTuple):
    rows: RawRows
    is_table: bool = False  # its cells are all text
    note: str = ""


def read_examples(
    path: Path, options: ReadOptions, need_passages: bool = False, answers: Path | None = None
) -> Examples:
    """A file's questions in its order.

    `need_passages`: if any row has a passage, all must. `answers`: a file with one answer a line.
    """
    options = replace(options, answers_apart=True) if answers else options
    try:
        rows, is_table, note = _content(path, options)
        rows = _with_answers(rows, path, answers, options) if answers else rows
        found = to_examples(
            rows, str(path), options, need_passages=need_passages, is_table=is_table
        )
    except MemoryError:
        raise UserError(f"{path} does not fit in memory. Use a part of it.") from None
    notes = [note, f"the answers are the lines of {answers.name}." if answers else ""]
    found.notes += tuple(f"{found.name}: {note}" for note in notes if note)
    return found


def training_sheet(path: Path, options: ReadOptions) -> str | None:
    """The title of a workbook's sheet of training data, if it has other sheets beside it."""
    is_workbook = os.path.isfile(path) and (zipfile.is_zipfile(path) or ".xls" in path.name.lower())
    if not is_workbook or not (data := read_bytes(path)).startswith(EXCEL_MARK):
        return None
    with _as_user_error("Excel file", str(path)):
        return Workbook(data, str(path), replace(options, sheet=None)).training()


def _with_answers(rows: RawRows, path: Path, answers: Path, options: ReadOptions) -> RawRows:
    text = decode(read_bytes(answers), str(answers), options.encoding)
    lines = re.split(r"\r\n?|\n", text.rstrip()) if text.strip() else []
    listed = list(rows)
    names_a_column = columns_for("answer", lines[:1], ReadOptions(shape=Shape.CHOICE))
    if names_a_column and len(lines[0]) > 1 and len(lines) == len(listed) + 1:
        del lines[0]
    require(
        len(lines) == len(listed),
        f"{answers} has {len(lines)} lines, and {path} has {len(listed)} rows. "
        "Give one answer a line, in the order of the rows.",
    )
    for (where, row), line in zip(listed, lines, strict=True):
        yield where, {**row, ANSWER_APART: line}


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


def _content(path: Path, options: ReadOptions) -> _Content:
    """The rows, by what the file holds. A missing extension does no harm."""
    name = str(path)
    if os.path.isdir(path):
        return _Content(_guarded(saved_rows(path, options), "save_to_disk folder", name))
    data = read_bytes(path)
    if data.startswith(ARROW_MARKS):
        return _Content(_guarded(ipc_rows(data, name, options), "Arrow file", name))
    if data.startswith(b"PAR1"):
        return _Content(_guarded(parquet_rows(data, name, options), "Parquet file", name))
    if data.startswith(EXCEL_MARK):
        return _sheet(data, name, options)
    require(not data.startswith(_OTHER_FORMATS), f"{name} is in an unknown format. {_FORMATS}")
    text = decode(data, name, options.encoding)
    require(bool(text) and not text.isspace(), f"{name} is empty.")
    is_named_json = re.search(r"\.(json|jsonl|ndjson)(\.gz)?$", name, re.IGNORECASE)
    if is_named_json or re.match(r'[\s\ufeff]*+(\[\s*+)?\{\s*+"', text):
        return _Content(json_rows(text, name, options))
    return _Content(delimited_rows(text, name, options), is_table=True)


def _sheet(data: bytes, name: str, options: ReadOptions) -> _Content:
    with _as_user_error("Excel file", name):
        book = Workbook(data, name, options)
    title = book.evaluated()
    note = f"the questions are those of sheet {title!r}." if len(book.tables) > 1 else ""
    if others := [each for each in book.tables if each not in (title, book.training())]:
        note += f" Not used: {others}. Choose with dataset.sheet."
    return _Content(_guarded(book.tables[title], "Excel file", name), True, note)


def _guarded(rows: RawRows, kind: str, name: str) -> RawRows:
    with _as_user_error(kind, name):
        yield from rows


@contextmanager
def _as_user_error(kind: str, name: str) -> Iterator[None]:
    try:
        yield
    except (UserError, MemoryError):
        raise
    except Exception as error:  # the libraries raise nearly every type on a damaged file
        raise UserError(f"{name} is not a readable {kind} ({error}). {_FORMATS}") from None
