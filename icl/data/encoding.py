"""Turn a file's bytes into text."""

import logging
import re

from charset_normalizer import CharsetMatch, from_bytes

from icl.errors import UserError

log = logging.getLogger(__name__)

_FIX = "Save it as UTF-8, or name its encoding, as in dataset.encoding=cp1251 or gb18030."
_MARKED = ["utf_16", "utf_32"]  # the library tries these only under a byte-order mark
_NARROW, _WIDE = ["utf_8", "cp1252"], ["utf_16_le", "utf_16_be"]
_HEAD = 64  # bytes. Headers and keys are mostly ASCII, so in UTF-16 many of these are zero.
# Nearly any bytes are valid Windows-1252, but Western text has no long runs of accented letters,
# no UTF-8 sequences and no zero bytes.
_NOT_WESTERN = re.compile(
    rb"[\xc0-\xff]{4}|[\x80-\xff]{6}|[\xc2\xc3][\x80-\xbf]|\xe2\x80|\xef\xbb\xbf|\0"
)


def decode(data: bytes, name: str, encoding: str | None = None, fix: str = _FIX) -> str:
    """The text, by its byte-order mark, else by the user's `encoding`, else as detected."""
    matches = from_bytes(
        data,
        cp_isolation=_MARKED + (_WIDE if data[:_HEAD].count(0) >= 8 else _NARROW),
        threshold=float("inf"),  # formulas and code look like noise, and must still be read
        preemptive_behaviour=False,  # a "charset=" in the data is only data
        steps=1,
        chunk_size=_HEAD,
    )
    found = max(matches, key=_certainty, default=None)
    if found is None or (encoding and not found.bom):
        return _strictly(data, name, encoding or "UTF-8", fix)
    if found.encoding == "cp1252":
        if _NOT_WESTERN.search(data):
            return _strictly(data, name, "UTF-8", fix)
        if odd := re.search(rb"[\x80-\xff]", data):
            sample = str(found)[max(odd.start() - 20, 0) : odd.start() + 20]
            log.warning("%s was read as Windows-1252, not UTF-8: %r. Wrong? %s", name, sample, fix)
    return str(found)


def _certainty(match: CharsetMatch) -> tuple[bool, bool, int]:
    """The library's own ranking goes by letter statistics, and reads "565 °C" as "565 Â°C"."""
    head = match.raw[:_HEAD].decode(match.encoding, errors="ignore")
    return match.bom, match.encoding == "utf_8", sum(map(str.isascii, head))


def _strictly(data: bytes, name: str, encoding: str, fix: str) -> str:
    try:
        return data.decode(encoding)
    except LookupError:
        raise UserError(f"'{encoding}' is not a text encoding. {fix}") from None
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise UserError(f"{name}, line {line} is not {encoding} text. {fix}") from None
