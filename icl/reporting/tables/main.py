"""The table for a paper: perturbations by k, with a block for each model and dataset."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import pandas as pd

from icl.analysis.analysis import Analysis
from icl.analysis.cells import CellResult, Panel
from icl.analysis.differences import Difference
from icl.analysis.notes import LeftOut, Loss, MarginRaised, Shown
from icl.analysis.options import ReportOptions
from icl.reporting.tables.columns import difference_columns, identity
from icl.reporting.tables.formats import Table, Tabular
from icl.reporting.text.captions import design_of, levels_of
from icl.reporting.text.notes import say_all, shown_by_k, without_ks
from icl.reporting.text.quantities import amount, difference, listing, number
from icl.stats.verdicts import Verdict
from icl.tasks.measure import Measure

MARKS = {Verdict.HELPS: "↑", Verdict.HURTS: "↓", Verdict.EQUIVALENT: "≈", Verdict.INCONCLUSIVE: "?"}
MARKS[Verdict.NO_WORSE] = "≥"


class _Row(NamedTuple):
    panel: Panel
    measure: Measure
    cells: dict[int, CellResult]  # by k
    parts: dict[int, Difference]
    headline: Difference

    @property
    def judged(self) -> list[Difference]:
        return [self.headline, *self.parts.values()]

    def verdict_at(self, k: int) -> Verdict | None:
        return self.parts[k].verdict if k in self.parts else None


def main_table(analysis: Analysis, measure: Measure | None = None) -> Table:
    """Without a measure, each panel has its leading one."""
    rows = list(_rows(analysis, measure))
    ks = sorted({k for row in rows for k in row.cells})
    return Table(_frame(rows, ks), [_tabular(rows, ks, analysis.options)] if rows else [])


def _tabular(found: Sequence[_Row], ks: Sequence[int], options: ReportOptions) -> Tabular:
    measures = list(dict.fromkeys(row.measure for row in found))
    rows, last = [], None
    for row in found:
        if row.panel is not last:
            rows.append([_heading(row, is_measure_named=len(measures) > 1)])
        last, name = row.panel, next(iter(row.cells.values())).label.perturbation
        rows.append([name, *(_entry(row, k) for k in ks), _headline(row)])
    cells = [cell for row in found for cell in row.cells.values()]
    notes = [design_of(cells)]
    if any(row.headline.verdict for row in found):
        margins = listing(dict.fromkeys(amount(options.margin_of(m), m) for m in measures))
        one_sided = ", ≥ no worse by as much" if options.one_sided else ""
        notes.append(
            "Marks and differences are against gold at the same k, and for gold against no "
            f"demonstrations: ↑ helps, ↓ hurts, ≈ equivalent within {margins}{one_sided}, "
            "? inconclusive (Holm's correction at 5%). The last column is the mean paired "
            "difference over k, with its 95% interval."
        )
    if raised := [note for row in found for x in row.judged for note in x.noted(MarginRaised)]:
        notes.append(f"≈ is {say_all(raised)}.")
    if any(row.headline.is_withheld for row in found):
        notes.append("Withheld: unanswered questions or cut replies could overturn the verdict.")
    if any(_is_on_part_of_a_cell(row.headline) for row in found):
        notes.append(
            "A score uses all of its cell's answers and a difference only those that are paired, "
            "so it need not be the gap between two scores."
        )
    if short := shown_by_k(Shown(c.k, c.k_shown, c.k_shown) for c in cells if c.is_short):
        notes.append(f"†: fewer than k demonstrations fitted the window; {listing(short)}.")
    if any(cell.changed_nothing for cell in cells):
        notes.append("In parentheses: the perturbation changed nothing.")
    title = (
        f"Mean {listing(m.label for m in measures)} by perturbation and number of demonstrations"
    )
    header = ["Perturbation", *(f"k={k}" for k in ks), "Difference"]
    return Tabular(title, header, rows, " ".join(notes))


def _frame(found: Sequence[_Row], ks: Sequence[int]) -> pd.DataFrame:
    names = [identity(next(iter(row.cells.values()))) for row in found]
    losses = [x for x in Loss if any(cell.lost[x] for row in found for cell in row.cells.values())]
    numbers = []
    for row in found:
        own: dict[str, object] = {"measure": row.measure.name}
        for k in ks:
            own[f"k={k}"] = row.cells[k].mean(row.measure) if k in row.cells else None
            own[f"k={k}_verdict"] = str(row.verdict_at(k) or "")
            for loss in losses:
                share = row.cells[k].lost[loss] if k in row.cells else None
                own[f"k={k}_{loss.name.lower()}_share"] = share
        numbers.append(own | difference_columns(row.headline, "difference", "difference_"))
    left = pd.DataFrame(names, dtype=object).drop(columns="k", errors="ignore")
    return pd.concat([left, pd.DataFrame(numbers)], axis="columns")


def _rows(analysis: Analysis, wanted: Measure | None) -> Iterator[_Row]:
    main = {(c.panel, c.perturbation, c.measure): c for c in analysis.within_panels if c.is_main}
    for panel in analysis.study.panels:
        measure = wanted or analysis.leading_measure(panel)
        if not any(measure in cell.answers for cell in panel.all_cells):
            continue
        if panel.no_demos:
            yield _Row(panel, measure, {0: panel.no_demos}, {}, Difference([]))
        for name, cells in panel.series.items():
            comparison = main.get((panel, name, measure))
            parts = {part.pairs[0].cell.k: part for part in comparison.parts} if comparison else {}
            headline = comparison.headline if comparison else Difference([])
            yield _Row(panel, measure, {cell.k: cell for cell in cells}, parts, headline)


def _is_on_part_of_a_cell(headline: Difference) -> bool:
    found = headline.estimate
    return found is not None and any(
        cell.size[0] > found.questions or (cell.k and len(cell.counted) > found.seeds > 1)
        for cell in headline.cells
    )


def _heading(row: _Row, is_measure_named: bool) -> str:
    levels = levels_of(row.panel.any_cell, row.measure)
    details = [row.measure.label] if is_measure_named else []
    details += [f"{name} {number(level)}" for name, level in levels.items()]
    return f"{row.panel.name}: {', '.join(details)}" if details else row.panel.name


def _entry(row: _Row, k: int) -> str:
    if (cell := row.cells.get(k)) is None:
        return ""
    score = number(cell.mean(row.measure), row.measure) + ("†" if cell.is_short else "")
    score = f"({score})" if cell.changed_nothing else _marked(score, row.verdict_at(k))
    return _detailed(score, [say_all(cell.losses)])


def _headline(row: _Row) -> str:
    headline = row.headline
    ks = [k for note in headline.noted(LeftOut) for k in note.ks]
    details = [without_ks(ks) if ks else "", "withheld" if headline.is_withheld else ""]
    return _detailed(_marked(difference(headline, row.measure), headline.verdict), details)


def _detailed(text: str, details: Sequence[str]) -> str:
    return ", ".join(filter(None, [text, *details]))


def _marked(text: str, verdict: Verdict | None) -> str:
    return f"{text} {MARKS[verdict]}" if verdict else text
