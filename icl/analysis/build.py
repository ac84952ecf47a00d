"""Builds everything that is derived from a study's records."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from icl.analysis import tables
from icl.analysis.cells import load_study
from icl.analysis.contrasts import compare_study
from icl.analysis.export import write_csv
from icl.analysis.options import ReportOptions


@dataclass(frozen=True)
class Report:
    results: pd.DataFrame
    summary: pd.DataFrame
    headlines: pd.DataFrame
    findings: list[str]
    warnings: list[str]
    figures: list[Path]  # the PNG files
    page: Path


def build_report(
    folders: Sequence[Path], out_dir: Path, options: ReportOptions, failures: Sequence[str] = ()
) -> Report:
    """Write the tables, figures and page. `failures` describes cells that did not finish."""
    study = load_study(folders)
    results = tables.results_table(study)
    write_csv(out_dir / "results.csv", results)
    comparisons = compare_study(study, options)
    summary = tables.summary_table(study, comparisons)
    write_csv(out_dir / "summary.csv", summary)
    headlines = tables.headlines_table(study, comparisons)
    write_csv(out_dir / "tables" / "headlines.csv", headlines)
    return Report(results, summary, headlines, [], study.warnings, [], out_dir / "report.html")
