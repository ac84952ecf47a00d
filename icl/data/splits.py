"""The fixed order of the questions, and keeping the pool apart from them."""

import hashlib
import logging
import re
import unicodedata
from collections import defaultdict
from collections.abc import Sequence

from icl.errors import require
from icl.text import normalize
from icl.types import Example

log = logging.getLogger(__name__)

# Unlike the scorer's normalisation, this keeps "1+23" apart from "12+3".
_PUNCTUATION = re.compile(r"""[?!.,;:'"`“”‘’„«»¿¡？！。，؟]""")


def passages_in_order(examples: Sequence[Example]) -> list[list[Example]]:
    """Questions by passage, shuffled by their text alone, so that a file's order plays no part."""
    passages = defaultdict(list)
    for example in examples:
        passages[_digest(example.context or _gist(example.question))].append(example)
    return [
        sorted(passages[key], key=lambda example: (_digest(example.question), example.id))
        for key in sorted(passages)
    ]


def hold_out(examples: Sequence[Example], share: float) -> tuple[list[Example], list[Example]]:
    """A pool of the last whole passages that reach the share, and the remaining questions."""
    passages = passages_in_order(examples)
    require(
        len(passages) > 1,
        "The data has only one passage or question, so none can be held out for demonstrations. "
        "Add more, or name a pool with dataset.train.",
    )
    held: set[str] = set()
    while len(held) < share * len(examples) and len(passages) > 1:
        held.update(example.id for example in passages.pop())
    pool = [example for example in examples if example.id in held]
    return pool, [example for example in examples if example.id not in held]


def without_overlap(
    pool: Sequence[Example], questions: Sequence[Example], language: str
) -> list[Example]:
    """The pool less the examples that are evaluation questions."""
    asked = defaultdict(list)
    for question in questions:
        asked[_wording(question)].append(question)
    twins = defaultdict(list)
    for example in pool:
        if (gist := _wording(example)) in asked:
            twins[gist].append(example)
    leaks = [leak for gist in twins for leak in _leaks(twins[gist], asked[gist], language)]
    if leaks:
        log.warning(
            "%d of the pool's %d examples are also evaluation questions, such as %r. "
            "They are never used as demonstrations.",
            *(len(leaks), len(pool), (leaks[0].question or leaks[0].context or "")[:80]),
        )
    leaked = {leak.id for leak in leaks}
    return [example for example in pool if example.id not in leaked]


def _leaks(twins: list[Example], asked: list[Example], language: str) -> list[Example]:
    """Of pool examples worded like a question, those that are that question.

    Wording whose answer depends on the passage ("Who is speaking?") is a new question on each.
    """
    golds = [{normalize(gold, language) for gold in each.answers} for each in twins + asked]
    if set.intersection(*golds):
        return twins
    passages = {_gist(question.context or "") for question in asked}
    return [twin for twin in twins if _gist(twin.context or "") in passages]


def _wording(example: Example) -> str:
    """What is asked: the question, or the document where there is none."""
    return _gist(example.question or example.context or "")


def _gist(text: str) -> str:
    folded = unicodedata.normalize("NFC", text).casefold()
    return " ".join(_PUNCTUATION.sub(" ", folded).split()) or text


def _digest(text: str) -> bytes:
    return hashlib.sha256(text.encode()).digest()
