"""A report's folder, in which only what icl wrote is replaced or deleted.

The folder keeps a list of those files, with a digest of each, in the format of `sha256sum`.
"""

import hashlib
from collections.abc import Collection, Iterable
from itertools import count
from pathlib import Path, PurePosixPath

from icl.reporting.text.notes import some
from icl.reporting.unlisted import has_our_form, unlisted_files
from icl.storage.files import stamp_of, write_atomically, write_bytes

LIST = ".icl-report"
EXPORT = "export"  # people go on to edit these files, so an edited one is never replaced


class ReportFolder:
    def __init__(self, path: Path, is_study: bool) -> None:
        """In a study's own folder, a file of ours is replaced even if it was edited."""
        self.path, self.is_study = path, is_study
        self.stamps: dict[str, str] = {}  # by name, each from just after it was written
        self._written: dict[str, str] = {}  # digests, by name
        self._moved: dict[str, str] = {}  # where a file goes whose own name is the user's
        if not (path / LIST).exists():
            self._list((_digest(path / name), name) for name in unlisted_files(path, is_study))

    def write(self, name: str, content: str | bytes) -> Path:
        """Returns where it went: beside the user's file, if one has its name."""
        data = content.encode(errors="backslashreplace") if isinstance(content, str) else content
        digest, place = hashlib.sha256(data).hexdigest(), self._place(name)
        # The list comes first, so that a kill cannot make our own file look like the user's.
        with (self.path / LIST).open("a", encoding="utf-8") as file:
            file.write(_line(digest, place))
        write_bytes(self.path / place, [data])
        self._written[place], self.stamps[place] = digest, stamp_of(self.path / place)
        return self.path / place

    def remove_stale(self, spared: Collection[str] = ()) -> None:
        """Delete what an earlier report wrote and this one did not, outside a spared subfolder."""
        kept = [(digest, name) for name, digest in self._written.items()]
        for digest, name in sorted(_listed(self.path)):
            if name in self._written or digest != _digest(self.path / name):
                continue
            if str(PurePosixPath(name).parent) in spared:
                kept.append((digest, name))
            else:
                (self.path / name).unlink(missing_ok=True)
        self._list(kept)

    @property
    def warnings(self) -> list[str]:
        if not self._moved:
            return []
        moves = some(f"{name} as {PurePosixPath(new).name}" for name, new in self._moved.items())
        return [
            f"{self.path} has files that icl did not write, or that were edited since. They are "
            f"left as they are, and the report wrote its own beside them: {moves}. Move yours "
            "away to have those names refreshed."
        ]

    def _place(self, name: str) -> str:
        if self._is_free(name):
            return name
        path = PurePosixPath(name)
        others = (str(path.with_suffix(f".icl{n or ''}{path.suffix}")) for n in count())
        self._moved[name] = next(filter(self._is_free, others))
        return self._moved[name]

    def _is_free(self, name: str) -> bool:
        path = self.path / name
        if not (path.exists() or path.is_symlink()):
            return True
        digest = _digest(path)
        listed = {known for known, other in _listed(self.path) if other == name}
        if digest and digest not in listed and self.is_study and not name.startswith(EXPORT):
            return bool(listed) if name.startswith("figures/") else has_our_form(path)
        return digest in listed

    def _list(self, entries: Iterable[tuple[str, str]]) -> None:
        write_atomically(self.path / LIST, (_line(*entry) for entry in entries))
        self.stamps[LIST] = stamp_of(self.path / LIST)


def own_files(study: Path) -> list[str]:
    """The files of a study's report that are as icl wrote them."""
    if not (study / LIST).exists():
        return unlisted_files(study, is_study=True)
    return sorted(name for digest, name in _listed(study) if digest == _digest(study / name))


def _listed(folder: Path) -> set[tuple[str, str]]:
    """It is read each time, as another sweep may be reporting to the same study."""
    lines = (folder / LIST).read_text("utf-8", errors="replace").splitlines()
    entries = (line.partition("  ")[::2] for line in lines)
    return {(digest, name) for digest, name in entries if digest and _is_inside(name)}


def _line(digest: str, name: str) -> str:
    return f"{digest}  {name}\n"


def _digest(path: Path) -> str:
    """Empty for anything but a plain file."""
    is_plain = path.is_file() and not path.is_symlink()
    return hashlib.sha256(path.read_bytes()).hexdigest() if is_plain else ""


def _is_inside(name: str) -> bool:
    """The list may have come with someone else's study, so it can only name a report's places."""
    return (
        str(PurePosixPath(name).parent) in (".", "tables", "figures", EXPORT) and "\\" not in name
    )
