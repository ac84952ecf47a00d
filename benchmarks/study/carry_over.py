"""What wrong answers cost in each kind of task, beside what gold demonstrations gain."""

import math
from collections.abc import Sequence
from statistics import fmean
from typing import NamedTuple

from benchmarks.study.claims import CLAIMS
from benchmarks.study.tables import Effect, Tables

CLASSIFICATION = ("sst2", "trec", "poem_sentiment")
METHODS = ("direct", "channel")
# Min et al. (2022): random labels less gold ones, over their twelve models.
MIN_ET_AL = {"Classification": -2.6, "Multiple choice": -1.7}


class Pair(NamedTuple):
    gain: Effect  # gold less no demonstrations
    cost: Effect  # wrong answers less gold


def with_labels(tables: Tables, model: str, dataset: str, method: str) -> Pair:
    measure = "macro_f1" if dataset in CLASSIFICATION else "accuracy"
    panel = {"model": model, "dataset": dataset, "task.method": method}
    return Pair(
        tables.effect("labels", "gold", "no_demos", measure, **panel),
        tables.effect("labels", "random_label", "gold", measure, **panel),
    )


def with_answers(tables: Tables, model: str, dataset: str) -> Pair:
    gain, cost = (part for part in CLAIMS[1] + CLAIMS[2] if part.dataset == dataset)
    return Pair(gain.effect(tables, model), cost.effect(tables, model))


def with_classes(tables: Tables, model: str, method: str) -> Pair:
    pairs = [with_labels(tables, model, dataset, method) for dataset in CLASSIFICATION]
    return Pair(*map(mean_of_independent, zip(*pairs, strict=True)))


def mean_of_independent(effects: Sequence[Effect]) -> Effect:
    """Datasets share no question and no demonstration, so their errors add in squares."""
    return _mean(effects, math.hypot(*map(_reach, effects)) / len(effects))


def mean_of_dependent(effects: Sequence[Effect]) -> Effect:
    """Models and methods share their prompts. The mean of their errors bounds the mean's."""
    return _mean(effects, fmean(map(_reach, effects)))


def _reach(effect: Effect) -> float:
    return max(effect.high - effect.difference, effect.difference - effect.low)


def _mean(effects: Sequence[Effect], reach: float) -> Effect:
    mean = fmean(effect.difference for effect in effects)
    return Effect(mean, mean - reach, mean + reach)
