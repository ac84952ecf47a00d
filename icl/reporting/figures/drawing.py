"""Two kinds of chart, at the width of a paper's column. The only code that imports matplotlib."""

import gc
import math
import textwrap
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from icl.reporting.figures.chart import ZERO_SHOT, Chart, Point, Series
from icl.reporting.text.paper_names import FEWER_SHOWN, paper_name
from icl.reporting.text.quantities import BASELINES
from icl.tasks.measure import Unit

STYLE: dict[Any, Any] = {
    "font.size": 8,
    # STIX comes with matplotlib, matches a paper's Times, and is quick to embed. DejaVu has more
    # scripts. An SVG only names its fonts, so it lists those of STIX's width that readers have.
    "font.family": ["serif", "DejaVu Sans"],
    "font.serif": ["STIXGeneral", "Times New Roman", "Times"],
    "text.parse_math": False,  # a $ in a name is text
    "pdf.fonttype": 42,  # publishers refuse Type 3 fonts
    "svg.fonttype": "none",  # text stays editable
    "svg.hashsalt": "icl",  # the same study gives the same file
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.axisbelow": True,
    "axes.linewidth": 0.6,
    "grid.color": "#e8e8e8",
    "legend.columnspacing": 1.8,
    "legend.handletextpad": 0.5,
    "legend.borderaxespad": 0.1,
}
FORMATS: dict[str, dict[str, Any]] = {
    ".png": {"dpi": 250, "pil_kwargs": {"compress_level": 4}},
    ".pdf": {"metadata": {"CreationDate": None}},
    ".svg": {"metadata": {"Date": None}},
}
# A viewer without Times falls back to a larger font, whose labels would be cut off at the edges.
SHRINK_WIDE_FONTS = b"text{font-size-adjust:0.45!important}</style>"
# Inches. Margins are worked out here, as matplotlib's own layout would draw each figure twice.
WIDTH, LINE, LETTER = 3.25, 0.165, 0.062
LONGEST_NAME = 20  # letters in a line
TICK: dict[str, Any] = {"color": "black", "linestyle": "", "markersize": 6, "zorder": 4}
DASHES = {ZERO_SHOT: "--", "majority": "-.", "chance": ":"}


@contextmanager
def drawing() -> Iterator[None]:
    """Drawing sets off many garbage collections, which need not search what was there before."""
    gc.freeze()
    try:
        with matplotlib.rc_context(STYLE), warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Glyph .* missing")
            yield
    finally:
        gc.unfreeze()


def save(chart: Chart, paths: Iterable[Path]) -> None:
    """Each path's suffix is its format. Call it inside `drawing()`."""
    figure = _curves(chart) if chart.x_label else _rows(chart)
    for path in paths:
        figure.savefig(path, **FORMATS[path.suffix])
        if path.suffix == ".svg":
            path.write_bytes(path.read_bytes().replace(b"</style>", SHRINK_WIDE_FONTS, 1))


def _rows(chart: Chart) -> Figure:
    texts = (each.name if each.is_minor else paper_name(each.name) for each in chart.series)
    names = [textwrap.wrap(text, LONGEST_NAME) or [""] for text in texts]
    left = 0.14 + LETTER * max(len(line) for name in names for line in name)
    row_height = max(0.16 if chart.baseline else 0.21, 0.14 * max(map(len, names)))
    right = 0.76 if chart.baseline else 0.15
    figure, plot = _frame(_key(chart), left, right, 0.4, max(len(names), 2) * row_height)
    edge = plot.get_yaxis_transform()
    for row, (name, series) in enumerate(zip(names, chart.series, strict=True)):
        font: dict[str, Any] = {"size": 7, "color": "#595959"} if series.is_minor else {}
        plot.text(-0.03, row, "\n".join(name), ha="right", va="center", transform=edge, **font)
        point, colour = series.points[0], series.style.colour
        if not chart.baseline and chart.measure.unit is Unit.POINTS:
            plot.barh(row, point.mean, height=0.7, color=colour, alpha=0.45)
        plot.plot([point.low, point.high], [row, row], color=colour, linewidth=1.2)
        _mark(plot, point.mean, row, point, series)
        if point.no_demos is not None:
            plot.plot(point.no_demos, row, marker="|", **TICK)
        if point.verdict:
            plot.text(1.03, row, point.verdict, va="center", transform=edge, **font)
    plot.set(yticks=[], ylim=(len(names) - 0.4, -0.6), xlabel=_axis(chart))
    plot.locator_params(axis="x", nbins=4)
    plot.grid(axis="x")
    if chart.baseline:
        plot.axvspan(-chart.margin, chart.margin, color="#eeeeee", zorder=0)
        plot.axvline(0, color="black", linewidth=0.7, zorder=1)
    for label, level in chart.levels.items():
        plot.axvline(level, **_level(label))
    plot.autoscale(axis="x")  # a level at the very edge would hide behind the axis
    return figure


def _curves(chart: Chart) -> Figure:
    legend = [
        Line2D([], [], color=colour, marker=marker, ls=style, ms=3.5, label=label)
        for name, (colour, marker, line), *_ in chart.series
        for label in [textwrap.fill(paper_name(name), 2 * LONGEST_NAME)]
        for style in [line if chart.joined else ""]
    ]
    ticks = {x: textwrap.wrap(name, LONGEST_NAME) or [""] for x, name in chart.x_ticks.items()}
    longest = LETTER * max(len(line) for name in ticks.values() for line in name)
    is_slanted = longest * len(ticks) > WIDTH - 0.9
    slanted_width = longest if is_slanted else 0
    below = 0.28 + 0.13 * max(map(len, ticks.values())) + slanted_width * 0.55
    left = max(0.52, slanted_width * 0.75)
    figure, plot = _frame(legend + _key(chart), left, 0.1, below, 1.7)
    step = (max(ticks) - min(ticks)) / max(len(ticks) - 1, 3 if chart.joined else 1)
    spread = step * (0.25 if chart.joined else 0.6) / len(chart.series)
    for index, series in enumerate(chart.series):
        shift = (index - (len(chart.series) - 1) / 2) * spread  # so that intervals do not overlap
        points = {x + shift: series.points[x] for x in sorted(series.points)}
        colour, xs = series.style.colour, list(points)
        if chart.joined:
            means = [point.mean for point in points.values()]
            plot.plot(xs, means, color=colour, linestyle=series.style.line, linewidth=1.1)
        lows, highs = [p.low for p in points.values()], [p.high for p in points.values()]
        plot.vlines(xs, lows, highs, color=colour, linewidth=0.8, alpha=0.7)
        for x, point in points.items():
            _mark(plot, x, point.mean, point, series)
            if point.no_demos is not None:
                plot.plot(x, point.no_demos, marker="_", **TICK)
    slant: dict[str, Any] = {"rotation": 30, "ha": "right"} if is_slanted else {}
    plot.set_xticks(list(ticks), ["\n".join(name) for name in ticks.values()], **slant)
    if not chart.joined:
        plot.set_xlim(min(ticks) - 0.5, max(ticks) + 0.5)
    plot.set(xlabel=chart.x_label, ylabel=_axis(chart))
    plot.locator_params(axis="y", nbins=5)
    plot.grid(axis="y")
    for name, level in chart.levels.items():
        plot.axhline(level, **_level(name))
    plot.autoscale(axis="y")
    return figure


def _frame(
    legend: list[Line2D], left: float, right: float, below: float, height: float
) -> tuple[Figure, Axes]:
    """A figure with its legend, and an empty plot."""
    labels = [str(line.get_label()).splitlines() or [""] for line in legend]
    entry = 0.42 + LETTER * max((len(line) for label in labels for line in label), default=0)
    columns = max(int(WIDTH / entry), 1)
    below += math.ceil(len(legend) / columns) * LINE + (0.08 if legend else 0)
    below += 0.13 * sum(len(label) - 1 for label in labels)
    total = below + height + 0.08
    figure = Figure(figsize=(WIDTH, total))
    if legend:
        figure.legend(handles=legend, loc="lower center", ncols=columns, frameon=False)
    box = (left / WIDTH, below / total, (WIDTH - left - right) / WIDTH, height / total)
    return figure, figure.add_axes(box)


def _key(chart: Chart) -> list[Line2D]:
    mark: dict[str, Any] = {"color": "black", "linestyle": "", "markersize": 4}
    key = [Line2D([], [], label=name, **_level(name)) for name in chart.levels]
    if chart.marks_no_demos:
        key.append(Line2D([], [], marker="_" if chart.x_label else "|", label=ZERO_SHOT, **TICK))
    if any(point.is_short for point in chart.points):
        key.append(Line2D([], [], marker="o", mfc="white", label=FEWER_SHOWN, **mark))
    if any(point.is_idle for point in chart.points):
        key.append(Line2D([], [], marker="x", label="changed nothing", **mark))
    if chart.margin:
        key.append(Line2D([], [], color="#e4e4e4", linewidth=6, label="within the margin"))
    return key


def _level(name: str) -> dict[str, Any]:
    return {"color": "#555555", "linestyle": DASHES[name], "linewidth": 0.9}


def _mark(plot: Axes, x: float, y: float, point: Point, series: Series) -> None:
    colour, marker, _ = series.style
    plot.plot(
        x,
        y,
        marker="x" if point.is_idle else marker,
        color=colour,
        markerfacecolor="white" if point.is_short else colour,
        markersize=3 if series.is_minor else 4,
        zorder=3,
    )


def _axis(chart: Chart) -> str:
    label = chart.measure.label + (" (nats)" if chart.measure.unit is Unit.NATS else "")
    return f"{label} minus {BASELINES[chart.baseline]}" if chart.baseline else label
