"""Excel workbooks, with each cell as the sheet shows it."""

import datetime
import io
import logging
import re
import warnings
import zipfile
from decimal import ROUND_HALF_UP, Decimal
from itertools import islice
from typing import Any

from icl.data.limits import check_size
from icl.data.options import RawRows, ReadOptions
from icl.data.tables import HEADER_WITHIN, Records, no_header, table_rows
from icl.errors import UserError, did_you_mean

log = logging.getLogger(__name__)

_PLAIN_FORMAT = re.compile(r"(#,##)?(0+)(?:\.(0+))?(%)?")
_ESCAPE = re.compile(r"_x(00[01][0-9A-F]|005F)_")  # how a workbook stores control characters


class Guessed(str):
    """A date, a styled number or an error: Excel did not keep the text that was typed."""


def excel_rows(data: bytes, name: str, options: ReadOptions) -> RawRows:
    import openpyxl

    check_size(sum(part.file_size for part in zipfile.ZipFile(io.BytesIO(data)).infolist()), name)
    with warnings.catch_warnings(action="ignore"):  # about styles and extensions
        book = openpyxl.load_workbook(io.BytesIO(data), read_only=True, data_only=True)
    tables, seen = {}, []
    for sheet in _sheets(book, name, options):
        records = _records(sheet, name)
        for _, cells in islice(records, HEADER_WITHIN):
            if options.is_header(cells):
                tables[sheet.title] = table_rows(name, cells, records)
                break
            seen.append(cells)
    if not tables:
        raise no_header(name, seen, options)
    first, *others = tables
    if others:
        log.warning("%s: read sheet %r, not %s. Choose with dataset.sheet.", name, first, others)
    yield from tables[first]


def _sheets(book: Any, name: str, options: ReadOptions) -> list[Any]:
    if options.sheet is None:
        return [sheet for sheet in book.worksheets if sheet.sheet_state == "visible"]
    title = str(options.sheet)
    if title not in book.sheetnames:
        raise UserError(f"{name} has no sheet '{title}'. {did_you_mean(title, book.sheetnames)}")
    return [book[title]]


def _records(sheet: Any, name: str) -> Records:
    sheet.reset_dimensions()  # some writers state a wrong size, which would cut rows off
    for number, cells in enumerate(sheet.iter_rows(), 1):
        yield f"{name}, sheet {sheet.title}, row {number}", [_shown(cell) for cell in cells]


def _shown(cell: Any) -> str:
    match value := cell.value:
        case None:
            return ""
        case str() if cell.data_type != "e":
            return _ESCAPE.sub(lambda found: chr(int(found[1], 16)), value)
        case bool():
            return str(value).upper()
        case int() | float():
            return _number(value, cell.number_format)
        case datetime.datetime() if value.time() == datetime.time():
            return Guessed(value.date())
    return Guessed(value)


def _number(value: float, style: str) -> str:
    plain = str(value) if isinstance(value, int) else f"{value:.15g}"  # Excel's own precision
    if style in ("General", "@"):
        return plain
    if not (found := _PLAIN_FORMAT.fullmatch(style)):
        return Guessed(plain)
    grouped, whole, decimals, percent = found.groups("")
    exact = Decimal(plain) * (100 if percent else 1)
    rounded = exact.scaleb(len(decimals)).to_integral_value(ROUND_HALF_UP).scaleb(-len(decimals))
    width = len(whole) + len(decimals) + bool(decimals)
    return f"{rounded:0{width}{',' if grouped else ''}.{len(decimals)}f}{percent}"
