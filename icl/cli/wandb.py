"""`icl-wandb`: upload a finished study to W&B, or make its dashboard there."""

import argparse
import sys
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from rich.progress import track

from icl.analysis.agreement.scores import with_agreement
from icl.analysis.cells import Study
from icl.analysis.loading import read_contents
from icl.cells.building import build
from icl.cells.passages import PassageFinder
from icl.cells.reading import check_records
from icl.cli.recorded import own_options
from icl.errors import UserError, explain, require
from icl.reporting.console import printable
from icl.storage.holdings import find_records
from icl.storage.records import Record
from icl.tracking import client, destination, entries, receipts, runs
from icl.tracking.options import WandbOptions
from icl.tracking.privacy import Censor
from icl.tracking.receipts import SUMMARY_RECEIPT
from icl.tracking.report_files import ReportFiles
from icl.tracking.variables import overruled
from icl.tracking.workspace import build_views


def main(argv: Sequence[str] | None = None) -> int:
    args = _parser().parse_args(argv)
    try:
        folder = args.folder.absolute()
        records = find_records(folder)
        require(bool(records), f"{args.folder} holds no finished cell. Give a study's output_dir.")
        typed = {key: getattr(args, key) for key in ("project", "entity")}
        node = destination.completed(typed, destination.kept_by(folder))
        was_allowed = (r.about.config.get("wandb", {}).get("texts") for r in records)
        options = build("wandb", node | {"texts": args.texts or all(was_allowed)})
        runs.require_key(f"icl-wandb {args.command}")
        for line in overruled(options, is_online=True):
            print(line, file=sys.stderr)
        args.action(folder, records, options)
        if args.action is upload:
            destination.keep(folder, [node])
    except (UserError, OSError) as error:
        print(printable(f"error: {explain(error)}"), file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130
    return 0


def upload(folder: Path, records: Sequence[Record], options: WandbOptions) -> None:
    tracker, study = runs.Tracker(folder), _study(folder, records)
    report = _current_report(folder, study, records)
    found = entries.study_entries(folder, study, records, report, PassageFinder(folder))
    if study.cells and report.tables:
        name, cells = records[-1].about.study, [record.about for record in records]
        found.append(entries.summary_entry(folder, name, cells, report))
    missing = [e for e in found if not (e.needs_only_its_mark() or e.is_uploaded(options))]
    _send("Uploading", {e.receipt_path: partial(e.log, "online", options) for e in missing})

    receipts.retire_set_aside(folder, with_summary=not study.cells)
    changes: dict[Path, Callable[[], None]] = {
        path: partial(entries.mark_replaced, path, receipt, folder)
        for path, receipt in receipts.unmarked_replaced(folder)
    }
    changes |= {entry.receipt_path: entry.restate for entry in found if not entry.is_stated()}
    _send("Updating", changes)
    tracker.tidy()

    there = len(found) - len(missing)
    print(f"Uploaded {len(missing)} runs to project {options.project!r}; {there} were there.")
    if changes:
        print(f"{len(changes)} earlier runs got new verdicts, or were marked as superseded.")
    if not options.texts and any(entry.has_own_text() for entry in missing):
        print("Your own questions, answers and prompts stayed out. To send them too, add --texts.")


def workspace(folder: Path, records: Sequence[Record], options: WandbOptions) -> None:
    current = [record for record in records if not record.change()]
    report, logged = ReportFiles.read(folder), receipts.Receipt.read(folder / SUMMARY_RECEIPT)
    texts = options.texts or bool(logged and logged.texts)
    censor = Censor.of_study([record.about for record in records], texts)
    if report.has_other_cells(records) or not censor.may_name:
        report = replace(report, figures=())  # a panel has its figure's name, which has settings
    try:
        with client.environment():
            entity = options.entity or client.default_entity()
            for view in build_views(current, report, entity, options.project):
                print(f"{view.name}: {view.save().url}")
    except UserError:
        raise
    except Exception as error:
        raise UserError(
            f"W&B did not save the view: {runs.describe(error)}\n"
            f"Check --entity and --project, and that {folder} has been uploaded."
        ) from error


def _study(folder: Path, records: Sequence[Record]) -> Study:
    """As `icl-report` sees it. Unlike a report, it may have no record that still counts."""
    checks = check_records(records, everything=False)
    study = read_contents([folder], checks.changes, checks.mended).study()
    return with_agreement(study, own_options(study)) if study.cells else study


def _current_report(folder: Path, study: Study, records: Sequence[Record]) -> ReportFiles:
    """A sweep that was killed has left records that its report knows nothing of."""
    from icl.reporting.build import write_report  # pandas is slow to import

    report = ReportFiles.read(folder)
    is_behind = bool(study.grids) and report.is_behind(study)
    if not (study.cells and (is_behind or report.has_other_cells(records))):
        return report
    print("The report does not match the study's records, so it is written again.")
    write_report(study, folder, own_options(study))
    return ReportFiles.read(folder)


def _send(activity: str, steps: dict[Path, Callable[[], None]]) -> None:
    """Each step is under the path of its run's receipt."""
    is_shown = bool(steps) and sys.stdout.isatty()
    for done, path in enumerate(track(steps, activity, disable=not is_shown)):
        try:
            steps[path]()
        except Exception as error:
            raise UserError(
                f"{activity} stopped after {done} of {len(steps)} runs, at {path}: "
                f"{runs.describe(error)}\nRun the same command again to go on."
            ) from error


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="icl-wandb", description=__doc__)
    commands = parser.add_subparsers(dest="command", required=True)
    for action, purpose in (
        (upload, "upload the runs that W&B lacks, and bring the others up to date"),
        (workspace, "save views of the scores and of what the study found"),
    ):
        command = commands.add_parser(action.__name__, help=purpose, description=purpose)
        command.set_defaults(action=action, texts=False)
        command.add_argument("folder", type=Path, metavar="DIR", help="a study's output_dir")
        command.add_argument("--project", help="default: the study's wandb.project")
        command.add_argument("--entity", help="default: the study's wandb.entity, else your own")
        if action is upload:
            command.add_argument(
                "--texts",
                action="store_true",
                help="send your own questions, answers and prompts too; "
                "default: only if every record was run with wandb.texts=true",
            )
    return parser


if __name__ == "__main__":
    sys.exit(main())
