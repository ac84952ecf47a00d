"""The settings of `prompt=file`, and what is in the file."""

import logging
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from pathlib import PurePath
from typing import Annotated, Any

from pydantic import BeforeValidator, StrictInt

from icl.errors import UserError, require
from icl.hashing import fingerprint
from icl.prompting.files.messages import Form, form_of, messages_of
from icl.prompting.files.parts import Part, Piece, example_turns, messages_without, outline
from icl.prompting.files.template import EXAMPLES, HOW_TO_ESCAPE, Variable, logic_in, variables_in
from icl.types import Message, Request

log = logging.getLogger(__name__)

BARE_ANSWER = "{{answer}}"


def _listed(value: object) -> object:
    return () if value is None else value if isinstance(value, list | tuple) else [value]


Numbers = Annotated[tuple[StrictInt, ...], BeforeValidator(_listed)]  # one may be typed alone


@dataclass(frozen=True, kw_only=True)
class PromptFile:
    name: str = field(compare=False)  # what tables show
    path: str = field(compare=False)  # it is read once, when the grid is composed
    text: str = field(repr=False)  # all that the file held then
    answer: str | None = None
    without: Numbers = ()
    keep: Numbers = field(default=(), compare=False)
    columns: tuple[str, ...] = ()  # the names in single braces that the data has; the plan sets it

    def __post_init__(self) -> None:
        count = len(self.parts)
        for key in ("without", "keep"):
            numbers = tuple(sorted(set(getattr(self, key))))
            object.__setattr__(self, key, numbers)
            for number in numbers:
                require(
                    1 <= number <= count,
                    f"prompt.{key} names part {number}, and the parts of {self.path} are 1 to "
                    f"{count}. dry_run=true lists them.",
                )
        for part in (self.parts[number - 1] for number in self.without):
            require(
                not part.has_variable,
                f"prompt.without names part {part.number} of {self.path}, which has a variable and "
                f"is always kept: {part.text!r:.80}",
            )
        require(
            not self.without or [each.role for each in self.messages[-1:]] == ["user"],
            f"prompt.without leaves {self.path} without its last user message.",
        )
        names = {each.name for each in variables_in(self.answer or BARE_ANSWER) if each.is_certain}
        require(
            names == {"answer"} and self.answer != "",
            f"prompt.answer needs {BARE_ANSWER}, and no other variable. It is: {self.answer!r}",
        )

    @property
    def parts(self) -> tuple[Part, ...]:
        """All of the file's, whatever is left out."""
        return outline(self.written, self.columns).parts

    @property
    def pieces(self) -> tuple[Piece, ...]:
        """The whole file's messages in reading order, cut where a part begins or ends."""
        return outline(self.written, self.columns).pieces

    @property
    def written(self) -> tuple[Message, ...]:
        """The whole file. A text is one user message."""
        return _checked_messages(self.text, self.path)

    @cached_property
    def messages(self) -> tuple[Message, ...]:
        """The file without the parts that are left out. Its variables are still open."""
        return messages_without(self.written, self.pieces, self.without)

    @property
    def templates(self) -> list[str]:
        """The contents of `messages` that are no example turns."""
        return list(_templates(self.messages))

    @property
    def is_text(self) -> bool:
        return form_of(self.text, self.path) is Form.TEXT

    @property
    def suffix(self) -> str:
        return PurePath(self.path).suffix.lower() or ".txt"

    @property
    def content(self) -> str:
        """What the file is known by. How its JSON or YAML is laid out plays no part."""
        return fingerprint(self.written, self.is_text)[:12]

    @cached_property
    def candidates(self) -> list[Variable]:
        """All that is or may be a variable, but for the place of the demonstrations."""
        found = (each for text in _templates(self.written) for each in variables_in(text))
        return [each for each in found if not each.is_examples]

    @property
    def variables(self) -> list[str]:
        """The names that the data fills."""
        found = (each for each in self.candidates if each.is_certain or each.name in self.columns)
        return list(dict.fromkeys(each.name for each in found))

    def settings(self, chat: bool) -> dict[str, Any]:
        answer = {} if self.answer in (None, BARE_ANSWER) else {"answer": self.answer}
        without = {"without": list(self.without)} if self.without else {}
        return {"content": self.content, **answer, **without}

    def part_tokens(self, count: Callable[[Sequence[Request]], list[int]]) -> dict[int, int]:
        """By number, with variables still open. `count` is a model's `prompt_tokens`."""
        # A prompt may begin with tokens of the model's own, which a one-token prompt shows.
        one, *lengths = count([Request("a"), *(Request(part.text) for part in self.parts)])
        return {
            part.number: max(n - one + 1, 1) for part, n in zip(self.parts, lengths, strict=True)
        }

    def where(self, spelling: str) -> str:
        """The file, and the first of its lines that holds this."""
        return _where(spelling, self.text, self.path)


def _templates(messages: Sequence[Message]) -> Iterator[str]:
    examples = example_turns(messages)
    return (each.content for place, each in enumerate(messages) if place not in examples)


@lru_cache(maxsize=64)  # every job of a grid asks
def _checked_messages(text: str, path: str) -> tuple[Message, ...]:
    messages = messages_of(text, path)
    for logic in filter(None, map(logic_in, _templates(messages))):
        raise UserError(
            f"{_where(logic, text, path)} has {logic!r:.60}, which is template logic such as "
            f"Jinja's, and is not run. Work the value out in a column of the data. {HOW_TO_ESCAPE}"
        )
    found = [each for template in _templates(messages) for each in variables_in(template)]
    require(
        sum(each.is_examples for each in found) < 2,
        f"{path} has {EXAMPLES} twice. Demonstrations stand at one place.",
    )
    turns = (messages[place].content for place in sorted(example_turns(messages)))
    if unfilled := [each for turn in turns for each in variables_in(turn) if each.is_certain]:
        log.warning(
            "%s has %s in an example turn, which is sent as it is written.",
            *(path, unfilled[0].spelling),
        )
    return messages


def _where(spelling: str, text: str, path: str) -> str:
    # JSON and YAML may spell its quotes otherwise.
    before, found, _ = text.partition(spelling.partition('"')[0])
    line = before.count("\n") + 1
    return f"{path}, line {line}" if found else path
