"""The choices of each example."""

import unicodedata
from collections import Counter
from functools import lru_cache

from icl.data.rows.values import loose
from icl.errors import UserError, require
from icl.types import Dataset, Example

MOST_LABELS = 1000
_ROWS_PER_LABEL = 10  # in smaller data, a label that occurs once is no surprise
_NAME_THEM = "Name the labels, as in dataset.labels=[negative,positive]"


def choices_of(example: Example, dataset: Dataset) -> tuple[str, ...]:
    return example.choices or labels_of(dataset)


@lru_cache(maxsize=16)
def labels_of(dataset: Dataset) -> tuple[str, ...]:
    """The choices that all rows share; empty where each has its own options.

    Raises `UserError` unless every row's answer is one of its choices.
    """
    examples = [*dataset.pool, *dataset.questions]
    first = examples[0].choices
    if any(example.choices for example in examples):
        labels = first if all(set(each.choices) == set(first) for each in examples) else ()
    else:
        labels = _distinct_answers(dataset)
    for example in examples if dataset.is_labelled else dataset.pool:
        choices = example.choices or labels
        if len(choices) < 2 or not example.answers or not set(example.answers) <= set(choices):
            raise UserError(
                f"In {dataset.name}, {example.id} has the answer {list(example.answers)!r:.80} and "
                f"the choices {list(choices)!r:.200}. task=choice needs two or more choices, with "
                f"the answer among them. {_NAME_THEM}, or the options' column with "
                "dataset.choices_column. For free answers, use task=short_answer."
            )
    return labels


def doubt_about_labels(dataset: Dataset) -> str | None:
    """A sentence, if labels that were taken from the answers look as if they were not meant."""
    labels = labels_of(dataset)
    if dataset.questions[0].choices or not labels:
        return None
    examples = [*dataset.pool, *dataset.questions]
    counts = Counter(answer for example in examples for answer in example.answers)
    lone = [label for label in labels if counts[label] == 1]
    if lone and len(examples) >= _ROWS_PER_LABEL * len(labels):
        return (
            f"Only one row of {dataset.name} has the label {lone[0]!r:.60}, yet it is a choice for "
            "every question. Is it misspelled?"
        )
    if labels == tuple(sorted(map(str, range(len(labels))))):
        return (
            f"The labels of {dataset.name} are numbers, and the model is shown them as they are. "
            f"Are they codes? {_NAME_THEM}."
        )
    return None


def _distinct_answers(dataset: Dataset) -> tuple[str, ...]:
    examples = dataset.pool or dataset.questions
    labels = sorted({answer for example in examples for answer in example.answers})
    require(
        len(labels) <= MOST_LABELS,
        f"{dataset.name} has no choices, and {len(labels):,} distinct answers are too many for "
        f"labels (at most {MOST_LABELS:,}). Set dataset.choices_column, or use task=short_answer.",
    )
    spellings: dict[str, str] = {}
    for label in labels:
        other = spellings.setdefault(loose(_plain(label)) or label, label)
        require(
            other == label,
            f"{dataset.name} has the labels {other!r} and {label!r}, which would be two classes. "
            f"Spell them alike. Or: {_NAME_THEM}.",
        )
    return tuple(labels)


def _plain(text: str) -> str:
    folded = unicodedata.normalize("NFKC", text).casefold()
    return " ".join(folded.split()).rstrip(".!").strip("\"'*")
