"""OLD"""

from typing import NamedTuple

from icl.analysis.comparisons import Variants
from icl.analysis.design import can_be_paired as asked_the_same
from icl.analysis.differences import Difference as Contrast
from icl.tasks.measure import Measure

__all__ = ["Between", "asked_the_same"]


class Between(NamedTuple):
    """One variant minus another, for one perturbation and measure."""

    variants: Variants
    variant: str
    reference: str
    perturbation: str
    baseline: str | None  # None compares scores; else the effects against this baseline
    measure: Measure
    headline: Contrast
    parts: list[Contrast]  # one for each k that both have
