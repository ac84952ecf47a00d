"""CSV, TSV and their kin, and what they share with spreadsheets: a header, then rows."""

import csv
import re
from collections.abc import Iterable, Iterator
from itertools import islice

from icl.data.limits import MAX_COLUMNS, MAX_FIELD
from icl.data.nested import looks_nested
from icl.data.options import RawRows, ReadOptions
from icl.errors import UserError, require

HEADER_WITHIN = 50  # lines of titles and notes that may stand above the header
_SEPARATORS = "\t,;|"
_LINE = re.compile(r"[^\r\n]*+(?:\r\n?|\n)|[^\r\n]++")  # str.splitlines knows too many breaks
_FENCE = "```"  # ends a table that was copied from Markdown; its opening one counts as a title

Records = Iterator[tuple[str, list[str]]]


def delimited_rows(text: str, name: str, options: ReadOptions) -> RawRows:
    csv.field_size_limit(max(csv.field_size_limit(), MAX_FIELD))
    top = [line[:100_000] for line in islice(_lines(text), HEADER_WITHIN)]
    skip, separator, header = _find_header(top, name, options)
    quoted = separator != "\t" or _quotes_pair_up(text, name, skip)
    records = _records(text, name, skip, separator, quoted)
    return table_rows(name, header, _aligned(records, header, options))


def table_rows(name: str, header: list[str], records: Records) -> RawRows:
    require(len(header) <= MAX_COLUMNS, f"{name} is over the limit of {MAX_COLUMNS:,} columns.")
    names = [cell.strip() for cell in header]
    # A repeated name stays apart, so that using it can be reported.
    names = [cell + " " * names[:index].count(cell) for index, cell in enumerate(names)]
    for where, cells in records:
        if "".join(cells).strip() not in ("", _FENCE) and cells != header:
            yield where, dict(zip(names, cells + [""] * (len(names) - len(cells)), strict=False))


def _aligned(records: Records, header: list[str], options: ReadOptions) -> Records:
    """Refuse a row that an unquoted separator has shifted. Trailing separators are harmless."""
    named = max(index for index, cell in enumerate(header, 1) if cell.strip())
    last = header[named - 1 : named]
    # A shift pushes a required last column over the edge, but a blank optional one hides it.
    shift_shows = options.has_input(last) or options.find("answer", last)
    width = 0
    for where, cells in records:
        if "".join(cells).strip():
            width = width or max(len(cells), len(header))
            if "".join(cells[named:]).strip() or (len(cells) > width and not shift_shows):
                raise UserError(
                    f"{where} has {len(cells)} cells, but the header names {named}. Name every "
                    "column, and put double quotes around text that holds the separator."
                )
            yield where, cells


def no_header(name: str, candidates: Iterable[list[str]], options: ReadOptions) -> UserError:
    def likeness(cells: list[str]) -> tuple[bool, bool]:
        known = options.has_input(cells) or options.find("answer", cells)
        return bool(known), sum(map(bool, cells)) > 1

    best = max(candidates, key=likeness, default=[])
    role = "answer" if options.has_input(best) else "question"
    return UserError(f"{name}: {options.missing(role, best)}")


def _find_header(top: list[str], name: str, options: ReadOptions) -> tuple[int, str, list[str]]:
    """How many lines come before the rows, the separator, and the columns' names."""
    candidates = [
        (number, separator, next(csv.reader([line], delimiter=separator, skipinitialspace=True)))
        for number, line in enumerate(top, 1)
        for separator in _SEPARATORS
    ]
    for _, separator, cells in candidates[:1]:
        if len(cells) == 2 and looks_nested(cells[1]):  # DPR's question files have no header
            return 0, separator, ["question", "answers"]
    for candidate in candidates:
        if options.is_header(candidate[2]):
            return candidate
    raise no_header(name, (cells for *_, cells in candidates), options)


def _quotes_pair_up(text: str, name: str, skip: int) -> bool:
    """Many tools write TSV with no quoting, so that a quotation mark there is only text."""
    try:
        for _ in _records(text, name, skip, "\t", quoted=True) if '"' in text else ():
            pass
    except UserError:
        return False
    return True


def _records(text: str, name: str, skip: int, separator: str, quoted: bool) -> Records:
    reader = csv.reader(
        islice(_lines(text), skip, None),
        delimiter=separator,
        quoting=csv.QUOTE_MINIMAL if quoted else csv.QUOTE_NONE,
        skipinitialspace=True,
        strict=True,
    )
    line = skip + 1
    try:
        for cells in reader:
            yield f"{name}, line {line}", cells
            line = skip + reader.line_num + 1
    except csv.Error as error:
        raise UserError(
            f"{name}, line {line} cannot be read: {error}. A cell that opens with a double quote "
            f'must close with one, with "" for each inside, within {MAX_FIELD:,} characters.'
        ) from None


def _lines(text: str) -> Iterator[str]:
    return (found[0] for found in _LINE.finditer(text))
