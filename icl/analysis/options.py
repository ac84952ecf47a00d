"""What a user may choose about a report."""

import math
import shlex
from dataclasses import dataclass

from icl.errors import UserError, require
from icl.tasks.measure import Measure, Unit


@dataclass(frozen=True, kw_only=True)
class ReportOptions:
    measure: str | None = None  # the one that leads
    margin: float = 2.0  # points; a difference shown to be smaller is called equivalent
    logprob_margin: float = 0.1  # the same for log-probability, in nats
    one_sided: bool = False  # only a loss matters, so no_worse takes the place of equivalent
    details: bool = False  # the terminal also shows each cell, measure and note
    figures: bool = True
    reference: str | None = None  # such as "prompt=prod"; by default the variant typed first

    def __post_init__(self) -> None:
        for name in ("margin", "logprob_margin"):
            value = getattr(self, name)
            require(0 < value < math.inf, f"The report's {name} must be above 0, not {value}.")
        if self.reference is not None:
            parse_selector(str(self.reference))

    def margin_of(self, measure: Measure) -> float:
        return float(getattr(self, margin_key(measure)))


def margin_key(measure: Measure) -> str:
    return "logprob_margin" if measure.unit is Unit.NATS else "margin"


def parse_selector(selector: str) -> dict[str, str]:
    try:
        return dict(word.split("=", 1) for word in shlex.split(selector))
    except ValueError as error:
        raise UserError(
            f"Pick a cell by its settings, such as 'perturbation=gold k=4', not '{selector}'."
        ) from error
