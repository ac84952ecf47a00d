"""`icl-study status`: what a study has, and what it lacks. It changes no record."""

from collections.abc import Sequence
from pathlib import Path

from icl.analysis.loading import read_contents
from icl.analysis.notes import Missing, OutOfDate
from icl.cli.implied_grids import grids_of
from icl.cli.reading import check_records
from icl.cli.replaying import Replay
from icl.cli.trust import Untrusted, only_our_code
from icl.credentials import hidden_in
from icl.errors import UserError
from icl.reporting.build import warnings_of
from icl.reporting.terminal import stdout
from icl.storage.records import Change, DamagedRecord
from icl.storage.search import find_records
from icl.sweep.plan import make_plan


def status(folder: Path, overrides: Sequence[str], config_dirs: Sequence[Path]) -> int:
    """Each grid is planned again, so that edited code, data and models are noticed."""
    grids = grids_of(folder)
    replay = Replay(folder, grids, overrides, config_dirs)
    changes: dict[Path, Change | None] = {}
    unlisted: dict[str, Missing] = {}  # what a grid that is on no manifest lacks
    unchecked = []
    for grid in replay.needed():
        try:
            with only_our_code(not config_dirs), replay.sweep(grid) as sweep:
                plan = make_plan(sweep.jobs, is_multirun=True, may_ask_servers=False)
        except UserError as error:
            trust = " To let it be used, add --config-dir DIR." * isinstance(error, Untrusted)
            unchecked.append(
                f"Not checked: the model of `icl {' '.join(grid.invocation.overrides)}`, since "
                f"{str(error).rstrip('.')}.{trust}"
            )
            continue
        replay.note(plan)
        changes |= {record.folder: change for record, change in plan.audit.changes}
        if not grid.asked_at and not plan.settings.settle:
            for job, seeds in plan.asked:
                if absent := [
                    s
                    for s in seeds
                    if not changes.get(job.folder(s)) and (job.cell.id, s) not in plan.finished
                ]:
                    unlisted[job.cell.id] = Missing(job.cell, absent)

    rest = [record for record in find_records(folder) if record.folder not in changes]
    checks = check_records(rest, everything=True)
    changes |= checks.changes
    for place, count in zip(checks.mended, checks.changed_scores, strict=True):
        changes[place] = Change.READING if count else None
    contents = read_contents([folder], changes)
    listed = {gap.cell.id for gap in contents.gaps if isinstance(gap, Missing)}
    contents.gaps.extend(gap for cell_id, gap in unlisted.items() if cell_id not in listed)
    study = contents.study()
    missing, stale = (
        {gap.cell.id for gap in study.gaps if isinstance(gap, kind)}
        for kind in (Missing, OutOfDate)
    )
    damaged = {gap.folder.parent for gap in study.gaps if isinstance(gap, DamagedRecord)}
    whole = (cell for cell in study.cells if cell.first.record.folder.parent not in damaged)
    finished = {cell.about.cell_id for cell in whole} - missing - stale
    stdout.print(
        f"Cells of {grids[-1].study}: {len(finished)} finished, {len(missing - stale)} missing, "
        f"{len(stale)} out of date."
    )
    for line in (*warnings_of(study, folder), *dict.fromkeys(unchecked), *checks.notes()):
        stdout.print(f"- {hidden_in(line)}")
    return int(bool(study.gaps))
