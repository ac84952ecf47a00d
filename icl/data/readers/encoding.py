"""Turn a file's bytes into text."""

import logging
import re

from bs4 import UnicodeDammit
from bs4.dammit import EncodingDetector

from icl.errors import UserError, require

log = logging.getLogger(__name__)

_FIX = "Save it as UTF-8, or name its encoding, as in dataset.encoding=cp1250 or gb18030."
# Windows-1252 is the library's answer to any bytes that it cannot place. Western text never has
# these: UTF-8 that was read as it ("Ã©", "â€™"), or a sign inside a word ("Wa³êsa", "£ódŸ").
_MISREAD = re.compile(r"[ÂÃ][¡-¿]|â€|[a-z][£¥¯³¹¼¾¿][a-zà-ÿ]|[£¥¯][à-ÿ]")


def decode(data: bytes, name: str, encoding: str | None = None, fix: str = _FIX) -> str:
    """The text, by its byte-order mark, else by the user's `encoding`, else as detected."""
    unmarked, marked_as = EncodingDetector.strip_byte_order_mark(data)
    if marked_as or encoding or not data:
        return _strictly(unmarked, name, marked_as or encoding or "UTF-8", fix)
    # ASCII in UTF-16 is valid UTF-8 too, with a zero beside each letter.
    found = UnicodeDammit(data, user_encodings=[] if data[:64].count(0) >= 8 else ["utf-8"])
    text, guess = found.unicode_markup or "", found.original_encoding
    require(not found.contains_replacement_characters, f"{name} is in no known encoding. {fix}")
    if guess == "windows-1252" and _MISREAD.search(text):
        return _strictly(data, name, "UTF-8", fix)
    if not str(guess).startswith("utf") and (odd := re.search(r"[^\0-\x7f]", text)):
        sample = text[max(odd.start() - 20, 0) : odd.start() + 20]
        log.warning("%s is not UTF-8, and was read as %s: %r. Wrong? %s", name, guess, sample, fix)
    return text


def _strictly(data: bytes, name: str, encoding: str, fix: str) -> str:
    try:
        return data.decode(encoding)
    except LookupError:
        raise UserError(f"'{encoding}' is not a text encoding. {fix}") from None
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise UserError(f"{name}, line {line} is not {encoding} text. {fix}") from None
