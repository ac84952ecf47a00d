"""The list that random English words are drawn from, and how the data's own are split."""

from functools import lru_cache
from pathlib import Path

from icl.data.readers.encoding import decode
from icl.data.readers.files import file_stamp, read_bytes
from icl.errors import UserError, require
from icl.hashing import fingerprint
from icl.text import normalize, written_language
from icl.types import Dataset

_BUNDLED = Path(__file__).parent.parent / "assets" / "words.txt"


@lru_cache(maxsize=16)
def language_of_words(dataset: Dataset) -> str:
    """Told from many rows, since one short answer is too little to tell its script by."""
    sample = "".join(each.context or each.question for each in dataset.pool[:200])
    return written_language(sample, dataset.language)


def english_words(path: str | None = None) -> tuple[str, ...]:
    """The bundled list of common words, or the words of a user's file. Sorted, each once.

    The file is read once, and again when it has changed.
    """
    file = Path(path).expanduser() if path else _BUNDLED
    return _words(file, file_stamp(file))


@lru_cache(maxsize=16)  # each job asks, and a list is slow to serialise
def fingerprint_of_lists(lists: tuple[tuple[str, ...], ...]) -> str:
    return fingerprint(lists)


@lru_cache(maxsize=16)
def _words(file: Path, _stamp: object) -> tuple[str, ...]:
    try:
        text = decode(read_bytes(file), str(file), fix="Save it as UTF-8.")
    except UserError as error:
        raise UserError(f"perturbation.words cannot be read. {error}") from None
    words = tuple(sorted({word for word in text.split() if normalize(word)}))
    require(bool(words), f"perturbation.words={file} holds no words. Write one on each line.")
    return words
