"""Any two cells that asked the same questions, such as two models or two formats."""

import shlex
from collections.abc import Sequence

from icl.analysis.analysis import Analysis
from icl.analysis.cells import CellResult, fitting
from icl.analysis.design import can_be_paired
from icl.analysis.labels import assignment
from icl.errors import UserError, require
from icl.reporting.tables.columns import identity
from icl.reporting.tables.formats import Tabular
from icl.reporting.text.captions import design_of
from icl.reporting.text.notes import say_all
from icl.reporting.text.quantities import difference, number, verdict_of

MOST_LISTED = 12


def compare_cells(analysis: Analysis, first: str, second: str) -> Tabular:
    """The first cell minus the second. Each is picked by settings, such as "model=gpt2 k=4"."""
    cell, baseline = (_select(analysis.study.cells, each) for each in (first, second))
    require(cell is not baseline, f"Both descriptions pick the same cell: {cell}.")
    require(
        can_be_paired(cell, baseline),
        f"'{cell}' and '{baseline}' have other questions or other data, so they cannot be paired. "
        "Run both with the same dataset and questions_per_seed.",
    )
    rows = []
    for each in analysis.compare(cell, baseline):
        found, measure = each.headline, each.measure
        cell, baseline = found.pairs[0].cells  # gold comes second, however they were given
        scores = [number(side.mean(measure), measure) for side in (cell, baseline)]
        notes = say_all([*found.flags, *found.notes])
        rows.append([measure.label, *scores, difference(found, measure), verdict_of(each), notes])
    header = ["Measure", "A", "B", "A minus B", "Verdict", "Notes"]
    return Tabular(f"A is {cell}. B is {baseline}", header, rows, design_of([cell, baseline]))


def _select(cells: Sequence[CellResult], description: str) -> CellResult:
    found = fitting(cells, description)
    found = [cell for cell in found if not cell.is_pilot] or found
    if len(found) == 1:
        return found[0]
    choices = list(map(_selector, found or cells))
    if len(choices) > MOST_LISTED:
        choices[MOST_LISTED:] = ["…"]
    heading = f"'{description}' fits {len(found)} cells. Pick one of:"
    raise UserError("\n  ".join([heading, *choices]))


def _selector(cell: CellResult) -> str:
    """Its settings and its id, which can be given back as they stand."""
    words = [assignment(*item) for item in identity(cell).items()]
    own = [word for word in words if cell.fits(dict([word.split("=", 1)]))]
    return shlex.join([*own, f"cell_id={cell.about.cell_id[:8]}"])
