"""What a figure shows, apart from how it is drawn."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from icl.tasks.measure import Measure


class Style(NamedTuple):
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
    style: Style
    points: Mapping[float, Point]  # by x
    is_minor: bool = False


class Chart(NamedTuple):
    title: str  # for the caption; a figure has none of its own
    measure: Measure
    series: Sequence[Series]
    levels: Mapping[str, float]  # lines to compare with, such as no demonstrations, by their name
    baseline: str = ""  # what the values are differences from, if they are
    margin: float = 0.0
    x_label: str = ""  # empty for a chart of rows
    x_ticks: Mapping[float, str] = {}
    joined: bool = True
