"""CSV, TSV and their kin."""

import csv
import logging
import re
from collections.abc import Iterator
from itertools import islice

from icl.data.readers.headers import Reading, header_among
from icl.data.readers.tables import (
    HEADER_WITHIN,
    Records,
    filled,
    fits_columns,
    is_also_header,
    no_header,
    table_rows,
    wrong_width,
)
from icl.data.rows.layout import columns_for, has_input
from icl.data.rows.limits import MAX_FIELD
from icl.data.rows.options import RawRows, ReadOptions
from icl.data.rows.values import looks_nested, unusable
from icl.errors import UserError

log = logging.getLogger(__name__)

_SEPARATORS = "\t,;|"
_LINE = re.compile(r"[^\r\n]*+(?:\r\n?|\n)|[^\r\n]++")  # str.splitlines knows too many breaks
_NO_ROW = re.compile(r"[\s,;|]*|sep=.\s*|```\w*\s*")
_EXCEL_ERRORS = {
    text: unusable(text, f'is Excel\'s error {text}. Mend it, or write ["{text}"] if it is meant.')
    for text in ("#N/A", "#DIV/0!", "#NAME?", "#NULL!", "#NUM!", "#REF!", "#VALUE!", "#SPILL!")
}


def delimited_rows(text: str, name: str, options: ReadOptions) -> RawRows:
    csv.field_size_limit(max(csv.field_size_limit(), MAX_FIELD))
    top = [line[:100_000] for line in islice(_lines(text), HEADER_WITHIN)]
    if options.columns:
        skip, separator, header = _named_columns(top, name, options)
    else:
        skip, separator, header = _find_header(text, top, name, options)
    quoted = separator != "\t" or _is_quoted(text, name, skip, len(header))
    # A variable keeps its leading spaces, unless the file puts a space after each separator.
    is_padded = f"{separator} " in top[max(skip - 1, 0)] or re.search(
        rf'[{separator}] +"(?!")', text
    )
    keeps_spaces = options.has_variables and not is_padded
    records = _records(text, name, skip, separator, quoted, keeps_spaces)
    return table_rows(name, header, _aligned(records, header, options))


def _aligned(records: Records, header: list[str], options: ReadOptions) -> Records:
    """Refuse a row that an unquoted separator has shifted. Trailing separators are harmless."""
    named = max(index for index, cell in enumerate(header, 1) if cell.strip())
    last = header[named - 1 : named]
    # A shift pushes a required last column over the edge, but a blank optional one hides it.
    shift_shows = has_input(last, options) or columns_for("answer", last, options)
    width = 0
    for where, cells in records:
        if "".join(cells).strip():
            width = width or max(len(cells), len(header))
            if "".join(cells[named:]).strip() or (len(cells) > width and not shift_shows):
                raise UserError(
                    f"{where} has {len(cells)} cells, but the header names {named}. Name every "
                    "column, and put double quotes around text that holds the separator."
                )
            yield where, list(map(_EXCEL_ERRORS.get, cells, cells))


def _find_header(
    text: str, top: list[str], name: str, options: ReadOptions
) -> tuple[int, str, list[str]]:
    """How many lines come before the rows, the separator, and the columns' names."""
    candidates = [
        (number, separator, _first_row([line], separator))
        for number, line in enumerate(top, 1)
        for separator in _SEPARATORS
    ]
    for _, separator, cells in candidates[:1]:
        if len(cells) == 2 and looks_nested(cells[1]):  # DPR's question files have no header
            return 0, separator, ["question", "answers"]
    rows = [cells for *_, cells in candidates]

    def reading(place: int, rival: int) -> Reading | None:
        number, separator, cells = candidates[place]
        line, its_separator, _ = candidates[rival]
        # A lone name is a candidate with every separator. One of them is enough.
        if place != rival and (number == line or (len(cells) == 1 and separator != its_separator)):
            return None
        try:
            records = _records(text, name, number, separator, quoted=True)
            below = [row for _, row in islice(records, HEADER_WITHIN)]
        except UserError:
            below = [_first_row([each], separator) for each in top[number:]]
        is_spaced = f"{separator} " in top[number - 1]
        return Reading(f"{name}, line {number}", cells, list(filter(filled, below)), is_spaced)

    if (place := header_among(rows, options, reading)) is not None:
        number, _, cells = candidates[place]
        if len(cells) > 1:
            return candidates[place]
        # Names ignore punctuation, so the ",text" that pandas writes passes for one column too.
        readings = (each for each in candidates if each[0] == number)
        named = (each for each in readings if has_input(each[2], options))
        return max(named, key=lambda each: len(each[2]))
    first = [_first_row(top, separator) for separator in _SEPARATORS]
    raise no_header(name, [first[0] if len(first[0]) > 1 else max(first, key=len), *rows], options)


def _named_columns(top: list[str], name: str, options: ReadOptions) -> tuple[int, str, list[str]]:
    """The same, where `columns` names them. A header that is there after all is no row."""
    names = list(options.columns or ())
    skip = next((at for at, line in enumerate(top) if not _NO_ROW.fullmatch(line)), 0)
    rows = {separator: _first_row(top[skip:], separator) for separator in _SEPARATORS}
    for separator, cells in rows.items():
        if fits_columns(cells, names) and (len(names) > 1 or separator == "\t"):
            return skip + is_also_header(cells, options), separator, names
    raise wrong_width(name, max(rows.values(), key=len), names)


def _first_row(lines: list[str], separator: str) -> list[str]:
    """It may run over several lines, in a quoted cell."""
    try:
        return next(csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True), [])
    except csv.Error:
        return next(csv.reader(lines[:1], delimiter=separator, skipinitialspace=True), [])


def _is_quoted(text: str, name: str, skip: int, width: int) -> bool:
    """Many tools write TSV with no quoting, so that a quotation mark there is only text.

    Two such marks can pair up by chance. They then enclose tabs, in lines that are whole rows.
    """
    try:
        for _, cells in _records(text, name, skip, "\t", quoted=True) if '"' in text else ():
            if any("\t" in cell for cell in cells):
                tabs = [line.count("\t") for line in _lines("\t".join(cells)) if line.strip()]
                if tabs and min(tabs) > 0 and max(tabs) == width - 1:
                    return False
    except UserError as error:
        if lines := _cell_of_several_lines(text, skip, width):
            raise UserError(
                f"{error} If quotation marks were only text here, lines {lines[0]} to {lines[1]}, "
                "which look like one quoted cell, would be split into rows."
            ) from None
        if width == 1:  # any line passes for a row, so nothing else would show a mistake
            log.warning("%s So each line is read as a row, with its quotation marks.", error)
        return False
    return True


def _cell_of_several_lines(text: str, skip: int, width: int) -> tuple[int, int] | None:
    """The first and last line of a quoted cell whose lines hold the tabs of only one row."""
    opened = tabs = 0
    for number, line in enumerate(islice(_lines(text), skip, None), skip + 1):
        tabs += line.count("\t")
        odd = [cell.strip() for cell in line.split("\t") if cell.count('"') % 2]
        if odd and opened and odd[0].endswith('"') and tabs < width:
            return opened, number
        if odd:
            opened, tabs = number if odd[-1].startswith('"') else 0, line.count("\t")
    return None


def _records(
    text: str, name: str, skip: int, separator: str, quoted: bool, keeps_spaces: bool = False
) -> Records:
    reader = csv.reader(
        islice(_lines(text), skip, None),
        delimiter=separator,
        quoting=csv.QUOTE_MINIMAL if quoted else csv.QUOTE_NONE,
        skipinitialspace=not keeps_spaces,
        strict=True,
    )
    line = skip + 1
    try:
        for cells in reader:
            yield f"{name}, line {line}", cells
            line = skip + reader.line_num + 1
    except csv.Error as error:
        fault = str(error).replace("'\t'", "the cell's end")
        raise UserError(
            f"{name}, line {line} cannot be read: {fault}. A cell that opens with a double quote "
            f'must close with one, with "" for each inside, within {MAX_FIELD:,} characters.'
        ) from None


def _lines(text: str) -> Iterator[str]:
    return (found[0] for found in _LINE.finditer(text))
