"""Demonstrations as a task shows them, in a format, waiting for a query."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TypeVar

from icl.prompting.formats import PromptFormat
from icl.tasks.task import Layout, Task
from icl.types import Demonstration, Example, Request

Item = TypeVar("Item", Example, Demonstration)


@dataclass(frozen=True)
class FormattedPage:
    """The `Page` of icl/tasks/task.py, which says what each method asks for."""

    task: Task
    format: PromptFormat
    chat: bool
    demos: Sequence[Demonstration]
    words: Mapping[str, str]  # labels that the prompt calls by other words

    def to_write(self, query: Example, target: str | None = None) -> Request:
        target = None if target is None else self._word(target)
        return self.format.request(self._shown, self._renamed(query), self.chat, target)

    def to_score(self, query: Example, answers: Sequence[str]) -> list[Request]:
        asked = self.to_write(query, target="")  # its target is the space before an answer, if any
        return [
            replace(asked, target=f"{asked.target}{self._word(answer)}", generate=False)
            for answer in answers
        ]

    def to_score_input(self, query: Example, answers: Sequence[str]) -> list[Request]:
        words = [self._word(answer) for answer in answers]
        return self.format.channel_requests(self._shown, self._renamed(query), words)

    def next_example(self, query: Example) -> tuple[str, ...]:
        return self.format.next_example(query, self.chat)

    def to_measure(self, query: Example) -> Request:
        """A request that shows the demonstrations as the task's own do, whatever the query."""
        if self.task.layout is Layout.ANSWER_FIRST:
            return self.to_score_input(query, ["So"])[0]
        return self.to_write(query)

    @cached_property
    def _shown(self) -> list[Demonstration]:
        """A demonstration whose answer was taken away stays without one."""
        return [
            replace(self._renamed(demo), answer=demo.answer and self.task.shown_answer(demo))
            for demo in self.demos
        ]

    def _renamed(self, item: Item) -> Item:
        return replace(item, choices=tuple(map(self._word, item.choices))) if self.words else item

    def _word(self, label: str) -> str:
        return self.words.get(label, label)
