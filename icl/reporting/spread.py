"""How much a cell's score depends on the draw, or the order, of its demonstrations."""

import math
from typing import NamedTuple

from icl.analysis.cells import CellResult
from icl.tasks.measure import Measure


class Spread(NamedTuple):
    std: float  # of the seeds' scores as they were measured
    draw_std: float  # of their true scores: less what chance in the questions adds
    best: float
    best_seed: int
    worst: float
    worst_seed: int


def spread_of(cell: CellResult, measure: Measure) -> Spread | None:
    """None unless the seeds differ in their prompts."""
    scores = {seed: each.totals.further.get(measure.name) for seed, each in cell.counted.items()}
    known = {seed: score for seed, score in scores.items() if score is not None}
    found = cell.scores.get(measure)
    if not (cell.is_drawn and found and found.tests and len(known) > 1):
        return None
    best, worst, std = (
        max(known, key=known.__getitem__),
        min(known, key=known.__getitem__),
        cell.spread(measure),
    )
    own = min(math.sqrt(max(found.by_seeds * found.seeds, 0)), std)
    return Spread(std, own, known[best], best, known[worst], worst)
