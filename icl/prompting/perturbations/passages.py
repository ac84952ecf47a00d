"""Perturbations of the demonstrations' passages. Passages are spliced, never split and rejoined."""

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Annotated

from pydantic import Field

from icl.prompting.perturbation import Scene, drawn_as, perturbation
from icl.prompting.words import english_words
from icl.text import Span, holds_answer, is_unspaced, sentence_spans
from icl.types import Demonstration

Count = Annotated[int, Field(ge=1, le=1000)]

# The paper's Table 1 counts any change to the input as breaking the mapping too.
_as_in_the_paper = perturbation(
    changes=["context"], breaks=["input_distribution", "mapping"], needs_passage=True
)
_keeps_the_answer = perturbation(
    changes=["context"], breaks=[], weakens=["input_distribution"], needs_passage=True
)


@drawn_as("repeat")
@_as_in_the_paper
def repeat(demo: Demonstration, scene: Scene, times: Count = 3) -> Demonstration:
    """One sentence stands `times` times in place."""
    passage, sentences = _sentences(demo, scene)
    if not sentences:
        return demo
    start, end = scene.rng.choice(sentences)
    copy = ("" if is_unspaced(scene.language) else " ") + passage[start:end]
    return replace(demo, context=passage[:end] + copy * (times - 1) + passage[end:])


@drawn_as("insert")
@_as_in_the_paper
def insert(
    demo: Demonstration, scene: Scene, length: Count = 10, words: str | None = None
) -> Demonstration:
    """A sentence of random English words goes between two sentences, or after the only one."""
    passage, sentences = _sentences(demo, scene)
    if not sentences:
        return demo
    _, end = scene.rng.choice(sentences[:-1] or sentences)
    noise = " ".join(scene.rng.choices(english_words(words), k=length))
    return replace(demo, context=f"{passage[:end]} {noise[0].upper()}{noise[1:]}.{passage[end:]}")


@drawn_as("delete_sentence")
@_keeps_the_answer
def delete_sentence(demo: Demonstration, scene: Scene) -> Demonstration:
    """One sentence goes that does not hold the answer; never the only one."""
    passage, sentences = _sentences(demo, scene)
    spare = [span for span in sentences if not _holds_gold(span, demo, scene)]
    if len(sentences) < 2 or not spare:
        return demo
    return replace(demo, context=_without(passage, [scene.rng.choice(spare)]))


@drawn_as("delete_answer")
@perturbation(
    changes=["context"],
    breaks=["mapping"],
    weakens=["input_distribution"],
    needs=["passages", "short_answers"],
)
def delete_answer(demo: Demonstration, scene: Scene) -> Demonstration:
    """Every sentence goes that holds the answer, even if that empties the passage."""
    passage, sentences = _sentences(demo, scene)
    holding = [span for span in sentences if _holds_gold(span, demo, scene)]
    return replace(demo, context=_without(passage, holding))


@drawn_as("shuffle_sentences")
@_keeps_the_answer
def shuffle_sentences(demo: Demonstration, scene: Scene) -> Demonstration:
    return replace(demo, context=shuffled(*_sentences(demo, scene), scene))


@drawn_as("shuffle_words")
@_as_in_the_paper
def shuffle_words(demo: Demonstration, scene: Scene) -> Demonstration:
    passage = demo.context or ""
    return replace(demo, context=shuffled(passage, scene.word_spans(passage), scene))


@drawn_as("swap_context")
@perturbation(changes=["context"], breaks=["mapping"], needs_passage=True)
def swap_context(demo: Demonstration, scene: Scene) -> Demonstration:
    """Another pool example's passage."""
    other = scene.draw_example(lambda other: other.context not in (None, demo.context))
    return replace(demo, context=other.context) if other else demo


@drawn_as("no_context")
@perturbation(
    changes=["context"],
    breaks=["input_distribution"],
    weakens=["format"],
    needs=["passages", "questions"],
)
def no_context(demo: Demonstration, scene: Scene) -> Demonstration:
    return replace(demo, context=None)


def _sentences(demo: Demonstration, scene: Scene) -> tuple[str, Sequence[Span]]:
    passage = demo.context or ""
    return passage, sentence_spans(passage, scene.language)


def _holds_gold(sentence: Span, demo: Demonstration, scene: Scene) -> bool:
    """An answer that crosses a sentence's end is held by the sentences on both sides."""
    passage, (start, end) = demo.context or "", sentence
    for gold in demo.golds:
        if holds_answer(passage[start:end], gold, scene.language):
            return True
        # SQuAD has answers that are part of a word; those count only where no whole word matches.
        edge = r"\w" if holds_answer(passage, gold, scene.language) else r"(?!)"
        places = re.finditer(rf"(?<!{edge}){re.escape(gold)}(?!{edge})", passage)
        if any(place.start() < end and start < place.end() for place in places):
            return True
    return False


def _without(passage: str, sentences: Sequence[Span]) -> str:
    for start, end in reversed(sentences):
        rest = passage[end:].lstrip()
        passage = passage[:start] + rest if rest else passage[:start].rstrip()
    return passage


def shuffled(passage: str, spans: Sequence[Span], scene: Scene) -> str:
    """The spans trade places, never into the original order; what lies between them stays."""
    original = [passage[start:end] for start, end in spans]
    pieces = list(original)
    while pieces == original and len(set(original)) > 1:
        scene.rng.shuffle(pieces)
    for (start, end), piece in zip(reversed(spans), reversed(pieces), strict=True):
        passage = passage[:start] + piece + passage[end:]
    return passage
