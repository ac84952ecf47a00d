"""icl-report: rebuild a study's tables, figures and page from its records, with no model."""

import argparse
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from icl.analysis.options import ReportOptions
from icl.errors import UserError
from icl.reporting.console import stderr, stdout

_MARGINS = ("margin", "logprob_margin")


def main(argv: Sequence[str] | None = None) -> int:
    arguments = _parser().parse_args(argv)
    try:
        _run(arguments)
    except UserError as error:
        stderr.print(f"Error: {error}")
        return 1
    except OSError as error:
        stderr.print(f"Error: {error}. To write the report elsewhere, use --out.")
        return 1
    except KeyboardInterrupt:
        return 130
    return 0


def _run(arguments: argparse.Namespace) -> None:
    given = {name: value for name in _MARGINS if (value := getattr(arguments, name)) is not None}
    ReportOptions(**given)  # a wrong margin is refused before the records are read
    stderr.print("Reading the records ...")
    from icl.analysis.analysis import Analysis
    from icl.cells.reading import open_study
    from icl.cli.recorded import own_options
    from icl.reporting import terminal
    from icl.reporting.build import write_report
    from icl.reporting.tables.formats import markdown
    from icl.reporting.tables.two_cells import compare_cells
    from icl.reporting.text.next_step import warnings_of

    study, notes = open_study(arguments.folders)
    for note in notes:
        stderr.print(note)
    recorded = own_options(study)
    options = replace(
        recorded,
        **given,
        measure=arguments.measure or recorded.measure,
        reference=arguments.reference or recorded.reference,
        details=arguments.details,
        figures=not arguments.no_figures,
    )
    if arguments.reference:
        Analysis(study, options).require_reference()
    if arguments.compare:
        first, second = arguments.compare
        _warn(warnings_of(study, arguments.folders[0]))
        stdout.print(markdown(compare_cells(Analysis(study, options), first, second)), end="")
    else:
        report = write_report(study, arguments.out or arguments.folders[0], options)
        _warn(report.warnings)
        terminal.show_results(report)


def _warn(warnings: Sequence[str]) -> None:
    from icl.reporting.terminal import first_warnings

    for warning in first_warnings(warnings):
        stderr.print(f"Warning: {warning}")


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="icl-report", description=__doc__)
    add = parser.add_argument
    add("folders", nargs="+", type=Path, metavar="DIR", help="a sweep's output_dir")
    add("--out", type=Path, metavar="DIR", help="where to write (default: the first folder)")
    add(
        "--margin",
        type=float,
        help="the points within which two scores are equivalent (default: the study's own)",
    )
    add("--logprob-margin", type=float, help="the same for log-probability, in nats")
    add("--measure", metavar="NAME", help="the measure that leads (default: the study's own)")
    add(
        "--reference",
        metavar="SETTING",
        help="the variant that the others are compared with, such as 'prompt=prod' "
        "(default: the study's own)",
    )
    add("--details", action="store_true", help="also print each cell, measure and note")
    add("--no-figures", action="store_true", help="skip the figures, which take the longest")
    add(
        "--compare",
        nargs=2,
        metavar=("A", "B"),
        help="print the paired difference of two cells and write nothing; "
        "pick each by its settings, such as 'model=gpt2 perturbation=gold k=4'",
    )
    return parser
