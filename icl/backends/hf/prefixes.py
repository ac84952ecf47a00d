"""Token sequences, and the prefixes that they share.

A sequence of tokens is kept as a `str` with one character for each token id. That is compact, and
Python compares, hashes, slices and searches it in C.
"""

from collections.abc import Iterable, Sequence
from itertools import pairwise
from os.path import commonprefix

TokenText = str
# A prompt in parts, about one for each line. Prompts that have a line in common hold the same
# object for it, so a long head is in memory once.
Parts = tuple[TokenText, ...]


def from_ids(ids: Iterable[int]) -> TokenText:
    return "".join(map(chr, ids))


def to_ids(tokens: TokenText) -> list[int]:
    return list(map(ord, tokens))


def count_tokens(parts: Parts) -> int:
    return sum(map(len, parts))


def shared_length(first: TokenText, second: TokenText) -> int:
    return len(commonprefix([first, second]))  # noqa: RUF071


def count_nodes(prompts: Sequence[Parts]) -> int:
    """How many tokens are left when every shared prefix counts once.

    In sorted order, a prompt shares with the one before it all that it shares with any earlier one.
    """
    shared = 0
    for first, second in pairwise(sorted(prompts)):
        for ours, theirs in zip(first, second, strict=False):
            if ours != theirs:
                shared += shared_length(ours, theirs)
                break
            shared += len(ours)
    return sum(map(count_tokens, prompts)) - shared
