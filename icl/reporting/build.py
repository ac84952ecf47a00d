"""Builds everything that is derived from a study's records."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from icl.analysis.cells import Study, group_by
from icl.analysis.contrasts import Comparison, compare_study
from icl.analysis.options import ReportOptions
from icl.analysis.variants import Variants, find_variants
from icl.reporting import tables, views
from icl.reporting.evidence import find_flips, prompt_diffs
from icl.reporting.export import Table, latex, markdown, write_csv
from icl.reporting.figures import draw_figures
from icl.reporting.findings import find
from icl.reporting.page import write_page
from icl.stats.verdicts import LONE_CELL_ALPHA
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


def write_report(
    study: Study, out_dir: Path, options: ReportOptions, failures: Sequence[str] = ()
) -> Report:
    """Write the tables, figures and page. `failures` describes cells that did not finish."""
    results = tables.results_table(study)
    write_csv(out_dir / "results.csv", results)
    comparisons = compare_study(study, options)
    summary = tables.summary_table(study, comparisons)
    write_csv(out_dir / "summary.csv", summary)

    headlines = tables.headlines_table(study, comparisons)
    flips = find_flips(comparisons)
    write_csv(out_dir / "tables/headlines.csv", headlines)
    write_csv(out_dir / "tables/k_effects.csv", tables.k_effects_table(study, comparisons))
    write_csv(out_dir / "tables/mistakes.csv", tables.mistakes_table(study))
    write_csv(out_dir / "tables/flips.csv", tables.flips_table(study, flips))
    variants = list(find_variants(study))
    readable = _readable_tables(study, comparisons, variants)
    for name, group in readable.items():
        write_atomically(out_dir / f"tables/{name}.md", map(markdown, group))
        write_atomically(out_dir / f"tables/{name}.tex", map(latex, group))

    pictures, faults = draw_figures(study, comparisons, variants, options, out_dir / "figures")
    warnings = study.warnings + faults
    findings = find(study, comparisons, variants, options)
    page = out_dir / "report.html"
    write_page(
        page,
        study,
        options=options,
        lone_alpha=LONE_CELL_ALPHA,
        failures=failures,
        warnings=warnings,
        findings=group_by(findings, lambda finding: finding.subject),
        views=readable,
        pictures=pictures,
        diffs=[diff for panel in study.panels for diff in prompt_diffs(panel)],
        flips=flips,
    )
    figures = [picture.path for picture in pictures]
    return Report(results, summary, headlines, list(map(str, findings)), warnings, figures, page)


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
