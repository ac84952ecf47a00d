"""Seeds that give nearly every question one label. A mean over seeds hides those that disagree."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from statistics import fmean

import scipy  # it loads `special`, which is slow, on first use

from icl.analysis.answers import LoadedRecord
from icl.analysis.cells import CellResult
from icl.reporting.text.captions import gold_labels, has_labels
from icl.reporting.text.quantities import count

NEARLY_ALL = 0.9
BY_CHANCE = 0.01  # how often a cell that is always right may seem to have collapsed


def collapsed_seeds(cell: CellResult) -> Counter[str]:
    """How many seeds collapsed onto each label.

    It is no fault where nearly all right answers are that label too, nor where a few small blocks
    are as lopsided as some must be by chance.
    """
    golds, seeds = gold_labels(cell), [record.predicted for record in distinct_seeds(cell)]
    if not (has_labels(cell) and golds and seeds):
        return Counter()
    shares = {label: times / golds.total() for label, times in golds.items()}
    tops = ((*own.most_common(1)[0], own.total()) for own in seeds)
    found = Counter(
        label for label, times, n in tops if times / n >= NEARLY_ALL > shares.get(label, 0)
    )
    others = [share for share in shares.values() if share < NEARLY_ALL]
    chance = fmean(
        sum(_at_least(math.ceil(NEARLY_ALL * own.total()), own.total(), share) for share in others)
        for own in seeds
    )
    return found if _at_least(found.total(), len(seeds), chance) < BY_CHANCE else Counter()


def distinct_seeds(cell: CellResult) -> list[LoadedRecord]:
    """Those that can differ. Without demonstrations, every seed repeats the first."""
    own = [record for record in cell.counted.values() if record.predicted]
    return own if cell.k or cell.is_sampled or cell.questions_per_seed else own[:1]


def collapse_sentence(cells: Sequence[CellResult], is_panel_named: bool) -> Iterator[str]:
    """At most one. It names gold if it can, or else the cell with the most such seeds."""
    found = {cell: own for cell in cells if (own := collapsed_seeds(cell))}
    if not found:
        return
    cell = max(found, key=lambda c: (c.is_gold, c.k > 0, found[c].total() / len(distinct_seeds(c))))
    own, seeds = found[cell], len(distinct_seeds(cell))
    name = f"{cell.label.perturbation} at k={cell.k}" if cell.k else "no demonstrations"
    name += f" ({cell.label.panel})" if is_panel_named else ""
    labels = {f"“{label}”" if label else "none": times for label, times in own.most_common()}
    which = ", ".join(f"{x} at {times}" if len(own) > 1 else x for x, times in labels.items())
    who = f"{own.total():,} of {seeds:,} seeds give" if seeds > 1 else "the model gives"
    more = f" It happens in {count(len(found) - 1, 'other cell')} too." if len(found) > 1 else ""
    yield f"With {name}, {who} nearly every question the same label ({which}).{more}"


def _at_least(times: int, trials: int, chance: float) -> float:
    return float(scipy.special.bdtrc(times - 1, trials, min(chance, 1)))
