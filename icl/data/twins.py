"""A question's twins: the pool examples that are that question in another spelling.

They stay in the pool, whose size decides every draw. The prompts leave them out query by query.
"""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Hashable, Iterator
from functools import lru_cache

from icl.data.blanks import has_blanks
from icl.types import Dataset, Example

_ACCENTS = re.compile("[\u0300-\u036f]")
_THOUSANDS = re.compile(r"(?<=\d),(?=\d{3}(?!\d))")
_NUMBER = re.compile(r"\d+")
_AS_PUNCTUATION = "ʼʻ−~|"  # Unicode counts these as letters or signs
_DASHES = str.maketrans(dict.fromkeys("‐‑‒–—−", "-"))
# Punctuation that can change what a text means.
_SIGNS = re.compile(
    r"[*/%|]|#(?!\d)"
    r"|(?<![^\W\d]{2})-(?=\s*(?:[\d(]|\w\b))"  # a minus, and no hyphen or dash between words
    r"|(?<=\d)[.:](?=\d)"
    r"|\((?=[\d\s.]*[-+*/^])"  # a bracket around a sum
)
_LEAST_OVERLAP = 0.6  # of two sentences' words, for one to be a variant of the other
_END_WORDS = 3


class _Kept(dict[int, int | None]):
    """A table for `str.translate` that keeps letters, digits and signs such as + and =."""

    def __missing__(self, code: int) -> int | None:
        char = chr(code)
        is_kept = unicodedata.category(char).startswith(("L", "M", "N", "Sm")) or char == "^"
        return self.setdefault(code, code if is_kept and char not in _AS_PUNCTUATION else None)


_KEPT = _Kept()


@lru_cache(maxsize=1 << 15)  # twins and copies are both found by it
def wording(text: str) -> str:
    """Equal for texts that differ in case, accents, Unicode form, punctuation and spacing alone."""
    # Each number gets an end, so that "1 23" is not "12 3".
    return _NUMBER.sub(r"\g<0>∎", _folded(text)).translate(_KEPT) or text.strip()


class Twins:
    """Finds them through an index of the data. `is_labelled` says that the answers are classes."""

    def __init__(self, dataset: Dataset, is_labelled: bool) -> None:
        self._examples = [*dataset.pool, *dataset.questions]
        self._pool_size, self._is_labelled = len(dataset.pool), is_labelled
        self._has_blanks = has_blanks(dataset)
        self._places: dict[Hashable, list[int]] = defaultdict(list)
        self._found: dict[Example, frozenset[int]] = {}
        for place, example in enumerate(self._examples):
            for key in (_asked(example), *self._sentence_keys(example)):
                self._places[key].append(place)
        self._look_up = lru_cache(maxsize=1 << 12)(self._by_setting)

    def of(self, query: Example) -> frozenset[int]:
        """The places in the pool of the query's twins."""
        if query not in self._found:
            places = (*self._same_question(query), *self._twin_sentences(query))
            self._found[query] = frozenset(place for place in places if place < self._pool_size)
        return self._found[query]

    def _same_question(self, query: Example) -> Iterator[int]:
        asked = _asked(query)
        places = self._places.get(asked, ())
        if not places or places[0] >= self._pool_size:
            return
        by_setting, has_one_answer = self._look_up(asked)
        # "Who is speaking?" is a new question on each passage, unless its answer never changes. A
        # label or an option may well be the same by chance, so there the passage always counts.
        is_classified = query.context is not None and (self._is_labelled or bool(query.choices))
        if has_one_answer and not is_classified:
            yield from places
            return
        for place in by_setting.get(_setting(query), ()):
            other = self._examples[place]
            if _golds(other) & _golds(query) or _arithmetic(other) == _arithmetic(query):
                yield place

    def _by_setting(self, asked: str) -> tuple[dict[Hashable, list[int]], bool]:
        """The examples of one wording by passage and options, and whether they share an answer."""
        places: dict[Hashable, list[int]] = defaultdict(list)
        for place in self._places[asked]:
            places[_setting(self._examples[place])].append(place)
        golds = (_golds(self._examples[place]) for place in self._places[asked])
        return places, bool(set.intersection(*golds))

    def _twin_sentences(self, query: Example) -> list[int]:
        """As in WinoGrande: the nearest sentence in which another option fills the blank."""
        keys = self._sentence_keys(query)
        words = set(_words(query)) if keys else set()
        overlaps = {}
        for place in {place for key in keys for place in self._places.get(key, ())}:
            other = self._examples[place]
            if other.answers != query.answers:
                others = set(_words(other))
                overlaps[place] = len(words & others) / len(words | others)
        best = max([*overlaps.values(), _LEAST_OVERLAP])
        return [place for place, overlap in overlaps.items() if overlap == best]

    def _sentence_keys(self, example: Example) -> list[Hashable]:
        """Twin sentences have the same options, and begin or end alike."""
        if not self._has_blanks:
            return []
        words, setting = _words(example), _setting(example)
        return [(setting, "start", words[:_END_WORDS]), (setting, "end", words[-_END_WORDS:])]


@lru_cache(maxsize=16)
def twins_in(dataset: Dataset, is_labelled: bool) -> Twins:
    return Twins(dataset, is_labelled)


def _input(example: Example) -> str:
    """The question, or the document where there is none."""
    return example.question or example.context or ""


def _asked(example: Example) -> str:
    return wording(_input(example))


def _setting(example: Example) -> Hashable:
    return wording(example.context or ""), frozenset(map(wording, example.choices))


def _golds(example: Example) -> set[str]:
    return set(map(_with_signs, example.answers))


def _arithmetic(example: Example) -> str:
    return _with_signs(_input(example))


def _with_signs(text: str) -> str:
    """A wording that also tells "6-2" from "6/2"."""
    return wording(_SIGNS.sub(lambda sign: f"<{ord(sign[0])}>", _folded(text).translate(_DASHES)))


@lru_cache(maxsize=1 << 16)
def _words(example: Example) -> tuple[str, ...]:
    """Each character is a word in a sentence that is written without spaces."""
    words = example.question.split()
    return tuple(map(wording, words if len(words) > _END_WORDS else "".join(words))) or ("",)


def _folded(text: str) -> str:
    plain = text if text.isascii() else _ACCENTS.sub("", unicodedata.normalize("NFKD", text))
    return _THOUSANDS.sub("", plain.casefold())
