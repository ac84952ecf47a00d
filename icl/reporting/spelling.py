"""How measures, baselines and numbers are written, in sentences, tables and figures alike."""

import math
from collections.abc import Sequence

from icl.analysis.cells import LOGPROB
from icl.analysis.contrasts import Contrast
from icl.types import GOLD, NO_DEMOS

MEASURES = {"em": "EM", "f1": "F1", LOGPROB: "log-probability"}
BASELINES = {GOLD: "gold", NO_DEMOS: "no demonstrations"}


def measure_name(measure: str) -> str:
    return MEASURES.get(measure, measure)


def number(value: float, measure: str = "em", sign: str = "") -> str:
    value = round(value, 9) + 0.0  # a tiny loss keeps its minus sign; floating-point noise does not
    text = f"{value:{sign}.{2 if measure == LOGPROB else 1}f}"
    return "" if math.isnan(value) else text.replace("-", "−")


def with_interval(mean: float, interval: Sequence[float], measure: str, sign: str = "") -> str:
    low, high = (number(end, measure, sign) for end in interval)
    return number(mean, measure, sign) + (f" [{low}, {high}]" if low else "")


def difference(contrast: Contrast, measure: str) -> str:
    found = contrast.estimate
    return with_interval(found.mean, found.interval, measure, "+") if found else ""
