"""From estimates to verdicts, corrected for the number of comparisons."""

from collections import defaultdict
from collections.abc import Hashable, Mapping, Sequence
from enum import StrEnum
from typing import NamedTuple

from icl.stats.estimate import ALPHA, Estimate

HEADLINES_SHARE = 0.8  # of a family's error rate; the cells beneath them share the rest


class Verdict(StrEnum):
    HELPS = "helps"
    HURTS = "hurts"
    EQUIVALENT = "equivalent"
    NO_WORSE = "no_worse"  # takes the place of EQUIVALENT where only a loss matters
    INCONCLUSIVE = "inconclusive"


WITHIN_MARGIN = (Verdict.EQUIVALENT, Verdict.NO_WORSE)


class Branch(NamedTuple):
    """A headline and the cells beneath it. Comparisons of identical prompts have equal keys."""

    headline: Hashable
    cells: Sequence[Hashable]


class Decision(NamedTuple):
    verdict: Verdict
    p: float  # of the test for any difference, corrected
    within_margin: bool


def decide(
    family: Sequence[Branch],
    estimates: Mapping[Hashable, Estimate],
    margin: float,
    is_one_sided: bool = False,
) -> dict[Hashable, Decision]:
    """A decision for each estimate. A real difference is named even if it is within the margin."""
    weights = _weights(family, estimates)
    different = holm({key: estimates[key].p_different() for key in weights}, weights)
    test = Estimate.p_no_worse if is_one_sided else Estimate.p_equivalent
    alike = Verdict.NO_WORSE if is_one_sided else Verdict.EQUIVALENT
    equivalent = holm({key: test(estimates[key], margin) for key in weights}, weights)
    decisions = {}
    for key, p in different.items():
        within_margin = equivalent[key] < ALPHA
        if p < ALPHA:
            verdict = Verdict.HELPS if estimates[key].mean > 0 else Verdict.HURTS
        else:
            verdict = alike if within_margin else Verdict.INCONCLUSIVE
        decisions[key] = Decision(verdict, p, within_margin)
    return decisions


def holm(
    p_values: Mapping[Hashable, float], weights: Mapping[Hashable, float] | None = None
) -> dict[Hashable, float]:
    """The weighted step-down of Holm (1979), "A simple sequentially rejective test procedure".

    In order of p / w, each p is multiplied by (the weight of itself and all after it) / w, and is
    at least the one before. The chance of any false rejection is then at most the level, whichever
    hypotheses are true and however they depend on one another.
    """
    weight = weights or dict.fromkeys(p_values, 1.0)
    corrected, highest, left = {}, 0.0, sum(weight[key] for key in p_values)
    for key in sorted(p_values, key=lambda key: p_values[key] / weight[key]):
        highest = max(highest, p_values[key] * left / weight[key])
        corrected[key] = min(highest, 1.0)
        left -= weight[key]
    return corrected


def _weights(
    family: Sequence[Branch], estimates: Mapping[Hashable, Estimate]
) -> dict[Hashable, float]:
    """A headline over one k is its own cell, and gets both shares."""
    headlines = dict.fromkeys(each.headline for each in family if each.headline in estimates)
    cells = dict.fromkeys(key for each in family for key in each.cells if key in estimates)
    weights: dict[Hashable, float] = defaultdict(float)
    for keys, share in ((headlines, HEADLINES_SHARE), (cells, 1 - HEADLINES_SHARE)):
        for key in keys:
            weights[key] += share / len(keys)
    return weights
