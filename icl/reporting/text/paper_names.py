"""Perturbations as a paper names them. All else in a report has the names that a user types."""

import re

from icl.types import GOLD, NO_DEMOS

# The others read well with spaces for their underscores.
NAMES = {
    NO_DEMOS: "no demonstrations",
    GOLD: "gold",
    "abstract_label": "abstract labels",
    "chain": "chained",
    "delete_answer": "answer deleted",
    "delete_sentence": "sentence deleted",
    "flip_label": "flipped labels",
    "insert": "inserted sentence",
    "mix": "mixed",
    "permute": "permuted answers",
    "random_answer": "random answers",
    "random_english": "random English",
    "random_label": "random labels",
    "random_question": "random questions",
    "repeat": "repeated sentence",
    "same_type": "same-type answers",
    "shuffle_rationale": "shuffled rationale",
    "shuffle_sentences": "shuffled sentences",
    "shuffle_words": "shuffled words",
    "swap_context": "swapped context",
    "swap_rationale": "swapped rationale",
}
FEWER_SHOWN = "fewer than k shown"
_IN_A_NOTE = re.compile(r"k_shown below k|\bno_demos\b|(?<=same prompts as )\S+")


def paper_name(label: str) -> str:
    """Such as "Repeated sentence (times=8)" for "repeat times=8"."""
    name, *settings = re.split(r" (?=[\w.]+=)", label)
    words = _words(name)
    return words[:1].upper() + words[1:] + (f" ({', '.join(settings)})" if settings else "")


def paper_note(note: str) -> str:
    return _IN_A_NOTE.sub(lambda m: FEWER_SHOWN if " " in m[0] else _words(m[0]), note)


def _words(name: str) -> str:
    return NAMES.get(name, name.replace("_", " "))
