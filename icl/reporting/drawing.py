"""Two kinds of chart, each with one plot per measure. The only code that imports matplotlib."""

import gc
import math
import textwrap
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from icl.reporting.charts import Chart, Point, Series
from icl.tasks.measure import Measure, Unit

STYLE: dict[Any, Any] = {
    "font.size": 8,
    "text.parse_math": False,  # a $ in a name is text
    "pdf.fonttype": 42,  # publishers refuse Type 3 fonts
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.axisbelow": True,
    "grid.color": "#e8e8e8",
}
# Inches. Margins are worked out here, as matplotlib's own layout would draw each figure twice.
PLOT_WIDTH, ROW, LETTER = 2.6, 0.17, 0.068
BASELINE: dict[str, Any] = {"color": "#555555", "linestyle": "--", "linewidth": 1}


@contextmanager
def _frozen_heap() -> Iterator[None]:
    """Drawing sets off many garbage collections, which need not search what was there before."""
    gc.freeze()
    try:
        yield
    finally:
        gc.collect()
        gc.unfreeze()


@_frozen_heap()
def save(chart: Chart, path: Path) -> None:
    """Write `path`, a PNG, and a PDF beside it."""
    with matplotlib.rc_context(STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        figure = _curves(chart) if chart.x_label else _rows(chart)
        figure.savefig(path, dpi=170, pil_kwargs={"compress_level": 4})
        figure.savefig(path.with_suffix(".pdf"), metadata={"CreationDate": None})


def _rows(chart: Chart) -> Figure:
    left = 0.25 + LETTER * max(len(series.name) for series in chart.series)
    gap = 0.92 if chart.baseline else 0.3
    height = max(len(chart.series), 3) * ROW * (1 if chart.baseline else 1.4)
    figure, plots = _frame(chart, [], left, gap, gap, 0.45, height)
    for measure, plot in plots.items():
        edge = plot.get_yaxis_transform()
        for row, series in enumerate(chart.series):
            font: dict[str, Any] = {"size": 7, "color": "#666666"} if series.is_minor else {}
            if plot is figure.axes[0]:
                plot.text(-0.03, row, series.name, ha="right", va="center", transform=edge, **font)
            if not (point := series.points.get((measure, 0))):
                continue
            colour = series.look.colour
            if not chart.baseline and measure.unit is Unit.POINTS:
                plot.barh(row, point.mean, height=0.7, color=colour, alpha=0.45)
            plot.plot([point.low, point.high], [row, row], color=colour, linewidth=1.2)
            _mark(plot, point.mean, row, point, series)
            if point.verdict:
                plot.text(1.02, row, point.verdict, va="center", transform=edge, **font)
        plot.set(yticks=[], ylim=(len(chart.series) - 0.4, -0.6), xlabel=_axis(chart, measure))
        plot.locator_params(axis="x", nbins=5)
        plot.grid(axis="x")
        if chart.baseline:
            plot.axvspan(-chart.margins[measure], chart.margins[measure], color="#eeeeee", zorder=0)
            plot.axvline(0, color="black", linewidth=0.7, zorder=1)
        if measure in chart.no_demos:
            plot.axvline(chart.no_demos[measure], **BASELINE)
    return figure


def _curves(chart: Chart) -> Figure:
    legend = [
        Line2D([], [], color=colour, marker=marker, ls=line * chart.joined, ms=4, label=name)
        for name, (colour, marker, line), *_ in chart.series
    ]
    longest = max(map(len, chart.x_ticks.values())) * LETTER
    is_slanted = longest * len(chart.x_ticks) > PLOT_WIDTH
    below = 0.45 + is_slanted * longest * 0.55
    figure, plots = _frame(chart, legend, max(0.7, is_slanted * longest * 0.8), 0.75, 0.2, below, 2)
    step = (max(chart.x_ticks) - min(chart.x_ticks)) / max(len(chart.x_ticks) - 1, 1)
    spread = step * (0.25 if chart.joined else 0.6) / len(chart.series)
    for measure, plot in plots.items():
        for index, series in enumerate(chart.series):
            shift = (
                index - (len(chart.series) - 1) / 2
            ) * spread  # so that intervals do not overlap
            points = dict(
                sorted((x + shift, p) for (m, x), p in series.points.items() if m == measure)
            )
            colour, xs = series.look.colour, list(points)
            if chart.joined:
                means = [point.mean for point in points.values()]
                plot.plot(xs, means, color=colour, linestyle=series.look.line, linewidth=1.2)
            lows, highs = [p.low for p in points.values()], [p.high for p in points.values()]
            plot.vlines(xs, lows, highs, color=colour, linewidth=0.8, alpha=0.7)
            for x, point in points.items():
                _mark(plot, x, point.mean, point, series)
        slant: dict[str, Any] = {"rotation": 30, "ha": "right"} if is_slanted else {}
        plot.set_xticks(list(chart.x_ticks), list(chart.x_ticks.values()), **slant)
        plot.set(xlabel=chart.x_label, ylabel=_axis(chart, measure))
        plot.locator_params(axis="y", nbins=5)
        plot.grid(axis="y")
        if measure in chart.no_demos:
            plot.axhline(chart.no_demos[measure], **BASELINE)
    return figure


def _frame(
    chart: Chart,
    legend: list[Line2D],
    left: float,
    gap: float,
    right: float,
    below: float,
    height: float,
) -> tuple[Figure, dict[Measure, Axes]]:
    """A figure with its title and legend, and an empty plot for each measure."""
    legend = legend + _key(chart)
    width = left + len(chart.measures) * (PLOT_WIDTH + gap) - gap + right
    entry = 0.55 + LETTER * max((len(str(line.get_label())) for line in legend), default=0)
    columns = max(int(width / entry), 1)
    below += math.ceil(len(legend) / columns) * ROW + 0.12
    title = textwrap.wrap(chart.title, int(width / LETTER / 1.15))
    total = below + height + 0.2 + len(title) * ROW
    figure = Figure(figsize=(width, total))
    figure.text(0.5, 1 - 0.08 / total, "\n".join(title), ha="center", va="top", size=9)
    if legend:
        figure.legend(handles=legend, loc="lower center", ncols=columns, frameon=False)
    plots = {}
    for index, measure in enumerate(chart.measures):
        start = left + index * (PLOT_WIDTH + gap)
        box = (start / width, below / total, PLOT_WIDTH / width, height / total)
        plots[measure] = figure.add_axes(box)
    return figure, plots


def _key(chart: Chart) -> list[Line2D]:
    points = [point for series in chart.series for point in series.points.values()]
    mark: dict[str, Any] = {"color": "black", "linestyle": "", "markersize": 4.5}
    key = [Line2D([], [], label="no demonstrations", **BASELINE)] if chart.no_demos else []
    if any(point.is_short for point in points):
        key.append(Line2D([], [], marker="o", mfc="white", label="k_shown below k", **mark))
    if any(point.is_idle for point in points):
        key.append(Line2D([], [], marker="x", label="changed nothing", **mark))
    if chart.margins:
        key.append(Line2D([], [], color="#e4e4e4", linewidth=7, label="within the margin"))
    return key


def _mark(plot: Axes, x: float, y: float, point: Point, series: Series) -> None:
    colour, marker, _ = series.look
    plot.plot(
        x,
        y,
        marker="x" if point.is_idle else marker,
        color=colour,
        markerfacecolor="white" if point.is_short else colour,
        markersize=3.5 if series.is_minor else 5,
        zorder=3,
    )


def _axis(chart: Chart, measure: Measure) -> str:
    name = measure.label + (f" minus {chart.baseline}" if chart.baseline else "")
    return name + " (nats)" * (measure.unit is Unit.NATS)
