"""The ablations of Min et al. 2022 that replace the input or remove the format."""

from dataclasses import replace

from icl.prompting.perturbation import Scene, drawn_as, perturbation
from icl.prompting.words import english_words
from icl.types import Demonstration


@drawn_as("random_question")
@perturbation(changes=["question"], breaks=["input_distribution", "mapping"], needs=["questions"])
def random_question(demo: Demonstration, scene: Scene, words: str | None = None) -> Demonstration:
    """As many random English words as the question has."""
    length = max(len(scene.word_spans(demo.question)), 1)
    return replace(demo, question=" ".join(scene.rng.choices(english_words(words), k=length)))


@drawn_as("answers_only")
@perturbation(
    changes=["context", "question", "bare"], breaks=["format", "input_distribution", "mapping"]
)
def answers_only(demo: Demonstration, scene: Scene) -> Demonstration:
    return replace(demo, context=None, question="", bare=True)


@drawn_as("questions_only")
@perturbation(changes=["answer", "bare"], breaks=["format", "label_space", "mapping"])
def questions_only(demo: Demonstration, scene: Scene) -> Demonstration:
    """The input alone: the question, after its passage if it has one."""
    return replace(demo, answer="", bare=True)
