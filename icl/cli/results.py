"""`icl.load`: a study's results as data frames, with no model."""

from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import pandas as pd

from icl.analysis.analysis import Analysis
from icl.analysis.loading import recorded_options
from icl.analysis.options import ReportOptions
from icl.cells.reading import open_study
from icl.reporting.build import warnings_of
from icl.reporting.console import stderr
from icl.reporting.tables.cells import cells_table, results_frame
from icl.reporting.tables.columns import identity
from icl.reporting.tables.differences import headlines_table


@dataclass(frozen=True, repr=False)
class Results:
    _analysis: Analysis

    def __repr__(self) -> str:
        cells = len(self._analysis.study.cells)
        return f"<a study of {cells} cells: .summary, .results, .headlines, .predictions>"

    @cached_property
    def summary(self) -> pd.DataFrame:
        """A row for each cell."""
        return cells_table(self._analysis).frame

    @cached_property
    def results(self) -> pd.DataFrame:
        """A row for each cell and seed."""
        return results_frame(self._analysis.study)

    @cached_property
    def headlines(self) -> pd.DataFrame:
        """A row for each perturbation, baseline and measure."""
        return headlines_table(self._analysis).frame

    @cached_property
    def predictions(self) -> pd.DataFrame:
        """A row for each cell, seed and question."""
        return pd.DataFrame(
            {
                **identity(cell),
                "seed": seed,
                **row.as_stored(),
                "cell_id": cell.about.cell_id,
            }
            for cell in self._analysis.study.cells
            for seed, record in cell.records.items()
            for row in record.predictions()
        )


def load(folder: str | Path) -> Results:
    """Read a study's records. What is missing, out of date or damaged is named in a warning."""
    path = Path(folder).expanduser().absolute()
    study, notes = open_study([path])
    for note in notes:
        stderr.print(note)
    for warning in warnings_of(study, path):
        stderr.print(f"Warning: {warning}")
    options = replace(ReportOptions(**recorded_options(study)), measure=None)
    return Results(Analysis(study, options))
