"""Perturbations of the demonstrations' answers."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from icl.prompting.kinds import answer_kind, is_plainly_not_english
from icl.prompting.perturbation import Scene, drawn_as, perturbation, unless
from icl.prompting.words import english_words
from icl.text import trim_punctuation
from icl.types import Dataset, Demonstration, Example


@drawn_as("gold")
@perturbation(changes=[], breaks=[])
def gold(demo: Demonstration, scene: Scene) -> Demonstration:
    return demo


@drawn_as("permute")
@perturbation(changes=["answer"], breaks=["mapping"], weakens=["label_space"], together=True)
def permute(
    demos: Sequence[Demonstration], scene: Scene, derange: bool = True
) -> list[Demonstration]:
    """Move the answers among the demonstrations, so that as few as possible keep their own."""
    answers = [demo.answer for demo in demos]
    if len(demos) == 1:
        # A rate or a mix chose only one, which borrows from the others shown.
        others = [other.answer for other in scene.shown if scene.is_wrong(other.answer, demos[0])]
        answers = [scene.rng.choice(others)] if others else answers
    elif derange:
        answers = _deranged(demos, scene)
    else:
        scene.rng.shuffle(answers)
    return [replace(demo, answer=answer) for demo, answer in zip(demos, answers, strict=True)]


@drawn_as("random_word")
@perturbation(changes=["answer"], breaks=["mapping"], breaks_closed_book=["label_space"])
def random_word(demo: Demonstration, scene: Scene, words: str | None = None) -> Demonstration:
    """One word of the passage; closed book, one English word."""
    return _from_passage(demo, scene, 1) if demo.context else _from_list(demo, scene, 1, words)


@drawn_as("random_string")
@perturbation(changes=["answer"], breaks=["mapping"], breaks_closed_book=["label_space"])
def random_string(demo: Demonstration, scene: Scene, words: str | None = None) -> Demonstration:
    """A span of the passage as long as the gold answer; closed book, so many English words."""
    if demo.context:
        return _from_passage(demo, scene, _gold_length(demo, scene))
    return random_english(demo, scene, words)


@drawn_as("random_english")
@perturbation(changes=["answer"], breaks=["mapping", "label_space"])
def random_english(demo: Demonstration, scene: Scene, words: str | None = None) -> Demonstration:
    """As many English words as the gold answer has, even where there is a passage."""
    return _from_list(demo, scene, _gold_length(demo, scene), words)


@drawn_as("random_answer")
@perturbation(changes=["answer"], breaks=["mapping"])
def random_answer(demo: Demonstration, scene: Scene) -> Demonstration:
    """The gold answer of another pool example."""
    other = scene.draw_example(lambda other: _can_lend(other, demo, scene))
    return replace(demo, answer=other.answers[0]) if other else demo


def _is_not_english(dataset: Dataset) -> str | None:
    if dataset.language == "en" and not is_plainly_not_english(dataset):
        return None
    return (
        f"same_type does not apply to {dataset.name}, which is not in English: it knows the kinds "
        "of English answers only. Use perturbation=random_answer."
    )


@drawn_as("same_type")
@unless(_is_not_english)
@perturbation(changes=["answer"], breaks=["mapping"], needs=["short_answers"])
def same_type(demo: Demonstration, scene: Scene) -> Demonstration:
    """Another pool answer of the same kind: a date, a number, a person, a place or none of them."""
    kind = answer_kind(demo.question, demo.golds[0])

    def suits(other: Example) -> bool:
        return (
            _can_lend(other, demo, scene) and answer_kind(other.question, other.answers[0]) == kind
        )

    other = scene.draw_example(suits)
    return replace(demo, answer=other.answers[0]) if other else demo


def _deranged(demos: Sequence[Demonstration], scene: Scene) -> list[str]:
    """A random one of the assignments that leave the fewest with their own answer."""
    from scipy.optimize import linear_sum_assignment

    size = len(demos)
    said = [scene.as_compared(demo.answer, demo) for demo in demos]
    golds = [{scene.as_compared(gold, demo) for gold in demo.golds} for demo in demos]
    keeps_own = np.array([[own == answer for answer in said] for own in said])
    still_right = np.array([[answer in own for answer in said] for own in golds])
    chance = np.array([scene.rng.random() for _ in range(size**2)]).reshape(size, size)
    # The weights rank three aims: few keep their own answer, then few get another of their golds,
    # then chance decides. One that must keep its answer stays in place, and does not trade with an
    # equal answer, which would count as a change.
    cost = size * ((size + 2) * keeps_own + still_right) + np.where(
        keeps_own, 1 - np.eye(size), chance
    )
    return [demos[source].answer for source in linear_sum_assignment(cost)[1]]


def _from_passage(demo: Demonstration, scene: Scene, length: int) -> Demonstration:
    passage = demo.context or ""
    spans = scene.word_spans(passage)
    starts = list(range(len(spans) - length + 1))
    scene.rng.shuffle(starts)
    for start in starts:
        span = trim_punctuation(passage[spans[start][0] : spans[start + length - 1][1]])
        is_whole = len(scene.word_spans(span)) == length
        # A line break inside an answer would teach the model to break the stop rule.
        if is_whole and len(span.splitlines()) == 1 and scene.is_wrong(span, demo):
            return replace(demo, answer=span)
    return demo


def _from_list(demo: Demonstration, scene: Scene, length: int, words: str | None) -> Demonstration:
    for _ in range(100):
        answer = " ".join(scene.rng.choices(english_words(words), k=length))
        if scene.is_wrong(answer, demo):
            return replace(demo, answer=answer)
    return demo


def _gold_length(demo: Demonstration, scene: Scene) -> int:
    return max(len(scene.word_spans(demo.golds[0])), 1)


def _can_lend(other: Example, demo: Demonstration, scene: Scene) -> bool:
    return bool(other.answers) and scene.is_wrong(other.answers[0], demo)
