"""What columns are usually called, and how known datasets arrange theirs.

A pattern is a regular expression for a column's plain name (`Incorrect Answer 1` is
`incorrectanswer1`), or `@role` for the columns that already hold that role.
"""

from collections.abc import Callable, Iterable, Mapping
from itertools import takewhile
from typing import Any, NamedTuple

from icl.data.rows import chats, marks
from icl.data.rows.answers import is_span_list, span_answers
from icl.data.rows.values import plain_name, spelling
from icl.types import AnswerForm, Shape

# By role. The first of these that a row has is used.
USUAL_NAMES: dict[str, tuple[str, ...]] = {
    "question": ("question", "questions", "question_text", "query", "q", "prompt", "input"),
    "answer": (
        *("answers", "answer", "answers_text", "answer_text", "gold_answers"),
        *("golden_answers", "gold_answer", "correct_answer", "gold", "a", "target", "output"),
        "best_answer",
    ),
    "context": (
        *("context", "contexts", "passage", "paragraph", "document", "story"),
        *("positive_ctxs", "ctxs", "paragraphs"),
    ),
    "id": ("id", "qid", "question_id", "query_id", "example_id", "uid"),
    "unanswerable": ("is_impossible", "unanswerable", "is_unanswerable"),
    "aliases": ("answer_aliases", "validated_answers"),
    "choices": (),
    "rationale": (),
}
_CHOICES = ("choices", "options", "answer_choices", "multiple_choice_targets")
# Tried after those, and only for one shape: in a file of short answers they mean other things.
_MORE_NAMES: dict[tuple[Shape, str], tuple[str, ...]] = {
    (Shape.CHOICE, "question"): (
        *("question_stem", "text", "sentence", "review", "tweet", "content"),
        *("hypothesis", "sentence2", "question2", "text2", "text_b", "sentence_b"),
        *("goal", "ctx", "startphrase", "obs1"),
    ),
    (Shape.CHOICE, "context"): (
        *("premise", "sentence1", "question1", "text1", "text_a", "sentence_a"),
    ),
    (Shape.CHOICE, "answer"): (
        *("answer_key", "answer_index", "answer_idx", "correct", "correct_option"),
        *("label_text", "label", "labels", "gold_label", "class", "category", "sentiment"),
        "is_duplicate",
    ),
    (Shape.CHOICE, "choices"): (*_CHOICES, "endings"),
    (Shape.REASONING, "choices"): _CHOICES,
    (Shape.REASONING, "question"): ("problem",),
    (Shape.REASONING, "answer"): ("final_answer", "solution"),
    (Shape.REASONING, "rationale"): (
        *("rationale", "solution", "reasoning", "chain_of_thought", "cot", "steps", "explanation"),
    ),
    (Shape.LONG_ANSWER, "answer"): (
        *("summary", "summaries", "highlights", "tldr", "reference", "references"),
        *("long_answer", "response", "abstract"),
    ),
    (Shape.LONG_ANSWER, "context"): ("article", "dialogue"),
}
CHAT_NAMES = ("messages", "conversations", "conversation", "contents")
# Tried last, for every shape.
_LAST_NAMES = {
    "question": ("inputs", "instruction", *CHAT_NAMES),
    "answer": (
        *("answers_spans", "possible_answers", "correct_answers", "targets"),
        *("ground_truth", "ground_truths", "expected_output", "expected_answer", "ideal"),
        *("final_ans", "completion", "response"),
    ),
}
_DOCUMENT_NAMES = ("text", "source", "body", "content")
_OPTION_PREFIXES = ("", "option", "choice", "answer", "op", "ans")
_NUMBERED_OPTION_PREFIXES = ("option", "choice", "ending", "sol", "answer", "ans", "hyp")


def usual_names(role: str, shape: Shape, beside_question: bool = False) -> tuple[str, ...]:
    names = USUAL_NAMES[role] + _MORE_NAMES.get((shape, role), ()) + _LAST_NAMES.get(role, ())
    is_document = (shape, role) == (Shape.LONG_ANSWER, "context") and not beside_question
    return tuple(dict.fromkeys(names + _DOCUMENT_NAMES if is_document else names))


def option_columns(columns: Iterable[str]) -> list[str]:
    """Columns such as A, B, C or option_1, option_2, in their order; else none."""
    present = {plain_name(name): name for name in columns}
    series = [[prefix + letter for letter in "abcdefghijklmnop"] for prefix in _OPTION_PREFIXES]
    for prefix in _NUMBERED_OPTION_PREFIXES:
        series += [[f"{prefix}{number}" for number in range(first, 100)] for first in (0, 1)]
    runs = (list(takewhile(present.__contains__, names)) for names in series)
    return next(([present[name] for name in run] for run in runs if len(run) > 1), [])


class Rule(NamedTuple):
    """Where one role's value is."""

    patterns: str  # separated by spaces; each must match a column
    read: Callable[[Any], Any] | None = None  # from the cell to the value
    holds: Callable[[Any], bool] | None = None  # what the cell of the first row must be like
    is_several: bool = False  # every matching column is taken, and `read` gets them by name


class Convention(NamedTuple):
    """A way to arrange a row that the usual names do not settle."""

    rules: Mapping[str, Rule]  # by role
    shapes: tuple[Shape, ...] = tuple(Shape)
    needs: str = ""  # more patterns that must match
    unless: str = ""  # patterns that must not
    answer_is: AnswerForm | None = None
    adds_answer: bool = False  # the choices are only the wrong ones
    shuffles: bool = False  # the right choice always comes first in the file
    note: str = ""  # what the user is told, where a part of a column is not read


def _lines(cells: Mapping[str, Any]) -> str:
    return "\n".join(filter(None, (spelling(cell, "question").strip() for cell in cells.values())))


def _joined(patterns: str) -> Rule:
    return Rule(patterns, _lines, is_several=True)


def _scored(pattern: str, holds: Callable[[Any], bool] | None = None) -> dict[str, Rule]:
    return {
        "choices": Rule(pattern, marks.scored_texts, holds),
        "answer": Rule(pattern, marks.best_scored, holds),
    }


_CHOICE, _SHORT = (Shape.CHOICE,), (Shape.SHORT_ANSWER, Shape.REASONING)
_WITH_OPTIONS = (Shape.CHOICE, Shape.REASONING)
_CHAT = "|".join(CHAT_NAMES)
_ASKED = Rule("@question", chats.last_question, chats.is_chat)
_LAST_TURN = "of a chat, only the last user turn and its answer are read."
_WRONG = r"((in|not)correct|wrong|false)(answer|option|choice)?(s|\d*)|distractor(s|\d*)"
_NO_NUMBERING = "(?!(id|idx|index|unnamed0)$).+"
_ALIASES = (
    r"(answers?|gold|o)?alias(es|\d*)|(answer)?synonyms|answer[2-9]"
    r"|(validated|alt|alternative|alternate|other|accepted|acceptable|possible|correct|gold"
    r"|golden|valid)answers|(alt|alternative|alternate)answer\d?"
)

# Each convention that fits is applied, in this order.
CONVENTIONS: dict[str, Convention] = {
    # The input is in several columns.
    "SVAMP": Convention({"question": Rule("question"), "context": Rule("body")}, unless="@context"),
    "Alpaca": Convention({"question": _joined("instruction inputs?")}, unless="question"),
    "Dolly": Convention(  # only some rows have a context, so it is no passage
        {"question": _joined("instruction context")}, unless="question|query|prompt|inputs?"
    ),
    "An instruction beside a document": Convention(
        {"question": Rule("instruction"), "context": Rule("text|source|body|content")},
        shapes=(Shape.LONG_ANSWER,),
        unless="@context question|query|prompt|inputs?",
    ),
    "An instruction beside a text to classify": Convention(
        {"question": _joined("instruction text|sentence")}, _CHOICE, unless="question|inputs?"
    ),
    "QNLI": Convention(
        {"question": Rule("question"), "context": Rule("sentence|text|review|tweet|content")},
        shapes=_CHOICE,
        unless=f"@context @choices {_WRONG}",
    ),
    "RACE": Convention({"context": Rule("article")}, _CHOICE, needs="@choices", unless="@context"),
    "Abductive NLI": Convention({"question": _joined("obs1 obs2")}, _CHOICE),
    # Chats.
    "OpenAI, ShareGPT": Convention(
        {
            "question": Rule(_CHAT, chats.last_question, chats.is_chat),
            "answer": Rule(_CHAT, chats.last_answer, chats.is_chat),
        },
        unless="@answer",
        note=_LAST_TURN,
    ),
    "A chat as the question": Convention({"question": _ASKED}, note=_LAST_TURN),
    "A chat as the answer": Convention(
        {"answer": Rule("@answer", chats.last_answer, chats.is_chat)}
    ),
    # Several right answers.
    "The hub's DROP": Convention({"answer": Rule("@answer", span_answers, is_span_list)}),
    "Aliases": Convention(  # beside answer1, answer2 is an option
        {"aliases": Rule(_ALIASES, is_several=True)}, _SHORT, unless="@choices answer[01]"
    ),
    # Options.
    "AQuA": Convention(
        {"answer": Rule("correct|correctoption|answerkey|answerindex|answeridx|label")},
        shapes=(Shape.REASONING,),
        needs="@choices",
        unless="answers?|finalanswer",
    ),
    "BIG-bench": Convention(_scored("targetscores"), _WITH_OPTIONS, answer_is="index0"),
    "TruthfulQA": Convention(
        _scored("mc1targets"), _WITH_OPTIONS, answer_is="index0", shuffles=True
    ),
    "Scored options": Convention(
        _scored("@choices", marks.are_scored), _WITH_OPTIONS, unless="@answer", answer_is="index0"
    ),
    "Scored answers": Convention(
        _scored("@answer", marks.are_scored), _WITH_OPTIONS, unless="@choices", answer_is="index0"
    ),
    "A list of scores": Convention(
        {"answer": Rule("(multiplechoice|target|choice|option)?scores", marks.best, marks.is_list)},
        shapes=_WITH_OPTIONS,
        needs="@choices",
        unless="answers?|labels?",
        answer_is="index0",
    ),
    "A one-hot list": Convention(
        {"answer": Rule("@answer", marks.best, marks.is_one_hot)}, _CHOICE, answer_is="index0"
    ),
    "GPQA, SciQ": Convention(
        {"choices": Rule(_WRONG, is_several=True)},
        shapes=_WITH_OPTIONS,
        needs="@answer",
        unless="@choices",
        answer_is="text",
        adds_answer=True,
        shuffles=True,
    ),
    "A column for each label": Convention(
        {"answer": Rule(_NO_NUMBERING, marks.hot_column, marks.is_bit, is_several=True)},
        shapes=_CHOICE,
        unless="@answer @choices",
    ),
}
