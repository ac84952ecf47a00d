"""Builds everything that is derived from a study's records."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from icl.analysis.analysis import Analysis
from icl.analysis.cells import Study
from icl.analysis.options import ReportOptions
from icl.reporting.figures.files import FIGURES, draw_figures
from icl.reporting.folder import EXPORT, ReportFolder
from icl.reporting.page.render import PageData, render_page
from icl.reporting.page.views import views_of
from icl.reporting.searches.files import write_search
from icl.reporting.searches.page import search_section
from icl.reporting.tables import answers
from icl.reporting.tables.catalogue import all_tables, csv_path
from icl.reporting.tables.cells import results_frame
from icl.reporting.tables.formats import Table, Tabular, frame_as_csv, latex, markdown
from icl.reporting.text.findings import Findings, all_findings
from icl.reporting.text.next_step import homes_of, warnings_of
from icl.reporting.unlisted import PAGE


@dataclass(frozen=True)
class Report:
    results: pd.DataFrame  # one row per cell and seed
    summary: pd.DataFrame  # one row per cell
    headlines: pd.DataFrame  # one row per perturbation, baseline and measure
    labels: Sequence[Tabular]  # how often each label of a choice task is predicted
    by_measure: list[Findings]  # the leading one first
    warnings: list[str]
    figures: list[Path]  # the PNG files
    page: Path
    analysis: Analysis
    prompt: Path | None  # that `trim` or `pick` exported
    stamps: dict[str, str] | None  # of its files, by name; None if one is not as it should be

    @property
    def findings(self) -> list[str]:
        """The sentences that the page has, in any measure."""
        return list(dict.fromkeys(text for each in self.by_measure for text in each.sentences()))


def write_report(
    study: Study, out_dir: Path, options: ReportOptions, failures: Sequence[str] = ()
) -> Report:
    """Write the tables, figures and page. `failures` describes cells that did not finish."""
    analysis = Analysis(study, options)
    study = analysis.study
    homes = [home.resolve() for home in homes_of(study.cells)]
    folder = ReportFolder(out_dir, is_study=out_dir.resolve() in homes)
    results, tables = results_frame(study), all_tables(analysis)
    folder.write("results.csv", frame_as_csv(results))
    _write_tables(tables, folder)
    findings = all_findings(analysis, out_dir)
    views = views_of(analysis, findings, tables)
    flips, seed_effects = views[0].flips, views[0].seed_effects
    folder.write("tables/seeds.csv", frame_as_csv(answers.seeds_frame(study, seed_effects)))
    folder.write("tables/flips.csv", frame_as_csv(answers.flips_frame(study, flips)))

    pictures, faults = draw_figures(analysis, folder)
    prompt = write_search(study.search, folder) if study.search else None
    search = search_section(study, study.search, prompt) if study.search and prompt else None
    page = PageData(analysis, views, tables, pictures, failures, faults, search)
    path = folder.write(PAGE, render_page(page, out_dir))
    # An exported prompt may be in use, so it goes only when another takes its place.
    is_spared = {FIGURES: not options.figures, EXPORT: not study.search}
    folder.remove_stale([name for name, holds in is_spared.items() if holds])
    warnings = warnings_of(study, out_dir) + faults + folder.warnings
    figures = [picture.png for picture in pictures if picture.png]
    summary, headlines = tables["cells"].frame, tables["headlines"].frame
    labels = tables["labels"].tabulars
    frames = results, summary, headlines
    stamps = None if faults or folder.warnings else folder.stamps
    return Report(*frames, labels, findings, warnings, figures, path, analysis, prompt, stamps)


def main_tables(study: Study, options: ReportOptions) -> dict[str, pd.DataFrame]:
    """The three tables of a `Report`, without writing anything."""
    analysis = Analysis(study, options)
    tables = all_tables(analysis)
    frames = {"summary": tables["cells"].frame, "headlines": tables["headlines"].frame}
    return {"results": results_frame(analysis.study), **frames}


def _write_tables(tables: Mapping[str, Table], folder: ReportFolder) -> None:
    """A CSV file without rows still has its header, so that a script can read any study."""
    for path, frame in {csv_path(name): table.frame for name, table in tables.items()}.items():
        folder.write(path, frame_as_csv(frame))
    for name, (_, tabulars) in tables.items():
        if tabulars:
            folder.write(f"tables/{name}.md", "".join(map(markdown, tabulars)))
            folder.write(f"tables/{name}.tex", latex(*tabulars))
