"""Checks the intervals of a model that samples, on simulated records with a known truth.

    python -m benchmarks.repeats_simulation [--studies 1000]

Each question has its own chance of a right answer, and each seed draws from it anew. The records
go through the analysis as a study's do: one cell alone, and against a cell without demonstrations.
"""

import argparse
from pathlib import Path
from typing import NamedTuple

import numpy as np

from icl.analysis.answers import LoadedRecord, Numbering, load_record
from icl.analysis.assembly import assemble
from icl.analysis.differences import pair_difference
from icl.analysis.pairing import Pair
from icl.stats.estimate import Floats
from icl.storage.records import Record
from icl.storage.schema import ExamplePrompt, Prediction, Provenance, Totals
from icl.tasks.choice import ACCURACY

GAIN = 0.2  # of what is missing to a sure answer, demonstrations make up so much


class World(NamedTuple):
    questions: int
    seeds: int
    chances: tuple[float, float] = (1, 1)  # the questions' chances follow this beta distribution
    block: int | None = None
    draw_spread: float = 0.0  # how much draws of demonstrations differ; 0 is one fixed prompt


WORLDS = {
    "100 questions, 3 repeats": World(100, 3),
    "30 questions, 20 repeats": World(30, 20),
    "every question a coin": World(50, 5, chances=(1000, 1000)),
    "most questions sure": World(100, 5, chances=(0.2, 0.1)),
    "blocks that start over": World(60, 20, block=10),
    "drawn demonstrations": World(60, 5, draw_spread=0.15),
}


def coverage(world: World, studies: int) -> Floats:
    """How often the truth is in the interval of each of the two cells, and of their difference."""
    rng = np.random.default_rng(0)
    return np.asarray(np.mean([_covers(world, rng) for _ in range(studies)], axis=0))


def _covers(world: World, rng: np.random.Generator) -> list[bool]:
    chances, numbering, records = rng.beta(*world.chances, world.questions), Numbering(), []
    for seed in range(world.seeds):
        gain = GAIN + world.draw_spread * rng.uniform(-1, 1)
        for k, own in ((0, chances), (2, chances + gain * (1 - chances))):
            right = (rng.random(len(own)) < own).astype(float)
            records.append(_record(world, k, seed, right, numbering))
    bare, shown = sorted(assemble(records, [], [], []).cells, key=lambda cell: cell.k)
    difference = pair_difference(Pair(shown, bare), ACCURACY).estimate
    assert difference
    mean = world.chances[0] / sum(world.chances)
    truths = 100 * mean, 100 * (mean + GAIN * (1 - mean)), 100 * GAIN * (1 - mean)
    found = zip((bare.scores[ACCURACY], shown.scores[ACCURACY], difference), truths, strict=True)
    return [each.interval[0] <= truth <= each.interval[1] for each, truth in found]


def _record(world: World, k: int, seed: int, right: Floats, numbering: Numbering) -> LoadedRecord:
    size = world.block or world.questions
    start = seed * size % world.questions
    name = "gold" if k else "no_demos"
    settings = {"model": "m", "dataset": "d", "perturbation": name, "k": k}
    settings |= {"questions_per_seed": size} if world.block else {}
    if k and not world.draw_spread:
        settings |= {"selection.ids": ["a", "b"], "selection.order": "given"}
    blank = dict.fromkeys(["data_fingerprint", "questions_fingerprint", "study"], "")
    about = Provenance.model_validate(
        {**settings, **blank, "settings": settings, "cell_id": name, "format_version": 1}
        | {"seed": seed, "sample": seed, "is_repeat": True, "open_book": False}
        | {"prompts_fingerprint": f"{k} {start} {seed if k and world.draw_spread else 0}"}
        | dict.fromkeys(["model_identity", "model_revision", "words_fingerprint"])
        | {"example": ExamplePrompt(id="", prompt="", gold_prompt="")}
        | {"keeps": {}, "overrides": [], "versions": {}}
    )
    line = {"answers": ["a"], "prediction": "a", "raw": "a", "finish": "stop", "k_shown": k}
    line |= {"changed": 0, "demonstrations": [], "copied": False}
    line |= {"control": None, "in_passage": None, "is_idle": False}
    rows = tuple(
        Prediction.model_validate(
            line
            | dict.fromkeys(["id", "question", "passage"], f"q{number}")
            | {ACCURACY.name: float(right[number])}
        )
        for number in range(start, start + size)
    )
    totals = Totals(
        n=size, measures=[ACCURACY.name], k_shown=k, unanswered=0, changed=0, controls=0, sampled=1
    )
    return load_record(Record(Path(), about, totals, rows), numbering)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--studies", type=int, default=1000)
    studies = parser.parse_args().studies
    print(f"{'95% intervals that cover':28} {'k=0':>6} {'k=2':>6} {'gain':>6}")
    for name, world in WORLDS.items():
        print(f"{name:28}", *(f"{share:6.1%}" for share in coverage(world, studies)), flush=True)


if __name__ == "__main__":
    main()
