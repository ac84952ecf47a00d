"""`icl.load`: a study's results as data frames, with no model."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import pandas as pd

from icl.analysis.analysis import Analysis
from icl.cells.reading import open_study
from icl.cli.recorded import own_options
from icl.errors import did_you_mean, require
from icl.reporting.console import stderr
from icl.reporting.searches.files import candidates_frame, parts_frame
from icl.reporting.tables.catalogue import TABLES
from icl.reporting.tables.cells import results_frame
from icl.reporting.tables.columns import identity
from icl.reporting.text.next_step import warnings_of


@dataclass(frozen=True, repr=False)
class Results:
    _analysis: Analysis

    def __repr__(self) -> str:
        cells = len(self._analysis.study.cells)
        frames = (name for name, x in vars(Results).items() if isinstance(x, cached_property))
        return f"<a study of {cells} cells: .{', .'.join(frames)}>"

    def table(self, name: str) -> pd.DataFrame:
        """One of the report's tables, such as `labels`. It is empty where the study has none."""
        names = [*TABLES, "parts", "candidates"]
        require(name in names, f"There is no table '{name}'. {did_you_mean(name, names)}")
        if name not in TABLES:
            return self.parts if name == "parts" else self.candidates
        table = TABLES[name](self._analysis)
        return table.frame if table else pd.DataFrame()

    @cached_property
    def summary(self) -> pd.DataFrame:
        """A row for each cell."""
        return self.table("cells")

    @cached_property
    def results(self) -> pd.DataFrame:
        """A row for each cell and seed."""
        return results_frame(self._analysis.study)

    @cached_property
    def headlines(self) -> pd.DataFrame:
        """A row for each perturbation, baseline and measure."""
        return self.table("headlines")

    @cached_property
    def between(self) -> pd.DataFrame:
        """A row for each two variants, perturbation, baseline and measure."""
        return self.table("between")

    @cached_property
    def k_effects(self) -> pd.DataFrame:
        """A row for each perturbation, measure and smaller k, against the largest."""
        return self.table("k_effects")

    @cached_property
    def parts(self) -> pd.DataFrame:
        """Of `trim`: a row for each part of the prompt."""
        return parts_frame(self._analysis.study.search)

    @cached_property
    def candidates(self) -> pd.DataFrame:
        """Of `pick`: a row for each set of demonstrations that was tried."""
        return candidates_frame(self._analysis.study.search)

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
    return Results(Analysis(study, own_options(study)))
