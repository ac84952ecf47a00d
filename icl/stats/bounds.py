"""A bound on a mean that also holds where hardly any value differs from the rest.

A t test trusts the spread that it has seen, so after 150 unchanged answers it is sure of too much.
This bound instead adds one unseen cluster at the worst value, gives all clusters random weights
from a flat Dirichlet distribution, and takes a quantile of the weighted mean. It is known as
Gaffke's bound. For values that are 0 or 1 it is the exact bound of Clopper and Pearson.
"""

import numpy as np

from icl.stats.estimate import Floats, Ints

_DRAWS = 20_000


def lower_bound(points: Floats, clusters: Ints, worst: float, alpha: float) -> float:
    """The true mean is below this in at most a share `alpha` of samples."""
    if not len(points):
        return worst
    places = np.unique(clusters, return_inverse=True)[1]
    sums, sizes = np.bincount(places, points), np.bincount(places)
    unseen = (sizes**2).sum() / sizes.sum()  # the size of a typical question's cluster
    # Nearly equal clusters share one weight and their mean, which saves most of the draws.
    alike = np.unique(np.column_stack([sums.round(), sizes]), axis=0, return_inverse=True)[1]
    counts = np.bincount(alike.ravel())
    kinds = np.column_stack([np.bincount(alike.ravel(), each) / counts for each in (sums, sizes)])
    rng = np.random.default_rng(0)
    total, weight = np.zeros(_DRAWS), np.zeros(_DRAWS)
    for (own, size), count in zip([(worst * unseen, unseen), *kinds], [1, *counts], strict=True):
        drawn = rng.gamma(count, size=_DRAWS)
        total += drawn * own
        weight += drawn * size
    return float(np.quantile(total / weight, alpha))
