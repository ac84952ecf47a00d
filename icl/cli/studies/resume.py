"""Run what a study lacks."""

from collections.abc import Sequence
from pathlib import Path

from icl.cli.configuring.overrides import key_of
from icl.cli.configuring.stored_grids import StoredGrids
from icl.cli.studies.running import run_grids
from icl.storage.spec import GROUPS

# An override of these asks for further cells, so the grid that it was put on still stands.
_AXES = {*GROUPS, "k", "seeds", "limit", "questions_per_seed", "asking", "settle", "trim", "pick"}


def resume(folder: Path, overrides: Sequence[str], config_dirs: Sequence[Path]) -> int:
    study_grids = StoredGrids(folder, overrides, config_dirs)
    grids, faults = study_grids.loaded()
    return run_grids(study_grids, grids, faults, replaces=_AXES.isdisjoint(map(key_of, overrides)))
