"""How baselines and numbers are written, in sentences, tables and figures alike."""

import math
from collections.abc import Iterable, Sequence

from icl.analysis.cells import CellResult
from icl.analysis.comparisons import Comparison, Kind
from icl.analysis.differences import Difference
from icl.stats.verdicts import Verdict
from icl.tasks.measure import Measure, Unit
from icl.types import GOLD, NO_DEMOS

BASELINES = {GOLD: "gold", NO_DEMOS: "no demonstrations"}
SIDES = {Verdict.HELPS: "higher", Verdict.HURTS: "lower"}  # one model does not help another


def number(value: float, measure: Measure | None = None, sign: str = "") -> str:
    value = round(value, 9) + 0.0  # a tiny loss keeps its minus sign; floating-point noise does not
    text = f"{value:{sign}.{2 if measure and measure.unit is not Unit.POINTS else 1}f}"
    return "" if math.isnan(value) else text.replace("-", "−")


def with_interval(mean: float, interval: Sequence[float], measure: Measure, sign: str = "") -> str:
    low, high = (number(end, measure, sign) for end in interval)
    return number(mean, measure, sign) + (f" [{low}, {high}]" if low else "")


def difference(gap: Difference, measure: Measure) -> str:
    found = gap.estimate
    return with_interval(found.mean, found.interval, measure, "+") if found else ""


def verdict_of(comparison: Comparison, part: Difference | None = None) -> str:
    """The word for its headline's verdict, or for a part's. It is empty where there is none."""
    if (verdict := (part or comparison.headline).verdict) is None:
        return ""
    return SIDES.get(verdict, str(verdict)) if comparison.kind is Kind.VARIANTS else str(verdict)


def amount(value: float, measure: Measure) -> str:
    """Such as "2 points"."""
    return f"{value:g} {measure.unit.removesuffix('s') if value == 1 else measure.unit}"


def span(texts: Sequence[str]) -> str:
    """From the first to the last, or just one if they are equal."""
    return texts[0] if texts[0] == texts[-1] else f"{texts[0]} to {texts[-1]}"


def count(how_many: int, noun: str) -> str:
    return f"{how_many:,} {noun}{'' if how_many == 1 else 's'}"


def at_k(k: int | None) -> str:
    """None is for variants that share no k."""
    return "at each one's largest k" if k is None else f"at k={k}"


def percent(share: float) -> str:
    """Of a share per 100. One that is not 0 never reads as 0."""
    return f"{share:.1g}%" if share < 0.1 else f"{round(share, 1):g}%"


def roughly(value: float) -> str:
    """To two significant digits."""
    return f"{float(f'{value:.2g}'):,.0f}"


def listing(items: Iterable[str]) -> str:
    *most, last = items
    return f"{', '.join(most)} and {last}" if most else last


def bill_of(cells: Sequence[CellResult]) -> tuple[str, str]:
    """Their tokens and their money. Either is empty where it is not known."""
    tokens, money = sum(c.bill.tokens for c in cells), sum(c.bill.money for c in cells)
    return f"{tokens:,}" if tokens else "", "" if math.isnan(money) else f"{money:,.4f}"
