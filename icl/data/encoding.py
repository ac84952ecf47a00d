"""Find a text file's encoding, and never guess it silently."""

import codecs
import logging
import re

from icl.errors import UserError

log = logging.getLogger(__name__)

_MARKS = {  # UTF-32 first: its little-endian mark begins with that of UTF-16
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
    codecs.BOM_UTF8: "utf-8-sig",
}
_FIX = "Save it as UTF-8, or name its encoding, as in dataset.encoding=cp1251 or gb18030."
# Western text has single accented letters. These betray another script, or UTF-8 with a flaw.
_NOT_WESTERN = re.compile(rb"[\xc0-\xff]{4}|[\x80-\xff]{6}|[\xc2\xc3][\x80-\xbf]|\xe2\x80")


def decode(data: bytes, name: str, encoding: str | None = None) -> str:
    marked = next((codec for mark, codec in _MARKS.items() if data.startswith(mark)), None)
    known = marked or encoding or _unmarked_utf16(data)
    try:
        return data.decode(known or "utf-8")
    except LookupError:
        raise UserError(f"'{encoding}' is not a text encoding. {_FIX}") from None
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        refusal = UserError(f"{name}, line {line} is not {known or 'UTF-8'} text. {_FIX}")
        first_odd_byte = error.start
    if known or b"\0" in data or _NOT_WESTERN.search(data):
        raise refusal
    try:
        text = data.decode("cp1252")
    except UnicodeDecodeError:
        raise refusal from None
    sample = text[max(first_odd_byte - 20, 0) : first_odd_byte + 20]
    log.warning("%s is not UTF-8 and was read as Windows-1252: %r. Wrong? %s", name, sample, _FIX)
    return text


def _unmarked_utf16(data: bytes) -> str | None:
    """Headers and keys are mostly ASCII, so that every other byte of UTF-16 is zero there."""
    even, odd = data[0:64:2].count(0), data[1:64:2].count(0)
    if abs(even - odd) < 8:
        return None
    return "utf-16-be" if even > odd else "utf-16-le"
