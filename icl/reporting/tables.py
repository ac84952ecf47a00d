"""The study as data frames, one function for each CSV file."""

import math
from collections.abc import Iterable, Sequence
from typing import Any

import pandas as pd

from icl.analysis.cells import CHANGED_NOTHING, LOGPROB, CellResult, Study, group_by
from icl.analysis.contrasts import ONE_DRAW, SMALLER_K, Comparison, Contrast, same_prompts
from icl.analysis.labels import AXES
from icl.analysis.mistakes import KINDS
from icl.reporting.evidence import Flips
from icl.types import GOLD, NO_DEMOS

Row = dict[str, Any]
DIFFERENCE = ("", "_low", "_high", "_verdict", "_p", "_note")


def results_table(study: Study) -> pd.DataFrame:
    rows = []
    for cell in study.cells:
        for seed, draw in cell.draws.items():
            metrics = {
                key: value
                for key, value in draw.record.totals.as_stored().items()
                if key != "measures"
            }
            metrics["served_by"] = " ".join(metrics.get("served_by") or [])
            is_idle = cell.perturbation not in (GOLD, NO_DEMOS) and metrics["changed"] == 0
            flags = _flags(metrics["k_shown"] < cell.k, is_idle)
            row = {"seed": seed, **metrics, "flags": flags, "cell_id": draw.record.about.cell_id}
            rows.append(identity(cell) | row)
    return _frame(rows, study, [*AXES, "seed", "n", "em", "f1", "k_shown"])


def summary_table(study: Study, comparisons: Sequence[Comparison]) -> pd.DataFrame:
    parts = {
        (part.pairs[0].cell, comparison.measure, comparison.baseline): part
        for comparison in comparisons
        for part in comparison.parts
    }
    twins = find_twins(study)
    rows = []
    for cell in study.cells:
        row = identity(cell) | {"seeds": len(cell.draws), "n": min(cell.per_seed("n"))}
        row |= {"k_shown": cell.k_shown, "changed": cell.mean("changed")}
        row |= {"controls": cell.mean("controls"), "flags": cell_flags(cell, twins.get(cell))}
        for measure in study.measures:
            low, high = score_interval(cell, measure)
            row |= {measure: cell.mean(measure), f"{measure}_low": low, f"{measure}_high": high}
            row[f"{measure}_std"] = cell.spread(measure)
            for baseline in (GOLD, NO_DEMOS):
                part = parts.get((cell, measure, baseline), Contrast([]))
                row |= difference_columns(f"{measure}_vs_{baseline}", part)
        rows.append(row | {"cell_id": cell.first.record.about.cell_id})
    return _frame(rows, study, [*AXES, "em", "f1"])


def headlines_table(study: Study, comparisons: Sequence[Comparison]) -> pd.DataFrame:
    """One row per perturbation, baseline and measure, averaged over the values of k in `k`."""
    rows = []
    for comparison in comparisons:
        if comparison.baseline != SMALLER_K:
            cells = [pair.cell for pair in comparison.headline.pairs]
            row = identity(cells[0]) | {"k": " ".join(str(cell.k) for cell in cells)}
            rows.append(row | _contrast_row(comparison, comparison.headline, comparison.baseline))
    return _frame(rows, study, [*AXES, "measure", "baseline"])


def k_effects_table(study: Study, comparisons: Sequence[Comparison]) -> pd.DataFrame:
    """Each perturbation's largest k against every smaller one."""
    rows = [
        identity(part.pairs[0].cell) | _contrast_row(c, part, f"k={part.pairs[0].baseline.k}")
        for c in comparisons
        if c.baseline == SMALLER_K
        for part in c.parts
    ]
    return _frame(rows, study, [*AXES, "measure", "baseline"])


def mistakes_table(study: Study) -> pd.DataFrame:
    rows = [
        identity(cell) | {"em": cell.mean("em"), **mistake_shares(cell), "flags": cell_flags(cell)}
        for cell in study.cells
    ]
    return _frame(rows, study, AXES)


def flips_table(study: Study, flips: Sequence[Flips]) -> pd.DataFrame:
    """The flipped answers that the page holds."""
    rows = [
        identity(each.pair.cell) | {"seed": each.seed, **row, "flags": cell_flags(each.pair.cell)}
        for each in flips
        for row in each.rows
    ]
    return _frame(rows, study, AXES)


def mistake_shares(cell: CellResult) -> dict[str, float]:
    """Per 100 answers, over all seeds."""
    answers = sum(cell.per_seed("n")) or math.nan
    counts = [draw.mistakes for draw in cell.draws.values()]
    return {kind: 100 * sum(count[kind] for count in counts) / answers for kind in KINDS}


def score_interval(cell: CellResult, measure: str) -> tuple[float, float]:
    if measure not in cell.scores:
        return math.nan, math.nan
    low, high = cell.scores[measure].interval
    return (low, min(high, 0.0)) if measure == LOGPROB else (max(low, 0.0), min(high, 100.0))


def difference_columns(name: str, contrast: Contrast) -> Row:
    found = contrast.estimate
    numbers = (found.mean, *found.interval) if found else (math.nan,) * 3
    values = (*numbers, contrast.verdict, contrast.p, "; ".join(contrast.notes))
    return {name + suffix: value for suffix, value in zip(DIFFERENCE, values, strict=True)}


def identity(cell: CellResult) -> Row:
    return {key: cell.settings[key] for key in AXES} | cell.label.varying


def cell_flags(cell: CellResult, twin: CellResult | None = None) -> str:
    flags = [_flags(cell.is_short, cell.changed_nothing)]
    if twin and not cell.changed_nothing:
        flags.append(f"same prompts as {twin.label.perturbation} k={twin.k}")
    if len(cell.draws) == 1 and not cell.is_seedless:
        flags.append(ONE_DRAW)
    if cell.is_seedless and cell.k > 0:
        flags.append("same prompts for every seed")
    return "; ".join(filter(None, flags))


def contrast_flags(contrast: Contrast) -> str:
    return _flags(contrast.is_short, contrast.is_idle)


def find_twins(study: Study) -> dict[CellResult, CellResult]:
    """For each cell whose prompts are those of an earlier cell of its panel, that cell."""
    twins: dict[CellResult, CellResult] = {}
    for panel in study.panels:
        for first, *rest in group_by(panel.cells, lambda cell: cell.first.prompts).values():
            twins |= {cell: first for cell in rest if same_prompts(cell, first)}
    return twins


def _flags(is_short: bool, changed_nothing: bool) -> str:
    return "; ".join(["k_shown below k"] * is_short + [CHANGED_NOTHING] * changed_nothing)


def _contrast_row(comparison: Comparison, contrast: Contrast, baseline: str) -> Row:
    columns = difference_columns("", contrast)
    row = {name.lstrip("_") or "difference": value for name, value in columns.items()}
    found = contrast.estimate
    sample = {"seeds": found.seeds if found else 0, "n": found.questions if found else 0}
    row |= sample | {"flags": contrast_flags(contrast)}
    return {"measure": comparison.measure, "baseline": baseline, **row}


def _frame(rows: Sequence[Row], study: Study, first: Iterable[str]) -> pd.DataFrame:
    """`first`, then the settings that vary, then the rest."""
    varying = sorted({key for cell in study.cells for key in cell.label.varying})
    columns = dict.fromkeys([*first, *varying, *(key for row in rows for key in row)])
    frame = pd.DataFrame(rows, columns=list(columns))
    for key in varying:  # as given: pandas would turn 8 into 8.0 beside a cell that has no value
        frame[key] = pd.Series([row.get(key) for row in rows], dtype=object)
    return frame
