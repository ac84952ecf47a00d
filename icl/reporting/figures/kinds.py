"""Which figures a study gets, and what is in each."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from icl.analysis.analysis import Analysis
from icl.analysis.cells import CellResult, Panel, group_by
from icl.analysis.comparisons import GROUPS, Comparison, Variants
from icl.analysis.differences import Difference
from icl.analysis.labels import RATE, assignment, without
from icl.reporting.figures.chart import ZERO_SHOT, Chart, Point, Series, Styles, choose_styles
from icl.reporting.text.captions import levels_of
from icl.reporting.text.quantities import BASELINES, at_k
from icl.tasks.measure import Measure
from icl.types import GOLD, NO_DEMOS

KINDS = ("scores", "by_k", "differences", "dose", *(f"by_{group}" for group in GROUPS))
MOST_ROWS = 40  # a longer forest plot shows the headlines only

Gains = Mapping[tuple[CellResult, ...], float]  # over no demonstrations, by the cells averaged


class Figure(NamedTuple):
    kind: str
    subject: str
    panels: Sequence[Panel]
    chart: Chart
    across: str | None = None  # the group of settings in which its panels differ


def figures_of(analysis: Analysis) -> Iterator[Figure]:
    """One of each kind for each panel and measure, where there is something to show."""
    study = analysis.study
    styles = choose_styles(study)
    by_panel = group_by(analysis.within_panels, lambda c: (c.panel, c.measure))
    for measure in study.measures:
        for panel in study.panels:
            own = by_panel.get((panel, measure), [])
            charts = {"differences": _forest(own, measure, styles, analysis)}
            charts["scores"] = _scores(panel, measure, styles)
            if len({cell.k for cell in panel.cells}) > 1:
                charts["by_k"] = _by_k(panel, measure, styles)
            for k, cells in group_by(panel.cells, lambda cell: cell.k).items():
                charts[f"dose-k{k}"] = _dose(panel, cells, own, measure, styles)
            for kind, chart in charts.items():
                if chart.series:
                    yield Figure(kind, panel.name, [panel], chart)
        for each in analysis.variants:
            if (chart := _by_variant(each, measure, styles)).series:
                panels = list(each.panels.values())
                yield Figure(f"by_{each.group}", each.setting, panels, chart, each.group)


def _scores(panel: Panel, measure: Measure, styles: Styles) -> Chart:
    """At the largest k of those that most perturbations have."""
    by_k = group_by(panel.cells or panel.all_cells, lambda cell: cell.k)
    k = max(by_k, key=lambda k: (sum(not cell.changed_nothing for cell in by_k[k]), k))
    rows = {cell.label.perturbation: {0.0: cell} for cell in by_k[k]}
    return Chart(
        f"at k={k}", measure, _score_series(rows, measure, styles), _levels(panel, measure)
    )


def _by_k(panel: Panel, measure: Measure, styles: Styles) -> Chart:
    places = {k: float(x) for x, k in enumerate(sorted({cell.k for cell in panel.cells}))}
    curves = {name: {places[c.k]: c for c in cells} for name, cells in panel.series.items()}
    series, ticks = _score_series(curves, measure, styles), {x: str(k) for k, x in places.items()}
    title, x_label = "against the number of demonstrations", "k, the number of demonstrations"
    return Chart(title, measure, series, _levels(panel, measure), x_label=x_label, x_ticks=ticks)


def _forest(
    comparisons: Sequence[Comparison], measure: Measure, styles: Styles, analysis: Analysis
) -> Chart:
    baseline = GOLD if any(c.baseline == GOLD for c in comparisons) else NO_DEMOS
    own = [c for c in comparisons if c.baseline == baseline]
    series, gains = [], _gains(comparisons) if baseline == GOLD else {}
    for each in own:
        style = styles[each.perturbation]
        series.append(Series(each.perturbation, style, _gap_points([(0, each.headline)], gains)))
        for part in each.parts if len(each.parts) > 1 else ():
            name = f"k={part.pairs[0].cell.k}"
            series.append(Series(name, style, _gap_points([(0, part)], gains), is_minor=True))
    is_long = len(series) > MOST_ROWS
    series = [each for each in series if each.points and not (is_long and each.is_minor)]
    title = f"as paired differences from {BASELINES[baseline]}"
    if any(each.is_minor for each in series):
        title += ", for the mean over k and for each k"
    return Chart(title, measure, series, {}, baseline, analysis.options.margin_of(measure))


def _dose(
    panel: Panel,
    cells: Sequence[CellResult],
    comparisons: Sequence[Comparison],
    measure: Measure,
    styles: Styles,
) -> Chart:
    """Differences from gold against the rate, or plain scores if there is no gold."""
    gold = panel.gold(cells[0].k)
    parts = {p.pairs[0].cell: p for c in comparisons if c.baseline == GOLD for p in c.parts}
    dosed = (cell for cell in cells if RATE in cell.settings and cell.perturbation != GOLD)
    series, levels, gains = [], _levels(panel, measure), _gains(comparisons)
    for curve in group_by(dosed, lambda cell: without(cell.settings, RATE)).values():
        by_rate = {cell.settings[RATE]: cell for cell in curve}
        points = _score_points(by_rate, measure)
        if gold:
            points = _gap_points([(r, parts[c]) for r, c in by_rate.items() if c in parts], gains)
        if len(points) > 1:
            last = curve[-1].label.perturbation
            name = last.replace(" " + assignment("rate", curve[-1].settings[RATE]), "")
            start = {0.0: Point(0, 0, 0, no_demos=_below(0, gains.get((gold,))))} if gold else {}
            series.append(Series(name, styles.get(name, styles[last]), start | points))
    if gold:
        levels = {name: x - gold.mean(measure) for name, x in levels.items() if name != ZERO_SHOT}
    ticks = {rate: f"{rate:g}" for rate in (0, 0.25, 0.5, 0.75, 1)}
    x_label = "share of demonstrations perturbed"
    title, baseline = f"against the {x_label}, at k={cells[0].k}", GOLD if gold else ""
    return Chart(title, measure, series, levels, baseline, x_label=x_label, x_ticks=ticks)


def _by_variant(variants: Variants, measure: Measure, styles: Styles) -> Chart:
    places = {name: float(x) for x, name in enumerate(variants.panels)}
    rows = {name: {places[v]: c for v, c in own.items()} for name, own in variants.cells().items()}
    series, ticks = _score_series(rows, measure, styles), {x: name for name, x in places.items()}
    title = f"{at_k(variants.k)} across {GROUPS[variants.group]}"
    return Chart(title, measure, series, {}, x_label=variants.group, x_ticks=ticks, joined=False)


def _levels(panel: Panel, measure: Measure) -> dict[str, float]:
    levels = levels_of(panel.any_cell, measure)
    if panel.no_demos and panel.cells and measure in panel.no_demos.scores:
        return {ZERO_SHOT: panel.no_demos.mean(measure), **levels}
    return levels


def _score_series(
    cells: Mapping[str, Mapping[float, CellResult]], measure: Measure, styles: Styles
) -> list[Series]:
    series = (
        Series(name, styles[name], _score_points(own, measure)) for name, own in cells.items()
    )
    return [each for each in series if each.points]


def _score_points(cells: Mapping[float, CellResult], measure: Measure) -> dict[float, Point]:
    return {
        x: Point(cell.mean(measure), *found.interval, cell.is_short, cell.changed_nothing)
        for x, cell in cells.items()
        if (found := cell.scores.get(measure))
    }


def _gains(comparisons: Sequence[Comparison]) -> Gains:
    own = (gap for c in comparisons if c.baseline == NO_DEMOS for gap in (c.headline, *c.parts))
    return {_cells_of(gap): gap.estimate.mean for gap in own if gap.estimate}


def _gap_points(entries: Iterable[tuple[float, Difference]], gains: Gains) -> dict[float, Point]:
    """Each has its own mark for no demonstrations, since they differ in k, seeds and controls."""
    points = {}
    for x, gap in entries:
        if found := gap.estimate:
            flags = gap.is_short, gap.is_idle
            no_demos = _below(found.mean, gains.get(_cells_of(gap)))
            points[x] = Point(found.mean, *found.interval, *flags, gap.verdict or "", no_demos)
    return points


def _cells_of(gap: Difference) -> tuple[CellResult, ...]:
    return tuple(pair.cell for pair in gap.pairs)


def _below(mean: float, gain: float | None) -> float | None:
    return None if gain is None else mean - gain
