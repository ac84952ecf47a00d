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
FEW_QUESTIONS = 10


@dataclass(frozen=True)
class Estimate:
    """The variance of `mean` is the sum of three parts, named by what shrinks them."""

    mean: float
    seeds: int  # independent draws
    questions: int
    by_seeds: float = math.nan
    by_questions: float = math.nan
    by_both: float = math.nan
    df: float = math.nan  # NaN where there is no interval: all questions are on one passage

    @property
    def error(self) -> float:
        return math.sqrt(self.by_seeds + self.by_questions + self.by_both)

    @property
    def interval(self) -> tuple[float, float]:
        reach = float(stdtrit(self.df, 1 - ALPHA / 2)) * self.error
        return self.mean - reach, self.mean + reach

    def p_different(self) -> float:
        return 2 * self._tail(abs(self.mean)) if self.df > 0 else 1.0

    def p_equivalent(self, margin: float) -> float:
        """The larger p-value of the two one-sided tests."""
        return self._tail(margin - abs(self.mean)) if self.df > 0 else 1.0

    def _tail(self, distance: float) -> float:
        return float(stdtr(self.df, -distance / self.error))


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
    shares = np.stack([np.bincount(passages, row) for row in weights * (values - mean)])
    shares = shares[:, np.bincount(passages) > 0]
    if shares.shape[1] < 2:
        return Estimate(mean, seeds, questions)
    by_seeds, by_questions, by_both, df = _two_way(shares)
    shortfall = _least_variance(values, unit) - (by_seeds + by_questions + by_both)
    if shortfall > 0:
        by_questions += shortfall
        df = max(df, shares.shape[1] - 1) if by_seeds == 0 else df
    return Estimate(mean, seeds, questions, by_seeds, by_questions, by_both, df)


def _two_way(shares: Floats) -> tuple[float, float, float, float]:
    """The crossed random-effects variance, with Satterthwaite's degrees of freedom."""
    seeds, passages = shares.shape
    of_passages = float(passages * shares.sum(axis=0).var(ddof=1))
    if seeds == 1:
        return 0.0, of_passages, 0.0, passages - 1
    of_seeds = float(seeds * shares.sum(axis=1).var(ddof=1))
    rest = shares - shares.mean(axis=0) - shares.mean(axis=1, keepdims=True) + shares.mean()
    rest_df = (seeds - 1) * (passages - 1)
    of_rest = float((rest**2).sum() * shares.size / rest_df)
    # Each margin's variance holds the residual's once more. Neither part may be negative.
    by_seeds, by_questions = max(of_seeds - of_rest, 0.0), max(of_passages - of_rest, 0.0)
    spread = of_seeds**2 / (seeds - 1) + of_passages**2 / (passages - 1) + of_rest**2 / rest_df
    total = by_seeds + by_questions + of_rest
    df = total**2 / spread if spread > 1e-40 else passages - 1
    return by_seeds, by_questions, of_rest, max(df, min(seeds, passages) - 1)


def _least_variance(values: Floats, unit: float) -> float:
    """Where nearly all scores are equal, their spread proves little: use Wilson's bound at 0."""
    questions = values.shape[1]
    usual = np.median(values[0])
    if (np.abs(values - usual) > 1e-9).any(axis=0).sum() >= FEW_QUESTIONS:
        return 1e-18
    return float(unit * Z / (questions + Z**2)) ** 2
