"""What a study lacks."""

from collections.abc import Sequence
from pathlib import Path

from icl.analysis.loading import read_contents
from icl.analysis.notes import Missing, OutOfDate
from icl.cells.reading import check_records
from icl.cells.trust import Untrusted, only_our_code
from icl.cli.configuring.stored_grids import StoredGrids, command_of
from icl.credentials import hidden_in
from icl.errors import UserError
from icl.reporting.console import stdout
from icl.reporting.text.next_step import warnings_of
from icl.storage.holdings import search
from icl.storage.records import Change, DamagedRecord
from icl.sweep.plan import make_plan


def status(folder: Path, overrides: Sequence[str], config_dirs: Sequence[Path]) -> int:
    """Each grid is planned again, so that edited code, data and models are noticed."""
    study_grids = StoredGrids(folder, overrides, config_dirs)
    changes: dict[Path, Change | None] = {}
    unlisted: dict[str, Missing] = {}  # what a grid that is on no manifest lacks
    found = search(folder)  # while it is held, the plans need not read the records again
    with only_our_code(not config_dirs):
        grids, faults = study_grids.loaded()
        for _, grid in grids:
            try:
                with study_grids.inside(grid):
                    plan, audit = make_plan(grid.specs, is_multirun=True, may_ask_servers=False)
            except UserError as error:
                advice = (
                    ". To allow that, add --config-dir DIR." if isinstance(error, Untrusted) else ""
                )
                faults.append(f"{command_of(grid)}: {error}{advice}")
                continue
            changes |= {record.folder: change for record, change in audit.changes}
            for job, seeds in (
                () if grid.asked_at or plan.settings.settle else plan.unfinished(plan.typed)
            ):
                if absent := [seed for seed in seeds if not changes.get(job.folder(seed))]:
                    unlisted[job.cell.id] = Missing(job.cell, absent)

    checks = check_records([r for r in found.records if r.folder not in changes], True)
    changes |= checks.changes
    for place, count in zip(checks.mended, checks.changed_scores, strict=True):
        changes[place] = Change.READING if count else None
    contents = read_contents([folder], changes, found=found)
    listed = {gap.cell.id for gap in contents.gaps if isinstance(gap, Missing)}
    contents.gaps.extend(gap for cell_id, gap in unlisted.items() if cell_id not in listed)
    study = contents.study()
    missing, stale = (
        {gap.cell.id for gap in study.gaps if isinstance(gap, kind)}
        for kind in (Missing, OutOfDate)
    )
    damaged = {gap.folder.parent for gap in study.gaps if isinstance(gap, DamagedRecord)}
    whole = (cell for cell in study.cells if cell.first.folder.parent not in damaged)
    finished = {cell.about.cell_id for cell in whole} - missing - stale
    stdout.print(
        f"Cells of {study_grids.stored[-1].study}: {len(finished)} finished, "
        f"{len(missing - stale)} missing, {len(stale)} out of date."
    )
    unchecked = (f"Not checked: the model of {fault}" for fault in faults)
    for line in (*warnings_of(study, folder), *unchecked, *checks.notes()):
        stdout.print(f"- {hidden_in(line)}")
    return int(bool(study.gaps))
