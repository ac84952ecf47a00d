"""The prediction cache: an SQLite file that several processes may share.

It uses a rollback journal, since WAL is unsafe on NFS. Whatever goes wrong with the file, the
cache warns and steps aside: it can cost time, never a result.
"""

import json
import logging
import sqlite3
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import asdict, fields
from pathlib import Path
from typing import Any, Self

from icl.hashing import fingerprint
from icl.types import Completion, Request

FILE_NAME = "predictions-v1.sqlite"
_TABLES = (
    "answers (key TEXT PRIMARY KEY, value, checksum)",
    "backends (identity TEXT PRIMARY KEY, code)",
)
_KEYS_PER_QUERY = 500
_WRITING_SHARE = 0.05  # of the time; on a slow disk, answers are grouped to keep below it

log = logging.getLogger(__name__)


def cache_key(model: Mapping[str, Any], request: Request) -> str:
    """A field that is newer than the first release counts only where it is not at its default."""
    released = (request.prompt, request.messages, request.stop, request.label, request.target)
    added = {
        each.name: getattr(request, each.name)
        for each in fields(request)[len(released) :]
        if each.compare and getattr(request, each.name) != each.default
    }
    return fingerprint(model, *released, *([added] if added else []))


class PredictionCache:
    """A context manager. With no folder it holds nothing."""

    def __init__(self, folder: Path | None) -> None:
        self._path = folder / FILE_NAME if folder else None
        self._connection: sqlite3.Connection | None = None
        self._unwritten: list[tuple[str, str, str]] = []
        self._next_write = 0.0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.write()
        if self._connection:
            self._connection.close()

    def get(self, keys: Sequence[str]) -> dict[str, Completion]:
        found: dict[str, Completion] = {}
        if self._path is None:
            return found
        with self._tolerating("read"):
            for start in range(0, len(keys) if self._path.exists() else 0, _KEYS_PER_QUERY):
                some = keys[start : start + _KEYS_PER_QUERY]
                query = f"SELECT * FROM answers WHERE key IN ({','.join('?' * len(some))})"
                for key, value, checksum in self._connect().execute(query, some).fetchall():
                    if checksum == fingerprint(str(key), str(value)):
                        found[key] = Completion(**json.loads(value))
                    else:
                        log.warning(
                            "The cache %s has damaged answers, which are redone.", self._path
                        )
        return found

    def identity_with_code(self, model: Mapping[str, Any], code: str | None) -> Mapping[str, Any]:
        """The identity to key a user's backend by, so that an edit of its code asks afresh.

        The first code to claim an identity keeps the plain keys, under which its answers may
        already lie.
        """
        first = code
        if code and self._path and self._path.exists():
            with self._tolerating("read"):
                query = "SELECT code FROM backends WHERE identity = ?"
                (first,) = self._connect().execute(query, [fingerprint(model)]).fetchone() or [code]
        return model if first == code else {**model, "code": code}

    def claim(self, model: Mapping[str, Any], code: str | None) -> None:
        if code and self._path:
            with self._tolerating("written"), self._connect() as connection:
                row = fingerprint(model), code
                connection.execute("INSERT OR IGNORE INTO backends VALUES (?, ?)", row)

    def put(self, key: str, completion: Completion) -> None:
        value = json.dumps({**asdict(completion), "tokens_computed": 0})
        self._unwritten.append((key, value, fingerprint(key, value)))
        if time.monotonic() >= self._next_write:
            self.write()

    def write(self) -> None:
        """Store the answers that `put` has held back."""
        rows, self._unwritten = self._unwritten, []
        if not rows or self._path is None:
            return
        with self._tolerating("written"):
            connection, started = self._connect(), time.monotonic()
            with connection:
                connection.executemany("INSERT OR REPLACE INTO answers VALUES (?, ?, ?)", rows)
            pause = min((time.monotonic() - started) / _WRITING_SHARE, 1.0)
            self._next_write = time.monotonic() + pause

    def _connect(self) -> sqlite3.Connection:
        if self._connection is None:
            assert self._path is not None
            self._path.parent.mkdir(parents=True, exist_ok=True)
            self._connection = sqlite3.connect(self._path, timeout=60, isolation_level="IMMEDIATE")
            for table in _TABLES:
                self._connection.execute(f"CREATE TABLE IF NOT EXISTS {table}")
        return self._connection

    @contextmanager
    def _tolerating(self, action: str) -> Iterator[None]:
        try:
            yield
        except (sqlite3.Error, OSError, UnicodeError) as error:
            log.warning(
                "The cache %s cannot be %s (%s), so the sweep goes on without it. "
                "Delete the file if it is damaged, or set another cache_dir.",
                *(self._path, action, error),
            )
            self._path = None
