"""A mean and its uncertainty, when both the seeds and the passages are samples."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.special import stdtr, stdtrit

Floats = NDArray[np.float64]
Ints = NDArray[np.intp]

ALPHA = 0.05
Z = 1.959964
FEW_QUESTIONS = 20


@dataclass(frozen=True)
class Estimate:
    """The variance of `mean` is the sum of three parts, named by what shrinks them."""

    mean: float
    seeds: int  # independent draws
    questions: int
    by_seeds: float = math.nan
    by_questions: float = math.nan
    by_both: float = math.nan
    # (standard error, degrees of freedom) of each t test that a claim has to pass.
    # Empty if all questions are on one passage, which gives no interval.
    tests: tuple[tuple[float, float], ...] = ()

    @property
    def interval(self) -> tuple[float, float]:
        reaches = (float(stdtrit(df, 1 - ALPHA / 2)) * error for error, df in self.tests)
        reach = max(reaches, default=math.nan)
        return self.mean - reach, self.mean + reach

    def p_different(self) -> float:
        return min(2 * self._tail(abs(self.mean)), 1.0)

    def p_equivalent(self, margin: float) -> float:
        """The larger p-value of the two one-sided tests."""
        return self._tail(margin - abs(self.mean))

    def _tail(self, distance: float) -> float:
        return max((float(stdtr(df, -distance / error)) for error, df in self.tests), default=1.0)


def estimate(values: Floats, passages: Ints, unit: float = 100.0) -> Estimate | None:
    """The mean over seeds of `values` (seeds x questions, NaN where there is no score).

    `passages` numbers each question's passage, and `unit` is the worth of one right answer.
    """
    scored = ~np.isnan(values)
    if not scored.any():
        return None
    if not scored.all():
        keep = np.ix_(scored.any(axis=1), scored.any(axis=0))
        values, scored, passages = values[keep], scored[keep], passages[scored.any(axis=0)]
    seeds, questions = values.shape
    weights = scored / (seeds * scored.sum(axis=1, keepdims=True))
    values = np.where(scored, values, 0.0)
    mean = float((weights * values).sum())
    # What each seed and passage adds to the error of the mean: (seeds, passages).
    shares = np.array([np.bincount(passages, row) for row in weights * (values - mean)], float)
    shares = shares[:, np.bincount(passages) > 0]
    if shares.shape[1] < 2:
        return Estimate(mean, seeds, questions)
    of_seeds, of_passages, of_rest = _two_way(shares)
    of_passages = max(of_passages, _least_variance(values, unit))
    # Each margin's variance holds the residual's once more. Neither part may be negative.
    parts = max(of_seeds - of_rest, 0.0), max(of_passages - of_rest, 0.0), of_rest
    seed_df, passage_df = max(seeds - 1, 1), shares.shape[1] - 1
    spread = of_seeds**2 / seed_df + of_passages**2 / passage_df + of_rest**2 / seed_df / passage_df
    tests = [(math.sqrt(sum(parts)), max(sum(parts) ** 2 / spread, min(seed_df, passage_df)))]
    # A few seeds or passages often agree by chance, and Satterthwaite's formula then trusts them
    # too much. So a claim must also pass a plain t test over each.
    tests.append((math.sqrt(of_passages), passage_df))
    if of_seeds > 0:
        tests.append((math.sqrt(of_seeds), seed_df))
    return Estimate(mean, seeds, questions, *parts, tuple(tests))


def _two_way(shares: Floats) -> tuple[float, float, float]:
    """The mean's variance as judged from the seeds, from the passages and from the residual."""
    seeds, passages = shares.shape
    of_passages = float(passages * shares.sum(axis=0).var(ddof=1))
    if seeds == 1:
        return 0.0, of_passages, 0.0
    rest = shares - shares.mean(axis=0) - shares.mean(axis=1, keepdims=True) + shares.mean()
    of_rest = float((rest**2).sum() * shares.size / (seeds - 1) / (passages - 1))
    return float(seeds * shares.sum(axis=1).var(ddof=1)), of_passages, of_rest


def _least_variance(values: Floats, unit: float) -> float:
    """Where nearly all scores are equal, their spread proves little.

    So there is a floor: Wilson's bound if all are equal, fading as more questions differ.
    """
    differing = (np.abs(values - np.median(values[0])) > 1e-9).any(axis=0).sum()
    wilson = (unit * Z / (values.shape[1] + Z**2)) ** 2
    return max(float(wilson * (1 - differing / FEW_QUESTIONS)), 1e-18)
