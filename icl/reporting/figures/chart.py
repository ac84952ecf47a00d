"""What a figure shows, apart from how it is drawn."""

from collections.abc import Mapping, Sequence
from itertools import chain, cycle
from typing import NamedTuple

from icl.analysis.cells import Study, group_by
from icl.analysis.labels import PAPER_ORDER, perturbation_order
from icl.reporting.text.quantities import BASELINES
from icl.tasks.measure import Measure
from icl.types import NO_DEMOS

ZERO_SHOT = BASELINES[NO_DEMOS]

# Okabe and Ito's colours for the paper's perturbations, and Paul Tol's for the rest.
PAPER_COLOURS = ("#555555", "#E69F00", "#0072B2", "#D55E00", "#CC79A7", "#009E73", "#56B4E9")
COLOURS = dict(zip(PAPER_ORDER, PAPER_COLOURS, strict=True)) | {
    "delete_answer": "#332288",
    "delete_sentence": "#44AA99",
    "no_context": "#882255",
    "shuffle_sentences": "#117733",
    "shuffle_words": "#AA4499",
    "swap_context": "#CC6677",
    "random_english": "#999933",
    "random_answer": "#4477AA",
    "same_type": "#228833",
    "random_question": "#AA3377",
    "answers_only": "#225555",
    "questions_only": "#663333",
    "mix": "#222255",
    "chain": "#666633",
    "random_label": "#EE6677",
    "flip_label": "#994455",
    "abstract_label": "#6699CC",
    "no_rationale": "#997700",
    "swap_rationale": "#004488",
    "shuffle_rationale": "#66CCEE",
    "wrong_numbers": "#BB5566",
}
USERS_COLOURS = ("#EE3377", "#33BBEE", "#009988", "#CC3311", "#EE7733")
MARKERS, LINES = "osD^vP<>*", ("-", ":", "-.")


class Style(NamedTuple):
    colour: str
    marker: str
    line: str


Styles = Mapping[str, Style]


class Point(NamedTuple):
    mean: float
    low: float
    high: float
    is_short: bool = False  # k_shown is below k
    is_idle: bool = False  # the perturbation changed nothing
    verdict: str = ""
    no_demos: float | None = None  # among differences from gold, where no demonstrations would lie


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

    @property
    def points(self) -> list[Point]:
        return [point for series in self.series for point in series.points.values()]

    @property
    def marks_no_demos(self) -> bool:
        return any(point.no_demos is not None for point in self.points)


def choose_styles(study: Study) -> Styles:
    """A perturbation has the same colour in every study. Its variants differ in marker and line."""
    labels = {name: [name] for name in COLOURS}
    cells = sorted(study.cells, key=lambda cell: perturbation_order(cell.perturbation))
    for name, own in group_by(cells, lambda cell: cell.perturbation).items():
        labels[name] = list(dict.fromkeys(cell.label.perturbation for cell in own))
    styles = {}
    colours = chain(COLOURS.values(), cycle(USERS_COLOURS))
    for index, (name, colour) in enumerate(zip(labels, colours, strict=False)):
        for variant, label in enumerate(labels[name]):
            marker = MARKERS[(index + variant) % len(MARKERS)]
            styles[label] = Style(colour, marker, LINES[variant % len(LINES)])
        styles.setdefault(name, styles[labels[name][0]])
    return styles
