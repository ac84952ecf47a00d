"""The figures that a study has already. A chart that has not changed is not drawn again."""

import os
import shutil
from collections.abc import Iterable, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path

from icl.hashing import fingerprint
from icl.reporting.figures.chart import Chart
from icl.reporting.folder import ReportFolder
from icl.storage.files import stamp_of
from icl.storage.garbage import without_collecting
from icl.storage.index import recall, remember

_NOTE = "charts"
Files = dict[str, tuple[str, str]]  # by suffix, a file's name and its stamp


def users_style() -> list[str]:
    """The stamps of all places where matplotlib looks for the user's settings."""
    config = os.environ.get("XDG_CONFIG_HOME") or "~/.config"
    named = [os.environ.get(name) or "." for name in ("MATPLOTLIBRC", "MPLCONFIGDIR")]
    folders = (".", *named, f"{config}/matplotlib", "~/.matplotlib")
    paths = [named[0], *(os.path.expanduser(f"{folder}/matplotlibrc") for folder in folders)]
    return list(map(stamp_of, filter(os.path.isfile, paths)))


class DrawnFigures(ExitStack):
    def __init__(self, folder: ReportFolder) -> None:
        super().__init__()
        self._folder, self._is_drawing, style = folder, False, users_style()
        self._before: dict[str, Files] = recall(folder.path, _NOTE, style) or {}
        self._now: dict[str, Files] = {}
        if folder.is_study:
            self.callback(remember, folder.path, _NOTE, style, self._now)

    def save(self, chart: Chart, paths: Sequence[Path]) -> None:
        """Each path's suffix is its format."""
        if all(self._copied(chart, path) for path in paths):
            return
        with without_collecting():
            from icl.reporting.figures import drawing  # matplotlib is slow to import

        if not self._is_drawing:
            self.enter_context(drawing.drawing())
            self._is_drawing = True
        drawing.save(chart, paths)

    def note(self, chart: Chart, published: Iterable[Path]) -> None:
        names = {p.suffix: p.relative_to(self._folder.path).as_posix() for p in published}
        self._now[_key(chart)] = {s: (name, self._folder.stamps[name]) for s, name in names.items()}

    def _copied(self, chart: Chart, path: Path) -> bool:
        with suppress(KeyError, OSError):
            name, stamp = self._before[_key(chart)][path.suffix]
            if stamp_of(self._folder.path / name) == stamp:
                shutil.copyfile(self._folder.path / name, path)
                return True
        return False


def _key(chart: Chart) -> str:
    """A measure's functions are left out, as they are shown with their addresses."""
    rest = chart._asdict() | {"measure": (chart.measure.label, chart.measure.unit)}
    return fingerprint(repr(rest))
