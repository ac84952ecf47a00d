"""Checks that verdicts survive being looked at, on simulated settling studies with a known truth.

    python -m benchmarks.settling_simulation [--studies 400] [--rules icl plain ...]

A study has three perturbations at two values of k, in blocks of ten questions on two passages.
Each perturbation goes from look to look until its headline is decided, as `settle` does it.
"""

import argparse
import math
from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import NamedTuple

import numpy as np

from icl.stats.estimate import ALPHA, Estimate, Floats, Sample, estimate
from icl.stats.forecast import distance_to_decide, has_used_up_its_questions
from icl.stats.looks import BLOCK, LOOKS, allowing_for_looks, next_look
from icl.stats.verdicts import Branch, Verdict, decide

PERTURBATIONS, KS, PER_PASSAGE, MARGIN = 3, 2, 5, 2.0
FAMILY = [Branch((p, None), [(p, k) for k in range(KS)]) for p in range(PERTURBATIONS)]


class World(NamedTuple):
    """Spreads are standard deviations of a paired difference, in points."""

    flips: float  # the share of answers that differ between two cells
    seed_spread: float = 0.0
    passage_spread: float = 0.0
    ruinous: float = 0.0  # what one seed in twelve loses
    questions: int = BLOCK * LOOKS[-1]


WORLDS = {
    "like SQuAD": World(0.10, seed_spread=7, passage_spread=6),
    "1 seed in 12 loses 35": World(0.10, seed_spread=2, passage_spread=6, ruinous=35),
    "the same, with few flips": World(0.01, ruinous=35),
    "98% of differences are 0": World(0.02),
    "500 questions start over": World(0.10, seed_spread=4, passage_spread=6, questions=500),
    "100 questions start over": World(0.10, seed_spread=4, passage_spread=6, questions=100),
}
# Each perturbation's true effect at each k.
TRUTHS: dict[str, list[list[float]]] = {
    "none": [[0, 0]] * 3,
    "at the margin": [[-MARGIN, -MARGIN]] * 3,
    "mixed": [[0, -20], [-10, -10], [0, 0]],
}


@dataclass(frozen=True)
class ConfidenceSequence(Estimate):
    """The normal mixture of Waudby-Smith et al. (2024), tuned to be narrowest near 80 seeds."""

    @property
    def interval(self) -> tuple[float, float]:
        time = self.seeds / 10
        reach = math.sqrt((1 + 1 / time) * math.log((1 + time) / ALPHA**2)) * self._error
        return self.mean - reach, self.mean + reach

    def _tail(self, distance: float) -> float:
        time, z = self.seeds / 10, max(distance, 0) / self._error
        return math.sqrt(1 + time) * math.exp(-(z**2) * time / (2 + 2 * time)) / 2

    @property
    def _error(self) -> float:
        return max(test.error for test in self.tests)


RULES: dict[str, Callable[[Estimate], Estimate]] = {
    "icl": allowing_for_looks,
    "plain": lambda found: found,
    "shared-alpha": lambda found: replace(found, looks=len(LOOKS)),
    "sequence": lambda found: ConfidenceSequence(**vars(found)),
}


def simulate(world: World, truth: Floats, random: np.random.Generator) -> Floats:
    """Differences from gold: (perturbations, k, answers), block after block."""
    seeds = LOOKS[-1]
    shape, effect = (PERTURBATIONS, KS, seeds * BLOCK), truth[..., None]
    # As much of the effect as can be is carried by the flips, which is their most skewed form.
    carried = np.clip(effect / 100, -world.flips, world.flips)
    chance = random.random(shape, dtype=np.float32)
    up = (world.flips + carried) / 2
    values = 100.0 * (chance < up) - 100.0 * ((chance >= up) & (chance < world.flips))
    # A larger k extends a smaller one's demonstrations, so half of a seed's luck lasts over k.
    luck = random.normal(size=(PERTURBATIONS, 1, seeds)) + random.normal(size=(*shape[:2], seeds))
    is_ruinous = random.random((PERTURBATIONS, 1, seeds)) < 1 / 12
    by_seed = world.seed_spread * luck / math.sqrt(2) - world.ruinous * (is_ruinous - 1 / 12)
    by_passage = random.normal(size=(PERTURBATIONS, 1, world.questions // PER_PASSAGE))
    passages = np.arange(shape[2]) % world.questions // PER_PASSAGE
    values += by_seed.repeat(BLOCK, axis=2) + world.passage_spread * by_passage[..., passages]
    return np.asarray(values + effect - 100 * carried)


def settle(
    estimate_at: Callable[[Hashable, int], Estimate], rule: Callable[[Estimate], Estimate]
) -> tuple[dict[Hashable, Estimate], dict[Hashable, Verdict]]:
    sizes, wanted = [0] * PERTURBATIONS, [LOOKS[0]] * PERTURBATIONS
    while wanted != sizes:
        sizes = list(wanted)
        estimates = {
            key: rule(estimate_at(key, size))
            for branch, size in zip(FAMILY, sizes, strict=True)
            for key in (branch.headline, *branch.cells)
        }
        verdicts = {key: each.verdict for key, each in decide(FAMILY, estimates, MARGIN).items()}
        for place, branch in enumerate(FAMILY):
            found = estimates[branch.headline]
            is_hopeless = has_used_up_its_questions(found, distance_to_decide(found, MARGIN))
            if verdicts[branch.headline] is Verdict.INCONCLUSIVE and not is_hopeless:
                wanted[place] = next_look(sizes[place])
    return estimates, verdicts


def measure(
    world: World, effects: Sequence[Sequence[float]], studies: int, rules: Sequence[str]
) -> dict[str, dict[str, float]]:
    """For each rule: how often each thing happened, in percent, and the mean number of seeds."""
    truth = np.array(effects, dtype=float)
    true_at: dict[Hashable, float] = {key: float(value) for key, value in np.ndenumerate(truth)}
    true_at |= {(p, None): row.mean() for p, row in enumerate(truth)}
    random = np.random.default_rng([int(100 * abs(value)) for value in (*world, *truth.flat)])
    seen: dict[str, dict[str, list[float]]] = {rule: defaultdict(list) for rule in rules}
    for _ in range(studies):
        estimate_at = _estimator(simulate(world, truth, random), world)
        for rule, own in seen.items():
            estimates, verdicts = settle(estimate_at, RULES[rule])
            wrong = {
                verdict
                for key, verdict in verdicts.items()
                if (verdict is Verdict.HELPS and true_at[key] <= 0)
                or (verdict is Verdict.HURTS and true_at[key] >= 0)
                or (verdict is Verdict.EQUIVALENT and abs(true_at[key]) >= MARGIN)
            }
            own["false effect"].append(100 * bool(wrong - {Verdict.EQUIVALENT}))
            own["false equivalent"].append(100 * (Verdict.EQUIVALENT in wrong))
            for key in (branch.headline for branch in FAMILY):
                low, high = estimates[key].interval
                own["covered"].append(100 * (low <= true_at[key] <= high))
                own["decided"].append(100 * (verdicts[key] is not Verdict.INCONCLUSIVE))
                own["seeds"].append(estimates[key].seeds)
    return {
        rule: {name: float(np.mean(v)) for name, v in own.items()} for rule, own in seen.items()
    }


def _estimator(values: Floats, world: World) -> Callable[[Hashable, int], Estimate]:
    @cache
    def estimate_at(key: Hashable, seeds: int) -> Estimate:
        assert isinstance(key, tuple)
        (perturbation, k), places = key, np.arange(seeds * BLOCK)
        own = values[perturbation, :, : len(places)]
        questions = places % world.questions
        answers = own.mean(axis=0) if k is None else own[k]
        found = estimate(Sample(answers, places // BLOCK, questions, questions // PER_PASSAGE))
        assert found is not None
        return found

    return estimate_at


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--studies", type=int, default=400)
    parser.add_argument("--rules", nargs="+", choices=RULES, default=list(RULES))
    parser.add_argument("--worlds", default="", help="only those whose name holds this text")
    arguments = parser.parse_args()
    columns = ["false effect", "false equivalent", "covered", "decided", "seeds"]
    print(f"| World | Truth | Rule | {' | '.join(columns)} |\n{'|---' * (3 + len(columns))}|")
    for name, world in (each for each in WORLDS.items() if arguments.worlds in each[0]):
        for truth, effects in TRUTHS.items():
            for rule, rates in measure(world, effects, arguments.studies, arguments.rules).items():
                figures = " | ".join(f"{rates[column]:.1f}" for column in columns)
                print(f"| {name} | {truth} | {rule} | {figures} |", flush=True)


if __name__ == "__main__":
    main()
