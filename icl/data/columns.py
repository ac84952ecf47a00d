"""The names that columns usually go by."""

import re
from collections.abc import Iterable
from enum import StrEnum
from functools import lru_cache
from itertools import takewhile


class Shape(StrEnum):
    """What a task needs from each row. Each value is the name of the built-in task that does."""

    SHORT_ANSWER = "short_answer"
    CHOICE = "choice"  # also its options, with an answer such as "B" turned into the option's text
    REASONING = "reasoning"  # also its rationale, apart from the final answer
    LONG_ANSWER = "long_answer"  # a document needs no question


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


@lru_cache(maxsize=4096)
def plain_name(name: str) -> str:
    """A column's name whatever its case, padding and separators: `Question ID` is `question_id`."""
    return re.sub(r"[\W_]+", "", name.casefold()) or name
