"""What a task is: what is asked of the model, and how its reply becomes a prediction."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import Enum, auto
from statistics import fmean
from typing import Any, ClassVar, Protocol, Self

from icl.errors import require
from icl.tasks.measure import Answer, Line, Measure, golds_of
from icl.tasks.replies.extraction import compile_pattern, extract_prediction
from icl.tasks.replies.json_field import field_of, has_begun, json_in
from icl.types import (
    Completion,
    Dataset,
    Demonstration,
    Example,
    Message,
    Need,
    Request,
    Shape,
    added_setting,
    defining_fields,
)

ANY_CHAT = Request("", messages=(Message("user", ""),))  # to read a reply as a chat model's
IS_JSON = "is_json"  # in a line: whether its reply is JSON that has `task.field`
NOT_JSON = "not_json"  # in metrics.json: how many are not


class Model(Protocol):
    """What a task may ask about the model that it is put to."""

    @property
    def name(self) -> str: ...

    @property
    def max_new_tokens(self) -> int: ...

    def gives_logprob(self) -> bool: ...

    def is_chat(self) -> bool: ...


class Arrangement(Enum):
    """How a task wants the prompt format's template arranged."""

    AS_WRITTEN = auto()
    WITH_CHOICES = auto()  # the choices are listed before the answer
    ANSWER_FIRST = auto()


class Page(Protocol):
    """A prompt's demonstrations in their format. It makes the requests that add a query."""

    def to_write(self, query: Example, target: str | None = None) -> Request:
        """For text up to the end of the line, and the log-probability of `target`."""

    def to_score(self, query: Example, answers: Sequence[str]) -> list[Request]:
        """For the log-probability of each answer, given the query."""

    def to_score_input(self, query: Example, answers: Sequence[str]) -> list[Request]:
        """For the log-probability of the query, given each answer."""

    def next_example(self, query: Example) -> tuple[str, ...]:
        """What a model writes when it has answered and goes on to another example."""


@dataclass(frozen=True)
class Question:
    """An example as it was put to the model."""

    example: Example
    dataset: Dataset
    requests: Sequence[Request]
    words: Mapping[str, str] = field(default_factory=dict)  # what the prompt calls each label


@dataclass(frozen=True, kw_only=True)
class Task:
    """By default the model writes one line, which is its prediction.

    A task of that kind needs only `scored_by`, and perhaps `shown_answer` and `read`.
    """

    scored_by: ClassVar[tuple[Measure, ...]] = ()  # in the order of a table's columns
    shape: ClassVar[Shape] = Shape.SHORT_ANSWER  # how the data is read
    spans_lines: ClassVar[bool] = False  # whether a reply goes on until the next example
    further_fields: ClassVar[tuple[str, ...]] = ()  # what it adds to a record, beside measures

    name: str = field(compare=False)
    stop: tuple[str, ...] | str | None = added_setting(None)
    pattern: str | None = added_setting(None)
    budget: int = field(default=32, compare=False)  # the default of model.max_new_tokens
    system: str | None = field(default=None, compare=False)  # the default of prompt.system
    field: str | None = added_setting(None)  # the prediction is this field of a reply in JSON

    def __post_init__(self) -> None:
        require(bool(self.scored_by), f"The task {self.name} needs measures: set its `scored_by`.")
        object.__setattr__(self, "shape", Shape(self.shape))  # a user's task gives it as text
        if self.stop is not None:
            given = [self.stop] if isinstance(self.stop, str) else self.stop
            require(all(given), "task.stop holds an empty string, which would end every reply.")
            object.__setattr__(self, "stop", tuple(given))
        if self.pattern is not None:
            compile_pattern(self.pattern)
        require(
            self.json_field != "", "task.field is empty. Name a field of the reply, or give null."
        )
        require(
            self.json_field is None or self.pattern is None,
            "task.field and task.pattern both say where the answer is. Keep one.",
        )

    @property
    def json_field(self) -> str | None:
        """`field`, unless a user's task has a setting of its own by that name."""
        is_ours = self.__dataclass_fields__["field"] is Task.__dataclass_fields__["field"]
        return self.field if is_ours else None

    # Before the sweep

    def fitted(self, dataset: Dataset, model: Model) -> Self:
        """The task with its open choices made. Raises `UserError` if it does not suit them."""
        return replace(self, budget=model.max_new_tokens)

    def without_likelihoods(self) -> Self:
        """The task to put to a model that gives none. It stays the same if it has no other way."""
        return self

    def check(self, dataset: Dataset) -> None:
        """Warn if the data looks as if it were meant for another task."""

    def offers(self, dataset: Dataset) -> set[Need]:
        """What its demonstrations have that a perturbation or a selection may need."""
        return {Need.SHORT_ANSWERS}

    def settings(self) -> dict[str, Any]:
        """Its part of a cell's flat settings."""
        own = {
            f"task.{key}": list(value) if isinstance(value, tuple) else value
            for key, value in defining_fields(self).items()
        }
        return {"task": self.name, **own}

    def measures(self, dataset: Dataset) -> Sequence[Measure]:
        """Those of `scored_by` that apply to the data."""
        return self.scored_by if dataset.is_labelled else ()

    def main_measure(self, dataset: Dataset) -> Measure:
        """The one that leads the report."""
        return self.scored_by[0]

    # From an example to requests

    @property
    def arrangement(self) -> Arrangement:
        return Arrangement.AS_WRITTEN

    def demonstration(self, example: Example, dataset: Dataset) -> Demonstration:
        golds = golds_of(example, dataset)
        parts = example.id, example.question, golds[0], example.context, golds
        return Demonstration(*parts, choices=example.choices, rationale=example.rationale)

    def shown_answer(self, demo: Demonstration) -> str:
        """What stands in the format's `{answer}`."""
        return demo.answer

    def requests(
        self, query: Example, dataset: Dataset, page: Page, logprob: bool
    ) -> Sequence[Request]:
        """All that is asked about one query."""
        target = self.shown_answer(self.demonstration(query, dataset)) if logprob else None
        request = page.to_write(query, target)
        if self.stop is not None:
            return [replace(request, stop=tuple(self.stop))]
        if self.json_field and request.messages:
            return [replace(request, stop=())]
        is_long = self.spans_lines or self.json_field
        return [replace(request, stop=page.next_example(query)) if is_long else request]

    # From replies to a prediction

    def answer(self, question: Question, replies: Sequence[Completion]) -> Answer:
        """`replies` are in the order of the question's requests."""
        (request,), (reply,) = question.requests, replies
        if self.json_field:
            value = field_of(json_in(reply.text, bool(request.messages)), self.json_field)
            details = {IS_JSON: value is not None}
            return Answer(question.example, question.dataset, value or "", reply, details)
        if self.pattern is None:
            prediction = self.read(reply.text, request, question.example)
        else:
            prediction = extract_prediction(reply.text, request, compile_pattern(self.pattern))
        return Answer(question.example, question.dataset, prediction, reply)

    def read(self, text: str, request: Request, example: Example) -> str:
        """The prediction that a reply stands for."""
        return extract_prediction(text, request)

    def is_cut(self, reply: Completion, request: Request) -> bool:
        """Whether the reply ran out of room before its answer, so that more could change it."""
        if not (self.json_field and reply.finish == "length"):
            return False
        is_chat = bool(request.messages)
        return (is_chat or has_begun(reply.text)) and json_in(reply.text, is_chat) is None

    def answer_again(
        self, question: Question, reply: Completion, stored: Mapping[str, Any]
    ) -> Answer:
        """From a stored line's reply, with no model. `stored` holds all of the line's fields."""
        return self.answer(question, [reply])

    def answer_given(self, text: str, example: Example, dataset: Dataset) -> Answer:
        """From another system's reply, whose prompt is unknown. It is read as a chat model's."""
        request = replace(ANY_CHAT, stop=()) if self.spans_lines else ANY_CHAT
        return self.answer(Question(example, dataset, [request]), [Completion(text)])

    # After a seed

    def facts(self, rows: Sequence[Line], dataset: Dataset) -> dict[str, Any]:
        """More fields for metrics.json, from the answered lines."""
        return {}

    def json_facts(self, rows: Sequence[Line]) -> dict[str, int]:
        return {NOT_JSON: sum(not row.further[IS_JSON] for row in rows)} if self.json_field else {}

    def warnings(self, rows: Sequence[Line], dataset: Dataset, is_chat: bool, k: int) -> list[str]:
        """What looks odd in one seed's answered lines."""
        found = self._about_empty_answers(rows)
        # A base model that is shown no demonstrations rambles. That is a result and not a fault.
        cut_off = fmean(row.finish == "length" for row in rows)
        if cut_off > (0.2 if is_chat else 0.5) and (is_chat or k):
            found.append("many of one seed's answers reach model.max_new_tokens (see cut_off).")
        return found

    def _about_empty_answers(self, rows: Sequence[Line]) -> list[str]:
        if fmean(not row.prediction for row in rows) <= 0.2:
            return []
        return ["over a fifth of one seed's answers are empty. See `raw` in its record."]
