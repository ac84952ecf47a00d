"""Demonstrations as a task shows them, in a format, waiting for a query."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from enum import Enum, auto
from functools import cached_property
from itertools import pairwise
from typing import TypeVar

from icl.prompting.files.format import FileFormat
from icl.prompting.formats import PromptFormat
from icl.tasks.task import Arrangement, Task
from icl.types import Demonstration, Example, Request

Item = TypeVar("Item", Example, Demonstration)


class OptionStyle(Enum):
    """How a row's options enter its prompt."""

    AS_ANSWERS = auto()
    IN_THE_BLANK = auto()
    LETTERED = auto()  # they are listed, and the answer is a letter


@dataclass(frozen=True)
class FormattedPage:
    """The `Page` of icl/tasks/task.py, which says what each method asks for."""

    task: Task
    format: PromptFormat | FileFormat
    chat: bool
    demos: Sequence[Demonstration]
    words: Mapping[str, str]  # labels that the prompt calls by other words
    options: OptionStyle = OptionStyle.AS_ANSWERS

    def to_write(self, query: Example, target: str | None = None) -> Request:
        target = None if target is None else self._word(target)
        return self.format.request(self.shown, self._renamed(query), self.chat, target)

    def to_score(self, query: Example, answers: Sequence[str]) -> list[Request]:
        words = [self._word(answer) for answer in answers]
        if self.options is OptionStyle.IN_THE_BLANK and isinstance(self.format, PromptFormat):
            return _with_endings(self.format.filled_requests(self.shown, query, words), "\n")
        asked = self.to_write(query)
        targets = (self.format.target(query, self.chat, word) for word in words)
        return _with_endings(
            [replace(asked, target=target, generate=False) for target in targets],
            self.format.end_of_answer(query, self.chat),
        )

    def to_score_input(self, query: Example, answers: Sequence[str]) -> list[Request]:
        words = [self._word(answer) for answer in answers]
        return self.format.channel_requests(self.shown, self._renamed(query), words)

    def next_example(self, query: Example) -> tuple[str, ...]:
        return self.format.next_example(query, self.chat)

    def to_measure(self, query: Example) -> Request:
        """A request that shows the demonstrations as the task's own do, whatever the query."""
        if self.task.arrangement is Arrangement.ANSWER_FIRST:
            return self.to_score_input(query, ["So"])[0]
        if self.options is OptionStyle.IN_THE_BLANK:
            return self.to_score(query, ["So"])[0]
        return self.to_write(query)

    @cached_property
    def shown(self) -> list[Demonstration]:
        """A demonstration whose answer was taken away stays without one."""
        return [
            replace(self._renamed(demo), answer=demo.answer and self.task.shown_answer(demo))
            for demo in self.demos
        ]

    def _renamed(self, item: Item) -> Item:
        if self.options is OptionStyle.LETTERED:
            return _lettered(item)
        return replace(item, choices=tuple(map(self._word, item.choices))) if self.words else item

    def _word(self, label: str) -> str:
        return self.words.get(label, label)


def _with_endings(requests: list[Request], ending: str) -> list[Request]:
    """Where one target starts another, each is scored with the end of the answer.

    Without it, "billing dispute" could never be likelier than "billing".
    """
    targets = sorted({request.target or "" for request in requests})
    if not any(longer.startswith(shorter) for shorter, longer in pairwise(targets)):
        return requests
    return [replace(request, target=f"{request.target}{ending}") for request in requests]


def _lettered(item: Item) -> Item:
    choices = tuple(f"({chr(ord('A') + place)}) {text}" for place, text in enumerate(item.choices))
    if isinstance(item, Demonstration) and item.bare and item.question and choices:
        # Without the format there is no line for the options, but they are part of the input.
        return replace(item, question="\n".join([item.question, "; ".join(choices)]))
    return replace(item, choices=choices)
