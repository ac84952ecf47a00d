"""Perturbations of the rationales, after Wang et al. 2023. The final answer always stays."""

import random
import re
from dataclasses import replace
from functools import cache

from icl.prompting.perturbation import Scene, drawn_as, perturbation
from icl.prompting.perturbations.passages import shuffled
from icl.text import sentence_spans
from icl.types import Demonstration

_NUMBER = re.compile(r"\d+(?:[.,]\d+)*")

_spoils_the_steps = perturbation(
    changes=["rationale"], breaks=[], weakens=["mapping"], needs=["rationales"]
)


@drawn_as("no_rationale")
@perturbation(changes=["rationale"], breaks=[], weakens=["format"], needs=["rationales"])
def no_rationale(demo: Demonstration, scene: Scene) -> Demonstration:
    return replace(demo, rationale=None)


@drawn_as("swap_rationale")
@_spoils_the_steps
def swap_rationale(demo: Demonstration, scene: Scene) -> Demonstration:
    """Another pool example's rationale."""
    other = scene.draw_example(lambda other: other.rationale not in (None, demo.rationale))
    return replace(demo, rationale=other.rationale) if other and demo.rationale else demo


@drawn_as("shuffle_rationale")
@_spoils_the_steps
def shuffle_rationale(demo: Demonstration, scene: Scene) -> Demonstration:
    """Its steps in another order. They are its lines, or its sentences if it has one line."""
    if not demo.rationale:
        return demo
    lines = [line.span() for line in re.finditer(r"\S[^\r\n]*", demo.rationale)]
    steps = lines if len(lines) > 1 else sentence_spans(demo.rationale, scene.language)
    return replace(demo, rationale=shuffled(demo.rationale, steps, scene))


@drawn_as("wrong_numbers")
@_spoils_the_steps
def wrong_numbers(demo: Demonstration, scene: Scene) -> Demonstration:
    """Each number becomes another with as many digits, the same one wherever it recurs."""
    if not demo.rationale:
        return demo
    other = cache(lambda number: _another_number(number, scene.rng))
    return replace(demo, rationale=_NUMBER.sub(lambda found: other(found[0]), demo.rationale))


def _another_number(number: str, rng: random.Random) -> str:
    other = number
    while other == number:
        rest = re.sub(r"\d", lambda _: str(rng.randrange(10)), number[1:])
        other = f"{rng.randint(1, 9)}{rest}"
    return other
