"""The questions, cut into the blocks that seeds answer."""

from collections.abc import Sequence
from itertools import groupby

from icl.types import Example


def split_into_blocks(questions: Sequence[Example], size: int) -> list[list[Example]]:
    """Whole passages, in their fixed order, at `size` questions a block on average.

    A passage goes to the block in which its first question falls. So the blocks of a smaller
    `limit` are the first blocks of a larger one, and a pilot's answers are reused.
    """
    blocks: dict[int, list[Example]] = {}
    start = 0
    for _, group in groupby(questions, lambda question: question.context or question.id):
        passage = list(group)
        blocks.setdefault(start // size, []).extend(passage)
        start += len(passage)
    return list(blocks.values())
