"""When a settling study looks at its results, and what the looking costs.

Testing again and again at 5% finds a false effect far more often than that. So the looks are fixed
in advance, and each gets an equal share of the error rate, by Bonferroni's inequality. The
intervals are then repeated confidence intervals (Jennison and Turnbull 1989): all of them cover
the truth at once, so the one at which the study stopped does too.
"""

import math
from dataclasses import replace

from icl.stats.estimate import Estimate, TTest

# Numbers of seeds, each about √2 times the last. With fewer than the first, a rare draw of
# demonstrations is too often missing from the sample.
LOOKS = (20, 28, 40, 56, 80, 112, 160, 224, 320, 448, 640, 1000)
BLOCK = 10  # questions per seed, where the user names no number
# How far one ruinous draw of demonstrations can lie from the rest, as a share of a right answer.
RUINOUS = 0.35
UNSEEN_SEEDS = 2


def next_look(seeds: int) -> int:
    return next((look for look in LOOKS if look > seeds), LOOKS[-1])


def unseen_variance(seeds: int, unit: float) -> float:
    return UNSEEN_SEEDS * (RUINOUS * unit / seeds) ** 2


def allowing_for_looks(found: Estimate, unit: float = 100.0) -> Estimate:
    """The estimate of a sample whose size depended on its own results.

    A study stops early when its seeds happen to agree, which is most likely while it has not yet
    met a rare, ruinous one. So the variance of the mean of n seeds grows by 2 (RUINOUS / n)², as
    if two such seeds were among them. Agresti and Coull (1998) mend a proportion's interval alike.
    """
    unseen = unseen_variance(found.seeds, unit) if found.seeds > 1 else 0.0
    tests = tuple(TTest(math.sqrt(error**2 + unseen), df) for error, df in found.tests)
    return replace(found, tests=tests, looks=len(LOOKS))
