"""A perturbation of your own: icl --config-dir examples perturbation=shout"""

from dataclasses import replace

from icl import Demonstration, Scene, perturbation


@perturbation(changes=["question"], breaks=["input_distribution"])
def shout(demo: Demonstration, scene: Scene, marks: int = 3) -> Demonstration:
    return replace(demo, question=demo.question.upper() + "!" * scene.rng.randint(1, marks))
