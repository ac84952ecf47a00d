"""What the page shows of a search: the user's own prompt, or the chosen examples."""

from collections.abc import Iterator, Sequence
from itertools import groupby
from pathlib import Path
from typing import Any, NamedTuple

from icl.analysis.cells import Study, group_by
from icl.reporting.page.plots import Axis
from icl.reporting.searches.ending import difference_in_words, ending_of, fate_of, measure_of
from icl.storage.schema import Prediction
from icl.storage.search_result import PartResult, Piece, SearchResult

MOST_CHANGES = 50  # of one part
_FULL_SHADE = 4  # margins; an effect so large gets the strongest colour


class Change(NamedTuple):
    with_part: Prediction
    without: Prediction
    gain: float  # by the part; 0 where no score can tell


class Row(NamedTuple):
    """A part with all of its pieces, or a heading."""

    pieces: Sequence[Piece]
    part: PartResult | None
    shade: float  # from -1 for a part that hurts to 1 for one that helps
    changes: Sequence[Change]


def search_section(study: Study, result: SearchResult, prompt: Path) -> dict[str, Any]:
    scores = [each.score for each in result.candidates if each.score is not None]
    scores += result.scores or ()
    return {
        "result": result,
        "path": "/".join(prompt.parts[-2:]),
        "measure": measure_of(result),
        "ending": ending_of(result),
        "rows": list(_rows(study, result)),
        "rounds": sorted(group_by(result.candidates, lambda each: each.round).items()),
        "axis": Axis(min(scores) - result.margin, max(scores) + result.margin) if scores else None,
        "in_words": lambda found: difference_in_words(found, result),
        "fate_of": fate_of,
    }


def _rows(study: Study, result: SearchResult) -> Iterator[Row]:
    parts = {part.part: part for part in result.parts}
    full = _lines(study, result.full_cell_id)
    shown = (piece for piece in result.pieces if piece.text.strip())
    for number, pieces in groupby(shown, lambda piece: piece.part):
        if number is None:
            yield from (Row([piece], None, 0, ()) for piece in pieces)
            continue
        part, name = parts[number], result.measure.name
        without = _lines(study, part.cell_id) if part.changed else {}
        pairs = ((full[key], without[key]) for key in part.changed)
        changes = [
            Change(one, other, _score(one, name) - _score(other, name)) for one, other in pairs
        ]
        changes.sort(key=lambda change: -abs(change.gain))
        shade = max(min((part.difference or 0) / (_FULL_SHADE * result.margin), 1), -1)
        yield Row(list(pieces), part, shade, changes[:MOST_CHANGES])


def _score(row: Prediction, name: str) -> float:
    """A measure that is on no line, such as macro-F1, goes by whether the answer is a gold one."""
    return float(row.further.get(name, row.prediction in row.answers) or 0)


def _lines(study: Study, cell_id: str | None) -> dict[str, Prediction]:
    cells = (cell for cell in study.cells if cell.about.cell_id == cell_id)
    records = (record for cell in cells for record in cell.records.values())
    return {row.id: row for record in records for row in record.predictions()}
