"""Perturbations of the labels of a choice task."""

from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache

from icl.hashing import generator
from icl.prompting.perturbation import Scene, drawn_as, perturbation, renames_labels
from icl.prompting.words import english_words
from icl.tasks.labels import labels_of
from icl.types import Dataset, Demonstration

_CONSONANTS, _VOWELS = "bdfklmstvz", "aeiou"


@drawn_as("random_label")
@perturbation(
    changes=["answer"], breaks=["mapping"], needs=["choices"], together=True, by_chance=True
)
def random_label(demos: Sequence[Demonstration], scene: Scene) -> list[Demonstration]:
    """Any of the choices, so it may be the right one (Min et al. 2022).

    It takes a list so that a rate counts the labels drawn, and not only those that came out wrong.
    Each has its own generator, so that its label does not depend on k.
    """
    rngs = [generator(scene.seed, "random_label", demo.id) for demo in demos]
    return [replace(d, answer=rng.choice(d.choices)) for d, rng in zip(demos, rngs, strict=True)]


@drawn_as("flip_label")
@perturbation(changes=["answer"], breaks=["mapping"], needs=["choices"])
def flip_label(demo: Demonstration, scene: Scene) -> Demonstration:
    """Any of the wrong choices (Wei et al. 2023)."""
    wrong = [choice for choice in demo.choices if choice not in demo.golds]
    return replace(demo, answer=scene.rng.choice(wrong)) if wrong else demo


@lru_cache(maxsize=16)
def _meaningless_words(dataset: Dataset, seed: int) -> dict[str, str]:
    """A word such as "dovik" for each label."""
    rng, labels = generator(seed, "abstract_label"), labels_of(dataset)
    taken = {*english_words(), *labels}
    words: dict[str, None] = {}
    while len(words) < len(labels):
        word = "".join(map(rng.choice, [_CONSONANTS, _VOWELS] * 2 + [_CONSONANTS]))
        if word not in taken:
            words[word] = None
    return dict(zip(labels, words, strict=True))


@drawn_as("abstract_label")
@renames_labels(_meaningless_words)
@perturbation(changes=["answer"], breaks=["label_space"], needs=["labels"])
def abstract_label(demo: Demonstration, scene: Scene) -> Demonstration:
    """Each label becomes a meaningless word, in the scored choices too (Wei et al. 2023)."""
    words = _meaningless_words(scene.dataset, scene.seed)
    return replace(demo, answer=words.get(demo.answer, demo.answer))
