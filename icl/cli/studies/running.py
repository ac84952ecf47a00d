"""Running a study's stored grids."""

from collections.abc import Sequence
from contextlib import suppress

from icl.cells.building import JUDGES_OWN, build
from icl.cells.trust import foreign_code, is_ours
from icl.cli.configuring.stored_grids import StoredGrids, command_of
from icl.credentials import revealed
from icl.errors import UserError, require
from icl.storage.manifest import Grid, remove_grid
from icl.sweep import terminal
from icl.sweep.finish import finish
from icl.sweep.rounds import Tally
from icl.sweep.run import run_grid
from icl.tracking.runs import Tracker


def run_grids(
    study_grids: StoredGrids, grids: Sequence[tuple[Grid, Grid]], faults: list[str], replaces: bool
) -> int:
    """Run each grid and write one report. With `replaces`, each takes its stored grid's place."""
    say_what_will_run(study_grids, [grid for _, grid in grids])
    tally, tracker, plans = Tally(), Tracker(study_grids.output_dir), []
    for stored, grid in grids:
        terminal.note(f"Running: {command_of(grid)}")
        try:
            with study_grids.sweep(grid) as sweep:
                plans.append(run_grid(sweep, tally, tracker))
        except UserError as error:  # the other grids may still be run
            faults.append(f"{command_of(grid)}: {error}")
            continue
        if tally.interrupted:
            break
        if replaces and not plans[-1].settings.dry_run:
            remove_grid(study_grids.folder, stored, unless=grid)
    require(bool(plans), "\n".join(faults))
    if ran := [plan for plan in plans if not plan.settings.dry_run]:
        finish(ran, tally, tracker)
    for fault in faults:
        terminal.error(f"This grid could not be resumed. {fault}")
    return tally.exit_status or int(bool(faults))


def say_what_will_run(study_grids: StoredGrids, grids: Sequence[Grid]) -> None:
    """Whose code, and where keys will go, before any of it is imported or sent."""
    code, servers = set[str](), set[str | None]()
    for grid in grids:
        code.update(f"Hydra's {text}" for text in grid.invocation.launching if "callbacks" in text)
        with study_grids.inside(grid):
            code.update(name for spec in grid.specs for name in foreign_code(spec.config))
            nodes = (spec.config.get(key) for spec in grid.specs for key in ("model", "judge"))
            for node in {repr(node): node for node in nodes if node}.values():
                with suppress(UserError):  # the plan will say what is wrong
                    if is_ours(str(node.get("_target_")), "model"):
                        own = {k: v for k, v in node.items() if k not in JUDGES_OWN}
                        servers.add(build("model", revealed(own)).describe_access())
    terminal.note(f"Code that this will run beside icl's: {'; '.join(sorted(code)) or 'none'}.")
    for line in sorted(filter(None, servers)):
        terminal.note(line)
