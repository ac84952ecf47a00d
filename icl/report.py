"""icl-report: rebuild a study's tables, figures and page from its records, with no model."""

import argparse
import sys
from collections.abc import Sequence
from pathlib import Path

from icl.analysis.options import ReportOptions
from icl.errors import UserError


def main(argv: Sequence[str] | None = None) -> int:
    arguments = _parser().parse_args(argv)
    try:
        options = ReportOptions(
            margin=arguments.margin,
            logprob_margin=arguments.logprob_margin,
            figures=not arguments.no_figures,
        )
        if arguments.compare:
            _compare(arguments.folders, arguments.compare, options)
        else:
            _report(arguments.folders, arguments.out or arguments.folders[0], options)
    except UserError as error:
        print(f"Error: {error}", file=sys.stderr)
        return 1
    except OSError as error:
        print(f"Error: {error}. To write the report elsewhere, use --out.", file=sys.stderr)
        return 1
    return 0


def _report(folders: Sequence[Path], out_dir: Path, options: ReportOptions) -> None:
    from icl.analysis.build import build_report

    report = build_report(folders, out_dir, options)
    _warn(report.warnings)
    print(*report.findings, f"\nReport: {report.page}", sep="\n")


def _compare(folders: Sequence[Path], cells: Sequence[str], options: ReportOptions) -> None:
    from icl.analysis.compare import compare_cells
    from icl.analysis.export import markdown
    from icl.analysis.loading import load_study

    study = load_study(folders)
    _warn(study.warnings)
    print(markdown(compare_cells(study, cells[0], cells[1], options)), end="")


def _warn(warnings: Sequence[str]) -> None:
    for warning in warnings:
        print(f"Warning: {warning}", file=sys.stderr)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="icl-report", description=__doc__)
    add = parser.add_argument
    add("folders", nargs="+", type=Path, metavar="DIR", help="a sweep's output_dir")
    add("--out", type=Path, metavar="DIR", help="where to write (default: the first folder)")
    add(
        "--margin",
        type=float,
        default=ReportOptions.margin,
        help="the points within which two scores are equivalent (default: %(default)s)",
    )
    add(
        "--logprob-margin",
        type=float,
        default=ReportOptions.logprob_margin,
        help="the same for log-probability, in nats (default: %(default)s)",
    )
    add("--no-figures", action="store_true", help="skip the figures, which take the longest")
    add(
        "--compare",
        nargs=2,
        metavar=("A", "B"),
        help="print the paired difference of two cells and write nothing; "
        "pick each by its settings, such as 'model=gpt2 perturbation=gold k=4'",
    )
    return parser


if __name__ == "__main__":
    sys.exit(main())
