"""Checks the report's intervals and verdicts on simulated studies whose truth is known.

    python -m benchmarks.statistics_simulation [--studies 1000]

A study is the paper's grid: gold and five perturbations at five values of k, on 1,000 questions
in passages of five. The first `hurting` perturbations lower EM by `effect` points at their `ks`
largest values of k; all else does nothing.
"""

import argparse
from collections import defaultdict
from collections.abc import Hashable
from itertools import product
from typing import NamedTuple

import numpy as np
from scipy.special import ndtri
from scipy.stats import false_discovery_control

from icl.stats.estimate import ALPHA, Estimate, Floats, Sample, estimate
from icl.stats.verdicts import Branch, Verdict, decide, holm

PERTURBATIONS, KS, QUESTIONS, PER_PASSAGE = 5, 5, 1000, 5
MARGIN = 2.0
PASSAGES = np.arange(QUESTIONS) // PER_PASSAGE
FAMILY = [Branch(p, [(p, k) for k in range(KS)]) for p in range(PERTURBATIONS)]


class World(NamedTuple):
    seeds: int
    score: float  # gold's true EM
    seed_spread: float  # the standard deviation of a cell's true EM over seeds
    effect: float = 0.0
    hurting: int = 1
    ks: int = KS


def effects(world: World) -> Floats:
    """The true loss: (perturbations, k)."""
    losses = np.zeros((PERTURBATIONS, KS))
    losses[: world.hurting, KS - world.ks :] = world.effect
    return losses


def simulate(world: World, random: np.random.Generator) -> Floats:
    """EM per question, 0 or 100: (gold and the perturbations, k, seeds, questions)."""

    def normal(share: float, *shape: int) -> Floats:
        return np.asarray(share**0.5 * random.standard_normal(shape, dtype=np.float32))

    series = 1 + PERTURBATIONS
    hardness = (  # a standard normal, most of it shared by all cells
        normal(0.20, QUESTIONS // PER_PASSAGE)[PASSAGES]
        + normal(0.60, QUESTIONS)
        + normal(0.02, series, 1, 1, QUESTIONS // PER_PASSAGE)[..., PASSAGES]
        + normal(0.18, series, KS, world.seeds, QUESTIONS)
    )
    # A larger k extends a smaller one's demonstrations, so half of a seed's luck lasts over k.
    luck = normal(0.5, series, 1, world.seeds, 1) + normal(0.5, series, KS, world.seeds, 1)
    truth = world.score + world.seed_spread * luck
    truth[1:] -= effects(world)[..., None, None]
    return np.where(hardness < ndtri(np.clip(truth / 100, 0, 1)), 100.0, 0.0)


def analyse(scores: Floats) -> dict[Hashable, Estimate]:
    differences = scores[1:] - scores[0]
    tables: dict[Hashable, Floats] = {p: differences[p].mean(axis=0) for p in range(PERTURBATIONS)}
    tables |= {(p, k): differences[p, k] for p, k in np.ndindex(PERTURBATIONS, KS)}
    return {
        key: found
        for key, table in tables.items()
        if (found := estimate(Sample.crossed(table, PASSAGES)))
    }


def other_corrections(estimates: dict[Hashable, Estimate]) -> dict[str, set[Hashable]]:
    """What each rival of the report's correction would call different."""
    p = {key: found.p_different() for key, found in estimates.items()}
    discoveries = false_discovery_control(list(p.values()))
    return {
        "none": {key for key in p if p[key] < ALPHA},
        "Holm over all": {key for key, value in holm(p).items() if value < ALPHA},
        "Benjamini-Hochberg": {key for key, q in zip(p, discoveries, strict=True) if q < ALPHA},
    }


def measure(world: World, studies: int) -> dict[str, float]:
    """How often each thing happened, in percent."""
    random = np.random.default_rng([world.seeds, *(int(10 * value) for value in world[1:])])
    seen: dict[str, list[bool]] = defaultdict(list)
    losses = effects(world)
    truth: dict[Hashable, float] = {key: -float(loss) for key, loss in np.ndenumerate(losses)}
    truth |= {p: -row.mean() for p, row in enumerate(losses)}
    planted = {key for key, value in truth.items() if value}
    for _ in range(studies):
        scores = simulate(world, random)
        estimates = analyse(scores)
        for key, found in estimates.items():
            kind = "cell difference" if isinstance(key, tuple) else "headline"
            seen[kind].append(covers(found, truth[key]))
        seen["score"] += [
            covers(estimate(Sample.crossed(table, PASSAGES)), world.score) for table in scores[0]
        ]
        verdicts = {key: d.verdict for key, d in decide(FAMILY, estimates, MARGIN).items()}
        ours = {
            key for key, verdict in verdicts.items() if verdict in (Verdict.HELPS, Verdict.HURTS)
        }
        for name, called in {"icl": ours, **other_corrections(estimates)}.items():
            seen[f"false: {name}"].append(bool(called - planted))
            seen[f"found: {name}"].append(0 in called)
        seen["found in a cell"] += [verdicts[key] is Verdict.HURTS for key in FAMILY[0].cells]
        seen["null called equivalent"] += [
            verdicts[b.headline] is Verdict.EQUIVALENT for b in FAMILY[1:]
        ]
    return {name: 100 * float(np.mean(outcomes)) for name, outcomes in seen.items()}


def covers(found: Estimate | None, truth: float) -> bool:
    return found is not None and found.interval[0] <= truth <= found.interval[1]


def show(title: str, worlds: list[World], columns: list[str], studies: int) -> None:
    print(f"\n{title}\n\n| {' | '.join([*World._fields, *columns])} |")
    print("|---" * (len(World._fields) + len(columns)) + "|")
    for world in worlds:
        rates = measure(world, studies)
        cells = [*(f"{value:g}" for value in world), *(f"{rates[c]:.1f}" for c in columns)]
        print(f"| {' | '.join(cells)} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--studies", type=int, default=1000)
    parser.add_argument("--part", choices=["coverage", "power", "mixes"], help="default: all")
    arguments = parser.parse_args()
    if arguments.part in (None, "coverage"):
        worlds = [World(*values) for values in product((3, 10), (30, 5), (0, 1.5))]
        columns = ["score", "cell difference", "headline", "false: icl"]
        show("Coverage, and studies with any false verdict (%)", worlds, columns, arguments.studies)
    if arguments.part in (None, "power"):
        worlds = [World(seeds, 30, 1.5, effect=5) for seeds in (3, 5, 10)]
        names = ("icl", "Holm over all", "Benjamini-Hochberg", "none")
        columns = [f"{outcome}: {name}" for name in names for outcome in ("found", "false")]
        columns += ["found in a cell", "null called equivalent"]
        show("A 5-point effect, by correction (%)", worlds, columns, arguments.studies)
    if arguments.part in (None, "mixes"):
        mixes = [(5, 2), (5, 4), (3, 1), (4, 5)]
        worlds = [World(10, 30, 1.5, 10, hurting, ks) for hurting, ks in mixes]
        show("Mixes of true and null effects (%)", worlds, ["false: icl"], arguments.studies)


if __name__ == "__main__":
    main()
