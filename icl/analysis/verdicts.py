"""From estimates to verdicts, corrected for the number of comparisons."""

import math
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import ndtri, stdtrit

from icl.analysis.estimate import ALPHA, Estimate

HELPS, HURTS, EQUIVALENT, INCONCLUSIVE = "helps", "hurts", "equivalent", "inconclusive"
LONE_CELL_ALPHA = 0.01  # for a cell whose headline shows nothing
POWER = 0.8
MORE = (1.25, 1.5, 2, 3, 4, 5, 7, 10, 15, 20, 30, 50)  # the multiples of a sample worth naming


class Branch(NamedTuple):
    """A headline and the cells beneath it. Comparisons of identical prompts have equal keys."""

    headline: Hashable
    cells: Sequence[Hashable]


class Decision(NamedTuple):
    verdict: str
    p: float  # of the test for any difference, corrected
    within_margin: bool


def decide(
    family: Sequence[Branch], estimates: Mapping[Hashable, Estimate], margin: float
) -> dict[Hashable, Decision]:
    """A decision for each estimate. A real difference is named even if it is within the margin."""
    different = _corrected(family, estimates, Estimate.p_different)
    equivalent = _corrected(family, estimates, lambda e: e.p_equivalent(margin))
    decisions = {}
    for key, p in different.items():
        within_margin = equivalent[key] < ALPHA
        if p < ALPHA:
            verdict = HELPS if estimates[key].mean > 0 else HURTS
        else:
            verdict = EQUIVALENT if within_margin else INCONCLUSIVE
        decisions[key] = Decision(verdict, p, within_margin)
    return decisions


def holm(p_values: Mapping[Hashable, float]) -> dict[Hashable, float]:
    corrected, highest = {}, 0.0
    for rank, key in enumerate(sorted(p_values, key=p_values.__getitem__)):
        highest = max(highest, p_values[key] * (len(p_values) - rank))
        corrected[key] = min(highest, 1.0)
    return corrected


def _corrected(
    family: Sequence[Branch],
    estimates: Mapping[Hashable, Estimate],
    test: Callable[[Estimate], float],
) -> dict[Hashable, float]:
    """Holm over the headlines, then over the cells beneath each headline that passed.

    A cell can also pass alone, by Holm over all cells at a stricter level, so that an effect
    at one k is not lost in its average.
    """
    p_values = {key: test(value) for key, value in estimates.items()}

    def over(keys: Sequence[Hashable]) -> dict[Hashable, float]:
        return holm({key: p_values[key] for key in keys if key in p_values})

    headlines = over([branch.headline for branch in family])
    alone = over([key for branch in family for key in branch.cells])
    corrected = {key: min(p * ALPHA / LONE_CELL_ALPHA, 1.0) for key, p in alone.items()}
    for branch in family:
        gate = headlines.get(branch.headline, 1.0)
        for key, p in over(branch.cells).items():
            corrected[key] = min(corrected[key], max(p, gate))
    return corrected | headlines


def what_would_settle(found: Estimate, distance: float, comparisons: int, seeded: bool) -> str:
    """The sample that would show a gap of `distance`, if the spread stays as it was measured."""
    if not found.tests:
        return "needs questions on more passages"
    levels = np.array([1 - ALPHA / 2 / comparisons, POWER])

    def suffices(more_seeds: float, more_questions: float) -> bool:
        of_seeds = (found.by_seeds + found.by_both / more_questions) / more_seeds
        reach = ndtri(levels).sum() * math.sqrt(of_seeds + found.by_questions / more_questions)
        if found.seeds > 1:
            quantiles = stdtrit(found.seeds * more_seeds - 1, levels)
            reach = max(reach, quantiles.sum() * math.sqrt(of_seeds))
        return bool(reach < distance)

    def seeds(times: float) -> str:
        return f"about {math.ceil(found.seeds * times)} seeds"

    def questions(times: float) -> str:
        return f"about {float(f'{found.questions * times:.2g}'):,.0f} questions"

    ways = [seeds(times) for times in MORE if found.seeds > 1 and suffices(times, 1)][:1]
    ways += [questions(times) for times in MORE if suffices(1, times)][:1]
    if not ways and found.seeds > 1:
        ways = [f"{seeds(t)} and {questions(t)}" for t in MORE if suffices(t, t)][:1]
    advice = " or ".join(ways) or f"over {MORE[-1]} times this sample"
    return f"needs {advice}" + (", and 3 seeds or more" if seeded and found.seeds == 1 else "")
