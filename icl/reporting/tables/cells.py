"""The tables of scores: a row for each cell and seed, or for each cell."""

import math
from collections.abc import Iterator, Mapping

import pandas as pd

from icl.analysis.analysis import Analysis
from icl.analysis.cells import CellResult, Panel, Study, group_by, repeated_seeds
from icl.analysis.differences import Difference
from icl.analysis.notes import Remark, RepeatsSeed, SamePromptsAs
from icl.analysis.pairing import Pair
from icl.reporting.spread import spread_of
from icl.reporting.tables.columns import (
    INTERVALS,
    Row,
    difference_columns,
    frame_of,
    identity,
    lasting_notes,
)
from icl.reporting.tables.formats import Table, Tabular
from icl.reporting.text.captions import design_of, levels_in_words
from icl.reporting.text.notes import say, say_all
from icl.reporting.text.quantities import BASELINES, bill_of, difference, number, with_interval
from icl.tasks.measure import Measure
from icl.types import GOLD, NO_DEMOS

Differences = Mapping[tuple[CellResult, Measure, str | None], Difference]  # the last is a baseline


def results_frame(study: Study) -> pd.DataFrame:
    rows = []
    for cell in study.cells:
        repeats = repeated_seeds([cell])
        for seed, record in cell.records.items():
            metrics = {k: v for k, v in record.totals.as_stored().items() if k != "measures"}
            metrics["served_by"] = " ".join(metrics.get("served_by") or [])
            is_idle = cell.perturbation not in (GOLD, NO_DEMOS) and metrics["changed"] == 0
            holds = {
                Remark.SHORT: metrics["k_shown"] < cell.k,
                Remark.CHANGED_NOTHING: is_idle,
                Remark.PILOT: cell.is_pilot,
            }
            repeated = [RepeatsSeed(repeats[seed])] if seed in repeats else []
            flags = say_all([*(flag for flag, is_so in holds.items() if is_so), *repeated])
            row = {"seed": seed, **metrics, "flags": flags, "cell_id": record.about.cell_id}
            rows.append(identity(cell) | row)
    return frame_of(rows, study, ["seed", "n", *_first_measures(study), "k_shown"])


def cells_table(analysis: Analysis) -> Table:
    study, twins = analysis.study, _twins(analysis.study)
    differences = {
        (part.pairs[0].cell, comparison.measure, comparison.baseline): part
        for comparison in analysis.within_panels
        for part in comparison.parts
    }
    rows = {cell: _row(cell, twins.get(cell), study, differences) for cell in study.cells}
    tabulars = [each for panel in study.panels for each in _tabulars(panel, rows, differences)]
    return Table(frame_of(list(rows.values()), study, _first_measures(study)), tabulars)


def _row(cell: CellResult, twin: CellResult | None, study: Study, differences: Differences) -> Row:
    sizes, flags = [record.totals.n for record in cell.counted.values()], list(cell.flags)
    if twin and not cell.changed_nothing:
        flags.insert(1 if cell.is_short else 0, SamePromptsAs(twin.label.perturbation, twin.k))
    row = identity(cell) | {"seeds": len(sizes), "n": min(sizes, default=0)}
    row |= {"k_shown": cell.k_shown, "changed": cell.changed}
    row |= {"controls": cell.average(lambda totals: totals.controls), "flags": say_all(flags)}
    for measure in study.measures:
        name, score = measure.name, cell.scores.get(measure)
        low, high = score.interval if score else (math.nan, math.nan)
        row |= {name: cell.mean(measure), f"{name}_low": low, f"{name}_high": high}
        row[f"{name}_std"] = cell.spread(measure)
        spread = spread_of(cell, measure)
        for field in ("draw_std", "best", "worst"):
            row[f"{name}_{field}"] = getattr(spread, field, math.nan)
        for baseline in BASELINES:
            part = differences.get((cell, measure, baseline), Difference([]))
            column = f"{name}_vs_{baseline}"
            row |= difference_columns(part, column, f"{column}_")
    row |= {f"{loss.name.lower()}_share": share for loss, share in cell.lost.items()}
    row |= {} if cell.not_json is None else {"not_json_share": cell.not_json}
    return row | cell.bill._asdict() | {"cell_id": cell.about.cell_id}


def _tabulars(
    panel: Panel, rows: Mapping[CellResult, Row], differences: Differences
) -> Iterator[Tabular]:
    """One for each measure."""
    header = ["Perturbation", "k", "Shown", "Seeds", "Score", "SD", "Tokens", "Cost"]
    header += ["From gold", "Verdict", "From no demonstrations", "Verdict", "Notes"]
    note = (
        "Shown is the mean number of demonstrations that fitted the window (k_shown), and SD the "
        f"standard deviation over seeds. {INTERVALS} {design_of(panel.all_cells)}"
    )

    def texts(cell: CellResult, measure: Measure) -> list[str]:
        row, notes = rows[cell], [rows[cell]["flags"]]
        mean, *interval, spread = (row[measure.name + x] for x in ("", "_low", "_high", "_std"))
        own = [cell.label.perturbation, str(cell.k), f"{cell.k_shown:.2f}"]
        own += [str(len(cell.per_seed(measure))), with_interval(mean, interval, measure)]
        own += [number(spread, measure), *bill_of([cell])]
        for baseline in BASELINES:
            part = differences.get((cell, measure, baseline), Difference([]))
            own += [difference(part, measure), part.verdict or ""]
            lasting = lasting_notes(part)
            notes += [f"{baseline}: {say(each)}" for each in lasting if each not in cell.flags]
        return [*own, "; ".join(filter(None, notes))]

    for measure in dict.fromkeys(measure for cell in panel.all_cells for measure in cell.answers):
        title = f"{panel.name}: {measure.label} of each cell"
        body = [texts(cell, measure) for cell in panel.all_cells]
        yield Tabular(
            title, header, body, f"{note} {levels_in_words(panel.any_cell, measure)}".strip()
        )


def _twins(study: Study) -> dict[CellResult, CellResult]:
    """For each cell whose prompts are those of an earlier cell of its panel, that cell."""
    twins: dict[CellResult, CellResult] = {}
    for panel in study.panels:
        for first, *rest in group_by(panel.cells, lambda cell: cell.first.sources).values():
            twins |= {cell: first for cell in rest if Pair(cell, first).has_same_prompts()}
    return twins


def _first_measures(study: Study) -> list[str]:
    """A task's first two measures come before the settings, and any others after them."""
    return [measure.name for measure in study.measures[:2]]
