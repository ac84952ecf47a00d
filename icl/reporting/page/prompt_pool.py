"""The prompts that the page shows, held as the lines that they share."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import takewhile
from typing import TypedDict

MOST_BYTES = 3_000_000
BYTES_OF_A_NUMBER, BYTES_OF_THE_REST = 6, 40  # of a prompt as JSON


class PooledPrompt(TypedDict):
    earlier: int | None  # the number of a prompt that starts with the same lines
    shared: int  # how many lines those are
    own: list[int]  # the numbers of the lines that follow them


@dataclass
class PromptPool:
    """Prompts of one seed have the same demonstrations, so most have few lines of their own."""

    lines: dict[str, int] = field(default_factory=dict)
    prompts: list[PooledPrompt] = field(default_factory=list)
    size: int = 0  # about so many bytes of the page
    _numbers: dict[tuple[int, ...], int] = field(default_factory=dict)
    _first: dict[tuple[int, ...], tuple[int, ...]] = field(default_factory=dict)

    def add(self, lines: Sequence[str]) -> int:
        """The number of the prompt that these lines make up."""
        own = tuple(map(self._line, lines))
        if own not in self._numbers:
            # The first prompt with the same opening is likely to have the same demonstrations.
            first = self._first.setdefault(own[:4], own)
            alike = takewhile(lambda both: both[0] == both[1], zip(first, own, strict=False))
            shared = 0 if first is own else len(list(alike))
            earlier, rest = self._numbers.get(first), list(own[shared:])
            self.prompts.append(PooledPrompt(earlier=earlier, shared=shared, own=rest))
            self.size += BYTES_OF_A_NUMBER * len(rest) + BYTES_OF_THE_REST
            self._numbers[own] = len(self.prompts) - 1
        return self._numbers[own]

    def add_text(self, prompt: str) -> int:
        return self.add(prompt.splitlines(keepends=True))

    def _line(self, text: str) -> int:
        if text not in self.lines:
            self.lines[text] = len(self.lines)
            self.size += len(text.encode(errors="backslashreplace")) + 4
        return self.lines[text]
