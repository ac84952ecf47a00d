"""How often `trim` and `pick` keep their promises, in planted worlds with no model.

python benchmarks/search_simulation.py [STUDIES]
"""

import math
import sys
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from itertools import count
from statistics import fmean
from typing import TypeVar

import numpy as np

from icl.search.picking import DRAWS, OWN, Picked, Picking
from icl.search.steps import Budget, Questions, Steps
from icl.search.trimming import AGAIN, FULL, Cut, Trimmed, Trimming
from icl.search.yardstick import Yardstick
from icl.stats.estimate import Bools, Floats
from icl.types import Outcome, QuestionSet

Result = TypeVar("Result")

MARGIN, ACCURACY, BLOCK = 3.0, 0.8, 10
NEEDED, REDUNDANT, HARMFUL, IDLE = (1, 5, 9), (3, 10), 7, (2, 4, 6, 8, 11, 12)
TOKENS = dict(enumerate((30, 45, 20, 25, 15, 60, 20, 35, 25, 20, 15, 40), start=1))


def questions(of: QuestionSet, size: int, per_passage: int = 1) -> Questions:
    clusters = np.arange(size) // per_passage
    return Questions(of, dict(enumerate(np.split(clusters, size // BLOCK))))


def run(steps: Steps[Result], scores_of: Callable[[Hashable, QuestionSet], Floats]) -> Result:
    """Each prompt answers a question once, as with the cache."""
    answers: dict[Hashable, Floats] = {}
    try:
        step = next(steps)
        while True:
            of = step.questions.of
            places = [n * BLOCK + i for n in step.questions.blocks for i in range(BLOCK)]
            for prompt in step.prompts:
                if (prompt, of) not in answers:
                    answers[prompt, of] = scores_of(prompt, of)
            step = steps.send(np.array([answers[prompt, of][places] for prompt in step.prompts]))
    except StopIteration as end:
        found: Result = end.value
        return found


@dataclass(frozen=True)
class TrimWorld:
    """`loss` is the share of answers, in points, that a cut turns from right to wrong."""

    loss: Callable[[Cut], float]
    flips: float = 0.02  # of the answers, by any edit
    is_even: bool = True  # as many flip each way. Otherwise most are losses, as most were right
    repeats: bool = True  # otherwise each asking flips answers, also of the full prompt
    is_agreement: bool = False
    size: int = 800
    per_passage: int = 1  # a passage's questions are lost together
    cap: float = math.inf

    def accuracy(self, cut: Cut) -> float:
        plain = ACCURACY - self.loss(cut) / 100
        flips = 0 if self.is_even else self.flips * self._flips(cut)
        return plain + flips * (1 - 2 * plain)

    def true_loss(self, cut: Cut) -> float:
        if not self.is_agreement:
            return 100 * (self.accuracy(FULL) - self.accuracy(cut))
        # A reply that was lost, or that flipped, equals no other.
        first = 1 - self.flips * (not self.repeats)
        kept = (1 - self.flips * self._flips(cut)) * (1 - self.loss(cut) / 100)
        return 100 * first * (first - kept)

    def study(self, seed: int) -> tuple[Trimmed, int]:
        rng, half = np.random.default_rng(seed), self.size // 2
        sets = QuestionSet.SEARCH, QuestionSet.CONFIRMATION
        ease = {of: rng.random(half // self.per_passage).repeat(self.per_passage) for of in sets}
        steady = {of: rng.random(half) >= self.flips * (not self.repeats) for of in sets}

        def scores_of(prompt: Hashable, of: QuestionSet) -> Floats:
            cut = prompt if isinstance(prompt, frozenset) else FULL
            flips = self.flips * self._flips(cut)
            if self.is_agreement:
                same = (ease[of] >= self.loss(cut) / 100) & (rng.random(half) >= flips) & steady[of]
                return np.where((same | (prompt == FULL)), 100.0, 0.0)
            share = ACCURACY - self.loss(cut) / 100
            right = ease[of] < share
            chance = flips / 2 / np.where(right, share, 1 - share) if self.is_even else flips
            return np.where((right ^ (rng.random(half) < chance)), 100.0, 0.0)

        search, confirmation = (questions(of, half, self.per_passage) for of in sets)
        budget, yardstick = Budget(self.cap), Yardstick(MARGIN)
        trimming = Trimming(
            TOKENS, search, confirmation, yardstick, budget, is_agreement=self.is_agreement
        )
        return run(trimming.steps(), scores_of), budget.spent

    def _flips(self, cut: Hashable) -> bool:
        return cut not in (FULL, AGAIN) or not self.repeats


def planted(cut: Cut) -> float:
    needed = 8.0 * len(cut.intersection(NEEDED))
    return needed + 8.0 * cut.issuperset(REDUNDANT) - 5.0 * (HARMFUL in cut)


def at_the_margin(cut: Cut) -> float:
    return MARGIN * bool(cut)


AT_THE_MARGIN = {
    "any cut loses the margin": TrimWorld(at_the_margin),
    "the same, and nothing else flips": TrimWorld(at_the_margin, flips=0),
    "the same, 10% flip": TrimWorld(at_the_margin, flips=0.1),
    "the same, 200 questions": TrimWorld(at_the_margin, flips=0, size=200),
    "the same, lost by passages of 5": TrimWorld(at_the_margin, per_passage=5),
    "each part loses a sixth of it": TrimWorld(lambda cut: MARGIN * len(cut) / 6),
    "two redundant parts": TrimWorld(lambda cut: MARGIN * cut.issuperset(REDUNDANT)),
    "the model does not repeat itself": TrimWorld(at_the_margin, flips=0.1, repeats=False),
    "the same, by agreement": TrimWorld(
        lambda cut: at_the_margin(cut) / 0.98**2, repeats=False, is_agreement=True
    ),
}
PLANTED = {
    "2% flip": TrimWorld(planted),
    "2% flip, max_requests=6000": TrimWorld(planted, cap=6000),
    "2% flip, mostly to wrong, max_requests=6000": TrimWorld(planted, is_even=False, cap=6000),
    "10% flip": TrimWorld(planted, flips=0.1),
    "10% flip, max_requests=6000": TrimWorld(planted, flips=0.1, cap=6000),
}


def exported(found: Trimmed) -> Cut:
    return found.passed.cut if found.passed else FULL


def breaks_promise(world: TrimWorld, found: Trimmed) -> bool:
    return world.true_loss(exported(found)) >= MARGIN - 1e-9


def is_well_trimmed(cut: Cut) -> bool:
    idle = sum(TOKENS[part] for part in IDLE if part in cut) / sum(map(TOKENS.__getitem__, IDLE))
    keeps_needed = cut.isdisjoint(NEEDED) and not cut.issuperset(REDUNDANT)
    return keeps_needed and HARMFUL in cut and idle >= 0.85


@dataclass(frozen=True)
class PickWorld:
    spread: float  # the standard deviation between sets, in points
    flips: float = 0.3  # the share of answers that a set decides by chance
    ruinous: float = 0.0  # the share of sets that lose 35 points
    own: float | None = None  # the prompt's own examples, minus the mean set
    pool: int = 500
    size: int = 500

    def study(self, seed: int) -> "PickStudy":
        rng = np.random.default_rng(seed)
        sizes = {QuestionSet.POOL: self.pool, QuestionSet.EVALUATION: self.size}
        ease = {of: rng.random(size) for of, size in sizes.items()}
        worth: dict[Hashable, float] = {OWN: self.own or 0.0, DRAWS: -35 * self.ruinous}

        def drawn(number: int) -> Floats:
            return rng.normal(0, self.spread, number) - 35 * (rng.random(number) < self.ruinous)

        def scores_of(prompt: Hashable, of: QuestionSet) -> Floats:
            own: Floats | float = worth.setdefault(prompt, drawn(1)[0])
            if prompt == DRAWS:
                own = drawn(sizes[of] // BLOCK).repeat(BLOCK)
            by_chance: Bools = rng.random(sizes[of]) < self.flips
            return np.where(
                (np.where(by_chance, rng.random(sizes[of]), ease[of]) < 0.6 + own / 100), 100.0, 0.0
            )

        baseline, budget = DRAWS if self.own is None else OWN, Budget(4000)
        pool, evaluation = (questions(of, size) for of, size in sizes.items())
        candidates = ((str(number),) for number in count())
        picking = Picking(candidates, pool, evaluation, Yardstick(2.0), budget, baseline=baseline)
        found = run(picking.steps(), scores_of)
        return PickStudy(found, worth[found.winner] - worth[baseline], budget.spent)


@dataclass(frozen=True)
class PickStudy:
    found: Picked = field(repr=False)
    true_gain: float
    answers: int

    @property
    def is_covered(self) -> bool:
        assert self.found.gain
        low, high = self.found.gain.interval
        return low <= self.true_gain <= high


PICKS = {
    "no gain, 30% by chance": PickWorld(0),
    "no gain, a coin": PickWorld(0, flips=1),
    "no gain, 2% by chance": PickWorld(0, flips=0.02),
    "no gain over own examples": PickWorld(0, own=0),
    "sets differ by 4": PickWorld(4),
    "sets differ by 10": PickWorld(10),
    "sets differ by 4, 5% ruinous": PickWorld(4, ruinous=0.05),
    "sets differ by 4, a pool of 40, 100 questions": PickWorld(4, pool=40, size=100),
    "sets are alike, and 8 above own examples": PickWorld(0, flips=0.02, own=-8),
}


def main(studies: int) -> None:
    print("| trim, true loss at the margin | exports a prompt that is too bad |\n|---|---|")
    for name, world in AT_THE_MARGIN.items():
        broken = fmean(breaks_promise(world, world.study(seed)[0]) for seed in range(studies))
        print(f"| {name} | {broken:.1%} |", flush=True)

    print("\n| trim, 12 parts | right | and within 6,000 | too bad | answers |")
    print("|---|---|---|---|---|")
    for name, world in PLANTED.items():
        runs = [world.study(seed) for seed in range(studies)]
        right = [is_well_trimmed(exported(found)) for found, _ in runs]
        cheap = fmean(ok and spent <= 6000 for ok, (_, spent) in zip(right, runs, strict=True))
        broken = fmean(breaks_promise(world, found) for found, _ in runs)
        answers = fmean(spent for _, spent in runs)
        print(f"| {name} | {fmean(right):.1%} | {cheap:.1%} | {broken:.1%} | {answers:,.0f} |")

    print("\n| pick | confirmed | nothing to gain | covered | true gain | answers |")
    print("|---|---|---|---|---|---|")
    for name, picked in PICKS.items():
        picks = [picked.study(seed) for seed in range(studies)]
        shares = (
            fmean(each.found.outcome is outcome for each in picks)
            for outcome in (Outcome.CONFIRMED, Outcome.NOTHING_TO_GAIN)
        )
        covered = fmean([each.is_covered for each in picks if each.found.gain] or [math.nan])
        gain, answers = fmean(e.true_gain for e in picks), fmean(e.answers for e in picks)
        figures = " | ".join(f"{share:.1%}" for share in (*shares, covered))
        print(f"| {name} | {figures} | {gain:+.1f} | {answers:,.0f} |", flush=True)


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 1000)
