"""Turn a file's bytes into text."""

import codecs
import logging
import re
from contextlib import suppress

from icl.errors import UserError, require

log = logging.getLogger(__name__)

_FIX = "Save it as UTF-8, or name its encoding, as in dataset.encoding=cp1250 or gb18030."
# Windows-1252 is the library's answer to any bytes that it cannot place. Western text never has
# these: UTF-8 that was read as it ("Ã©", "â€™"), or a sign inside a word ("Wa³êsa", "£ódŸ").
_MISREAD = re.compile(r"[ÂÃ][¡-¿]|â€|[a-z][£¥¯³¹¼¾¿][a-zà-ÿ]|[£¥¯][à-ÿ]")
# Letters of Windows-1250 and 1254 turn into Western ones, in places where those never stand.
_NOT_WESTERN = re.compile(
    r"""è[aeioáéíýìk] | ^è[lt] | è[nt]e?[áéíýì] | èuj | èc | [aeoáí]è$  # č, as in "teèe"
    | (?<![dlrs])ì | ì\w  # ě, as in "pìt"
    | [aeiouyáéíýìù]ø | ø[aeiouáéíù] | øn[áíýì]  # ř, as in "Dvoøák"
    | [aeoáíù]ò | ò[aeouá] | (?<![iost])ù | ù\w | ï$  # ň, ů and ď, as in "Plzeò" and "dùm"
    | ñ(?![aeiouáéíóú]) | [aiyœ]æ$ | œ[cw] | [a-z³]¹ | gyõ | õs?$  # ń, ć, ś, ą, ő: "Gdañsk"
    | [^\Wl]þ | \w\wý$ | ý\w+ý | [eo]ð[ai] | [çü]\w*[ðþý] | [ðþý]\w*[çü]  # ş, ı and ğ: "kapý"
    """,
    re.VERBOSE,
)


def decode(data: bytes, name: str, encoding: str | None = None, fix: str = _FIX) -> str:
    """The text, by its byte-order mark, else by the user's `encoding`, else as detected."""
    if not (encoding or data.startswith(codecs.BOM_UTF8) or 0 in data[:64]):
        with suppress(UnicodeDecodeError):
            return data.decode()
    from bs4 import UnicodeDammit  # its detectors are slow to import
    from bs4.dammit import EncodingDetector

    unmarked, marked_as = EncodingDetector.strip_byte_order_mark(data)
    if marked_as or encoding or not data:
        return _strictly(unmarked, name, marked_as or encoding or "UTF-8", fix)
    # ASCII in UTF-16 is valid UTF-8 too, with a zero beside each letter.
    found = UnicodeDammit(data, user_encodings=[] if data[:64].count(0) >= 8 else ["utf-8"])
    text, guess = found.unicode_markup or "", found.original_encoding
    require(not found.contains_replacement_characters, f"{name} is in no known encoding. {fix}")
    if guess == "windows-1252" and _is_misread(text):
        return _strictly(data, name, "UTF-8", fix)
    if not str(guess).startswith("utf") and (odd := re.search(r"[^\0-\x7f]", text)):
        sample = text[max(odd.start() - 20, 0) : odd.start() + 20]
        log.warning("%s is not UTF-8, and was read as %s: %r. Wrong? %s", name, guess, sample, fix)
    return text


def _is_misread(text: str) -> bool:
    """A long Western text may hold an odd word, so those count only where they are frequent."""
    accented = [word for word in re.findall(r"\w+", text.lower()) if not word.isascii()]
    odd = [word for word in accented if _NOT_WESTERN.search(word)]
    return bool(_MISREAD.search(text)) or len(odd) > len(accented) / 10


def _strictly(data: bytes, name: str, encoding: str, fix: str) -> str:
    try:
        return data.decode(encoding)
    except LookupError:
        raise UserError(f"'{encoding}' is not a text encoding. {fix}") from None
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise UserError(f"{name}, line {line} is not {encoding} text. {fix}") from None
