"""Which row is the header, where a title above it or a text below it holds a known name too."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from icl.data.readers.tables import Cells, filled
from icl.data.rows.layout import columns_for, columns_named, has_input, is_header
from icl.data.rows.options import ReadOptions
from icl.data.rows.values import plain_name
from icl.errors import require

_ROLES = ("question", "context", "choices")  # variables that need no column of their own name


class Reading(NamedTuple):
    """The top of a table, as it would be under one header."""

    where: str
    header: Cells
    rows: list[Cells]  # none is blank
    is_spaced: bool = False  # the header has a space after a separator, as a sentence has

    @property
    def has_table(self) -> bool:
        """Whether most rows are as wide as the header."""
        return sum(len(row) >= filled(self.header) for row in self.rows) > len(self.rows) / 2


def header_among(
    rows: Sequence[Cells], options: ReadOptions, reading: Callable[[int, int], Reading | None]
) -> int | None:
    """The place of the first row that names a question and an answer.

    Else that of the fullest row that names a question, since a layout may supply the answer.
    `reading` gives the table under one place, to compare with another, or None if it is no rival.
    """
    places = list(_with_input(rows, options))

    def rank(place: int) -> tuple[bool, int, bool]:
        # A comma in a title splits it, but not the rows under it, and has a space after it.
        own = reading(place, place) if filled(rows[place]) > 1 else None
        return not (own and own.has_table), -filled(rows[place]), bool(own and own.is_spaced)

    def best_first() -> Iterator[int]:
        yield from (place for place in places if is_header(rows[place], options))
        yield from sorted(places, key=rank)  # only if none will do, as ranking reads the table

    for place in best_first():
        uppers = (reading(earlier, place) for earlier in places if earlier < place)
        if not any(
            upper and (lower := reading(place, place)) and _is_row(lower, upper, options)
            for upper in uppers
        ):
            return place
    return None


def _with_input(rows: Sequence[Cells], options: ReadOptions) -> Iterator[int]:
    widths: set[int] = set()
    for place, cells in enumerate(rows):
        # A question among its like is no header, even if its options are "input" and "output".
        is_data = filled(cells) in widths and len("".join(cells[:1]).split()) > 3
        if not is_data and has_input(cells, options):
            yield place
        widths.add(filled(cells))


def _is_row(lower: Reading, upper: Reading, options: ReadOptions) -> bool:
    """Whether the lower header is a row under the upper one, which is otherwise a title."""
    if lead := _needed(upper.header, options) - _needed(lower.header, options):
        return lead > 0
    if lower.header not in upper.rows:  # a part of a cell, or a line with another separator
        return all(len(row) >= len(upper.header) for row in upper.rows)
    if len(upper.header) > 1 and lower.header[0].isdigit():  # under pandas' unnamed index
        return True
    best = columns_for("question", [*upper.header, *lower.header], options)
    names = {plain_name(cell) for cell in upper.header if cell.strip()}
    repeats = not names.isdisjoint(map(plain_name, lower.header))
    # As `question` is under the title "Questions".
    is_better = not repeats and bool(best) and best[0][0] in lower.header
    is_prose = lower.is_spaced and any(" " in cell.strip() for cell in lower.header)
    if is_prose and not (lower.has_table or is_better):
        return True
    is_next = upper.rows[0] == lower.header
    is_plain = is_next and not lower.is_spaced if repeats else not is_prose
    # A wrong guess would lose the rows above, so one sign of a header is not enough. None is,
    # where the upper one names every column too.
    is_rival = filled(upper.header[1:]) >= len(lower.header) - 1 > 0
    require(
        lower.has_table + is_better + is_plain > 1 and not is_rival,
        f"{lower.where} could be the header, {lower.header!r:.200}, or a row under the header "
        f"{upper.header!r:.200}. If it is the header, delete the rows above it. If it is a row, "
        f"set 'dataset.columns=[{','.join(upper.header):.200}]'.",
    )
    return False


def _needed(cells: Cells, options: ReadOptions) -> int:
    """How many of the columns that the study cannot do without a header names."""
    variables = (name for name in options.variables if name not in _ROLES)
    has_answers = options.needs_answers and not options.answers_apart and is_header(cells, options)
    return sum(bool(columns_named(name, cells)) for name in variables) + has_answers
