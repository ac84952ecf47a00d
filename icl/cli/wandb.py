"""`icl-wandb`: upload a finished study to W&B, or make its dashboard there."""

import argparse
import sys
from collections.abc import Sequence
from pathlib import Path

from rich.progress import track

from icl.analysis.cells import group_by
from icl.errors import UserError, require
from icl.reporting.console import printable
from icl.reporting.folder import own_files
from icl.storage.records import Record
from icl.storage.search import find_records
from icl.tracking import client, runs
from icl.tracking.options import WandbOptions
from icl.tracking.receipts import Entry
from icl.tracking.workspace import build_views


def main(argv: Sequence[str] | None = None) -> int:
    args = _parser().parse_args(argv)
    try:
        records = [record for record in find_records(args.folder) if not record.change()]
        require(bool(records), f"{args.folder} holds no finished cell. Give a study's output_dir.")
        options = _destination(records, args)
        runs.require_key(f"icl-wandb {args.command}")
        args.action(args.folder, records, options)
    except UserError as error:
        print(printable(f"error: {error}"), file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130
    return 0


def upload(folder: Path, records: Sequence[Record], options: WandbOptions) -> None:
    tracker = runs.Tracker(folder)
    cells = group_by(records, lambda record: record.about.cell_id).values()
    entries = [entry for own in cells for entry in runs.cell_entries(own, folder)]
    if (folder / "summary.csv").exists():
        entries.append(_summary_entry(folder, records[-1].about.study))
    missing = [entry for entry in entries if not entry.is_uploaded(options)]
    for done, entry in enumerate(track(missing, "Uploading", disable=not sys.stdout.isatty())):
        try:
            entry.log("online", options)
        except Exception as error:
            raise UserError(
                f"The upload stopped after {done} of {len(missing)} runs, at {entry.receipt_path}: "
                f"{runs.describe(error)}\nRun the same command again to go on."
            ) from error
    tracker.tidy()
    there = len(entries) - len(missing)
    print(f"Uploaded {len(missing)} runs to project {options.project!r}; {there} were there.")
    if not options.texts and any(entry.has_own_text() for entry in missing):
        print("Your own questions, answers and prompts stayed out. To send them too, add --texts.")


def workspace(folder: Path, records: Sequence[Record], options: WandbOptions) -> None:
    try:
        with client.environment():
            entity = options.entity or client.default_entity()
            for view in build_views(records, entity, options.project):
                print(f"{view.name}: {view.save().url}")
    except UserError:
        raise
    except Exception as error:
        raise UserError(
            f"W&B did not save the view: {runs.describe(error)}\n"
            f"Check --entity and --project, and that {folder} has been uploaded."
        ) from error


def _summary_entry(folder: Path, study: str) -> Entry:
    import pandas as pd

    text = dict.fromkeys(("study", "model", "dataset", "perturbation"), str)
    tables = {}
    paths = (folder / name for name in ("summary.csv", "results.csv", "tables/headlines.csv"))
    for path in filter(Path.exists, paths):
        try:
            tables[path.stem] = pd.read_csv(path, dtype=text, keep_default_na=False, na_values=[""])
        except ValueError as error:
            raise UserError(f"{path} is damaged ({error}). Rebuild it with icl-report.") from error
    figures = [folder / name for name in own_files(folder) if name.endswith(".png")]
    return runs.summary_entry(study, folder, tables, sorted(figures))


def _destination(records: Sequence[Record], args: argparse.Namespace) -> WandbOptions:
    """The `wandb` settings of the study's latest job, unless the command line has others."""
    latest = max(records, key=Record.finished_at)
    used = latest.about.config.get("wandb", {})
    return WandbOptions(
        project=args.project or used.get("project", WandbOptions.project),
        entity=args.entity or used.get("entity"),
        tags=tuple(used.get("tags", ())),
        texts=args.texts or all(r.about.config.get("wandb", {}).get("texts") for r in records),
    )


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="icl-wandb", description=__doc__)
    commands = parser.add_subparsers(dest="command", required=True)
    for action, purpose in (
        (upload, "upload the runs that W&B does not have yet"),
        (workspace, "save a view of scores against k for each model and dataset"),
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
