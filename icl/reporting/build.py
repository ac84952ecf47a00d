"""Builds everything that is derived from a study's records."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from icl.analysis.analysis import Analysis
from icl.analysis.cells import Study
from icl.analysis.options import ReportOptions
from icl.reporting.commands import homes_of, resume_command
from icl.reporting.figures.files import FIGURES, draw_figures
from icl.reporting.flips import find_flips
from icl.reporting.folder import ReportFolder
from icl.reporting.page.render import PageData, render_page
from icl.reporting.seed_effects import find_seed_effects
from icl.reporting.tables import frames as tables
from icl.reporting.tables.formats import Table, frame_as_csv, latex, markdown
from icl.reporting.tables.main import main_table
from icl.reporting.tables.readable import readable_tables
from icl.reporting.text.findings import all_findings
from icl.reporting.text.notes import say
from icl.reporting.text.sections import Findings
from icl.reporting.unlisted import PAGE


@dataclass(frozen=True)
class Report:
    results: pd.DataFrame  # one row per cell and seed
    summary: pd.DataFrame  # one row per cell
    headlines: pd.DataFrame  # one row per perturbation, baseline and measure
    labels: list[Table]  # how often each label of a choice task is predicted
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
    homes = [home.resolve() for home in homes_of(study)]
    folder = ReportFolder(out_dir, is_study=out_dir.resolve() in homes)
    folder.write("results.csv", frame_as_csv(results := tables.results_table(study)))
    folder.write("summary.csv", frame_as_csv(summary := tables.summary_table(analysis)))

    flips, seed_effects = find_flips(analysis), find_seed_effects(analysis)
    frames = {
        "main": main_table(analysis),
        "headlines": tables.headlines_table(analysis),
        "between": tables.between_table(analysis),
        "k_effects": tables.k_effects_table(analysis),
        "seeds": tables.seeds_table(study, seed_effects),
        "mistakes": tables.mistakes_table(study),
        "labels": tables.labels_table(study),
        "flips": tables.flips_table(study, flips),
    }
    for name, frame in frames.items():
        folder.write(f"tables/{name}.csv", frame_as_csv(frame))
    readable = readable_tables(analysis)
    for name, group in readable.items():
        folder.write(f"tables/{name}.md", "".join(map(markdown, group)))
        folder.write(f"tables/{name}.tex", latex(*group))

    pictures, faults = draw_figures(analysis, folder)
    findings = all_findings(analysis)
    page = PageData(analysis, findings, readable, pictures, flips, seed_effects, failures, faults)
    path = folder.write(PAGE, render_page(page, out_dir))
    folder.remove_stale(spared=None if options.figures else FIGURES)
    warnings = warnings_of(study, out_dir) + faults + folder.warnings
    figures = [picture.png for picture in pictures if picture.png]
    headlines, labels = frames["headlines"], readable["labels"]
    return Report(results, summary, headlines, labels, findings, warnings, figures, path, analysis)


def warnings_of(study: Study, folder: Path) -> list[str]:
    """The study's gaps, how to close them, and its concerns."""
    advice = [f"To complete the study: {resume_command(study, folder)}"] if study.gaps else []
    return [*map(say, study.gaps), *advice, *map(say, study.concerns)]
