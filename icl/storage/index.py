"""The index: what icl has worked out about a study's files, so that it need not do so again.

Each entry is tied to icl's code, and to the stamps of the files that it is about. So it says
nothing once either has changed, or in a copy of the study. An entry that is lost, torn or cannot
be written only costs time.
"""

import hashlib
import json
import os
import sys
from collections.abc import Collection, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from icl.hashing import fingerprint
from icl.storage.files import write_atomically

INDEX = ".index"
INDEX_VERSION = 1
_MOST_STALE = 3  # tokens in a cell's file for each one in use, before it is written anew


def _code() -> Iterator[str]:
    """icl's own files, and the names of the installed libraries, which hold their versions."""
    yield sys.version
    for top, children, files in os.walk(Path(__file__).parent.parent):
        children[:] = sorted(set(children) - {"__pycache__"})
        for name in sorted(files):
            with suppress(OSError):  # such as an editor's lock, which is a link to nowhere
                yield hashlib.sha256(Path(top, name).read_bytes()).hexdigest()
    for folder in sorted({each for each in sys.path if each.endswith("-packages")}):
        with suppress(OSError):
            yield from sorted(name for name in os.listdir(folder) if name.endswith("-info"))


# Taken on import, since a notebook goes on with its code after the files have changed.
CODE = fingerprint(INDEX_VERSION, *_code())


def recall(output_dir: Path, name: str, inputs: object) -> Any:
    """What `remember` was given under this name; None unless it had the same inputs."""
    with suppress(OSError, ValueError, KeyError, TypeError):
        note = json.loads(_note_path(output_dir, name).read_bytes())
        if note["key"] == fingerprint(CODE, inputs, note["value"]):
            return note["value"]
    return None


def remember(output_dir: Path, name: str, inputs: object, value: object) -> None:
    key = fingerprint(CODE, inputs, value)
    note = {"format_version": INDEX_VERSION, "key": key, "value": value}
    with suppress(OSError):
        write_atomically(_note_path(output_dir, name), [json.dumps(note), "\n"])


class Checked:
    """The records of one cell that were found to be whole and right, by their stamps."""

    def __init__(self, output_dir: Path, cell_id: str, against: str) -> None:
        """`against` is a fingerprint of all that a record is checked against."""
        self._path = output_dir / INDEX / f"checked-v{INDEX_VERSION}" / cell_id
        self._against = fingerprint(CODE, against)
        self._tokens: set[str] | None = None

    def __contains__(self, stamp: str) -> bool:
        return self._token(stamp) in self._held()

    def add(self, stamps: Collection[str]) -> None:
        """Each is a line, so that several workers can append at once."""
        with suppress(OSError):
            self._path.parent.mkdir(parents=True, exist_ok=True)
            with self._path.open("a", encoding="ascii") as file:
                file.write("".join(f"\n{self._token(stamp)}" for stamp in stamps))

    def hold(self, stamps: Collection[str]) -> None:
        """These are all of the cell's records that stand."""
        if len(self._held()) > _MOST_STALE * len(stamps):
            with suppress(OSError):
                write_atomically(self._path, (f"\n{self._token(stamp)}" for stamp in stamps))
        elif new := [stamp for stamp in stamps if stamp not in self]:
            self.add(new)

    def _held(self) -> set[str]:
        if self._tokens is None:
            self._tokens = set()
            with suppress(OSError):
                self._tokens.update(self._path.read_text("ascii", "replace").split())
        return self._tokens

    def _token(self, stamp: str) -> str:
        return hashlib.sha256(f"{self._against} {stamp}".encode()).hexdigest()[:32]


def _note_path(output_dir: Path, name: str) -> Path:
    return output_dir / INDEX / f"{name}.json"
