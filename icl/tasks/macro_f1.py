"""Macro-F1, with each question's influence on it.

The classes are those that occur among the gold answers, so two cells that were asked the same
questions average over the same classes.

A class's F1 is 2J / (1 + J), where J = TP / m is the share of hits among the m questions that have
the class as their gold answer or their prediction. By the delta method (van der Vaart 1998,
"Asymptotic Statistics", chapters 3 and 20), one of those questions moves the class's F1 by

    (hit - J) * 2 / (1 + J)^2 / m,

and these moves' squares sum to the variance (2 / (1 + J)^2)^2 * J (1 - J) / m.

For a rare class J is often 0 or 1, where that variance is 0. So the moves are worked out at
J = (TP + 2) / (m + 4), as in Agresti and Coull 1998, and scaled to give the variance there.
"""

from collections.abc import Sequence

import numpy as np

from icl.tasks.measure import Measure


def macro_f1_values(pairs: Sequence[tuple[str, str]]) -> list[float]:
    """One value for each (gold, prediction): macro-F1 plus the question's influence on it."""
    numbers = {label: number for number, label in enumerate(dict.fromkeys(g for g, _ in pairs))}
    golds, predictions = np.array([(numbers[g], numbers.get(p, -1)) for g, p in pairs]).T
    total, influence = 0.0, np.zeros(len(pairs))
    for label in numbers.values():
        involved = (golds == label) | (predictions == label)
        hits = (golds == predictions)[involved]
        total += 2 * hits.sum() / (hits.size + hits.sum())
        share = (hits.sum() + 2) / (hits.size + 4)
        error = 2 / (1 + share) ** 2 * np.sqrt(share * (1 - share) / hits.size)
        moves = hits - share
        influence[involved] += len(pairs) * error * moves / np.linalg.norm(moves)
    values: list[float] = ((total + influence - influence.mean()) / len(numbers)).tolist()
    return values


MACRO_F1 = Measure("macro_f1", "macro-F1", pooled=macro_f1_values)
