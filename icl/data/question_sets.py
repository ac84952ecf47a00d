"""The sets of questions that a search keeps apart."""

from collections.abc import Sequence
from functools import lru_cache

from icl.data.splits import passages_in_order
from icl.data.twins import wording
from icl.hashing import fingerprint
from icl.types import Dataset, Example, QuestionSet


@lru_cache(maxsize=16)
def questions_in(
    dataset: Dataset, question_set: QuestionSet | None, limit: int | None = None
) -> Sequence[Example]:
    """Passage by passage, in a fixed order. `limit` cuts the dataset's questions, not its pool."""
    if question_set is QuestionSet.POOL:
        return [example for passage in passages_in_order(dataset.pool) for example in passage]
    questions = dataset.questions[:limit]
    if question_set in (None, QuestionSet.EVALUATION):
        return questions
    return [question for question in questions if _half_of(question) is question_set]


def _half_of(question: Example) -> QuestionSet:
    """By its own text alone, so that a new row moves no other, and copies stay together."""
    digit = int(fingerprint("half", wording(question.context or question.question))[0], 16)
    return QuestionSet.CONFIRMATION if digit % 2 else QuestionSet.SEARCH
