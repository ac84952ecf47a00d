"""Counts false verdicts where questions are copied, a few passages dominate, or answers are lost.

    python -m benchmarks.awkward_worlds [--studies 400]

A study is gold and one perturbation, with five seeds or settled. Its lines go through all that
`icl-report` does with a study's records, from the clusters to the verdict.
"""

import argparse
import zlib
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from icl.analysis.analysis import Analysis
from icl.analysis.answers import LoadedRecord, Numbering, load_record
from icl.analysis.assembly import assemble
from icl.analysis.options import ReportOptions
from icl.stats.estimate import Bools, Floats
from icl.stats.looks import BLOCK, LOOKS
from icl.stats.verdicts import Verdict
from icl.storage.records import Record
from icl.storage.schema import ExamplePrompt, Prediction, Provenance, Totals
from icl.types import GOLD

SEEDS, SCORE, LOSS, PER_PASSAGE = 5, 0.5, 30, 5
NOISE = 0.05  # the share of answers that depend on the seed
OPTIONS = ReportOptions()
WRONG, RIGHT, REFUSED, CUT = range(4)
# From the questions' difficulty, and which the perturbed cell would get right: those it loses.
Losing = Callable[[Floats, Bools], Bools]


class World(NamedTuple):
    questions: int = 1000
    copies: int = 1  # rows of each question; with more than one, the data is closed book
    large: tuple[int, ...] = ()  # the sizes of the first passages
    passage_effect: float = 0.0  # each passage gains or loses so many points
    fickle: float = 0.0  # the share of questions whose difficulty the perturbation draws anew
    truth: float = 0.0  # in points
    loses: Losing | None = None
    fate: int = REFUSED
    is_settled: bool = False


WORLDS = {
    "150 questions, each in 4 rows": World(150, copies=4, fickle=0.3),
    "40 questions in 100 rows each, settled": World(40, copies=100, fickle=0.3, is_settled=True),
    "700 of 1,000 questions on one passage": World(large=(700,), passage_effect=15),
    "800 of 1,000 on four passages": World(large=(200,) * 4, passage_effect=15),
    "54% refused, which hides a loss of 30 points": World(
        truth=-30, loses=lambda hardness, _: (hardness > 0.2) & (hardness < 0.74)
    ),
    "2% refused, which hides a loss at the margin": World(
        truth=-2, loses=lambda hardness, _: (hardness > 0.48) & (hardness < 0.5)
    ),
    "Only wrong answers are refused, 10% of all": World(
        fickle=0.3, loses=lambda hardness, right: ~right & (hardness * 1000 % 1 < 0.2)
    ),
    "10% of replies stay cut": World(loses=lambda hardness, _: hardness * 1000 % 1 < 0.1, fate=CUT),
}


@cache
def passages_of(world: World) -> list[int]:
    large = [passage for passage, size in enumerate(world.large) for _ in range(size)]
    rest = range(world.questions - len(large))
    return large + [len(world.large) + place // PER_PASSAGE for place in rest]


@cache
def possible_lines(world: World) -> list[list[Prediction]]:
    """For each row, its line after each fate."""

    def line(row: int, fate: int) -> Prediction:
        question = row // world.copies
        passage = f"q{row}" if world.copies > 1 else f"p{passages_of(world)[question]}"
        fields: dict[str, Any] = {"id": f"q{row}", "question": f"Why {question}?", "answers": ["a"]}
        fields |= {"prediction": None if fate == REFUSED else "a", "raw": "", "finish": "stop"}
        fields |= {"accuracy": None if fate == REFUSED else fate == RIGHT, "is_cut": fate == CUT}
        fields |= {"k_shown": 4, "changed": 4, "demonstrations": [], "control": None}
        return Prediction(**fields, passage=passage, copied=False, in_passage=None)

    return [[line(row, fate) for fate in range(4)] for row in range(world.questions * world.copies)]


@cache
def provenance(world: World, perturbation: str, seed: int) -> Provenance:
    names: dict[str, Any] = {"model": "m", "dataset": "d", "perturbation": perturbation, "k": 4}
    return Provenance.model_construct(
        **names,
        settings=names | ({"questions_per_seed": BLOCK} if world.is_settled else {}),
        seed=seed,
        cell_id=perturbation,
        model_identity="m",
        data_fingerprint="d",
        questions_fingerprint="d",
        prompts_fingerprint=f"{perturbation} {seed}",
        words_fingerprint=None,
        open_book=world.copies == 1,
        example=ExamplePrompt(id="", prompt="", gold_prompt=""),
        questions_available=world.questions * world.copies,
        settle="accuracy" if world.is_settled else None,
    )


def verdict_in(world: World, random: np.random.Generator) -> Verdict:
    size, lines, numbering = world.questions, possible_lines(world), Numbering()
    hardness, passages = random.random(size), np.array(passages_of(world))
    effects = world.truth + world.passage_effect * random.choice([-1, 1], size)[passages]
    redrawn = np.where(random.random(size) < world.fickle, random.random(size), hardness)

    def record(perturbation: str, seed: int) -> LoadedRecord:
        own, skill = (hardness, SCORE) if perturbation == GOLD else (redrawn, SCORE + effects / 100)
        right = np.where(random.random(size) < NOISE, random.random(size), own) < skill
        fates = right.astype(int)
        if world.loses and perturbation != GOLD:
            fates[world.loses(hardness, right)] = world.fate
        start = seed * BLOCK % len(lines)
        rows = range(start, start + BLOCK) if world.is_settled else range(len(lines))
        asked = fates[np.array(rows) // world.copies]
        refused, cut = (int((asked == fate).sum()) for fate in (REFUSED, CUT))
        counts: dict[str, Any] = {"n": len(rows) - refused, "unanswered": refused, "cut": cut}
        totals = Totals(**counts, measures=["accuracy"], k_shown=4, changed=1, controls=0)
        chosen = tuple(lines[r][fate] for r, fate in zip(rows, asked.tolist(), strict=True))
        about = provenance(world, perturbation, seed)
        return load_record(Record(Path(), about, totals, mended_lines=chosen), numbering)

    records: list[LoadedRecord] = []
    for seeds in LOOKS if world.is_settled else [SEEDS]:
        more = range(len(records) // 2, seeds)
        records += [record(name, seed) for seed in more for name in (GOLD, "changed")]
        (comparison,) = Analysis(assemble(records, [], [], []), OPTIONS).within_panels
        if comparison.headline.verdict != Verdict.INCONCLUSIVE or comparison.headline.is_hopeless:
            break
    assert comparison.headline.verdict
    return comparison.headline.verdict


def verdicts_in(world: World, studies: int) -> list[Verdict]:
    random = np.random.default_rng(zlib.crc32(repr(world._replace(loses=None)).encode()))
    return [verdict_in(world, random) for _ in range(studies)]


def false_verdicts(world: World, studies: int) -> float:
    """In percent of the studies."""
    is_false = {Verdict.HELPS: world.truth <= 0, Verdict.HURTS: world.truth >= 0}
    is_false[Verdict.EQUIVALENT] = abs(world.truth) >= OPTIONS.margin
    wrong = {verdict for verdict, is_so in is_false.items() if is_so}
    return 100 * sum(verdict in wrong for verdict in verdicts_in(world, studies)) / studies


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--studies", type=int, default=400, help="a fifth of it where settled")
    studies = parser.parse_args().studies
    print(f"| World | Studies | False verdicts | A loss of {LOSS} is found |\n|---|---|---|---|")
    for name, world in WORLDS.items():
        count = studies // 5 if world.is_settled else studies
        lossy = verdicts_in(world._replace(truth=-LOSS), max(count // 5, 1))
        rates = false_verdicts(world, count), 100 * lossy.count(Verdict.HURTS) / len(lossy)
        print(f"| {name} | {count:,} | {rates[0]:.1f}% | {rates[1]:.0f}% |", flush=True)


if __name__ == "__main__":
    main()
