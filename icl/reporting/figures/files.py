"""The files in figures/: their names, their formats and their captions.

Each figure is a PDF and an SVG whose name depends on its own settings alone, so a paper's
\\includegraphics outlives the study's growth. Those of the leading measure are also a PNG and a PDF
named after their panel, which is shorter, and changes when the study varies another setting.
"""

import logging
import math
import tempfile
from pathlib import Path
from typing import NamedTuple

from icl.analysis.analysis import Analysis
from icl.analysis.assembly import HIDDEN_DIFFERENCES
from icl.analysis.labels import without
from icl.analysis.notes import Loss
from icl.hashing import fingerprint
from icl.reporting.figures.drawn import DrawnFigures
from icl.reporting.figures.kinds import Figure, figures_of
from icl.reporting.folder import ReportFolder
from icl.reporting.text.captions import design_of
from icl.reporting.text.notes import LOSSES
from icl.reporting.text.quantities import amount, percent
from icl.storage.files import safe_name
from icl.tasks.measure import Measure

FIGURES = "figures"
# What a study may add or change while its figures remain the same figures.
GROWING = ("k", "perturbation", "limit", "questions_per_seed")

log = logging.getLogger(__name__)


class Picture(NamedTuple):
    subject: str
    measure: Measure
    caption: str
    svg: Path
    pdf: Path
    png: Path | None  # in the leading measure only


def draw_figures(analysis: Analysis, folder: ReportFolder) -> tuple[list[Picture], list[str]]:
    """The figures that were written, and a warning for each that could not be."""
    if not analysis.options.figures:
        return [], []

    def publish(draft: Path) -> Path:
        return folder.write(f"{FIGURES}/{draft.name}", draft.read_bytes())

    figures, pictures, faults = list(figures_of(analysis)), {}, []
    with DrawnFigures(folder) as drawn, tempfile.TemporaryDirectory() as drafts:
        # Where two would get one name, it goes to the larger run.
        for number, figure in sorted(enumerate(figures), key=lambda both: -_size(both[1])):
            picture = _picture(figure, analysis, Path(drafts))
            try:
                drawn.save(figure.chart, [*filter(None, [picture.svg, picture.pdf, picture.png])])
            except Exception as error:  # the rest of the report is still worth having
                log.debug("Drawing %s failed", picture.pdf, exc_info=True)
                faults.append(f"The figure {picture.pdf.name} could not be drawn: {error!r}")
                continue
            svg, pdf = publish(picture.svg), publish(picture.pdf)
            png = picture.png and publish(picture.png)
            if picture.png:
                folder.write(f"{FIGURES}/{picture.png.stem}.pdf", pdf.read_bytes())
            drawn.note(figure.chart, filter(None, [svg, pdf, png]))
            pictures[number] = picture._replace(svg=svg, pdf=pdf, png=png)
    return [pictures[number] for number in sorted(pictures)], faults


def _picture(figure: Figure, analysis: Analysis, folder: Path) -> Picture:
    def unused(name: str, suffix: str) -> Path:
        path = folder / f"{figure.kind}-{name}{suffix}"
        return (
            path.with_stem(f"{path.stem}-{fingerprint(figure.subject)[:6]}")
            if path.exists()
            else path
        )

    settings, measure = figure.panels[0].any_cell.settings, figure.chart.measure
    hidden = (name for name, *_ in HIDDEN_DIFFERENCES)
    mark = fingerprint(without(settings, *GROWING, *hidden, figure.across or ""))[:6]
    names = [str(settings[key]) for key in ("model", "dataset") if key != figure.across]
    svg = unused("-".join([*map(safe_name, [*names, measure.name]), mark]), ".svg")
    is_leading = measure == analysis.leading_measure(figure.panels[0])
    png = unused(safe_name(figure.subject), ".png") if is_leading else None
    caption = _caption(figure, analysis)
    return Picture(figure.subject, measure, caption, svg, svg.with_suffix(".pdf"), png)


def _caption(figure: Figure, analysis: Analysis) -> str:
    chart, cells = figure.chart, [cell for panel in figure.panels for cell in panel.all_cells]
    text = f"{figure.subject}: {chart.measure.label} {chart.title}, with 95% intervals. "
    if chart.marks_no_demos:
        text += "A point lies as far from its black tick as it does from no demonstrations. "
    text += design_of(cells)
    for loss in Loss:
        if share := max(cell.lost[loss] for cell in cells):
            text += f" A cell has up to {percent(share)} {LOSSES[loss]}."
    if chart.margin:
        text += f" The margin of equivalence is {amount(chart.margin, chart.measure)}."
        if (first := analysis.study.first_margin(chart.measure)) < chart.margin:
            text += f" The study began with a margin of {amount(first, chart.measure)}."
    return text


def _size(figure: Figure) -> float:
    cell = figure.panels[0].any_cell
    return (cell.settings.get("limit") or math.inf) + cell.is_sequential
