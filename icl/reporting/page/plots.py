"""Where the marks of the page's small plots go, in percent of their width."""

import math
from collections.abc import Iterable, Sequence
from statistics import fmean
from typing import NamedTuple, Self

from icl.analysis.cells import group_by

BINS = 41
PADDING = 5  # percent at each end, for the marks and labels there


class Axis(NamedTuple):
    low: float
    high: float

    @classmethod
    def around(cls, values: Iterable[float], margin: float) -> Self:
        known = [-margin, margin, *filter(math.isfinite, values)]
        return cls(min(known), max(known))

    def place(self, value: float) -> str:
        share = (value - self.low) / (self.high - self.low)
        return f"{PADDING + share * (100 - 2 * PADDING):.1f}%"

    def width(self, length: float) -> str:
        return f"{length / (self.high - self.low) * (100 - 2 * PADDING):.1f}%"

    @property
    def ticks(self) -> dict[float, str]:
        """At most seven round numbers, 0 among them."""
        least = (self.high - self.low) / 6
        power = 10 ** math.floor(math.log10(least))
        step = next(power * factor for factor in (1, 2, 5, 10) if power * factor >= least)
        values = (n * step for n in range(math.ceil(self.low / step), int(self.high // step) + 1))
        return {value: f"{value:+g}".replace("-", "−") if value else "0" for value in values}

    def bars(self, values: Sequence[float]) -> dict[float, float]:
        """A histogram's heights, from 0 to 1. By square roots, so that a lone value still shows."""
        size = (self.high - self.low) / (BINS - 1)
        bins = group_by(values, lambda value: round((value - self.low) / size)).values()
        return {fmean(own): math.sqrt(len(own) / max(map(len, bins))) for own in bins}
