"""The sets of questions that a search keeps apart."""

from collections.abc import Iterator, Sequence
from functools import lru_cache

from icl.data.splits import passages_in_order
from icl.data.twins import wording
from icl.hashing import fingerprint
from icl.text import words_by_script
from icl.types import Dataset, Example, QuestionSet

_GUIDES, _FOR_EACH_GUIDE = 100, 6
_LARGE_POOL, _MOST_COMPARED = 2000, 10_000


@lru_cache(maxsize=16)
def questions_in(
    dataset: Dataset, question_set: QuestionSet | None, limit: int | None = None
) -> Sequence[Example]:
    """Passage by passage, in a fixed order. `limit` cuts the dataset's questions, not its pool."""
    if question_set is QuestionSet.POOL:
        pool = [example for passage in passages_in_order(dataset.pool) for example in passage]
        return _most_alike(pool, guides) if (guides := guides_of(dataset)) else pool
    questions = dataset.questions[:limit]
    if question_set is QuestionSet.EVALUATION:
        return questions[: len(dataset.questions) - len(guides_of(dataset))]
    if question_set is None:
        return questions
    return [question for question in questions if _half_of(question) is question_set]


def guides_of(dataset: Dataset) -> Sequence[Example]:
    """Questions whose wording shows which of a large pool to search on. They confirm nothing.

    A set that is best for the pool need not be best for questions of another style.
    """
    has_enough = len(dataset.pool) >= _LARGE_POOL and len(dataset.questions) >= 3 * _GUIDES
    return dataset.questions[-_GUIDES:] if has_enough and not dataset.open_book else ()


def _most_alike(pool: Sequence[Example], guides: Sequence[Example]) -> list[Example]:
    """The guides take turns to choose the example that shares the most of their words."""
    words = [_words(each) for each in pool[:_MOST_COMPARED]]

    def ranking(guide: Example) -> Iterator[int]:
        own = _words(guide)
        shares = [len(own & other) / (len(own | other) or 1) for other in words]
        return iter(sorted(range(len(words)), key=shares.__getitem__, reverse=True))

    chosen: dict[int, None] = {}
    for places in list(map(ranking, guides)) * _FOR_EACH_GUIDE:
        chosen[next(place for place in places if place not in chosen)] = None
    return [pool[place] for place in chosen]


def _words(example: Example) -> set[str]:
    return set(words_by_script(example.question.casefold()))


def _half_of(question: Example) -> QuestionSet:
    """By its own text alone, so that a new row moves no other, and copies stay together."""
    digit = int(fingerprint("half", wording(question.context or question.question))[0], 16)
    return QuestionSet.CONFIRMATION if digit % 2 else QuestionSet.SEARCH
