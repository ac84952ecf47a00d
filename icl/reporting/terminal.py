"""A study's results in the terminal: warnings on standard error, tables on standard output."""

import logging
import os
from collections.abc import Sequence
from typing import TYPE_CHECKING

from rich import box
from rich.console import Console
from rich.table import Table

# The rest is imported where it is used, so that `icl --help` does not wait for numpy.
if TYPE_CHECKING:
    from icl.analysis.between import Between
    from icl.analysis.cells import Panel
    from icl.analysis.comparisons import Comparison
    from icl.reporting.build import Report


class _Console(Console):
    """Names and answers are only text, never rich's markup."""

    def __init__(self, stderr: bool) -> None:
        super().__init__(markup=False, highlight=False, emoji=False, soft_wrap=True, stderr=stderr)

    def on_broken_pipe(self) -> None:
        """The reader has left, as `head` does. The work goes on, and this stream goes nowhere."""
        self.quiet = True
        nowhere = os.open(os.devnull, os.O_WRONLY)
        os.dup2(nowhere, self.file.fileno())
        os.close(nowhere)


stdout, stderr = _Console(stderr=False), _Console(stderr=True)


def show_table(title: str, header: Sequence[str], rows: Sequence[Sequence[str]]) -> None:
    table = Table(*header, box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for row in rows:
        table.add_row(*row)
    stdout.print(f"\n{title}", style="bold")
    # At its natural width: a narrow terminal may wrap a line, but never cut a number.
    table.width = stdout.measure(table, options=stdout.options.update_width(10_000)).maximum
    stdout.print(table, crop=False)


def show_report(report: "Report", tokens_computed: int) -> None:
    show_scores(report.analysis.study.panels)
    for warning in report.warnings:
        logging.getLogger(__name__).warning("%s", warning)
    stdout.print(f"\n{tokens_computed:,} tokens computed. The files are in {report.page.parent}")
    stdout.print(f"Intervals, verdicts and figures: {report.page}")


def show_scores(panels: Sequence["Panel"]) -> None:
    """A perturbation-by-k table for each model and dataset."""
    for panel in panels:
        measures = list(dict.fromkeys(m for cell in panel.all_cells for m in cell.answers))[:2]
        texts = {
            (cell.label.perturbation, cell.k): " / ".join(f"{cell.mean(m):.1f}" for m in measures)
            + f" [{cell.k_shown:.2f}]" * cell.is_short
            + " =" * cell.changed_nothing
            for cell in panel.all_cells
        }
        names, ks = dict.fromkeys(name for name, _ in texts), sorted({k for _, k in texts})
        rows = [[name, *(texts.get((name, k), "") for k in ks)] for name in names]
        title = f"{panel.name}: {' / '.join(measure.label for measure in measures)}"
        show_table(title, ["perturbation", *(f"k={k}" for k in ks)], rows)
        if any(cell.is_short for cell in panel.all_cells):
            stdout.print("[n]: the mean number of demonstrations that the window had room for")
        if any(cell.changed_nothing for cell in panel.all_cells):
            stdout.print("=: the perturbation changed nothing, so the cell is no evidence")


def headline_line(comparison: "Comparison | Between") -> str:
    """Its name, difference, interval, verdict and seeds."""
    from icl.reporting.findings import name_of
    from icl.reporting.spelling import count, difference

    headline, measure = comparison.headline, comparison.measure
    seeds = count(headline.estimate.seeds if headline.estimate else 0, "seed")
    outcome = f"{difference(headline, measure)} {headline.verdict or 'no verdict'}".strip()
    return f"{name_of(comparison)}: {measure.label} {outcome}, {seeds}"
