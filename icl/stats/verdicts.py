"""From estimates to verdicts, corrected for the number of comparisons."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import ndtri, stdtrit

from icl.stats.estimate import ALPHA, Estimate

HELPS, HURTS, EQUIVALENT, INCONCLUSIVE = "helps", "hurts", "equivalent", "inconclusive"
LONE_CELL_ALPHA = 0.005  # for a cell whose headline shows nothing
POWER = 0.8
MOST_SEEDS = 100
MORE = np.array([1, 1.25, 1.5, 2, 3, 4, 5, 7, 10, 15, 20, 30, 50, 100, 200, 500])  # times a sample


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
    seeds = np.ceil(found.seeds * MORE[:, None])  # each row is a number of seeds
    questions = found.questions * MORE  # and each column a number of questions
    of_seeds = (found.by_seeds + found.by_both / MORE) * found.seeds / seeds
    reach = ndtri(levels).sum() * np.sqrt(of_seeds + found.by_questions / MORE)
    if found.seeds > 1:
        quantiles = stdtrit(seeds - 1, levels).sum(axis=1, keepdims=True)
        reach = np.maximum(reach, quantiles * np.sqrt(of_seeds))
    suffices = (reach < distance) & (
        seeds <= (max(MOST_SEEDS, found.seeds) if found.seeds > 1 else 1)
    )
    suffices[0, 0] = False

    def sample(row: int, column: int) -> str:
        more = [f"{seeds[row, 0]:.0f} seeds"] if row else []
        more += [f"{float(f'{questions[column]:.2g}'):,.0f} questions"] if column else []
        return "about " + " and ".join(more)

    enough = sorted(np.argwhere(suffices).tolist(), key=lambda at: MORE[at].prod())
    ways = [at for at in enough if at[1] == 0][:1] + [at for at in enough if at[0] == 0][:1]
    advice = (
        " or ".join(sample(*at) for at in ways or enough[:1]) or "an impractically large sample"
    )
    return f"needs {advice}" + (", and 3 seeds or more" if seeded and found.seeds == 1 else "")
