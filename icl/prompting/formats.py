"""How demonstrations and a query become a prompt."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

from icl.data.blanks import around_blank
from icl.errors import require
from icl.types import Demonstration, Example, Message, Request, defining_fields

_FIELD = re.compile(r"\{(\w+)\}")
_ANSWER = "{answer}"
_CHOICES = "{choices}"
_QUESTION = "{question}"
_OPTIONS = f"Options: {_CHOICES}"


@dataclass(frozen=True, kw_only=True)
class PromptFormat:
    name: str = field(compare=False)
    template: str
    closed_book: str | None = None  # by default, `template` less its lines with {context}
    separator: str = "\n\n"
    instruction: str | None = None
    system: str | None = None
    # The task's own system text is written for chat models. Only the user's leads a base model.
    is_system_chosen: bool = field(default=False, compare=False)
    turns: bool = False  # chat models only

    def __post_init__(self) -> None:
        _check(self.template, "prompt.template", {"context", "question", "choices"})
        if self.closed_book is not None:
            _check(self.closed_book, "prompt.closed_book", {"question", "choices"})

    def settings(self, chat: bool) -> dict[str, Any]:
        unused = () if chat else ("turns",) if self._system_for_base else ("system", "turns")
        return {key: value for key, value in defining_fields(self).items() if key not in unused}

    def fitted(self, has_questions: bool, has_choices: bool, lists_choices: bool) -> Self:
        """The format with the fields that the data fills. Raises `UserError` if one is lost."""
        require(
            "{question}" in self.template or not has_questions,
            "prompt.template has no {question}, but the data has questions. "
            "Add it, or choose another prompt.",
        )
        require(
            has_choices or not self.lists_choices,
            "prompt.template has {choices}, which needs task=choice, or task=reasoning and data "
            "with options.",
        )
        if not has_questions:
            template = _without_lines(self.template, "{question}")
            require(
                "{context}" in template and _ANSWER in template,
                "The data has documents and no questions, so prompt.template needs {context}, "
                "and any {question} on a line of its own. Try prompt=summary.",
            )
            return replace(self, template=template)
        if lists_choices:
            closed_book = self.closed_book and _with_choices(self.closed_book)
            return replace(self, template=_with_choices(self.template), closed_book=closed_book)
        return self

    @property
    def lists_choices(self) -> bool:
        return _CHOICES in self.template + (self.closed_book or "")

    def request(
        self, shown: Sequence[Demonstration], query: Example, chat: bool, target: str | None = None
    ) -> Request:
        """`target` is an answer whose log-probability is wanted."""
        template = self._template(query.context)
        prompt = self._before_query(map(self._demonstration, shown), chat) + self._ask(query)
        stop = _stop_strings(template, self.separator)
        target = None if target is None else self.target(query, chat, target)
        if not chat:
            return Request(prompt, stop, target=target)

        messages = [Message("user", prompt)]
        if self.turns:
            messages = [message for demo in shown for message in self._turn(demo)]
            messages.append(Message("user", self._ask(query)))
            messages[0] = Message("user", self._before_query([], chat) + messages[0].content)
        if self.system:
            messages.insert(0, Message("system", self.system))
        readable = "\n".join(f"[{role}]\n{content}" for role, content in messages)
        label = re.split(r"[\n}]", template.partition(_ANSWER)[0])[-1].strip()
        return Request(readable, stop, tuple(messages), label, target)

    def target(self, query: Example, chat: bool, answer: str) -> str:
        """An answer as it follows the prompt, with the spaces that the prompt has lost."""
        lead = self._template(query.context).partition(_ANSWER)[0]
        return answer if chat else lead[len(lead.rstrip(" ")) :] + answer

    def channel_requests(
        self, shown: Sequence[Demonstration], query: Example, answers: Sequence[str]
    ) -> list[Request]:
        """For each answer, a prompt that ends with it, and the query's input as the target."""
        before = self.channel_opening(shown)
        inputs, joint, answer = _split(self._template(query.context))
        first_label = _FIELD.split(inputs)[0]
        lead = (answer + joint + first_label).rstrip(" ")
        target = _fill((answer + joint + inputs).removeprefix(lead), query)
        return [
            Request(before + lead.replace(_ANSWER, each), target=target, generate=False)
            for each in answers
        ]

    def channel_opening(self, shown: Sequence[Demonstration]) -> str:
        """All before the query, with each demonstration's answer in front of its input."""
        return self._before_query(map(self._answer_first, shown))

    def filled_requests(
        self, shown: Sequence[Demonstration], query: Example, options: Sequence[str]
    ) -> list[Request]:
        """For each option, a prompt that ends with it in the blank, and the rest as the target.

        Where no word follows the blank, the rest tells no option from another, so the option is
        scored with it.
        """
        before, rest = self._around_blank(query)
        before = self._before_query(map(self._filled, shown)) + before
        if any(map(str.isalnum, around_blank(query.question)[1])):
            return [Request(before + option, target=rest, generate=False) for option in options]
        prompt = before.rstrip(" ")
        targets = [before[len(prompt) :] + option + rest for option in options]
        return [Request(prompt, target=target, generate=False) for target in targets]

    def end_of_answer(self, query: Example, chat: bool) -> str:
        """What shows that an answer is over. To a chat model's backend, that is its turn's end."""
        template = self._template(query.context)
        line, line_break, _ = (template.partition(_ANSWER)[2] + self.separator).partition("\n")
        if chat:
            return "\n"
        return line + line_break if line_break else _stop_strings(template, self.separator)[-1]

    def next_example(self, query: Example, chat: bool) -> tuple[str, ...]:
        """The strings that end an answer of several lines."""
        template = self._template(query.context)
        joint = "\n" if self.separator.endswith("\n") else self.separator
        # Without its passage, the next example would begin with the question's label.
        starts = (template, _without_lines(template, "{context}"))
        labels = [
            _FIELD.split(start)[0] for start in starts if _FIELD.split(start)[1:2] != ["answer"]
        ]
        stops = [joint + label.rstrip() for label in labels if label.strip()]
        if ending := template.partition(_ANSWER)[2].strip():
            stops.append(ending)
        # A blank line is a last resort, and none for a chat model, which writes paragraphs.
        return tuple(dict.fromkeys(stops)) or (() if chat else (self.separator,))

    @property
    def _system_for_base(self) -> str | None:
        return self.system if self.is_system_chosen else None

    def _before_query(self, blocks: Iterable[str], chat: bool = False) -> str:
        opening = filter(None, (None if chat else self._system_for_base, self.instruction))
        return "".join(block + self.separator for block in (*opening, *blocks))

    def _answer_first(self, demo: Demonstration) -> str:
        if demo.bare:
            return "\n".join(filter(None, (demo.answer, demo.context, demo.question)))
        inputs, joint, answer = _split(self._template(demo.context))
        return _fill(answer + joint + inputs, demo)

    def _filled(self, demo: Demonstration) -> str:
        return (
            self._demonstration(demo) if demo.bare else demo.answer.join(self._around_blank(demo))
        )

    def _around_blank(self, item: Example | Demonstration) -> tuple[str, str]:
        """The format's inputs, without its answer, cut at the question's blank."""
        opening, _, closing = _split(self._template(item.context)).inputs.partition(_QUESTION)
        before, after = around_blank(item.question)
        return _fill(opening, item) + before, after + _fill(closing, item)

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
        """All before the answer, less trailing spaces, which belong to the answer's first token."""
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
        template = self.closed_book or _without_lines(self.template, "{context}")
        require(
            "{question}" in template and _ANSWER in template,
            "prompt.template has {context} on a line with another field. "
            "Set prompt.closed_book to the template for questions without a passage.",
        )
        return template


class _Parts(NamedTuple):
    """A template, cut in front of its answer's label."""

    inputs: str
    joint: str
    answer: str


def _split(template: str) -> _Parts:
    """The cut is at the last line break before the answer, or else at the first space."""
    *_, last_input, answer = _FIELD.finditer(template)
    between = template[last_input.end() : answer.start()]
    closing, joint, label = between.rpartition("\n") if "\n" in between else between.partition(" ")
    if not joint:
        closing, joint = "", between
    return _Parts(template[: last_input.end()] + closing, joint, label + template[answer.start() :])


def _with_choices(template: str) -> str:
    if _CHOICES in template:
        return template
    inputs, joint, answer = _split(template)
    return f"{inputs}{joint}{_OPTIONS}{joint}{answer}"


def _without_lines(template: str, name: str) -> str:
    return "\n".join(line for line in template.split("\n") if name not in line)


def _fill(template: str, item: Example | Demonstration) -> str:
    """In one pass, so that braces in the data stay text."""
    if not item.choices and _OPTIONS in template:  # an open question among those with options
        template = re.sub(rf"\s?{re.escape(_OPTIONS)}", "", template)
    return _FIELD.sub(
        lambda found: "; ".join(item.choices) if found[0] == _CHOICES else getattr(item, found[1]),
        template,
    )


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
        last == "answer" and bool(set(inputs) - {"choices"}) and allowed.issuperset(inputs),
        f"{key} needs its input and then one {{answer}} as its last field; before that it may "
        f"hold only {', '.join(f'{{{name}}}' for name in sorted(allowed))}. It is: {template!r}",
    )
