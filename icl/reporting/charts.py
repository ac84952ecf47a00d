"""What a figure shows, apart from how it is drawn."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from icl.tasks.measure import Measure


class Look(NamedTuple):
    colour: str
    marker: str
    line: str


class Point(NamedTuple):
    mean: float
    low: float
    high: float
    is_short: bool = False  # k_shown is below k
    is_idle: bool = False  # the perturbation changed nothing
    verdict: str = ""


class Series(NamedTuple):
    """A row of a bar chart or forest plot, where x is 0, or a curve."""

    name: str
    look: Look
    points: Mapping[tuple[Measure, float], Point]  # by measure and x
    is_minor: bool = False


class Chart(NamedTuple):
    title: str
    measures: Sequence[Measure]
    series: Sequence[Series]
    no_demos: Mapping[Measure, float]  # where the no-demonstration line goes, by measure
    baseline: str = ""  # what the values are differences from, if they are
    margins: Mapping[Measure, float] = {}
    x_label: str = ""  # empty for a chart of rows
    x_ticks: Mapping[float, str] = {}
    joined: bool = True
