"""The vocabulary of a study. Everything else is written in these words."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields
from enum import StrEnum
from functools import cached_property
from typing import Any, Literal, NamedTuple

NO_DEMOS = "no_demos"
GOLD = "gold"
LABELLED = "dataset.labelled"  # a cell has this setting, as false, where its data has no answers
# How short answers are compared: by a benchmark's official script, or by our rules for any text.
Normalization = Literal["general", "squad", "trivia_qa"]
# How a row's answer names one of its options.
AnswerForm = Literal["text", "letter", "index0", "index1"]
_NO_VALUES: Mapping[str, str] = {}  # shared, since most examples have none


@dataclass(frozen=True, slots=True)
class Example:
    """A question and its gold answers. `context` is None for closed-book data."""

    id: str
    question: str
    answers: tuple[str, ...]  # empty where it is marked unanswerable, or the data is unlabelled
    context: str | None = None
    choices: tuple[str, ...] = ()  # its labels or options, of which `answers` holds the right one
    rationale: str | None = None  # the steps that lead to the answer, without the answer's own line
    # The options as the file lists them, where repeats or blanks make that differ from `choices`.
    listed: tuple[str, ...] = ()
    # The row behind `fields`. Rows share their `columns`, which takes less memory than a dict each.
    columns: tuple[str, ...] = field(default=(), compare=False, repr=False)
    cells: tuple[str | None, ...] = field(default=(), compare=False, repr=False)
    # The text of each variable of a prompt file, as the row has it. `question` then joins them.
    values: Mapping[str, str] = field(default_factory=lambda: _NO_VALUES, compare=False, repr=False)

    @property
    def fields(self) -> dict[str, str]:
        """Its whole row, as text by column name, less binary values and large lists."""
        row = zip(self.columns, self.cells, strict=True)
        return {column: cell for column, cell in row if cell is not None}


@dataclass(frozen=True, slots=True)
class Demonstration:
    """An example as a prompt shows it. Perturbations return changed copies."""

    id: str
    question: str
    answer: str
    context: str | None
    golds: tuple[str, ...]  # the true answers, whatever `answer` has become
    bare: bool = False  # shown without the format's labels
    choices: tuple[str, ...] = ()  # its labels or options, in a choice task
    rationale: str | None = None


@dataclass(frozen=True)
class Variables:
    """How the data fills the variables of prompt files."""

    # By name: "question", "context" or "choices", or None for any other column.
    roles: Mapping[str, str | None] = field(default_factory=dict)
    known_by: tuple[str, ...] = ()  # the variables that tell examples apart
    is_usual: bool = True  # the examples are those that a built-in format gets
    columns: frozenset[str] = frozenset()  # the names that are a column, letter for letter


@dataclass(frozen=True, eq=False)
class Dataset:
    """The pool that demonstrations come from, and the questions to evaluate."""

    name: str
    pool: Sequence[Example]  # holds none of `questions`
    questions: Sequence[Example]  # passage by passage, in the fixed order that `limit` cuts
    fingerprint: str  # of the content of both
    open_book: bool
    language: str = "en"
    no_answer: str | None = None  # what stands for "unanswerable", if the data has such questions
    normalization: Normalization = "squad"
    notes: tuple[str, ...] = ()  # sentences on the columns that were read and the rows left out
    unknown_exclusions: tuple[str, ...] = ()  # the ids in `dataset.exclude` that it lacks
    variables: Variables = field(default_factory=Variables)
    is_labelled: bool = True  # if not, no question has `answers`, though the pool's examples do

    @cached_property
    def has_questions(self) -> bool:
        """False for documents alone, such as those to be summarised."""
        return any(example.question for part in (self.questions, self.pool) for example in part)


class Shape(StrEnum):
    """What a task needs from each row. Each value is the name of the built-in task that does."""

    SHORT_ANSWER = "short_answer"
    CHOICE = "choice"  # also its options, with an answer such as "B" turned into the option's text
    REASONING = "reasoning"  # also its rationale, apart from the final answer
    LONG_ANSWER = "long_answer"  # a document needs no question


class Need(StrEnum):
    """What a perturbation or a selection may need of the data and its task."""

    PASSAGES = "passages"
    QUESTIONS = "questions"
    SHORT_ANSWERS = "short_answers"
    CHOICES = "choices"
    LABELS = "labels"  # choices that all rows share
    RATIONALES = "rationales"


class QuestionSet(StrEnum):
    """The questions of a search's cell. Those that help to choose a prompt never testify for it."""

    SEARCH = "search"  # half of the questions
    CONFIRMATION = "confirmation"  # the other half
    POOL = "pool"  # the pool's examples, asked as questions
    EVALUATION = "evaluation"  # all of the questions, where the search was in the pool


class Outcome(StrEnum):
    """Of a search for a better prompt."""

    CONFIRMED = "confirmed"
    UNCONFIRMED = "unconfirmed"
    NOTHING_TO_GAIN = "nothing_to_gain"


class Message(NamedTuple):
    role: str
    content: str


@dataclass(frozen=True, slots=True)
class Request:
    """One thing to ask a model. Equal requests are answered once."""

    prompt: str  # for a chat model, only a readable copy of `messages`
    stop: tuple[str, ...] = ("\n",)
    messages: tuple[Message, ...] = ()  # empty for a base model
    label: str = ""  # the format's answer label, which a chat model may echo
    target: str | None = None  # a continuation whose log-probability is wanted
    generate: bool = True  # false asks for the log-probability of `target` alone, and for no text
    sample: int = 0  # requests that differ only in this are each answered, and cached, anew


# "reasoning": the text ended before an answer began. "refused": a content filter.
Finish = Literal["stop", "length", "reasoning", "refused"]


@dataclass(frozen=True, slots=True)
class Completion:
    """What a model wrote, before any trimming."""

    text: str
    finish: Finish = "stop"
    logprob: float | None = None
    tokens_prompt: int = 0
    tokens_generated: int = 0
    tokens_computed: int = 0  # what went through the model for this answer and no earlier one
    served_by: str | None = None  # the model's name as a server reported it
    sampled: bool = False  # it was not asked for at temperature 0
    tokens_target: int = 0  # the length of the target, where only its log-probability was asked for
    answered_at: float = 0.0  # seconds since 1970; the sweep sets it
    tokens_cached: int = 0  # of `tokens_prompt`, those that the server says it had in its cache


class Prices(NamedTuple):
    """Per million tokens."""

    prompt: float
    generated: float
    cached: float | None = None  # None where the server's cache gives no discount

    def of(self, tokens_in: float, tokens_out: float, tokens_cached: float = 0) -> float:
        """The cached tokens are among `tokens_in`."""
        discount = 0 if self.cached is None else tokens_cached * (self.prompt - self.cached)
        return (tokens_in * self.prompt - discount + tokens_out * self.generated) / 1e6


@dataclass(frozen=True, slots=True)
class Failure:
    """A request that got no usable reply. It is never scored or cached."""

    reason: str


@dataclass(frozen=True)
class Cell:
    """One point of the grid: its flat settings, which are all that can change a prediction."""

    id: str
    settings: Mapping[str, Any]

    def __str__(self) -> str:
        return "{model} {dataset} {perturbation} k={k}".format_map(self.settings)


def added_setting(default: Any) -> Any:
    """A dataclass field that is newer than a release.

    At its default it is left out of cell ids and cache keys, so those of the release still hold.
    """
    return field(default=default, metadata={"added": True})


def defining_fields(component: Any) -> dict[str, Any]:
    """A dataclass's settings that can change a result: all but those marked `compare=False`."""
    values = ((each, getattr(component, each.name)) for each in fields(component) if each.compare)
    return {
        each.name: value
        for each, value in values
        if not (each.metadata.get("added") and value == each.default)
    }
