"""How often the 95% interval of macro-F1, and of a paired difference in it, holds the truth."""

import argparse
from dataclasses import dataclass

import numpy as np

from icl.stats.estimate import Floats, Ints, Sample, estimate
from icl.tasks.macro_f1 import macro_f1_values, rare_class_variance


@dataclass(frozen=True)
class World:
    """Two classifiers, each right on a class so often, and else wrong in proportion to shares."""

    shares: tuple[float, ...]
    recalls: tuple[float, ...]
    other_recalls: tuple[float, ...]
    questions: int


WORLDS = {
    "two even classes": World((0.5, 0.5), (0.8, 0.7), (0.9, 0.5), 100),
    "nearly always one label": World((0.5, 0.5), (0.99, 0.03), (0.8, 0.7), 100),
    "a class of 10%": World((0.6, 0.3, 0.1), (0.8, 0.7, 0.4), (0.8, 0.6, 0.2), 100),
    "a class of 2%": World((0.6, 0.38, 0.02), (0.8, 0.7, 0.4), (0.8, 0.6, 0.2), 300),
    "a class of 2%, seldom found": World((0.6, 0.38, 0.02), (0.9, 0.9, 0.1), (0.9, 0.9, 0.3), 300),
    "a class of 2%, mostly found": World(
        (0.6, 0.38, 0.02), (0.99, 0.99, 0.9), (0.9, 0.9, 0.7), 300
    ),
    "the classes of TREC": World(
        (0.018, 0.188, 0.276, 0.13, 0.162, 0.226), (0.3, 0.5, 0.7, 0.6, 0.6, 0.4), (0.1,) * 6, 500
    ),
}


def confusion(shares: Floats, recalls: Floats) -> Floats:
    """P(prediction | gold), with the right label in its own column."""
    wrong = shares * (1 - np.eye(len(shares)))
    mistakes = (1 - recalls)[:, None] * wrong / wrong.sum(axis=1, keepdims=True)
    return np.asarray(np.diag(recalls) + mistakes)


def true_macro_f1(shares: Floats, table: Floats) -> float:
    joint = shares[:, None] * table
    return float(np.mean(200 * np.diag(joint) / (joint.sum(axis=0) + joint.sum(axis=1))))


def values_of(golds: Ints, table: Floats, luck: Floats) -> Floats:
    predictions = (luck[:, None] > table.cumsum(axis=1)[golds]).sum(axis=1)
    pairs = zip(map(str, golds.tolist()), map(str, predictions.tolist()), strict=True)
    return np.asarray(100 * np.array(macro_f1_values(list(pairs))))


def covers(values: Floats, truth: float, golds: Ints) -> bool:
    unseen = 100**2 * rare_class_variance(list(map(str, golds.tolist())))
    found = estimate(Sample.crossed(values[None], np.arange(len(values))), unseen=unseen)
    return found is not None and found.interval[0] <= truth <= found.interval[1]


def coverage(world: World, runs: int) -> tuple[float, float]:
    """Of the first classifier's macro-F1, and of its difference from the second's."""
    rng, shares = np.random.default_rng(0), np.array(world.shares)
    one, other = (confusion(shares, np.array(r)) for r in (world.recalls, world.other_recalls))
    truth = true_macro_f1(shares, one)
    difference = truth - true_macro_f1(shares, other)
    covered = []
    for _ in range(runs):
        golds = rng.choice(len(shares), world.questions, p=shares)
        luck, own_luck, coin = rng.random((3, world.questions))
        first = values_of(golds, one, luck)
        second = values_of(golds, other, np.where(coin < 0.5, luck, own_luck))  # partly alike
        covered.append((covers(first, truth, golds), covers(first - second, difference, golds)))
    level, paired = np.mean(covered, axis=0)
    return float(level), float(paired)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=2000)
    count = parser.parse_args().runs
    for name, each in WORLDS.items():
        print(
            "{}, {} questions: {:.1%}, paired {:.1%}".format(
                name, each.questions, *coverage(each, count)
            )
        )
