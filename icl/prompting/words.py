"""The list that random English words are drawn from."""

from functools import cache
from importlib.resources import files
from pathlib import Path

from icl.errors import UserError, require
from icl.text import normalize


@cache
def english_words(path: str | None = None) -> tuple[str, ...]:
    """The bundled list of common words, or the words of a user's file. Sorted, each once."""
    source = Path(path).expanduser() if path else files("icl") / "assets" / "words.txt"
    try:
        content = source.read_bytes()
        is_utf16 = content[:2] in (b"\xff\xfe", b"\xfe\xff")
        text = content.decode("utf-16" if is_utf16 else "utf-8-sig")
    except (OSError, UnicodeError) as error:
        raise UserError(f"perturbation.words={path} cannot be read as UTF-8: {error}") from error
    words = tuple(sorted({word for word in text.split() if normalize(word)}))
    require(bool(words), f"perturbation.words={path} holds no words. Write one on each line.")
    return words
