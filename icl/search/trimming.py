"""Trimming: find what each part does, fix a few nested cuts, and confirm them on other questions.

The guarantee rests on `_confirm` alone. All before it only decides how much there is to confirm.
"""

import math
from collections.abc import Callable, Hashable, Mapping, Sequence, Set
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from icl.search.steps import Budget, Questions, Steps
from icl.search.yardstick import Yardstick, mean_of
from icl.stats.estimate import Estimate, Floats
from icl.stats.verdicts import Branch, Verdict, decide
from icl.types import Outcome

Cut = frozenset[int]  # the numbers of the parts that a prompt leaves out
FULL: Cut = frozenset()
AGAIN = "again"  # the full prompt, asked a second time

FIRST_LOOK = 100  # questions for each part
ENOUGH = 400  # questions for a whole cut, unless the answers are so noisy that it takes more
LOOKS = 4  # the most that a part gets, each with twice the questions of the last
TOLERANCE = 2 / 3  # of the margin. The search takes a smaller difference for noise


def alpha_of(look: int) -> float:
    """The first look at the confirmation set gets 4%, and all later ones share 1%."""
    return 0.04 if look == 1 else 0.01 / (look * (look - 1))


class Effect(NamedTuple):
    """Of one part: with it, minus without it."""

    estimate: Estimate
    verdict: Verdict
    questions: Questions


class Test(NamedTuple):
    """Of one cut on the confirmation set: it, minus the full prompt."""

    cut: Cut
    difference: float
    low: float
    high: float
    questions: int
    unknown: int  # answers that only one of the two prompts gave
    passed: bool
    questions_needed: float  # for another look to pass it; infinite if none would ask so many


@dataclass
class Trimmed:
    effects: dict[int, Effect] = field(default_factory=dict)
    restored: set[int] = field(default_factory=set)  # idle alone, but missed once others are cut
    tests: list[Test] = field(default_factory=list)
    look: int = 1
    repeats_itself: bool = True

    @property
    def passed(self) -> Test | None:
        return next((test for test in reversed(self.tests) if test.passed), None)

    def outcome(self, kept: Set[int] = frozenset()) -> Outcome:
        if self.passed:
            return Outcome.CONFIRMED
        verdicts = {effect.verdict for part, effect in self.effects.items() if part not in kept}
        return Outcome.NOTHING_TO_GAIN if verdicts <= {Verdict.HELPS} else Outcome.UNCONFIRMED


@dataclass
class Trimming:
    tokens: Mapping[int, int]  # of each part that can be left out
    search: Questions
    confirmation: Questions
    yardstick: Yardstick
    budget: Budget
    look_at: Callable[[Hashable], int] = lambda tests: 1  # which look these tests would be
    kept: Set[int] = frozenset()  # they are measured, and never cut
    is_agreement: bool = False  # a score says whether an answer equals the full prompt's

    def __post_init__(self) -> None:
        self._found = Trimmed()
        self._baseline: list[Hashable] = [FULL]  # the last gives the scores to compare with
        self._enough: float = ENOUGH
        # Under a cap, so much is left for the full prompt and two cuts on the confirmation set.
        self._reserve = min(3 * len(self.confirmation), self.budget.most / 3)

    def steps(self) -> Steps[Trimmed]:
        yield from self._measure_parts()
        if cuts := (yield from self._nested_cuts()):
            yield from self._confirm(cuts)
        return self._found

    def _measure_parts(self) -> Steps[None]:
        """Leave each part out in turn. Only those that may matter get further questions."""
        share = (self.budget.most - self._reserve) / 2 / (len(self.tokens) + 2)
        size = min(FIRST_LOOK if len(self.search) > 1.5 * FIRST_LOOK else math.inf, share)
        looks = [self.search.first(size)]
        while len(looks) < LOOKS and len(looks[-1]) < len(self.search):
            looks.append(self.search.first(size * 2 ** len(looks)))
        if self.is_agreement:
            scores = yield from self.budget.ask([FULL, AGAIN], looks[0], "the full prompt, twice")
            if (scores[1] < scores[0]).any():
                self._found.repeats_itself, self._baseline = False, [FULL, AGAIN]

        parts, estimates, asked = list(self.tokens), dict[Hashable, Estimate](), {}
        for questions in looks:
            cuts = [Cut({part}) for part in parts]
            # A third of what is left stays for trying whole cuts.
            if not parts or (estimates and not self._can_afford(cuts, questions, share=2 / 3)):
                break
            purpose = f"without each of {len(parts)} parts" if parts[1:] else "without one part"
            baseline, *without = yield from self._ask(cuts, questions, purpose)
            if not estimates:
                self._enough = self._enough_for([baseline - own for own in without], questions)
            for part, own in zip(parts, without, strict=True):
                estimates[part] = self._effect(baseline, own, questions, len(looks))
                asked[part] = questions
            family = [Branch(part, [part]) for part in estimates]
            decisions = decide(family, estimates, self.yardstick.margin)
            self._found.effects = {
                part: Effect(estimates[part], decisions[part].verdict, asked[part])
                for part in asked
            }
            parts = [part for part in parts if self._is_in_doubt(self._found.effects[part])]

    def _effect(self, full: Floats, without: Floats, questions: Questions, looks: int) -> Estimate:
        """Where only one prompt answered, a verdict has to hold whatever the other would say."""
        yardstick = self.yardstick
        found = yardstick.estimate(full - without, questions, looks)
        if (np.isnan(full) == np.isnan(without)).all():
            return found
        if yardstick.is_pooled:  # only the worst case is known, so the other can be anything
            return replace(found, extremes=(Estimate(math.nan, 0, 0, 0), found))
        lowest = yardstick.estimate(yardstick.worst_case(full, without), questions, looks)
        highest = yardstick.estimate(-yardstick.worst_case(without, full), questions, looks)
        return replace(found, extremes=(lowest, highest))

    def _is_in_doubt(self, effect: Effect) -> bool:
        """A part that seems to do less is tried with the others, in a whole cut."""
        is_large = not -self._tolerance < effect.estimate.mean < self.yardstick.margin
        has_room = len(effect.questions) < 0.9 * self._enough
        return effect.verdict is Verdict.INCONCLUSIVE and is_large and has_room

    def _enough_for(self, differences: Sequence[Floats], questions: Questions) -> float:
        known = [own for own in differences if not np.isnan(own).all()]
        needed = [
            self.yardstick.questions_needed(own, questions, alpha_of(1), 0.0) for own in known
        ]
        return max(ENOUGH, float(np.median(needed or [0])))

    def _nested_cuts(self) -> Steps[list[Cut]]:
        """Cut the harmful parts, then the safer half of the idle tokens, and then the rest."""
        means = {
            part: effect.estimate.mean
            for part, effect in self._found.effects.items()
            if part not in self.kept
            and effect.verdict is not Verdict.HELPS
            and effect.estimate.mean < self.yardstick.margin
        }
        harmful = [part for part in means if means[part] <= -self._tolerance]
        idle = [part for part in means if part not in harmful]
        idle.sort(key=lambda part: (max(means[part], 0), -self.tokens[part]))
        before = np.cumsum([0, *(self.tokens[part] for part in idle)])
        half = int((before[:-1] < before[-1] / 2).sum())

        cut = yield from self._extended(FULL, harmful)
        mild = yield from self._extended(cut, idle[:half])
        bold = yield from self._extended(mild, idle[half:])
        return [each for each in dict.fromkeys([mild, bold]) if each]

    def _extended(self, cut: Cut, parts: list[int]) -> Steps[Cut]:
        """The cut with these parts too, less any that turn out to be missed.

        It is held against the last cut, so that a harmful part's going pays for no other.
        """
        while parts:
            bolder, questions = cut.union(parts), self.search.first(self._enough)
            while len(questions.blocks) > 1 and not self._can_afford([cut, bolder], questions):
                questions = questions.first(0.8 * len(questions))
            if not self._can_afford([cut, bolder], questions):
                break
            purpose = f"without {len(bolder)} parts at once" if len(bolder) > 1 else "without one"
            full, last, own = yield from self._ask([cut, bolder], questions, purpose)
            losses = -self.yardstick.worst_case(own, last if cut else full)
            in_all = -mean_of(self.yardstick.worst_case(own, full))
            if max(mean_of(losses), in_all) < self._tolerance:
                return bolder
            missed = yield from self._first_missed(cut, parts, questions, losses)
            self._found.restored.add(missed)
            parts = [part for part in parts if part != missed]
        return cut

    def _first_missed(
        self, cut: Cut, parts: list[int], questions: Questions, losses: Floats
    ) -> Steps[int]:
        """The part whose going brings most of the loss, by bisection where it was largest."""
        by_block = np.bincount(questions.block_numbers, np.nan_to_num(losses))
        worst = questions.only(sorted(questions.blocks, key=lambda number: -by_block[number]))
        worst = worst.first(FIRST_LOOK)
        loss = by_block[list(worst.blocks)].sum()
        harmless, harmful = 0, len(parts)  # how many of the parts are cut
        while harmful - harmless > 1:
            middle = (harmless + harmful) // 2
            tried = [cut, cut.union(parts[:middle])]
            if not self._can_afford(tried, worst):
                break
            full, last, own = yield from self._ask(tried, worst, "to find the part that is missed")
            if -np.nansum(self.yardstick.worst_case(own, last if cut else full)) >= loss / 2:
                harmful = middle
            else:
                harmless = middle
        return parts[harmful - 1]

    def _confirm(self, cuts: list[Cut]) -> Steps[None]:
        """The mildest first, each once, and none after a failure. That needs no correction."""
        affordable = self.budget.left / (len(cuts) + len(self._baseline))
        most = 2 * self._enough
        questions = self.confirmation.first(min(most, affordable))
        self._found.look = look = self.look_at((*(tuple(sorted(c)) for c in cuts), len(questions)))
        for cut in cuts:
            if self.budget.cost([*self._baseline, cut], questions) > self.budget.left:
                return
            full, own = yield from self._ask([cut], questions, "to confirm a cut")
            differences = self.yardstick.worst_case(own, full)
            mean = mean_of(differences)
            low, high = self.yardstick.bounds(differences, questions, alpha_of(look))
            answered = int((~np.isnan(differences)).sum())
            unknown = int((np.isnan(own) != np.isnan(full)).sum())
            passed = bool(low > -self.yardstick.margin)
            needed = self.yardstick.questions_needed(
                differences, questions, alpha_of(look + 1), mean
            )
            needed = needed if needed <= most else math.inf
            self._found.tests.append(Test(cut, mean, low, high, answered, unknown, passed, needed))
            if not passed:
                return

    def _ask(self, cuts: Sequence[Cut], questions: Questions, purpose: str) -> Steps[Floats]:
        """The baseline's scores, and then each cut's."""
        scores = yield from self.budget.ask([*self._baseline, *cuts], questions, purpose)
        return scores[len(self._baseline) - 1 :]

    def _can_afford(self, cuts: Sequence[Cut], questions: Questions, share: float = 1.0) -> bool:
        cost = self.budget.cost([*self._baseline, *cuts], questions)
        return cost <= max(share * (self.budget.left - self._reserve), 0)

    @property
    def _tolerance(self) -> float:
        return TOLERANCE * self.yardstick.margin
