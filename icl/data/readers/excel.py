"""Excel workbooks, with each cell as the sheet shows it."""

import datetime
import io
import re
import warnings
import zipfile
from collections import defaultdict
from collections.abc import Iterable
from decimal import ROUND_HALF_UP, Decimal
from itertools import chain, dropwhile, islice
from typing import Any

from icl.data.readers.headers import Reading, header_among
from icl.data.readers.tables import (
    HEADER_WITHIN,
    Cells,
    Records,
    filled,
    fits_columns,
    is_also_header,
    no_header,
    table_rows,
    wrong_width,
)
from icl.data.rows.layout import is_header
from icl.data.rows.limits import check_size
from icl.data.rows.options import RawRows, ReadOptions
from icl.data.rows.values import Merged, Restyled, Unusable, unusable
from icl.errors import UserError, did_you_mean, require

EXCEL_MARK = b"PK\x03\x04"
_PLAIN_FORMAT = re.compile(r"(#,##)?(0+)(?:\.(0+))?(%)?")
_ESCAPE = re.compile(r"_x(00[01][0-9A-F]|005F)_")  # how a workbook stores control characters
_MERGED = re.compile(rb'<(?:\w+:)?mergeCell ref="([A-Z]+\d+:[A-Z]+\d+)"')
_TRAINING = ("train", "training", "pool", "demos", "demonstrations")
_EVALUATED = ("test", "testing", "eval", "evaluation", "validation", "valid", "val", "dev")


class Workbook:
    """The sheets that hold questions, and which of them is for what."""

    def __init__(self, data: bytes, name: str, options: ReadOptions) -> None:
        import openpyxl

        parts = zipfile.ZipFile(io.BytesIO(data)).infolist()
        check_size(sum(part.file_size for part in parts), name)
        with warnings.catch_warnings(action="ignore"):  # about styles and extensions
            book = openpyxl.load_workbook(io.BytesIO(data), read_only=True, data_only=True)
        self._name = name
        self.tables = _tables(_sheets(book, name, options), name, options)

    def training(self) -> str | None:
        return _titled(_TRAINING, self.tables) if len(self.tables) > 1 else None

    def evaluated(self) -> str:
        """The sheet whose title says so, else the first."""
        training, first = self.training(), next(iter(self.tables))
        title = _titled(_EVALUATED, (title for title in self.tables if title != training))
        others = [title for title in self.tables if title != training]
        require(
            bool(title) or first != training or len(others) == 1,
            f"{self._name} has the sheets {list(self.tables)}. Name the one to evaluate, as in "
            f"dataset.sheet={others[-1]!r}.",
        )
        return title or others[0]


def _titled(words: Iterable[str], titles: Iterable[str]) -> str | None:
    """The title with the earliest of these words: `Test set` and `TestData` both have `test`."""
    split = {title: re.findall("[A-Z]?[a-z]+|[A-Z]+", title) for title in titles}
    having = (title for word in words for title in split if word in map(str.lower, split[title]))
    return next(having, None)


def _tables(sheets: list[Any], name: str, options: ReadOptions) -> dict[str, RawRows]:
    """The rows of each sheet with a header. Those with a column of answers outrank the others."""
    tables, whole, seen = {}, {}, []
    for sheet in sheets:
        records: Records = dropwhile(lambda record: not filled(record[1]), _records(sheet, name))
        top = list(islice(records, HEADER_WITHIN))
        rows = [cells for _, cells in top]
        seen += rows
        if (header := list(options.columns or ())) and rows:
            if not fits_columns(rows[0], header):
                continue
            skip = int(is_also_header(rows[0], options))
        elif (place := _header_place(top, options)) is not None:
            header, skip = rows[place], place + 1
        else:
            continue
        tables[sheet.title] = table_rows(name, header, chain(top[skip:], records))
        if is_header(header, options):
            whole[sheet.title] = tables[sheet.title]
    if not tables and options.columns and seen:
        raise wrong_width(name, seen[0], options.columns)
    if not tables:
        raise no_header(name, seen, options)
    return whole or tables


def _header_place(top: list[tuple[str, Cells]], options: ReadOptions) -> int | None:
    rows = [cells for _, cells in top]

    def reading(place: int, _: int) -> Reading:
        return Reading(*top[place], list(filter(filled, rows[place + 1 :])))

    return header_among(rows, options, reading)


def _sheets(book: Any, name: str, options: ReadOptions) -> list[Any]:
    if options.sheet is None:
        return [sheet for sheet in book.worksheets if sheet.sheet_state == "visible"]
    title = str(options.sheet)
    if title not in book.sheetnames:
        raise UserError(f"{name} has no sheet '{title}'. {did_you_mean(title, book.sheetnames)}")
    return [book[title]]


def _records(sheet: Any, name: str) -> Records:
    sheet.reset_dimensions()  # some writers state a wrong size, which would cut rows off
    starts = _merged_downward(sheet)
    above: dict[
        int, tuple[int, str]
    ] = {}  # by column: the last row of its merged cell, and its text
    for number, row in enumerate(sheet.iter_rows(), 1):
        cells = [_shown(cell) for cell in row]
        for column, (last, text) in above.items() if filled(cells) else ():
            if number <= last:
                cells += [""] * (column + 1 - len(cells))
                cells[column] = text if isinstance(text, Unusable) else Merged(text)
        for column, last in starts.pop(number, ()):
            above[column] = last, cells[column] if column < len(cells) else ""
        yield f"{name}, sheet {sheet.title}, row {number}", cells


def _merged_downward(sheet: Any) -> dict[int, list[tuple[int, int]]]:
    """By its first row, each merged cell's column (from 0) and last row."""
    from openpyxl.utils import range_boundaries

    # A sheet that is opened read-only does not list them, and any other is slow and large.
    with sheet._get_source() as source:
        ranges = _MERGED.findall(source.read())
    starts = defaultdict(list)
    for column, first, _, last in (range_boundaries(each.decode()) for each in ranges):
        starts[first].append((column - 1, last))
    return starts


def _shown(cell: Any) -> str:
    match value := cell.value:
        case None:
            return ""
        case str() if cell.data_type == "e":
            return unusable(value, f"is Excel's error {value}. Mend its formula, or type the text.")
        case str():
            return _ESCAPE.sub(lambda found: chr(int(found[1], 16)), value)
        case bool():
            return str(value).upper()
        case int() | float():
            return _number(value, cell.number_format)
        case datetime.datetime() if value.time() == datetime.time():
            return _date(value.date(), cell.number_format)
    return Restyled(value)


def _date(value: datetime.date, style: str) -> str:
    """Excel turns 1/2 and MARCH1 into dates, and then shows them without a year or a day."""
    if {"d", "y"} <= set(style.lower()):
        return Restyled(value)
    fault = (
        f"is the date {value}, which is not what was typed. Format the cell as Text, and retype it."
    )
    return unusable(str(value), fault)


def _number(value: float, style: str) -> str:
    plain = str(value) if isinstance(value, int) else f"{value:.15g}"  # Excel's own precision
    if style in ("General", "@"):
        return plain
    if not (found := _PLAIN_FORMAT.fullmatch(style)):
        return Restyled(plain)
    grouped, whole, decimals, percent = found.groups("")
    exact = Decimal(plain) * (100 if percent else 1)
    rounded = exact.scaleb(len(decimals)).to_integral_value(ROUND_HALF_UP).scaleb(-len(decimals))
    width = len(whole) + len(decimals) + bool(decimals)
    return f"{rounded:0{width}{',' if grouped else ''}.{len(decimals)}f}{percent}"
