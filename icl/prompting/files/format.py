"""How a prompt file, demonstrations and a query become a request."""

import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache

from icl.errors import UserError, require
from icl.prompting.files.messages import as_dialogue
from icl.prompting.files.parts import example_turns
from icl.prompting.files.prompt_file import BARE_ANSWER, PromptFile
from icl.prompting.files.template import EXAMPLES, Template, Variable, filled, joined, template_of
from icl.types import Dataset, Demonstration, Example, Message, Request

_BLANK_LINE = "\n\n"
_OPENS_AN_ANSWER = tuple("\"'`([{<>：「")  # no space follows these
_NAME_THE_QUESTION = "Name the column that it should change, with dataset.question_column=NAME."


@dataclass(frozen=True, eq=False)
class FileFormat:
    """A prompt file for one dataset and kind of model. Its requests are as `PromptFormat`'s."""

    file: PromptFile
    dataset: Dataset
    chat: bool
    draws: bool  # k is above 0, so drawn demonstrations take the place of the example turns

    def __post_init__(self) -> None:
        """Raise `UserError` if the file does not suit the model, the data or k."""
        path = self.file.path
        require(
            self.chat or self.file.is_text,
            f"{path} holds chat messages, and this model is asked as a base model. Use a chat "
            "model (model.chat=true, or model.api=chat), or write the prompt as a text.",
        )
        require(
            self.dataset.open_book or "context" not in map(self._role, self.file.variables),
            f"{path} shows the passage, which dataset.use_context=false takes away. Remove it "
            "from the file.",
        )
        if self.draws:
            require(
                self._has_slot or not self.file.is_text,
                f"k is above 0, and {path} has no place for demonstrations. Write {EXAMPLES} "
                "in front of the query, or set k=0.",
            )
            require(
                bool(_names(self._query)),
                f"A demonstration is written as the query of {path} is, which has no variable. "
                f"The query is the last user message, or all that follows {EXAMPLES} in it.",
            )

    def why_unseen(self, changes: set[str]) -> str | None:
        """Why no prompt would show a change in these fields of a demonstration."""
        if "bare" in changes:
            return None
        shown = set(map(self._role, _names(self._query)))
        if "question" in changes - shown:
            return f"no variable of its query is the question. {_NAME_THE_QUESTION}"
        if "context" in changes - shown:
            return "its query does not show the passage."
        return None

    def request(
        self, shown: Sequence[Demonstration], query: Example, chat: bool, target: str | None = None
    ) -> Request:
        """`target` is an answer whose log-probability is wanted."""
        target = None if target is None else self.target(query, chat, target)
        examples = self.examples(shown)
        messages = self.with_turns(shown)
        for place in set(range(len(messages))) - example_turns(messages):
            role, text = messages[place]
            messages[place] = Message(role, self._fill(self._templates[text], query, examples))
        if not chat:
            return Request(messages[0].content, target=target)
        return Request(as_dialogue(messages), ("\n",), tuple(messages), self._label, target)

    def target(self, query: Example, chat: bool, answer: str) -> str:
        """An answer as it follows the prompt, written as a demonstration's is."""
        return ("" if chat else self._joint) + self._answer(answer)

    def channel_requests(
        self, shown: Sequence[Demonstration], query: Example, answers: Sequence[str]
    ) -> list[Request]:
        """For each answer, a prompt that ends with it, and the query's input as the target."""
        head = self._fill(self._head_and_query[0], query, self.examples(shown, answer_first=True))
        inputs, joint, label = self._cut_at_label
        opening = _text_at(inputs, 0).rstrip(" ")
        target = self._fill(inputs, query).removeprefix(opening)
        leads = (head + label + self._answer(each) + joint + opening for each in answers)
        return [Request(lead, target=target, generate=False) for lead in leads]

    def end_of_answer(self, query: Example, chat: bool) -> str:
        return "\n"

    def next_example(self, query: Example, chat: bool) -> tuple[str, ...]:
        """The strings that end an answer of several lines: the label that begins a query."""
        if chat and not self._label.endswith(":"):
            return ()  # nothing invites the model to go on, and its reply may well hold the label
        starts = [self._head_and_query[1], self._less_passage(self._head_and_query[1])]
        labels = (_text_at(start, 0).lstrip("\r\n").rstrip() for start in starts if _names(start))
        stops = tuple(dict.fromkeys(f"\n{label.splitlines()[0]}" for label in labels if label))
        return stops or (() if chat else (_BLANK_LINE,))

    def with_turns(self, shown: Sequence[Demonstration]) -> list[Message]:
        """The file's messages, in which drawn turns take the place of its own."""
        messages = self.file.messages
        if self._has_slot or not (self.draws or shown):
            return list(messages)
        turns = example_turns(messages)
        own = [message for place, message in enumerate(messages) if place not in turns]
        drawn = []
        for demo in shown:
            asked, answer = self._input(demo), self._shown_answer(demo)
            drawn += [Message("user", asked), Message("assistant", answer)]
        place = min(turns, default=len(own) - 1)
        return [*own[:place], *drawn, *own[place:]]

    def examples(self, shown: Sequence[Demonstration], answer_first: bool = False) -> str:
        """What stands at {{examples}}. The gap after it in the file also parts them."""
        if not (self._has_slot and shown):
            return ""
        blocks = map(self._answer_first if answer_first else self._block, shown)
        if not _slot_in(self._last):
            return _BLANK_LINE.join(blocks)
        return self._gap.join(blocks) if self._gap else _BLANK_LINE.join([*blocks, ""])

    # The file

    @cached_property
    def _templates(self) -> dict[str, Template]:
        """By their text. An example turn is none."""
        return {text: template_of(text, self.file.columns) for text in self.file.templates}

    @cached_property
    def _has_slot(self) -> bool:
        return any(map(_slot_in, self._templates.values()))

    @cached_property
    def _last(self) -> Template:
        return self._templates[self.file.messages[-1].content]

    @cached_property
    def _gap(self) -> str:
        after = _text_at(self._last[_slot_in(self._last) :], 0) if _slot_in(self._last) else ""
        return found[0] if (found := re.match(r"\s*[\r\n]", after)) else ""

    @cached_property
    def _head_and_query(self) -> tuple[Template, Template]:
        """The last message, cut where the query begins."""
        last = self._last
        cut = _slot_in(last)
        rest = last[cut:]
        text = _text_at(rest, 0)
        # With no mark, it begins with the first variable's line, or with a label above that.
        start = len(self._gap) if cut else _start_of_query(text)
        head = joined([*last[:cut], text[:start]])
        return head, joined([text[start:], *rest[bool(text) :]])

    @cached_property
    def _query(self) -> Template:
        """What a demonstration is written as."""
        is_whole = not (self.file.is_text or _slot_in(self._last))
        return self._last if is_whole else self._head_and_query[1]

    def _less_passage(self, template: Template) -> Template:
        """Less the lines whose only variable is the passage."""
        lines: list[list[str | Variable]] = [[]]
        for piece in template:
            for each in re.split(r"(?<=\n)", piece) if isinstance(piece, str) else [piece]:
                lines[-1].append(each)
                lines += [[]] if isinstance(each, str) and each.endswith("\n") else []
        kept = (line for line in lines if set(map(self._role, _names(line))) != {"context"})
        return joined(piece for line in kept for piece in line)

    @cached_property
    def _label(self) -> str:
        """What follows the last variable on the query's last line."""
        return re.split(r"[\n}]", _text_at(self._last, -1))[-1].strip()

    @cached_property
    def _joint(self) -> str:
        """What stands between the query and its answer, in running text."""
        ending = _text_at(self._last, -1)
        if ending[-1:].isspace() or (self._label and ending.endswith(_OPENS_AN_ANSWER)):
            return "\n" if self.chat and ending.endswith(("`", ">")) else ""
        return "\n" if self.chat and not ending.endswith(":") else " "

    @cached_property
    def _cut_at_label(self) -> tuple[Template, str, str]:
        """The query's inputs, what follows them, and the answer's label."""
        ending = _text_at(self._query, -1)
        inputs = self._query[: -1 if ending else None]
        closing, joint, label = ending.rpartition("\n") if "\n" in ending else ending.partition(" ")
        return joined([*inputs, closing]), joint or "\n", label and label + self._joint

    # Demonstrations

    def _block(self, demo: Demonstration) -> str:
        if demo.bare:
            return "\n".join(filter(None, (self._input(demo), demo.answer)))
        return self._input(demo) + self._joint + self._shown_answer(demo)

    def _answer_first(self, demo: Demonstration) -> str:
        if demo.bare:
            return "\n".join(filter(None, (demo.answer, self._input(demo))))
        inputs, joint, label = self._cut_at_label
        return label + self._shown_answer(demo) + joint + self._input(demo, inputs)

    def _shown_answer(self, demo: Demonstration) -> str:
        return demo.answer if demo.bare else self._answer(demo.answer)

    def _answer(self, answer: str) -> str:
        template, is_json = _answer_template(self.file.answer or BARE_ANSWER)
        text = json.dumps(answer, ensure_ascii=False)[1:-1] if is_json else answer
        return filled(template, lambda _: text)

    def _input(self, demo: Demonstration, template: Template | None = None) -> str:
        """A demonstration as its row fills the query, with what a perturbation has changed."""
        template, row = template or self._query, _by_id(self.dataset).get(demo.id)
        values = dict(row.values if row else {})
        for name in _names(template):
            if (role := self._role(name)) in ("question", "context"):
                now = getattr(demo, role) or ""
                values[name] = values[name] if values.get(name, "").strip() == now else now
        has_question = "question" in map(self._role, values)
        if demo.bare:
            others = [values[name] for name in _names(template) if not self._role(name)]
            others = others if has_question and demo.question else []
            return "\n".join(filter(None, (demo.context, *others, demo.question)))
        if row and not has_question and demo.question != row.question:
            raise UserError(f"The perturbation changes the question. {_NAME_THE_QUESTION}")
        template = template if demo.context is not None else self._less_passage(template)
        return filled(template, lambda variable: _value(variable.name, demo, values))

    # Values

    def _fill(self, template: Template, query: Example, examples: str = "") -> str:
        return filled(
            template, lambda v: examples if v.is_examples else _value(v.name, query, query.values)
        )

    def _role(self, name: str) -> str | None:
        usual = name if name in ("question", "context", "choices") else None
        return self.dataset.variables.roles.get(name, usual)


def _value(name: str, item: Example | Demonstration, values: Mapping[str, str]) -> str:
    """An example that was not read for a prompt file still has its question and its passage."""
    if name in values:
        return values[name]
    if name == "choices":
        return "; ".join(item.choices)
    return (getattr(item, name) or "") if name in ("question", "context") else ""


def _names(pieces: Sequence[str | Variable]) -> list[str]:
    names = (each.name for each in pieces if isinstance(each, Variable) and not each.is_examples)
    return list(dict.fromkeys(names))


def _slot_in(template: Template) -> int:
    """The place after {{examples}}, or 0 if it is not there."""
    is_slot = [isinstance(each, Variable) and each.is_examples for each in template]
    return is_slot.index(True) + 1 if any(is_slot) else 0


def _text_at(template: Template, place: int) -> str:
    piece = template[place] if template else ""
    return piece if isinstance(piece, str) else ""


def _start_of_query(text: str) -> int:
    """`text` is all that stands before the first variable."""
    has_label_above = text.endswith((":\n", ":\r\n"))
    return (text.rstrip() if has_label_above else text).rfind("\n") + 1


@lru_cache(maxsize=16)
def _answer_template(text: str) -> tuple[Template, bool]:
    """And whether the answer stands in a string of JSON, where its quotes need a backslash."""
    template = template_of(text, ())
    try:
        json.loads(re.sub(r"\A```\w*|```\Z", "", filled(template, lambda _: "answer").strip()))
    except ValueError:
        return template, False
    return template, True


@lru_cache(maxsize=16)
def _by_id(dataset: Dataset) -> dict[str, Example]:
    return {example.id: example for example in dataset.pool}
