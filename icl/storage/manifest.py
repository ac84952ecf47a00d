"""The manifest: the grids that were asked of a study, so that it knows what is missing.

Each grid has a file of its own. Two sweeps can then add to one study at once, and two copies of a
study can be merged by copying one over the other.
"""

import json
from collections.abc import Iterator
from enum import StrEnum
from itertools import accumulate, pairwise
from operator import or_
from pathlib import Path
from typing import Any

from pydantic import Field, field_serializer, field_validator

from icl.errors import UserError
from icl.hashing import fingerprint
from icl.storage.files import write_atomically
from icl.storage.migration import migrated_grid
from icl.storage.schema import Stored
from icl.storage.search_result import SearchResult
from icl.storage.spec import CellSpec
from icl.types import Cell

MANIFEST = "manifest"
MANIFEST_VERSION = 2


class Stop(StrEnum):
    """Why settling added no more seeds to a comparison."""

    SETTLED = "settled"
    MAX_SEEDS = "max_seeds"
    MAX_COST = "max_cost"
    MAX_REQUESTS = "max_requests"
    DATA = "data"


class Invocation(Stored):
    """A command line, and where it was typed."""

    overrides: list[str]
    # These are relative to `working_dir` where they lie in it.
    config_dirs: list[str] = Field(default_factory=list)
    working_dir: str
    # The files and folders that the command names, seen from `working_dir`.
    relative_paths: list[str] = Field(default_factory=list)
    launching: list[str] = Field(default_factory=list)  # the overrides that set Hydra's launcher up
    open_cells: list[str] = Field(default_factory=list)  # the ids that `icl-study settle` took up


class AskedCell(Stored):
    id: str
    settings: dict[str, Any]
    seeds: list[int]
    measures: list[str]
    stopped: Stop | None = None  # of its main headline, in a settling grid

    @property
    def cell(self) -> Cell:
        return Cell(self.id, self.settings)


class Move(Stored):
    """Data or a server that was found at a new place. Both sides are flat settings."""

    recorded: dict[str, Any]  # what the study's cells go on being named by
    current: dict[str, Any]


class Look(Stored):
    """A test on a confirmation set. Each further one of the same subject has to be stricter."""

    subject: str
    test: str


class Grid(Stored):
    format_version: int = MANIFEST_VERSION
    study: str
    asked_at: float  # seconds since 1970
    invocation: Invocation
    output_dir: str  # where the study was at the time
    specs: list[CellSpec] = Field(default_factory=list)  # as they were typed
    cells: list[AskedCell] = Field(default_factory=list)  # what the strategy has asked so far
    order: list[str] = Field(default_factory=list)  # the study's cells by id, as first typed
    moves: list[Move] = Field(default_factory=list)
    report: dict[str, Any] = Field(default_factory=dict)
    first_report: dict[str, Any] = Field(default_factory=dict)  # of the study's first grid
    settle: str | None = None
    is_settling: bool = False  # it has more rounds to run
    search: str | None = None  # such as "trim=f1"
    result: SearchResult | None = None  # of the search, once it has ended
    looks: list[Look] = Field(default_factory=list)  # of the whole study, oldest first

    @field_serializer("specs")
    def _packed(self, specs: list[CellSpec]) -> list[dict[str, Any]]:
        """Each is stored as what it changes in the one before it."""
        configs = pairwise([{}, *(spec.config for spec in specs)])
        changes = ({k: v for k, v in new.items() if old.get(k, ...) != v} for old, new in configs)
        return [
            {"config": c, "overrides": s.overrides} for c, s in zip(changes, specs, strict=True)
        ]

    @field_validator("specs")
    @classmethod
    def _unpacked(cls, specs: list[CellSpec]) -> list[CellSpec]:
        configs = accumulate((spec.config for spec in specs), or_)
        return [s.model_copy(update={"config": c}) for s, c in zip(specs, configs, strict=True)]

    @property
    def asked(self) -> set[tuple[str, int]]:
        return {(cell.id, seed) for cell in self.cells for seed in cell.seeds}

    @property
    def name(self) -> str:
        typed = self.invocation
        # The same command with an edited prompt file is another grid.
        texts = sorted({spec.config["prompt"].get("text", "") for spec in self.specs} - {""})
        return fingerprint(typed.overrides, typed.config_dirs, *typed.open_cells, *texts)[:12]

    @property
    def substance(self) -> dict[str, Any]:
        """All but when and where it was asked and where it logs, which change with each resume."""
        fields = self.model_dump(exclude={"asked_at", "output_dir", "invocation", "specs"})
        configs = (spec.config.items() for spec in self.specs)
        specs = [{k: v for k, v in own if k not in ("output_dir", "wandb")} for own in configs]
        return fields | {"overrides": self.invocation.overrides, "specs": specs}

    def covers(self, other: "Grid") -> bool:
        if self.search or other.search:  # a study has one export: that of the last search to end
            return bool(self.result and other.search)
        if other.settle:  # its seeds follow from its results, and so do ours
            own = {(cell.id, name) for cell in self.cells for name in cell.measures}
            asked = {(cell.id, name) for cell in other.cells for name in cell.measures}
            return self.settle == other.settle and asked <= own
        return other._wishes() <= self._wishes()

    def _wishes(self) -> set[tuple[str, int, str]]:
        return {(c.id, seed, name) for c in self.cells for seed in c.seeds for name in c.measures}


def grid_path(output_dir: Path, grid: Grid) -> Path:
    return output_dir / MANIFEST / f"{grid.name}.json"


def add_grid(output_dir: Path, grid: Grid) -> None:
    """Write a grid, and drop the earlier ones that ask for nothing more than it does."""
    write_atomically(
        grid_path(output_dir, grid),
        [json.dumps(grid.model_dump() | {"format_version": MANIFEST_VERSION}), "\n"],
    )
    for path, earlier in list(_read((output_dir,))):
        if earlier and path != grid_path(output_dir, grid) and grid.covers(earlier):
            path.unlink(missing_ok=True)


def remove_grid(output_dir: Path, grid: Grid, unless: Grid) -> None:
    if grid.name != unless.name:
        grid_path(output_dir, grid).unlink(missing_ok=True)


def read_grids(*output_dirs: Path) -> list[Grid]:
    """Oldest first. A damaged file is left out here, and named by `damaged_grids`."""
    grids = (grid for _, grid in _read(output_dirs) if grid)
    return sorted(grids, key=lambda grid: grid.asked_at)


def damaged_grids(*output_dirs: Path) -> list[Path]:
    return [path for path, grid in _read(output_dirs) if grid is None]


def _read(output_dirs: tuple[Path, ...]) -> Iterator[tuple[Path, Grid | None]]:
    for path in (path for folder in output_dirs for path in folder.glob(f"{MANIFEST}/[!.]*.json")):
        try:
            fields = json.loads(path.read_bytes())
            if fields["format_version"] > MANIFEST_VERSION:
                raise UserError(
                    f"{path} was written by a newer version of icl. Upgrade to read it."
                )
            yield path, Grid.model_validate(migrated_grid(fields))
        except (OSError, ValueError, KeyError, TypeError):
            yield path, None
