"""A mean and its uncertainty, when both the seeds and the passages are samples.

Answers that share a seed are alike, and so are answers that share a passage. The variance of their
mean is the two-way clustered estimate of Cameron, Gelbach and Miller (2011), "Robust inference
with multiway clustering":

    V = V_seeds + V_passages - V_both

With e_i = (value_i - mean) / n, each term is a sum over G groups of the squared sum of e_i in the
group. The groups are the seeds, the passages, and the pairs of a seed and a passage. The first two
terms both count what is particular to a pair, so the third takes it out once. This holds for any
pattern of seeds by passages: crossed, disjoint or in between.

A group with a share w of the answers pulls the mean towards itself. If its answers move together,
its square keeps only 1 - 2w + Σw² of its variance, so it is divided by that, in the manner of Bell
and McCaffrey (2002). The groups then count as (Σw²)² / Σw⁴, the effective number of clusters of
Carter, Schnepel and Steigerwald (2017). For groups of one size these are G / (G - 1) and G.
"""

import math
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
import scipy  # it loads `special`, which is slow, on first use
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]
Bools = NDArray[np.bool_]

ALPHA = 0.05
_FEW_QUESTIONS = 20
_ENOUGH_RECURRENCE = 0.25  # below this, questions recur too rarely to tell their part from luck


class Sample(NamedTuple):
    """One entry for each answer. Seeds, questions and passages are numbered from 0."""

    values: Floats
    seeds: Ints
    questions: Ints
    passages: Ints
    originals: Ints | None = None  # equal for the copies of a question; None if there are none

    @property
    def distinct(self) -> Ints:
        return self.questions if self.originals is None else self.originals

    @classmethod
    def crossed(cls, values: Floats, passages: Ints) -> Self:
        """From a table of seeds by questions, with NaN where there is no score."""
        seeds, questions = np.nonzero(~np.isnan(values))
        return cls(values[seeds, questions], seeds, questions, passages[questions])

    def as_one_draw(self) -> "Sample":
        """Seeds with identical prompts are one draw, however often it was run."""
        questions, first, place = np.unique(self.questions, return_index=True, return_inverse=True)
        means = np.bincount(place, self.values) / np.bincount(place)
        seeds = np.zeros_like(questions)
        return Sample(means, seeds, questions, self.passages[first], self.distinct[first])


class TTest(NamedTuple):
    error: float  # the standard error
    degrees_of_freedom: float


@dataclass(frozen=True)
class Estimate:
    """The variance of `mean` is the sum of three parts, each named by what shrinks it."""

    mean: float
    seeds: int  # independent draws
    questions: int  # each counted once, however many seeds asked it
    answers: int
    by_seeds: float = math.nan
    by_questions: float = math.nan
    by_answers: float = math.nan
    tests: tuple[TTest, ...] = ()  # a claim must pass all; one passage alone gives none
    clusters: float = math.inf  # the effective number of passages
    looks: int = 1  # how many looks at a growing sample share the error rate
    bounds: tuple[float, float] = (-math.inf, math.inf)  # what the true value cannot leave
    # Where some answers are not known: the lowest and the highest estimate that they allow.
    extremes: "tuple[Estimate, Estimate] | None" = None
    is_partial: bool = False  # a part of what is measured has no answer in the sample
    lopsided: int = 0  # the number of distinct questions, if nearly all score one of the bounds

    @property
    def interval(self) -> tuple[float, float]:
        """mean ± t × standard error, by the strictest test, and inside the bounds."""
        if not self.tests:
            return math.nan, math.nan
        level = 1 - ALPHA / 2 / self.looks
        reach = max(float(scipy.special.stdtrit(df, level)) * error for error, df in self.tests)
        low, high = self.bounds
        if not low <= self.mean <= high:  # a user's metric that does not keep to 0..1
            return self.mean - reach, self.mean + reach
        ends = [self.mean - reach, self.mean + reach]
        if self.lopsided:
            shares = _wilson((self.mean - low) / (high - low), self.lopsided, level)
            ends += [low + share * (high - low) for share in shares]
        return max(min(ends), low), min(max(ends), high)

    def p_different(self) -> float:
        """Student's two-sided test of "the true mean is 0"."""
        sign = math.copysign(1, self.mean)
        return min(2 * max(case._tail(sign * case.mean) for case in self._cases), 1.0)

    def p_equivalent(self, margin: float) -> float:
        """The larger p-value of the two one-sided tests against ±margin (Schuirmann 1987)."""
        tails = (case._tail(margin - abs(case.mean)) for case in self._cases)
        return 1.0 if self.is_partial else min(max(tails), 1.0)

    def p_no_worse(self, margin: float) -> float:
        """The one-sided test of "the true mean is -margin or less"."""
        tails = (case._tail(margin + case.mean) for case in self._cases)
        return 1.0 if self.is_partial else min(max(tails), 1.0)

    @property
    def _cases(self) -> "tuple[Estimate, ...]":
        """A claim must hold in each."""
        return self, *(self.extremes or ())

    def _tail(self, distance: float) -> float:
        tails = (float(scipy.special.stdtr(df, -distance / error)) for error, df in self.tests)
        return self.looks * max(tails, default=1.0)


def estimate(sample: Sample, unit: float = 100.0, unseen: float = 0.0) -> Estimate | None:
    """The mean of the answers.

    `unit` is the worth of one right answer. `unseen` is variance from the choice of questions that
    the values cannot show.
    """
    answers = len(sample.values)
    if not answers:
        return None
    mean = float(sample.values.mean())
    errors = (sample.values - mean) / answers
    seeds, passages = _renumbered(sample.seeds), _renumbered(sample.passages)
    seed_count, passage_count = int(seeds.max()) + 1, int(passages.max()) + 1
    questions = int(np.count_nonzero(np.bincount(sample.questions)))
    if passage_count < 2:
        return Estimate(mean, seed_count, questions, answers)

    of_seeds = _clustered(errors, seeds)
    of_passages = _clustered(errors, passages) + unseen
    of_passages = max(of_passages, _least_variance(sample, unit), _of_large_passages(sample))
    of_both, both_df, recurrence = _of_both(errors, seeds, passages)
    # Chance can make V_both exceed either of the others, and no part of a variance is below 0.
    by_seeds, by_questions = max(of_seeds - of_both, 0.0), max(of_passages - of_both, 0.0)
    variance = by_seeds + by_questions + of_both

    # Satterthwaite (1946): a sum of variances V_j has V² / Σ (V_j² / df_j) degrees of freedom.
    clusters = _effective_number(passages)
    seed_df, passage_df = max(_effective_number(seeds) - 1, 1), max(clusters - 1, 1)
    spread = of_seeds**2 / seed_df + of_passages**2 / passage_df + of_both**2 / both_df
    tests = [TTest(math.sqrt(variance), max(variance**2 / spread, min(seed_df, passage_df)))]
    # A few seeds or passages often agree by chance, and Satterthwaite's formula then trusts them
    # too much. So a claim must also pass a plain t test over each.
    tests.append(TTest(math.sqrt(of_passages), passage_df))
    if of_seeds > 0:
        tests.append(TTest(math.sqrt(of_seeds), seed_df))

    # The questions' part shows only in answers of different seeds to the same passage.
    if recurrence >= _ENOUGH_RECURRENCE:
        by_questions = min(by_questions / recurrence, by_questions + of_both)
    parts = by_seeds, by_questions, max(variance - by_seeds - by_questions, 0.0)
    return Estimate(mean, seed_count, questions, answers, *parts, tuple(tests), clusters)


def counting_repeats(found: Estimate, sample: Sample) -> Estimate:
    """`found` is the estimate of `sample.as_one_draw()`, whose seeds all sampled one prompt.

    Such samples are independent, so a seed has no effect of its own, and the spread of the
    questions' means holds all of the noise. The interval therefore stands. This only says how much
    of its variance more repeats would remove.
    """
    questions = _renumbered(sample.questions)
    counts = np.bincount(questions)
    means = np.bincount(questions, sample.values) / counts
    found = replace(found, seeds=len(np.unique(sample.seeds)), answers=len(questions))
    if not found.tests or len(questions) == len(counts):
        return found
    within = ((sample.values - means[questions]) ** 2).sum() / (len(questions) - len(counts))
    by_answers = min(float(within * (1 / counts).mean() / len(counts)), found.by_questions)
    return replace(found, by_questions=found.by_questions - by_answers, by_answers=by_answers)


def allowing_for_skew(score: Estimate, sample: Sample) -> Estimate:
    """Where nearly all answers are wrong, or right, the score's interval also holds Wilson's.

    A sample with too few of the rare answers has too small a spread as well.
    """
    median, differing, questions = _around_median(sample)
    is_share = math.isfinite(score.bounds[1] - score.bounds[0])
    is_lopsided = is_share and median in score.bounds and differing < _FEW_QUESTIONS
    return replace(score, lopsided=questions) if is_lopsided else score


def _wilson(share: float, count: int, level: float) -> tuple[float, float]:
    added = float(scipy.special.ndtri(level)) ** 2 / count
    centre, reach = share + added / 2, math.sqrt(added * share * (1 - share) + added**2 / 4)
    return (centre - reach) / (1 + added), (centre + reach) / (1 + added)


def _around_median(sample: Sample) -> tuple[float, int, int]:
    """The median, the number of distinct questions that differ from it, and that of all."""
    median = float(np.median(sample.values))
    differing = np.bincount(sample.distinct, np.abs(sample.values - median) > 1e-9)
    questions = np.bincount(sample.distinct)
    return median, int(np.count_nonzero(differing)), int(np.count_nonzero(questions))


def _renumbered(numbers: Ints) -> Ints:
    """The same groups, numbered without gaps."""
    return np.asarray(np.cumsum(np.bincount(numbers) > 0)[numbers] - 1)


def _clustered(errors: Floats, groups: Ints) -> float:
    sums, shares = np.bincount(groups, errors), np.bincount(groups) / len(groups)
    kept = 1 - 2 * shares + (shares**2).sum()
    return float((sums**2 / kept).sum()) if len(sums) > 1 else 0.0


def _effective_number(groups: Ints) -> float:
    squares = np.bincount(groups).astype(float) ** 2
    return float(squares.sum() ** 2 / (squares**2).sum())


def _of_large_passages(sample: Sample) -> float:
    """A few large passages often agree by chance. The small ones still show how passages differ.

    That variance comes from a one-way analysis of the questions' unweighted means, and the mean
    has Σw² of it. This floor fades out as Σw² falls from 2/G to the 1/G of equal sizes.
    """
    distinct = _renumbered(sample.distinct)
    means = np.bincount(distinct, sample.values) / np.bincount(distinct)
    passages = np.zeros(len(means), np.int64)
    passages[distinct] = _renumbered(sample.passages)
    sizes = np.maximum(np.bincount(passages), 1)
    centres = np.bincount(passages, means) / sizes
    if len(centres) < 2:
        return 0.0
    within = ((means - centres[passages]) ** 2).sum() / max(len(means) - len(centres), 1)
    between = centres.var(ddof=1) - within * (1 / sizes).mean()
    weight = ((np.bincount(sample.passages) / len(sample.passages)) ** 2).sum()
    return float(max(between, 0.0) * weight * min(weight * len(centres) - 1, 1.0))


def _of_both(errors: Floats, seeds: Ints, passages: Ints) -> tuple[float, float, float]:
    """V_both, its degrees of freedom, and how much of the questions' part it leaves out."""
    seed_count, passage_count = int(seeds.max()) + 1, int(passages.max()) + 1
    if seed_count == 1:
        return 0.0, 1, 1.0
    pairs = np.unique(seeds * passage_count + passages, return_inverse=True)[1]
    sums = np.bincount(pairs, errors)
    if len(sums) < seed_count * passage_count:
        recurrence = 1 - (np.bincount(pairs) ** 2).sum() / (np.bincount(passages) ** 2).sum()
        return _clustered(errors, pairs), len(sums) - 1, float(recurrence)
    # Where every seed has every passage, the residual of a two-way analysis of variance is the
    # same term without its bias in small samples.
    table = sums.reshape(seed_count, passage_count)
    residuals = table - table.mean(axis=0) - table.mean(axis=1, keepdims=True) + table.mean()
    df = (seed_count - 1) * (passage_count - 1)
    return float((residuals**2).sum() * table.size / df), df, 1.0


def _least_variance(sample: Sample, unit: float) -> float:
    """Where nearly all scores are equal, their spread proves little, so there is a floor.

    If all n are equal, the interval of Wilson (1927) reaches z² / (n + z²), which a standard error
    of z / (n + z²) gives. The floor fades out as more questions differ from the rest.
    """
    _, differing, questions = _around_median(sample)
    z = float(scipy.special.ndtri(1 - ALPHA / 2))
    wilson = (unit * z / (questions + z**2)) ** 2
    return max(float(wilson * (1 - differing / _FEW_QUESTIONS)), 1e-18)
