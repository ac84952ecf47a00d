"""Each headline taken apart by seed, so that one ruinous draw of demonstrations shows."""

from typing import NamedTuple

import numpy as np

from icl.analysis.analysis import Analysis
from icl.analysis.answers import seeds_of
from icl.analysis.cells import repeated_seeds
from icl.analysis.comparisons import Comparison
from icl.analysis.pairing import averaged
from icl.storage.records import Record
from icl.tasks.measure import Measure


class SeedEffect(NamedTuple):
    difference: float
    questions: int
    record: Record  # at the headline's largest k


class SeedEffects(NamedTuple):
    comparison: Comparison
    effects: list[SeedEffect]  # lowest first

    @property
    def mean_without_lowest(self) -> float:
        differences, questions, _ = zip(*self.effects[1:], strict=True)
        return float(np.average(differences, weights=questions))


def find_seed_effects(analysis: Analysis, measure: Measure | None = None) -> list[SeedEffects]:
    """For the main headlines. Without a measure, each panel has its leading one."""
    return [
        SeedEffects(comparison, _effects(comparison))
        for comparison in analysis.within_panels
        if comparison.is_main and comparison.headline.verdict
        if comparison.measure == (measure or analysis.leading_measure(comparison.panel))
    ]


def _effects(comparison: Comparison) -> list[SeedEffect]:
    measure, pairs = comparison.measure, comparison.headline.pairs
    by_pair = [{d.seed_number: d for d, _ in p.records(measure).values()} for p in pairs]
    records = {n: record for n, record in by_pair[-1].items() if all(n in own for own in by_pair)}
    repeats = repeated_seeds(comparison.headline.cells)
    numbers = [n for n, record in records.items() if record.about.seed not in repeats]
    mean = averaged([pair.differences(measure) for pair in pairs], numbers).measured
    seeds = seeds_of(mean.keys)
    sums, counts = np.bincount(seeds, mean.values), np.bincount(seeds)
    effects = [
        SeedEffect(float(sums[seed] / counts[seed]), int(counts[seed]), records[seed])
        for seed in np.flatnonzero(counts).tolist()
    ]
    return sorted(effects, key=lambda effect: (effect.difference, effect.record.about.seed))
