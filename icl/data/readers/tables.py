"""What CSV files and spreadsheets share: a header among the first rows, and then the cells."""

from collections.abc import Iterator, Sequence
from string import ascii_uppercase

from icl.data.rows.layout import columns_for, is_header, missing
from icl.data.rows.limits import MAX_COLUMNS
from icl.data.rows.options import RawRows, ReadOptions
from icl.data.rows.values import plain_name
from icl.data.variables import no_such_variable, no_variable
from icl.errors import UserError, require
from icl.types import Shape

HEADER_WITHIN = 50  # lines of titles and notes that may stand above the header
_FENCE = "```"  # ends a table that was copied from Markdown; its opening one counts as a title

Cells = list[str]
Records = Iterator[tuple[str, Cells]]  # each with where it stands


def table_rows(name: str, header: list[str], records: Records) -> RawRows:
    require(len(header) <= MAX_COLUMNS, f"{name} is over the limit of {MAX_COLUMNS:,} columns.")
    names = [cell.strip() for cell in header]
    # A repeated name stays apart, so that using it can be reported.
    names = [cell + " " * names[:index].count(cell) for index, cell in enumerate(names)]
    for where, cells in records:
        if "".join(cells).strip() not in ("", _FENCE) and cells != header:
            yield where, dict(zip(names, cells + [""] * (len(names) - len(cells)), strict=False))


def fits_columns(cells: Cells, names: Sequence[str]) -> bool:
    return len(cells) >= len(names) and not filled(cells[len(names) :])


def is_also_header(cells: Cells, options: ReadOptions) -> bool:
    """Whether the first row names the columns, though `columns` does."""
    names = [plain_name(name) for name in options.columns or ()]
    words = [cell for cell in cells if len(cell.split()) <= 3]
    is_same = [plain_name(cell) for cell in cells if cell.strip()] == names
    return is_same or (words == cells and is_header(cells, ReadOptions(shape=Shape.CHOICE)))


def wrong_width(name: str, cells: Cells, names: Sequence[str]) -> UserError:
    return UserError(
        f"{name}: dataset.columns has {len(names)} names, and the first row has {len(cells)} "
        f"cells: {cells!r:.200}. Name every column, in order."
    )


def no_header(name: str, rows: Sequence[Cells], options: ReadOptions) -> UserError:
    if options.has_variables:
        first = next((cells for cells in rows if filled(cells) > 1), next(iter(rows), []))
        wanted = next(iter(options.variables), None)
        return UserError(
            f"{name}: {no_such_variable(wanted, first) if wanted else no_variable(first)}"
        )
    for cells in rows:
        words = [cell for cell in cells if len(cell.strip()) > 1]  # "A" may well be an answer
        if (
            columns_for("answer", words, options)
            and filled(cells) > 1
            and len(cells[0].split()) <= 3
        ):
            return UserError(f"{name}: {missing('question', dict.fromkeys(cells), options)}")
    first = next((cells for cells in rows if filled(cells) > 1), next(iter(rows), []))
    return UserError(
        f"{name} has no header, or none with a known name. If its row {first!r:.200} is data, name "
        f"the columns in order, as in 'dataset.columns=[{','.join(_likely_names(first))}]'. If it "
        f"is the header, {missing('question', dict.fromkeys(first), options)}"
    )


def _likely_names(cells: Cells) -> list[str]:
    places = list(range(len(cells)))
    if len(cells) < 2:
        return ["question", "answer"]
    if len(cells) > 3 and len(cells[-1].strip()) == 1:  # as MMLU has it
        return ["question", *ascii_uppercase[: len(cells) - 2], "answer"]
    question = max(places, key=lambda place: len(cells[place]))
    answer = places[-1] if question != places[-1] else 0
    return [{question: "question", answer: "answer"}.get(at, f"other{at + 1}") for at in places]


def filled(cells: Cells) -> int:
    return sum(bool(cell.strip()) for cell in cells)
