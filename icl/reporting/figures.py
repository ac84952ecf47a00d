"""Which figures a study gets, and what is in each."""

import logging
from collections.abc import Iterator, Mapping, Sequence
from itertools import chain, cycle
from math import isnan
from pathlib import Path
from statistics import fmean
from typing import NamedTuple

from icl.analysis.cells import CellResult, Panel, Study, group_by
from icl.analysis.comparisons import Comparison
from icl.analysis.contrasts import Contrast
from icl.analysis.labels import PAPER_ORDER, RATE, assignment, perturbation_order, without
from icl.analysis.options import ReportOptions
from icl.analysis.variants import GROUPS, Variants
from icl.hashing import fingerprint
from icl.reporting.charts import Chart, Look, Point, Series
from icl.reporting.spelling import BASELINES
from icl.reporting.tables import score_interval
from icl.storage.files import safe_name
from icl.tasks.measure import Measure
from icl.types import GOLD, NO_DEMOS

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
}
USERS_COLOURS = ("#EE3377", "#33BBEE", "#009988", "#CC3311", "#EE7733")
MARKERS, LINES = "osD^vP<>*", ("-", ":", "-.")
KINDS = ("scores", "by_k", "differences", "dose", *(f"by_{group}" for group in GROUPS))
MOST_ROWS = 40  # a longer forest plot shows the headlines only

Looks = Mapping[str, Look]
log = logging.getLogger(__name__)


class Picture(NamedTuple):
    subject: str
    title: str
    path: Path


def draw_figures(
    study: Study,
    comparisons: Sequence[Comparison],
    variants: Sequence[Variants],
    options: ReportOptions,
    folder: Path,
) -> tuple[list[Picture], list[str]]:
    """The figures that were written, and a warning for each that could not be."""
    if not options.figures:
        return [], []
    from icl.reporting.drawing import save  # matplotlib is slow to import

    folder.mkdir(parents=True, exist_ok=True)
    for kind in KINDS:
        for stale in (*folder.glob(f"{kind}-*.png"), *folder.glob(f"{kind}-*.pdf")):
            stale.unlink(missing_ok=True)
    pictures, faults = [], []
    for kind, subject, chart in _charts(study, comparisons, variants, options):
        present = {measure for series in chart.series for measure, _ in series.points}
        if not present:
            continue
        path = folder / f"{kind}-{safe_name(subject)}.png"
        if path.exists():
            path = path.with_stem(f"{path.stem}-{fingerprint(subject)[:6]}")
        title = f"{subject}: {chart.title}"
        measures = [measure for measure in study.measures if measure in present]
        try:
            save(chart._replace(title=title, measures=measures), path)
            pictures.append(Picture(subject, title, path))
        except Exception as error:  # the rest of the report is still worth having
            log.debug("Drawing %s failed", path, exc_info=True)
            faults.append(f"The figure {path.name} could not be drawn: {error!r}")
    return pictures, faults


def choose_looks(study: Study) -> Looks:
    """A colour for each perturbation. Its variants share it, and differ in marker and line."""
    labels = {name: [name] for name in COLOURS}
    cells = sorted(study.cells, key=lambda cell: perturbation_order(cell.perturbation))
    for name, own in group_by(cells, lambda cell: cell.perturbation).items():
        labels[name] = list(dict.fromkeys(cell.label.perturbation for cell in own))
    looks = {}
    colours = chain(COLOURS.values(), cycle(USERS_COLOURS))
    for index, (name, colour) in enumerate(zip(labels, colours, strict=False)):
        for variant, label in enumerate(labels[name]):
            marker = MARKERS[(index + variant) % len(MARKERS)]
            looks[label] = Look(colour, marker, LINES[variant % len(LINES)])
        looks.setdefault(name, looks[labels[name][0]])
    return looks


def _charts(
    study: Study,
    comparisons: Sequence[Comparison],
    variants: Sequence[Variants],
    options: ReportOptions,
) -> Iterator[tuple[str, str, Chart]]:
    looks = choose_looks(study)
    by_panel = group_by(comparisons, lambda comparison: comparison.panel)
    for panel in study.panels:
        own = by_panel.get(panel, [])
        yield "scores", panel.name, _scores(panel, looks)
        if len({cell.k for cell in panel.cells}) > 1:
            yield "by_k", panel.name, _by_k(panel, looks)
        yield "differences", panel.name, _forest(own, looks, options)
        for k, cells in group_by(panel.cells, lambda cell: cell.k).items():
            yield f"dose-k{k}", panel.name, _dose(panel, cells, own, looks)
    for each in variants:
        yield f"by_{each.group}", each.setting, _by_variant(each, looks)


def _scores(panel: Panel, looks: Looks) -> Chart:
    """At the largest k of those that most perturbations have."""
    by_k = group_by(panel.cells or panel.all_cells, lambda cell: cell.k)
    k = max(by_k, key=lambda k: (sum(not cell.changed_nothing for cell in by_k[k]), k))
    names = {cell.label.perturbation: cell for cell in by_k[k]}
    series = [Series(name, looks[name], _score_points({0: cell})) for name, cell in names.items()]
    return Chart(f"scores at k={k}", (), series, _no_demos(panel))


def _by_k(panel: Panel, looks: Looks) -> Chart:
    ks = sorted({cell.k for cell in panel.cells})
    series = [
        Series(name, looks[name], _score_points({ks.index(cell.k): cell for cell in cells}))
        for name, cells in panel.series.items()
    ]
    ticks = {float(x): str(k) for x, k in enumerate(ks)}
    return Chart("scores against k", (), series, _no_demos(panel), x_label="k", x_ticks=ticks)


def _forest(comparisons: Sequence[Comparison], looks: Looks, options: ReportOptions) -> Chart:
    baseline = GOLD if any(c.baseline == GOLD for c in comparisons) else NO_DEMOS
    own = [c for c in comparisons if c.baseline == baseline]
    series = []
    for name, each in group_by(own, lambda c: c.perturbation).items():
        series.append(
            Series(name, looks[name], _gap_points([(c.measure, 0, c.headline) for c in each]))
        )
        parts = [(c.measure, 0, part) for c in each for part in c.parts]
        by_k = group_by(parts, lambda entry: entry[2].pairs[0].cell.k)
        for k, entries in by_k.items() if len(by_k) > 1 else ():
            series.append(Series(f"k={k}", looks[name], _gap_points(entries), is_minor=True))
    if len(series) > MOST_ROWS:
        series = [each for each in series if not each.is_minor]
    # Gold's gain at the rows' own values of k, since gold may have been run at more.
    gains = group_by((c for c in own if not isnan(c.headline.gold_gain)), lambda c: c.measure)
    line = {measure: -fmean(c.headline.gold_gain for c in each) for measure, each in gains.items()}
    margins = {c.measure: options.margin_of(c.measure) for c in own}
    title = f"paired differences from {BASELINES[baseline]}"
    return Chart(title, (), series, line, baseline, margins)


def _dose(
    panel: Panel, cells: Sequence[CellResult], comparisons: Sequence[Comparison], looks: Looks
) -> Chart:
    """Differences from gold against the rate, or plain scores if there is no gold."""
    gold = panel.gold(cells[0].k)
    parts = [(c.measure, part) for c in comparisons if c.baseline == GOLD for part in c.parts]
    dosed = (cell for cell in cells if RATE in cell.settings and cell.perturbation != GOLD)
    series, line = [], _no_demos(panel)
    for curve in group_by(dosed, lambda cell: without(cell.settings, RATE)).values():
        if len(curve) < 2:
            continue
        rates = {cell: cell.settings[RATE] for cell in curve}
        points = _score_points({rate: cell for cell, rate in rates.items()})
        if gold:
            entries = [(m, rates[p.pairs[0].cell], p) for m, p in parts if p.pairs[0].cell in rates]
            points = {(m, 0): Point(0, 0, 0) for m, *_ in entries} | _gap_points(entries)
        last = curve[-1]
        name = last.label.perturbation.replace(" " + assignment("rate", rates[last]), "")
        series.append(Series(name, looks.get(name, looks[last.label.perturbation]), points))
    if gold:
        line = {m: score - gold.mean(m) for m, score in line.items()}
    ticks = {rate: f"{rate:g}" for rate in (0, 0.25, 0.5, 0.75, 1)}
    title = f"dose and response at k={cells[0].k}"
    x_label = "share of demonstrations perturbed"
    return Chart(title, (), series, line, GOLD if gold else "", x_label=x_label, x_ticks=ticks)


def _by_variant(variants: Variants, looks: Looks) -> Chart:
    names = list(variants.panels)
    series = [
        Series(name, looks[name], _score_points({names.index(v): c for v, c in own.items()}))
        for name, own in variants.cells().items()
    ]
    title = f"scores at k={variants.k} across {GROUPS[variants.group]}"
    ticks = {float(x): name for x, name in enumerate(names)}
    return Chart(title, (), series, {}, x_label=variants.group, x_ticks=ticks, joined=False)


def _no_demos(panel: Panel) -> dict[Measure, float]:
    scores = panel.no_demos.scores if panel.no_demos else {}
    return {measure: found.mean for measure, found in scores.items()}


def _score_points(cells: Mapping[float, CellResult]) -> dict[tuple[Measure, float], Point]:
    return {
        (measure, x): Point(
            found.mean, *score_interval(cell, measure), cell.is_short, cell.changed_nothing
        )
        for x, cell in cells.items()
        for measure, found in cell.scores.items()
    }


def _gap_points(
    entries: Sequence[tuple[Measure, float, Contrast]],
) -> dict[tuple[Measure, float], Point]:
    return {
        (measure, x): Point(
            gap.estimate.mean, *gap.estimate.interval, gap.is_short, gap.is_idle, gap.verdict or ""
        )
        for measure, x, gap in entries
        if gap.estimate
    }
