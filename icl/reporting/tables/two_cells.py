"""Any two cells that asked the same questions, such as two models or two formats."""

import json
import shlex
from collections.abc import Sequence

from icl.analysis.between import asked_the_same
from icl.analysis.cells import CellResult, Study
from icl.analysis.comparisons import gold_gain
from icl.analysis.contrasts import cell_contrast, judge
from icl.analysis.labels import assignment, without
from icl.analysis.options import ReportOptions
from icl.analysis.pairing import Pair
from icl.errors import UserError, did_you_mean, require
from icl.reporting.tables.formats import Table
from icl.reporting.tables.frames import identity
from icl.reporting.text.captions import design_of
from icl.reporting.text.notes import say_all
from icl.reporting.text.quantities import difference, number
from icl.types import GOLD

MOST_LISTED = 12


def compare_cells(study: Study, first: str, second: str, options: ReportOptions) -> Table:
    """The first cell minus the second. Each is picked by settings, such as "model=gpt2 k=4"."""
    cell, baseline = select(study.cells, first), select(study.cells, second)
    require(cell is not baseline, f"Both descriptions pick the same cell: {cell}.")
    _require_same_questions(cell, baseline)
    if _is_gold_of(cell, baseline):
        cell, baseline = baseline, cell  # the matched controls belong to the perturbed cell
    pair = Pair(cell, baseline, matched=_is_gold_of(baseline, cell))
    panel = next((panel for panel in study.panels if baseline in panel.all_cells), None)
    rows = []
    for measure in study.measures:
        if cell.seeds(measure) and baseline.seeds(measure):
            found = cell_contrast(pair, measure)
            if pair.matched and panel:
                found.gold_gain = gold_gain(panel, cell.k, measure)
            margins = options.margin_of(measure), study.first_margin(measure)
            judge([(found, [found])], measure, *margins)
            scores = [number(each.mean(measure), measure) for each in (cell, baseline)]
            notes = say_all([*found.flags, *found.notes])
            rows.append(
                [measure.label, *scores, difference(found, measure), found.verdict or "", notes]
            )
    header = ["Measure", "A", "B", "A minus B", "Verdict", "Notes"]
    return Table(f"A is {cell}. B is {baseline}", header, rows, design_of([cell, baseline]))


def select(cells: Sequence[CellResult], description: str) -> CellResult:
    try:
        wanted = dict(word.split("=", 1) for word in shlex.split(description))
    except ValueError as error:
        raise UserError(
            f"Pick a cell by its settings, such as 'perturbation=gold k=4', not '{description}'."
        ) from error
    known = {"cell_id", *(key for cell in cells for key in cell.settings)}
    for key in wanted:
        require(key in known, f"No cell has a setting '{key}'. {did_you_mean(key, known)}")
    found = [cell for cell in cells if all(_has(cell, *item) for item in wanted.items())]
    found = [cell for cell in found if not cell.is_pilot] or found
    if len(found) == 1:
        return found[0]
    choices = [
        " ".join(assignment(*item) for item in identity(cell).items())
        + f" (cell_id={cell.first.record.about.cell_id[:8]})"
        for cell in found or cells
    ]
    listed = "\n  ".join(choices[:MOST_LISTED] + ["…"] * (len(choices) > MOST_LISTED))
    raise UserError(f"'{description}' fits {len(found)} cells. Pick one of:\n  {listed}")


def _has(cell: CellResult, key: str, text: str) -> bool:
    if key == "cell_id":
        return str(cell.first.record.about.cell_id).startswith(text)
    if key not in cell.settings:
        return False
    value = cell.settings[key]
    try:
        return bool(value == text or value == json.loads(text))
    except ValueError:
        return assignment(key, value) == f"{key}={text}"


def _is_gold_of(gold: CellResult, cell: CellResult) -> bool:
    is_alike = without(gold.settings, "perturbation") == without(cell.settings, "perturbation")
    return is_alike and gold.perturbation == GOLD != cell.perturbation


def _require_same_questions(one: CellResult, other: CellResult) -> None:
    require(
        asked_the_same(one, other),
        f"'{one}' and '{other}' have other questions or other data, so they cannot be paired. "
        "Run both with the same dataset and limit.",
    )
