"""How demonstrations and a query become a prompt."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from icl.errors import require
from icl.types import Demonstration, Example, Message, Request, defining_fields

_FIELD = re.compile(r"\{(\w+)\}")
_ANSWER = "{answer}"


@dataclass(frozen=True, kw_only=True)
class PromptFormat:
    name: str = field(compare=False)
    template: str
    closed_book: str | None = None  # by default, `template` less its lines with {context}
    separator: str = "\n\n"
    instruction: str | None = None
    system: str | None = None  # chat models only
    turns: bool = False  # chat models only

    def __post_init__(self) -> None:
        for key in ("template", "closed_book", "separator", "instruction", "system"):
            if text := getattr(self, key):  # a shell passes \n as two characters
                object.__setattr__(self, key, text.replace("\\n", "\n"))
        _check(self.template, "prompt.template", {"context", "question"})
        if self.closed_book is not None:
            _check(self.closed_book, "prompt.closed_book", {"question"})

    def settings(self, chat: bool) -> dict[str, Any]:
        unused = () if chat else ("system", "turns")
        return {key: value for key, value in defining_fields(self).items() if key not in unused}

    def request(
        self, shown: Sequence[Demonstration], query: Example, chat: bool, target: str | None = None
    ) -> Request:
        """`target` is an answer whose log-probability is wanted."""
        template = self._template(query.context)
        lead = template[: template.index(_ANSWER)]
        opening = self.instruction + self.separator if self.instruction else ""
        blocks = [self._demonstration(demo) + self.separator for demo in shown]
        prompt = opening + "".join(blocks) + self._ask(query)
        stop = _stop_strings(template, self.separator)
        if not chat:
            space = lead[len(lead.rstrip(" ")) :]
            return Request(prompt, stop, target=None if target is None else space + target)

        messages = [Message("user", prompt)]
        if self.turns:
            messages = [message for demo in shown for message in self._turn(demo)]
            messages.append(Message("user", self._ask(query)))
            messages[0] = Message("user", opening + messages[0].content)
        if self.system:
            messages.insert(0, Message("system", self.system))
        readable = "\n".join(f"[{role}]\n{content}" for role, content in messages)
        label = re.split(r"[\n}]", lead)[-1].strip()
        return Request(readable, stop, tuple(messages), label, target)

    def _demonstration(self, demo: Demonstration) -> str:
        if demo.bare:
            return "\n".join(filter(None, (demo.context, demo.question, demo.answer)))
        return _fill(self._template(demo.context), demo)

    def _turn(self, demo: Demonstration) -> tuple[Message, Message]:
        asked = (
            "\n".join(filter(None, (demo.context, demo.question))) if demo.bare else self._ask(demo)
        )
        return Message("user", asked), Message("assistant", demo.answer)

    def _ask(self, item: Example | Demonstration) -> str:
        """All before the answer. A trailing space would be torn from the answer's first token."""
        return _fill(self._template(item.context).partition(_ANSWER)[0].rstrip(" "), item)

    def _template(self, context: str | None) -> str:
        if context is None:
            return self._closed_book
        require(
            "{context}" in self.template,
            "prompt.template has no {context}, but the data has passages. "
            "Add it, or leave them out with dataset.use_context=false.",
        )
        return self.template

    @cached_property
    def _closed_book(self) -> str:
        lines = [line for line in self.template.split("\n") if "{context}" not in line]
        template = self.closed_book or "\n".join(lines)
        require(
            "{question}" in template and _ANSWER in template,
            "prompt.template has {context} on a line with another field. "
            "Set prompt.closed_book to the template for questions without a passage.",
        )
        return template


def _fill(template: str, item: Example | Demonstration) -> str:
    """In one pass, so that braces in the data stay text."""
    return _FIELD.sub(lambda found: getattr(item, found[1]), template)


def _stop_strings(template: str, separator: str) -> tuple[str, ...]:
    """A line break, and whatever else the format puts after an answer on its line."""
    following = template.partition(_ANSWER)[2] + separator
    if not following.strip(" "):
        following += _FIELD.split(template)[0]
    ending = following.split("\n")[0].rstrip()
    return ("\n", ending) if ending else ("\n",)


def _check(template: str, key: str, allowed: set[str]) -> None:
    *inputs, last = _FIELD.findall(template) or [""]
    require(
        last == "answer" and "question" in inputs and allowed.issuperset(inputs),
        f"{key} needs {{question}} and then one {{answer}} as its last field; before that it may "
        f"hold only {', '.join(f'{{{name}}}' for name in sorted(allowed))}. It is: {template!r}",
    )
