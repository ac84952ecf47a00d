"""The columns that several tables have, and the order of a CSV file's columns."""

import math
from collections.abc import Iterable, Sequence
from typing import Any

import pandas as pd

from icl.analysis.cells import CellResult, Study
from icl.analysis.differences import Difference
from icl.analysis.labels import AXES
from icl.analysis.notes import Note, OutOfReach, WouldSettle
from icl.reporting.text.notes import say_all

Row = dict[str, Any]
INTERVALS = "Brackets hold 95% intervals."


def identity(cell: CellResult) -> Row:
    return {key: cell.settings[key] for key in AXES} | cell.label.columns


def difference_columns(difference: Difference, name: str, prefix: str) -> Row:
    """The mean is the column `name`, and the other columns start with `prefix`."""
    found = difference.estimate
    mean, low, high = (found.mean, *found.interval) if found else (math.nan,) * 3
    others = {"low": low, "high": high, "verdict": str(difference.verdict or "")}
    others |= {"p": difference.p, "note": say_all(difference.notes)}
    return {name: mean} | {prefix + key: value for key, value in others.items()}


def lasting_notes(difference: Difference) -> list[Note]:
    """Advice on what to run next does not belong in a paper's table."""
    return [note for note in difference.notes if not isinstance(note, WouldSettle | OutOfReach)]


def frame_of(
    rows: Sequence[Row], study: Study, first: Iterable[str] = (), last: Iterable[str] = ()
) -> pd.DataFrame:
    """The cell's name, `first`, the settings that vary, `last`, and then the rest."""
    varying = sorted({key for cell in study.cells for key in cell.label.columns})
    columns = dict.fromkeys([*AXES, *first, *varying, *last, *(key for row in rows for key in row)])
    frame = pd.DataFrame(rows, columns=list(columns))
    for key in varying:  # as given: pandas would turn 8 into 8.0 beside a cell that has no value
        frame[key] = pd.Series([row.get(key) for row in rows], dtype=object)
    return frame
