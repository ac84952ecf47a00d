"""The prompts that the page shows, held as the lines that they share."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import takewhile

MOST_BYTES = 3_000_000
BYTES_OF_A_NUMBER = 6
NO_PROMPT = -1


@dataclass
class PromptPool:
    """A prompt is [an earlier prompt's number, how many of its lines come first, more lines…].

    Prompts of one seed have the same demonstrations, so most consist of a few lines of their own.
    """

    lines: dict[str, int] = field(default_factory=dict)
    prompts: list[list[int]] = field(default_factory=list)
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
            self.prompts.append([self._numbers.get(first, NO_PROMPT), shared, *own[shared:]])
            self.size += BYTES_OF_A_NUMBER * len(self.prompts[-1])
            self._numbers[own] = len(self.prompts) - 1
        return self._numbers[own]

    def add_text(self, prompt: str) -> int:
        return self.add(prompt.splitlines(keepends=True))

    def _line(self, text: str) -> int:
        if text not in self.lines:
            self.lines[text] = len(self.lines)
            self.size += len(text.encode(errors="backslashreplace")) + 4
        return self.lines[text]
