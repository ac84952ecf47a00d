"""Builds everything that is derived from a study's records."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from icl.analysis.analysis import Analysis
from icl.analysis.cells import Study
from icl.analysis.options import ReportOptions
from icl.reporting.figures.files import FIGURES, draw_figures
from icl.reporting.flips import find_flips
from icl.reporting.folder import ReportFolder
from icl.reporting.page.render import PageData, render_page
from icl.reporting.seed_effects import find_seed_effects
from icl.reporting.tables import answers, differences
from icl.reporting.tables.cells import cells_table, results_frame
from icl.reporting.tables.formats import Tabular, frame_as_csv, latex, markdown
from icl.reporting.tables.main import main_table
from icl.reporting.text.findings import Findings, all_findings
from icl.reporting.text.next_step import homes_of, resume_command
from icl.reporting.text.notes import say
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
    results, cells = results_frame(study), cells_table(analysis)
    folder.write("results.csv", frame_as_csv(results))
    folder.write("summary.csv", frame_as_csv(cells.frame))

    flips, seed_effects = find_flips(analysis), find_seed_effects(analysis)
    folder.write("tables/seeds.csv", frame_as_csv(answers.seeds_frame(study, seed_effects)))
    folder.write("tables/flips.csv", frame_as_csv(answers.flips_frame(study, flips)))
    tables = {
        "main": main_table(analysis),
        "headlines": differences.headlines_table(analysis),
        "k_effects": differences.k_effects_table(analysis),
        "between": differences.between_table(analysis),
        "mistakes": answers.mistakes_table(study),
        "labels": answers.labels_table(study),
    }
    readable = {"cells": cells.tabulars, "variants": list(differences.variants_tabulars(analysis))}
    for name, table in tables.items():
        folder.write(f"tables/{name}.csv", frame_as_csv(table.frame))
        readable[name] = table.tabulars
    for name, own in readable.items():
        readable[name] = shown = [each.without_empty_columns() for each in own if each.rows]
        folder.write(f"tables/{name}.md", "".join(map(markdown, shown)))
        folder.write(f"tables/{name}.tex", latex(*shown))

    pictures, faults = draw_figures(analysis, folder)
    findings = all_findings(analysis, out_dir)
    page = PageData(analysis, findings, readable, pictures, flips, seed_effects, failures, faults)
    path = folder.write(PAGE, render_page(page, out_dir))
    folder.remove_stale(spared=None if options.figures else FIGURES)
    warnings = warnings_of(study, out_dir) + faults + folder.warnings
    figures = [picture.png for picture in pictures if picture.png]
    headlines, labels = tables["headlines"].frame, readable["labels"]
    return Report(
        results, cells.frame, headlines, labels, findings, warnings, figures, path, analysis
    )


def warnings_of(study: Study, folder: Path) -> list[str]:
    """The study's gaps, how to close them, and its concerns."""
    advice = [f"To complete the study: {resume_command(study, folder)}"] if study.gaps else []
    return [*map(say, study.gaps), *advice, *map(say, study.concerns)]
