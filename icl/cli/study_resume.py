"""`icl-study resume`: run whatever the study's grids lack, and write one report."""

from collections.abc import Sequence
from pathlib import Path

from icl.cli.grid import GROUPS, key_of
from icl.cli.implied_grids import grids_of
from icl.cli.keys import without_keys
from icl.cli.replaying import Replay
from icl.errors import UserError, require
from icl.storage.manifest import remove_grid
from icl.sweep import terminal
from icl.sweep.finish import finish
from icl.sweep.rounds import Tally
from icl.sweep.run import run_grid
from icl.tracking.runs import Tracker

# An override of these asks for further cells, so the grid that it was put on still stands.
_AXES = {*GROUPS, "k", "seeds", "limit", "questions_per_seed", "experiment", "settle"}


def resume(folder: Path, overrides: Sequence[str], config_dirs: Sequence[Path]) -> int:
    for key in {"study", "output_dir"} & set(map(key_of, overrides)):
        raise UserError(f"resume goes on in the study's own folder, so it takes no {key}.")
    grids, overrides = grids_of(folder), without_keys(overrides)
    replay = Replay(folder, grids, overrides, config_dirs)
    replay.announce()
    replay.require_overrides_apply()
    tally, tracker, plans, mistakes = Tally(), Tracker(folder), [], []
    for grid in replay.needed():
        try:
            with replay.sweep(grid) as sweep:
                terminal.note(f"Resuming: icl -m {' '.join(sweep.invocation.overrides)}")
                plan = run_grid(sweep, tally, tracker)
        except UserError as error:  # the other grids may still be run
            mistakes.append(f"icl -m {' '.join(grid.invocation.overrides)}: {error}")
            continue
        replay.note(plan)
        plans.append(plan)
        is_amended = sweep.invocation.overrides != grid.invocation.overrides
        if tally.interrupted:
            break
        if is_amended and not plan.settings.dry_run and _AXES.isdisjoint(map(key_of, overrides)):
            remove_grid(folder, grid)
    require(bool(plans), "\n".join(mistakes))
    if ran := [plan for plan in plans if not plan.settings.dry_run]:
        finish(ran, tally, tracker)
    for mistake in mistakes:
        terminal.error(f"This grid could not be resumed. {mistake}")
    return tally.exit_status or int(bool(mistakes))
