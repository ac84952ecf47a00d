"""How well a rater's verdicts match a set of labels."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from icl.stats.estimate import Estimate, Sample, allowing_for_skew, estimate


class Match(NamedTuple):
    agreement: Estimate  # in points
    kappa: float  # Cohen (1960); not a number where both always give the same one verdict


def against_labels(said: Sequence[bool], labels: Sequence[bool], questions: Sequence[str]) -> Match:
    """The answers to one question are one cluster."""
    ours, theirs = np.array(said), np.array(labels)
    same, lines = ours == theirs, np.arange(len(ours))
    by_chance = float(ours.mean() * theirs.mean() + (~ours).mean() * (~theirs).mean())
    clusters = np.unique(np.array(questions, dtype=object), return_inverse=True)[1]
    sample = Sample(100.0 * same, np.zeros_like(lines), lines, clusters, lines)
    found = estimate(sample)
    assert found
    kappa = (float(same.mean()) - by_chance) / (1 - by_chance) if by_chance < 1 else math.nan
    return Match(allowing_for_skew(replace(found, bounds=(0.0, 100.0)), sample), kappa)
