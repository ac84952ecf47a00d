"""How two prompts' scores on the same questions become a difference, with its uncertainty."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import ndtri

from icl.search.steps import Questions
from icl.stats.bounds import lower_bound
from icl.stats.estimate import ALPHA, Estimate, Floats, Sample, estimate


@dataclass(frozen=True)
class Yardstick:
    margin: float
    unit: float = 100.0  # the worth of one right answer
    is_bounded: bool = True  # each score lies between 0 and `unit`
    # Variance from the choice of questions that the scores cannot show.
    unseen: Callable[[Questions], float] = lambda questions: 0.0
    is_pooled: bool = False  # all scores have moved as if the lost answers were wrong

    def filled(self, scores: Floats, baseline: Floats) -> tuple[Floats, Floats]:
        """Both, where an answer that only one prompt gave counts against the new one."""
        known = np.concatenate([scores, baseline, [0.0]])
        ends = (0.0, self.unit) if self.is_bounded else (np.nanmin(known), np.nanmax(known))
        is_lost, is_baseline_lost = np.isnan(scores), np.isnan(baseline)
        return (
            np.where(is_lost & ~is_baseline_lost, ends[0], scores),
            np.where(is_baseline_lost & ~is_lost, ends[1], baseline),
        )

    def worst_case(self, scores: Floats, baseline: Floats) -> Floats:
        """The differences, at the least that the lost answers allow."""
        own, other = self.filled(scores, baseline)
        return own - other

    def estimate(
        self, differences: Floats, questions: Questions, looks: int = 1, is_drawn: bool = False
    ) -> Estimate:
        """`is_drawn`: each block had its own draw of demonstrations."""
        (known,) = np.nonzero(~np.isnan(differences))
        draws = questions.block_numbers[known] if is_drawn else np.zeros_like(known)
        sample = Sample(differences[known], draws, known, questions.clusters[known])
        found = estimate(sample, self.unit, self.unseen(questions)) or Estimate(math.nan, 0, 0, 0)
        bounds = (-self.unit, self.unit) if self.is_bounded else found.bounds
        return replace(found, looks=looks, bounds=bounds)

    def bounds(
        self, differences: Floats, questions: Questions, alpha: float
    ) -> tuple[float, float]:
        """Below and above the true difference, each wrong in at most a share `alpha` of studies."""
        if not self.is_bounded:
            return self.estimate(differences, questions, math.ceil(ALPHA / 2 / alpha)).interval
        known = ~np.isnan(differences)
        own, clusters = differences[known], questions.clusters[known]
        low, high = (lower_bound(sign * own, clusters, -self.unit, alpha) for sign in (1, -1))
        return low, -high

    def questions_needed(
        self, differences: Floats, questions: Questions, alpha: float, mean: float
    ) -> float:
        """About how many show nine times in ten that a loss is below the margin."""
        room, known = self.margin + mean, ~np.isnan(differences)
        if not (room > 0 and known.any()):
            return math.inf
        own, clusters = differences[known], questions.clusters[known]
        variance = (np.bincount(clusters, own - own.mean()) ** 2).sum() / len(own)
        size = (np.bincount(clusters) ** 2).sum() / len(own)  # of a typical question's cluster
        by_spread = (ndtri(1 - alpha) + ndtri(0.9)) ** 2 * variance / room**2
        # The last term is what it takes if none differ.
        return float(by_spread - size * math.log(alpha) * self.unit / room)


def mean_of(values: Floats) -> float:
    """Of those that are known."""
    known = values[~np.isnan(values)]
    return float(known.mean()) if len(known) else math.nan
