"""Builds everything that is derived from a study's records."""

import shlex
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from icl.analysis.analysis import Analysis
from icl.analysis.cells import Study, group_by
from icl.analysis.comparisons import Comparison
from icl.analysis.notes import DamagedManifest
from icl.analysis.options import ReportOptions
from icl.analysis.variants import Variants
from icl.reporting import tables, views
from icl.reporting.evidence import find_flips, prompt_diffs
from icl.reporting.export import Table, latex, markdown, write_csv
from icl.reporting.figures import draw_figures
from icl.reporting.findings import find
from icl.reporting.page import write_page
from icl.reporting.wording import say
from icl.storage.files import write_atomically


@dataclass(frozen=True)
class Report:
    results: pd.DataFrame  # one row per cell and seed
    summary: pd.DataFrame  # one row per cell
    headlines: pd.DataFrame  # one row per perturbation, baseline and measure
    findings: list[str]
    warnings: list[str]
    figures: list[Path]  # the PNG files
    page: Path
    analysis: Analysis


def write_report(
    study: Study, out_dir: Path, options: ReportOptions, failures: Sequence[str] = ()
) -> Report:
    """Write the tables, figures and page. `failures` describes cells that did not finish."""
    analysis = Analysis(study, options)
    results = tables.results_table(study)
    write_csv(out_dir / "results.csv", results)
    comparisons = analysis.comparisons
    summary = tables.summary_table(analysis)
    write_csv(out_dir / "summary.csv", summary)

    headlines = tables.headlines_table(analysis)
    flips = find_flips(comparisons)
    write_csv(out_dir / "tables/headlines.csv", headlines)
    write_csv(out_dir / "tables/k_effects.csv", tables.k_effects_table(study, comparisons))
    write_csv(out_dir / "tables/mistakes.csv", tables.mistakes_table(study))
    write_csv(out_dir / "tables/flips.csv", tables.flips_table(study, flips))
    write_csv(out_dir / "tables/between.csv", tables.between_table(analysis))
    variants = analysis.variants
    readable = _readable_tables(study, comparisons, variants)
    readable["between"] = list(views.between_views(analysis.between))
    for name, group in readable.items():
        write_atomically(out_dir / f"tables/{name}.md", map(markdown, group))
        write_atomically(out_dir / f"tables/{name}.tex", map(latex, group))

    pictures, faults = draw_figures(study, comparisons, variants, options, out_dir / "figures")
    warnings = warnings_of(study, out_dir) + faults
    findings = find(study, comparisons, variants, options)
    page = out_dir / "report.html"
    write_page(
        page,
        study,
        options=options,
        failures=failures,
        warnings=warnings,
        findings=group_by(findings, lambda finding: finding.subject),
        views=readable,
        pictures=pictures,
        diffs=[diff for panel in study.panels for diff in prompt_diffs(panel)],
        flips=flips,
    )
    figures = [picture.path for picture in pictures]
    return Report(
        results, summary, headlines, list(map(str, findings)), warnings, figures, page, analysis
    )


def warnings_of(study: Study, folder: Path) -> list[str]:
    gaps = [say(gap) for gap in study.gaps]
    if any(not isinstance(gap, DamagedManifest) for gap in study.gaps):
        gaps.append(f"To complete the study: icl-study resume {shlex.quote(str(folder))}")
    return [*gaps, *map(say, study.concerns)]


def _readable_tables(
    study: Study, comparisons: Sequence[Comparison], variants: Sequence[Variants]
) -> dict[str, list[Table]]:
    by_panel = group_by(comparisons, lambda comparison: comparison.panel)
    panels = [(panel, by_panel.get(panel, [])) for panel in study.panels]
    twins = tables.find_twins(study)
    return {
        "headlines": [t for panel, own in panels for t in views.headline_views(panel, own)],
        "cells": [t for panel, own in panels for t in views.cell_views(panel, own, twins)],
        "k_effects": [t for panel, own in panels for t in views.k_views(panel, own)],
        "variants": [t for each in variants for t in views.variant_views(each, by_panel)],
        "mistakes": [views.mistakes_view(panel) for panel in study.panels],
    }
