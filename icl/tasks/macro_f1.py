"""Macro-F1, with each question's influence on it.

The classes are those that occur among the gold answers, so two cells that were asked the same
questions average over the same classes.

A class's F1 is 2J / (1 + J), where J is the share of hits among the m questions that have the class
as their gold answer or their prediction. By the delta method (van der Vaart 1998, "Asymptotic
Statistics", chapter 3), the influence of one of those questions, of n in all, is

    n / m * (hit - J) * 2 / (1 + J)^2.
"""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from icl.tasks.measure import Measure


def macro_f1_values(pairs: Sequence[tuple[str, str]]) -> list[float]:
    """One value for each (gold, prediction): macro-F1 plus the question's influence on it."""
    numbers = {label: number for number, label in enumerate(dict.fromkeys(g for g, _ in pairs))}
    golds, predictions = np.array([(numbers[g], numbers.get(p, -1)) for g, p in pairs]).T
    total = np.zeros(len(pairs))
    for label in numbers.values():
        involved = (golds == label) | (predictions == label)
        hits = (golds == predictions)[involved]
        share = hits.mean()
        total += 2 * share / (1 + share)
        total[involved] += len(pairs) / hits.size * (hits - share) * 2 / (1 + share) ** 2
    values: list[float] = (total / len(numbers)).tolist()
    return values


def rare_class_variance(golds: Sequence[str]) -> float:
    """What the influences miss where a class has few questions.

    Those few are often all missed, or treated alike by two cells, and then show no variance. So,
    after Agresti and Caffo 2000, each class is given the variance of two more questions, a hit and
    a miss. One moves the F1 of a class that has q questions by about 1 / (q + 1).
    """
    counts = Counter(golds).values()
    return sum(2 / (count + 1) ** 2 for count in counts) / len(counts) ** 2


MACRO_F1 = Measure(
    "macro_f1", "macro-F1", pooled=macro_f1_values, unseen_variance=rare_class_variance
)
