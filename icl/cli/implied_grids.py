"""The grids of a study: its manifest's, and those that records imply where it has none."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from omegaconf import OmegaConf

from icl.analysis.cells import group_by
from icl.cli.grid import key_of, merged
from icl.cli.user_modules import config_dirs
from icl.errors import require
from icl.storage.manifest import AskedCell, Grid, Invocation, read_grids
from icl.storage.schema import Provenance
from icl.storage.search import answered_cells

LAST_MULTIRUN, LAST_RUN = "multirun.yaml", ".hydra/hydra.yaml"  # Hydra's own files


def grids_of(folder: Path) -> list[Grid]:
    """Oldest first. A study of the first release has no manifest, and one may be lost."""
    require(folder.is_dir(), f"{folder} is not a folder. Give a sweep's output_dir.")
    grids = read_grids(folder)
    known = {(cell.id, seed) for grid in grids for cell in grid.cells for seed in cell.seeds}
    settling = {cell.id for grid in grids if grid.settle for cell in grid.cells}
    others = [
        about
        for about in answered_cells(folder)
        if (about.cell_id, about.seed) not in known and about.cell_id not in settling
    ]
    implied = []
    if others:
        traces = _Traces.of(folder, others[0])
        implied = [traces.grid_of(own) for own in group_by(others, lambda a: a.cell_id).values()]
        if not grids and traces.last_grid is not None:
            implied.insert(0, traces.grid(traces.last_grid, []))
    require(bool(implied or grids), f"{folder} holds no study. Give a sweep's output_dir.")
    return [*implied, *grids]


@dataclass(frozen=True)
class _Traces:
    """What Hydra's files in a study say of the last command that ran there."""

    about: Provenance
    working_dir: Path
    config_dirs: list[Path]
    last_grid: list[str] | None

    @classmethod
    def of(cls, folder: Path, about: Provenance) -> "_Traces":
        path = next(filter(Path.exists, (folder / LAST_MULTIRUN, folder / LAST_RUN)), None)
        if path is None:
            return cls(about, Path.cwd(), [], None)
        hydra: Any = OmegaConf.load(path).hydra
        typed: Any = OmegaConf.to_container(hydra.overrides.task)
        last_grid = typed if path.name == LAST_MULTIRUN else None
        return cls(about, Path(hydra.runtime.cwd), config_dirs(hydra), last_grid)

    def grid_of(self, records: Sequence[Provenance]) -> Grid:
        """One cell, with all seeds that its jobs were to run."""
        about, seeds = records[-1], {each.seed for each in records}
        for wanted in (each.config.get("seeds") for each in records):
            seeds.update(wanted if isinstance(wanted, list) else [] if wanted is None else [wanted])
        cell = AskedCell(
            id=about.cell_id, settings=about.settings, seeds=sorted(seeds), measures=[]
        )
        listed = [] if about.settle else [f"seeds=[{','.join(map(str, cell.seeds))}]"]
        return self.grid(merged(about.overrides, listed), [cell])

    def grid(self, overrides: Sequence[str], cells: list[AskedCell]) -> Grid:
        own = [text for text in overrides if not text.startswith("_")]
        then = self.working_dir
        folders = [
            str(f.relative_to(then) if f.is_relative_to(then) else f) for f in self.config_dirs
        ]
        values = [
            text.partition("=")[2].strip("'\"") for text in own if key_of(text) != "output_dir"
        ]
        return Grid(
            study=self.about.study,
            asked_at=0,
            invocation=Invocation(
                overrides=own,
                config_dirs=folders,
                working_dir=str(then),
                relative_paths=[*folders, *filter(None, values)],  # any of them may be a path
            ),
            output_dir=str(then / str(self.about.config.get("output_dir", ""))),
            cells=cells,
        )
