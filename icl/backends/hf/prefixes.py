"""The prefix tree of token lists, kept implicitly.

In sorted order, a prompt shares with the one before it all that it shares with any earlier one.
So walking the sorted prompts visits the tree depth first, and each node once.
"""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

TokenArray = NDArray[np.int32]


def depth_first(prompts: Sequence[TokenArray]) -> list[int]:
    return sorted(range(len(prompts)), key=lambda index: prompts[index].tobytes())


def shared_length(first: NDArray[np.integer], second: NDArray[np.integer]) -> int:
    length = min(len(first), len(second))
    differing = np.flatnonzero(first[:length] != second[:length])
    return int(differing[0]) if len(differing) else length


def count_nodes(prompts: Sequence[TokenArray]) -> int:
    """How many tokens are left when every shared prefix counts once."""
    ordered = [prompts[index] for index in depth_first(prompts)]
    return sum(map(len, ordered)) - sum(shared_length(*pair) for pair in pairwise(ordered))
