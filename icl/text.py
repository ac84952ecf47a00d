"""Words, sentences and answer normalisation, by language."""

import re
import string
import unicodedata
from functools import lru_cache

from icl.types import Normalization

Span = tuple[int, int]

# The articles that MLQA's evaluation removes; English is the official SQuAD script's list.
_ARTICLES = {
    "en": r"\b(a|an|the)\b",
    "es": r"\b(un|una|unos|unas|el|la|los|las)\b",
    "de": r"\b(ein|eine|einen|einem|eines|einer|der|die|das|den|dem|des)\b",
    "vi": r"\b(của|là|cái|chiếc|những)\b",
    "ar": "ال",
}
_DOTTED_ORDINALS = frozenset({"cs", "da", "de", "et", "fi", "hu", "no", "pl", "sk", "sl", "tr"})
_UNSPACED_LANGUAGES = frozenset({"zh", "ja", "th"})
_UNSPACED = "\u0e00-\u0e7f\u3040-\u30ff\u3400-\u4dbf\u4e00-\u9fff"  # Thai, kana and Han
_UNSPACED_WORD = re.compile(rf"[{_UNSPACED}]|[^\s{_UNSPACED}]+")
_SPACED_WORD = re.compile(r"\S+")
_DROP_ASCII_PUNCTUATION = str.maketrans("", "", string.punctuation)
_SPACE_TRIVIA_QA_PUNCTUATION = str.maketrans(dict.fromkeys(string.punctuation + "‘’´", " "))


def is_unspaced(language: str) -> bool:
    """Whether the language writes no spaces, so that each character counts as a word."""
    return language in _UNSPACED_LANGUAGES


def unspaced_share(text: str) -> float:
    """The share of characters that belong to a script written without spaces."""
    return len(re.findall(f"[{_UNSPACED}]", text)) / max(len(text), 1)


@lru_cache(maxsize=1 << 16)
def normalize(text: str, language: str = "en", rules: Normalization = "squad") -> str:
    """An answer as it is compared: SQuAD's rules for English, MLQA's for other languages.

    TriviaQA's rules put a space where SQuAD's delete punctuation, so "Jay-Z" equals "Jay Z".
    """
    if rules == "trivia_qa":
        text = text.lower().translate(_SPACE_TRIVIA_QA_PUNCTUATION)
    text = text.lower().translate(_DROP_ASCII_PUNCTUATION)
    if language != "en":
        text = "".join(char for char in text if not _is_punctuation(char))
    if language in _ARTICLES:
        text = re.sub(_ARTICLES[language], " ", text)
    return " ".join(_word_pattern(language).findall(text))


def holds_answer(text: str, answer: str, language: str) -> bool:
    """Whether the answer stands in the text as whole words, whatever their case."""
    wanted = _loose_words(answer, language)
    return bool(wanted) and f" {wanted} " in f" {_loose_words(text, language)} "


def word_spans(text: str, language: str) -> list[Span]:
    """Where the words are, each with the punctuation that touches it."""
    return [match.span() for match in _word_pattern(language).finditer(text)]


def trim_punctuation(text: str) -> str:
    return text.strip("".join(filter(_is_punctuation, text)))


@lru_cache(maxsize=4096)
def sentence_spans(text: str, language: str) -> tuple[Span, ...]:
    """Where the sentences are, less the white space around them."""
    from sentencex import segment

    # A lone line break is wrapping or a formula's subscript, not the end of a sentence.
    unwrapped = re.sub(r"(?<![\r\n])\r?\n(?![\r\n])", lambda found: " " * len(found[0]), text)
    spans: list[Span] = []
    end = 0
    for sentence in filter(None, map(str.strip, segment(language, unwrapped))):
        start = unwrapped.index(sentence, end)
        end = start + len(sentence)
        is_stray = not any(char.isalnum() for char in sentence)  # such as a quotation mark
        if spans and (is_stray or _ends_in_ordinal(text[: spans[-1][1]], language)):
            start = spans.pop()[0]
        spans.append((start, end))
    return tuple(spans)


def _ends_in_ordinal(text: str, language: str) -> bool:
    """As in "im 19. Jahrhundert". Two sentences left joined do less harm than one cut in half."""
    return language in _DOTTED_ORDINALS and bool(re.search(r"(?<![\w.,])\d\d?\.$", text[-4:]))


@lru_cache(maxsize=4096)
def _loose_words(text: str, language: str) -> str:
    spaced = "".join(" " if _is_punctuation(char) else char for char in text)
    return normalize(spaced, language)


def _word_pattern(language: str) -> re.Pattern[str]:
    return _UNSPACED_WORD if is_unspaced(language) else _SPACED_WORD


def _is_punctuation(char: str) -> bool:
    return char in string.punctuation or unicodedata.category(char).startswith("P")
