"""Cautions on the predictions themselves: what agreement is with, and replies that hold none."""

from collections.abc import Iterator

from icl.analysis.cells import CellResult, Panel
from icl.reporting.text.quantities import percent


def about_agreement(panel: Panel) -> Iterator[str]:
    """Said once, by the reference's own panel."""
    for cell in (cell for cell in panel.all_cells if cell.reference is cell):
        text = f"Agreement is the share of predictions that equal the reference's: {_name(cell)}."
        if cell.is_asked_twice:
            text += " Its own is with a second asking, and shows the model's noise."
        elif cell.is_sampled or any(each.served_by for each in cell.totals):
            text += " It was asked only once, so the model's own noise counts as change."
        yield text
        if empty := 100 * cell.average(lambda totals: totals.empty):
            yield (
                f"{percent(empty)} of the reference's replies hold no answer. Where another cell's "
                "reply holds none either, the question is left out, and never counts as agreeing."
            )


def about_json(panel: Panel) -> Iterator[str]:
    cell = max(panel.all_cells, key=lambda each: each.not_json or 0)
    if cell.not_json:
        yield (
            f"Up to {percent(cell.not_json)} of a cell's replies are not JSON with the field "
            f"{cell.settings['task.field']} ({_name(cell)}). They count as wrong."
        )


def _name(cell: CellResult) -> str:
    return str(cell) if cell.k else cell.label.panel
