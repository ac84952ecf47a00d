"""A study's grids, ready to run again: wherever it now lies, and with further overrides.

Their specs are loaded. Hydra composes only for an override that chooses other options, and once
for a study of an earlier release, which stored command lines.
"""

import os
import time
from collections.abc import Iterator, Sequence
from contextlib import chdir, contextmanager
from dataclasses import dataclass
from itertools import filterfalse
from pathlib import Path
from typing import Any

from hydra._internal.callbacks import Callbacks
from hydra.core.global_hydra import GlobalHydra
from hydra.types import HydraContext
from omegaconf import OmegaConf

from icl.analysis.cells import group_by
from icl.analysis.labels import group_of
from icl.cells.settings import MOST_SEEDS
from icl.cells.sources import SOURCES
from icl.cli.configuring.composing import Composer, compose_base, hydra_session, is_relative_path
from icl.cli.configuring.forms import HYDRAS_FOLDERS, as_typed
from icl.cli.configuring.launching import (
    choose_launcher,
    launching_overrides,
    needs_hydra,
    with_launcher_settings,
)
from icl.cli.configuring.overrides import expand, key_of, merged, parse, quoted, without_keys
from icl.cli.configuring.resolving import with_parts
from icl.cli.configuring.user_modules import config_dirs, importing_from
from icl.credentials import hidden
from icl.errors import UserError, did_you_mean, require
from icl.hashing import fingerprint
from icl.storage.holdings import answered_cells
from icl.storage.manifest import AskedCell, Grid, Invocation, read_grids
from icl.storage.places import DATA_PATHS, SERVER_ADDRESS, find_working_dir, latest_place
from icl.storage.schema import Provenance
from icl.storage.spec import GROUPS, SWEEP_WIDE, CellSpec
from icl.sweep.run import Sweep
from icl.tracking import destination
from icl.tracking.shipped import shipped_settings

LAST_MULTIRUN, LAST_RUN = "multirun.yaml", ".hydra/hydra.yaml"  # Hydra's own files
_FIXED = {"study", "output_dir", "experiment", *HYDRAS_FOLDERS}
# Other settings follow from these in the YAML, so an override of one has to be composed.
_COMPOSED = ("task.", "prompt.", "settle=", "questions_per_seed=", "model.name=", "dataset.name=")
# The built-in settings that may name a file or a folder.
_PATHS = {*DATA_PATHS, "dataset.name", "dataset.exclude", "prompt.path", "perturbation.words"}
_PATHS |= {"model.name", "model.tokenizer", "judge.name", "judge.tokenizer", "judge.rubric"}
_PATHS |= {"selection.encoder", "hydra.launcher.submitit_folder"}


@dataclass
class StoredGrids:
    folder: Path
    overrides: Sequence[str] = ()
    config_dirs: Sequence[Path] = ()  # beside those that the grids were run with
    afresh_in: Path | None = None  # they are to run there, with no cache and from their own sources

    def __post_init__(self) -> None:
        require(self.folder.is_dir(), f"{self.folder} is not a folder. Give a sweep's output_dir.")
        for key in _FIXED.intersection(map(key_of, self.overrides)):
            raise UserError(f"icl-study keeps to the study's grids, so it takes no {key}.")
        self.overrides, self._here = as_typed(self.overrides), Path.cwd()
        # An earlier release's specs may lack a setting of the report or of W&B.
        added = (t for t in self.overrides if t.startswith(("+", "report.", "wandb.")))
        self._added = set(map(key_of, added))
        self._judging = list(filter(_is_judging, self.overrides))
        if "judge" not in map(key_of, self._judging):  # then they amend the study's own judge
            self._judging = []
        self._added |= set(map(key_of, self._judging))
        # W&B's groups and views go by a study's name, so a rerun needs its own.
        self._suffix = time.strftime("-rerun-%Y-%m-%d_%H-%M-%S") if self.afresh_in else ""
        self.config_dirs = [folder.absolute() for folder in self.config_dirs]
        listed = read_grids(self.folder)
        self.stored = [*_unlisted_grids(self.folder, listed), *listed]  # oldest first
        require(bool(self.stored), f"{self.folder} holds no study. Give a sweep's output_dir.")

    def loaded(self, only: Sequence[Grid] = ()) -> tuple[list[tuple[Grid, Grid]], list[str]]:
        """Each grid as it is stored and as it is to run; and why any cannot be loaded."""
        grids, faults = [], []
        for grid in only or self.stored:
            try:
                with self.inside(grid):
                    grids.append((grid, self._with_specs(grid)))
            except UserError as error:
                faults.append(f"{command_of(grid)}: {error}")
        self._require_overrides_apply([spec for _, grid in grids for spec in grid.specs])
        # A metric's name stands for one function in a study: the one that it was given last.
        metrics = {k: v for _, grid in grids for k, v in grid.specs[0].config["metrics"].items()}
        return [(stored, self._amended(grid, metrics)) for stored, grid in grids], faults

    def settling(self, cells: Sequence[Provenance], measure: str, also: Sequence[str]) -> Grid:
        """A new grid that settles these cells, on all of their questions."""
        ids = sorted({about.cell_id for about in cells})
        homes = (grid for grid in reversed(self.stored) for cell in grid.cells if cell.id in ids)
        home, latest = next(homes, self.stored[-1]), cells[-1].config
        values = {key: latest[key] for key in SWEEP_WIDE if key in latest}
        values |= {"logprob": any(about.config["logprob"] for about in cells), "dry_run": False}
        values |= {"settle": measure, "settle_also": list(also), "max_seeds": MOST_SEEDS}
        values |= {"seeds": None, "limit": None}
        if home.specs:  # `resume` may have changed these since the records were written
            later = ("max_cost", "max_requests", "report", "judge")
            values |= {key: home.specs[0].config.get(key) for key in later}
        typed = [f"settle={measure}", f"settle_also=[{','.join(also)}]", "seeds=null", "limit=null"]
        specs = [
            CellSpec(
                config=about.config,
                overrides=tuple(merged(_with_judge_of(home, about.overrides), typed)),
            )
            for about in cells
        ]
        grid = home.model_copy(update={"asked_at": 0, "cells": []})
        overrides = merged(home.invocation.overrides, typed)
        return _with(
            grid, [s.with_values(values) for s in specs], overrides=overrides, open_cells=ids
        )

    @contextmanager
    def inside(self, grid: Grid) -> Iterator[None]:
        """The working folder and the places to import from are as they were for this grid."""
        place = find_working_dir(grid, self.folder)
        with chdir(place), importing_from([*self._folders(grid), place, self._here, *self._copies]):
            yield

    @contextmanager
    def sweep(self, grid: Grid) -> Iterator[Sweep]:
        with self.inside(grid):
            if not grid.invocation.launching:
                yield Sweep(grid)
                return
            with hydra_session(self._folders(grid)):
                folder = quoted(grid.specs[0].output_dir)
                place = [f"output_dir={folder}", f"hydra.sweep.dir={folder}"]
                base = compose_base([*with_launcher_settings(grid.invocation.launching), *place])
                base.hydra.mode = "MULTIRUN"
                context = HydraContext(GlobalHydra.instance().config_loader(), Callbacks(base))
                yield Sweep(grid, launcher=choose_launcher(base, context, grid))

    def _folders(self, grid: Grid) -> list[Path]:
        """Its own come first. A later grid's may hold a metric that it has taken over."""
        stored = (
            find_working_dir(each, self.folder) / name
            for each in (grid, *self.stored)
            for name in each.invocation.config_dirs
        )
        folders = [*filter(Path.is_dir, stored), *self.config_dirs]
        return list(dict.fromkeys([*self._copies, *folders] if self.afresh_in else folders))

    @property
    def output_dir(self) -> Path:
        return self.afresh_in or self.folder

    @property
    def _copies(self) -> list[Path]:
        return list(filter(Path.is_dir, [self.folder / SOURCES]))

    def _with_specs(self, grid: Grid) -> Grid:
        """The migration of a grid that an earlier release stored."""
        if grid.asked_at and grid.specs:
            return grid
        typed = without_keys(grid.invocation.overrides)
        with hydra_session(self._folders(grid)):
            if grid.specs:
                nodes = (with_parts(spec.config["perturbation"]) for spec in grid.specs)
                pairs = zip(grid.specs, nodes, strict=True)
                return _with(grid, [s.with_values({"perturbation": node}) for s, node in pairs])
            own = [text for text in typed if not key_of(text).startswith("hydra")]
            own = merged(own, [f"study={quoted(grid.study)}"])
            base = compose_base([text for text in own if not _is_dotted(text)])
            params: Any = base.hydra.sweeper.params or {}
            composer = Composer()
            specs = [_composed(composer, job, typed) for job in expand(params, own)]
        has_launcher = needs_hydra(base.hydra) or any(t.startswith("hydra") for t in typed)
        launching = launching_overrides(typed) if has_launcher else []
        return _with(grid, specs, overrides=typed, launching=launching)

    def _require_overrides_apply(self, specs: Sequence[CellSpec]) -> None:
        """A key that no job has is a mistake, which must be named before anything runs."""
        for text in self.overrides if specs else ():
            key = key_of(text)
            if not (
                key in self._added
                or key.startswith("hydra")
                or any(spec.has(key) for spec in specs)
            ):
                known = {
                    f"{group}.{name}" for s in specs for group in GROUPS for name in s.config[group]
                }
                known = known if "." in key else set(specs[0].config)
                raise UserError(
                    f"No job of this study has the key {key}. {did_you_mean(key, known)}"
                )

    def _amended(self, grid: Grid, metrics: dict[str, Any]) -> Grid:
        is_elsewhere = find_working_dir(grid, self.folder) != self._here
        given = [_with_absolute_path(text) if is_elsewhere else text for text in self.overrides]
        launching = launching_overrides(given)
        own, specs, composer = [text for text in given if text not in launching], [], Composer()
        study = grid.study + self._suffix
        kept = destination.for_resuming(grid.specs, destination.kept_by(self.folder))
        with self.inside(grid), hydra_session(self._folders(grid)):
            judging = [text for text in own if self._judging and _is_judging(text)]
            judge = {"judge": Composer().spec(judging).config.get("judge")} if judging else {}
            for spec, job in ((spec, job) for spec in grid.specs for job in expand({}, own)):
                before = [t for t in spec.overrides if not (judge and _is_judging(t))]
                typed = merged(before, job)
                if any(map(_needs_composing, job)):
                    composer.prompt_texts = _kept_prompt(spec, job)
                    untyped = _set_by_settling(spec, job) if grid.invocation.open_cells else {}
                    spec = _composed(composer, typed, [*grid.invocation.overrides, *own])
                    spec = spec.with_values(untyped)
                values = {
                    f"metrics.{name}": metrics.get(name, node)
                    for name, node in spec.config["metrics"].items()
                }
                values |= {
                    **self._relocations(spec),
                    "study": study,
                    "output_dir": str(self.output_dir),
                    **({"cache_dir": None} if self.afresh_in else {}),
                }
                plain = [text for text in job if not (judge and _is_judging(text))]
                values |= kept | judge | _plain_values(spec, plain, self._added)
                specs.append(
                    spec.with_values(values).model_copy(update={"overrides": tuple(typed)})
                )
        copies = list(map(str, self._copies)) if self.afresh_in else []
        if self.afresh_in:
            place = [f"study={quoted(study)}", f"output_dir={quoted(self.afresh_in)}"]
            given = [*given, *place, "cache_dir=null"]
            grid = grid.model_copy(update={"study": study, "cells": [], "result": None})
        return _with(
            grid,
            specs,
            overrides=merged(grid.invocation.overrides, given),
            launching=merged(grid.invocation.launching, launching),
            config_dirs=list(
                dict.fromkeys([*copies, *grid.invocation.config_dirs, *map(str, self.config_dirs)])
            ),
            working_dir=str(find_working_dir(grid, self.folder)),
        )

    def _relocations(self, spec: CellSpec) -> dict[str, Any]:
        """Where a later grid has found this one's data or its server."""
        dataset, moves = spec.config["dataset"], [m for grid in self.stored for m in grid.moves]
        paths = ((key, dataset.get(key.partition(".")[2])) for key in DATA_PATHS)
        places = [{key: os.path.realpath(os.path.expanduser(path)) for key, path in paths if path}]
        if address := spec.config["model"].get("base_url"):
            places.append({SERVER_ADDRESS: address.strip().rstrip("/")})
        latest = ((place, latest_place(place, moves)) for place in places)
        return {
            k: new.get(k) for old, new in latest for k in {*old, *new} if new.get(k) != old.get(k)
        }


def command_of(grid: Grid) -> str:
    return f"icl -m {' '.join(grid.invocation.overrides)}"


def _with(grid: Grid, specs: list[CellSpec], **invocation: Any) -> Grid:
    changed = grid.invocation.model_copy(update=invocation)
    return grid.model_copy(update={"specs": specs, "invocation": changed})


def _composed(composer: Composer, overrides: Sequence[str], typed: Sequence[str]) -> CellSpec:
    """A dotted key goes only to the jobs that have it, as a study may hold several models."""
    bare = composer.spec([text for text in overrides if not _is_dotted(text)])
    added = {key_of(text) for text in typed if text.startswith("+")}
    kept = [t for t in overrides if not _is_dotted(t) or key_of(t) in added or bare.has(key_of(t))]
    return composer.spec(kept)


def _set_by_settling(spec: CellSpec, overrides: Sequence[str]) -> dict[str, Any]:
    """Such a spec has its record's overrides, which lack a cap or metric that came later."""
    anew = {group_of(key_of(text)) for text in overrides if _needs_composing(text)}
    return {key: spec.config[key] for key in SWEEP_WIDE if key in spec.config and key not in anew}


def _with_judge_of(grid: Grid, overrides: Sequence[str]) -> Sequence[str]:
    """A record's overrides lack a judge that came later, or name one that has been replaced."""
    if not grid.specs:
        return overrides
    return [*filterfalse(_is_judging, overrides), *filter(_is_judging, grid.specs[0].overrides)]


def _kept_prompt(spec: CellSpec, overrides: Sequence[str]) -> dict[str, str]:
    """The study's copy of a prompt file stands, unless the file is named again."""
    node, is_named = spec.config["prompt"], "prompt.path" in map(key_of, overrides)
    return {str(node["path"]): node["text"]} if "text" in node and not is_named else {}


def _plain_values(spec: CellSpec, overrides: Sequence[str], added: set[str]) -> dict[str, Any]:
    values = {}
    for text in overrides:
        key = key_of(text)
        if not _needs_composing(text) and (key in added or spec.has(key)):
            value: Any = OmegaConf.to_container(
                OmegaConf.create([parse(text).value()]), resolve=True
            )
            values[key] = int(value[0]) if key == "k" else hidden(value[0], key)
    for key in (f"wandb.{name}" for name in destination.KEPT):
        if values.get(key, "") is None:  # as in `to_spec`, a typed null makes the study forget
            values[key] = ""
    if "data_dir" in values and spec.has("dataset.data_dir"):
        values["dataset.data_dir"] = values["data_dir"]
    return values


def _needs_composing(text: str) -> bool:
    key = key_of(text)
    is_option = key in GROUPS or key.endswith(("_target_", ".parts")) or text.startswith("~")
    return is_option or text.lstrip("+").startswith(_COMPOSED)


def _is_judging(text: str) -> bool:
    return group_of(key_of(text)) == "judge"


def _is_dotted(text: str) -> bool:
    group, dot, _ = key_of(text).partition(".")
    return bool(dot) and group in GROUPS


def _with_absolute_path(override: str) -> str:
    """An override that means the same in another working folder."""
    key, parsed = key_of(override), parse(override)
    value = None if parsed.is_sweep_override() else parsed.value()
    names_path = key.endswith("_dir") or (_takes_path(key) and is_relative_path(str(value)))
    if isinstance(value, str) and names_path and "${" not in value:
        return f"{override.partition('=')[0]}={quoted(Path(value).expanduser().absolute())}"
    return override


def _takes_path(key: str) -> bool:
    """Any setting of the user's own code may."""
    group, *names = key.split(".")
    if not names or group not in (*GROUPS, "judge", "metrics"):
        return key in _PATHS
    inherited = shipped_settings("model") if group == "judge" else ()
    return key in _PATHS or names[0] not in {*shipped_settings(group), *inherited}


def _unlisted_grids(folder: Path, listed: Sequence[Grid]) -> list[Grid]:
    """For records that are on no manifest: the first release kept none, and one may be lost."""
    settling = {cell.id for grid in listed if grid.settle for cell in grid.cells}
    found = (about for about in answered_cells(folder, listed) if about.cell_id not in settling)
    others = [about for about in found if not about.question_set]  # those mean nothing alone
    if not others:
        return []
    # Hydra's own files say where the last command was typed, and which cells it never began.
    path = next(filter(Path.exists, (folder / LAST_MULTIRUN, folder / LAST_RUN)), None)
    hydra: Any = OmegaConf.load(path).hydra if path else None
    then = Path(hydra.runtime.cwd) if hydra else Path.cwd()
    folders = [
        os.path.relpath(f, then) if f.is_relative_to(then) else str(f)
        for f in (config_dirs(hydra) if hydra else ())
    ]

    def grid(overrides: Sequence[str], records: Sequence[Provenance]) -> Grid:
        cells = list(map(_cell_of, group_by(records, lambda about: about.cell_id).values()))
        own = [text for text in overrides if not text.startswith("_")]
        values = [
            text.partition("=")[2].strip("'\"") for text in own if key_of(text) != "output_dir"
        ]
        paths = [*folders, *filter(None, values)]  # any of them may be a path
        return Grid(
            study=others[0].study,
            asked_at=0,
            invocation=Invocation(
                overrides=own, config_dirs=folders, working_dir=str(then), relative_paths=paths
            ),
            output_dir=str(then / str(others[0].config.get("output_dir", ""))),
            specs=[spec for spec, _ in cells],
            cells=[cell for _, cell in cells],
        )

    alike = group_by(others, lambda about: fingerprint([about.config.get(k) for k in SWEEP_WIDE]))
    grids = [grid(own[0].overrides, own) for own in alike.values()]
    if path and path.name == LAST_MULTIRUN and not listed:
        typed: Any = OmegaConf.to_container(hydra.overrides.task)
        grids.append(grid(typed, []))
    return grids


def _cell_of(records: Sequence[Provenance]) -> tuple[CellSpec, AskedCell]:
    """One cell, with all seeds that its jobs were to run."""
    about, seeds = records[-1], {each.seed for each in records}
    for wanted in (each.config.get("seeds") for each in records):
        seeds.update(wanted if isinstance(wanted, list) else [] if wanted is None else [wanted])
    spec = CellSpec(
        config=about.config, overrides=tuple(t for t in about.overrides if not t.startswith("_"))
    )
    cell = AskedCell(id=about.cell_id, settings=about.settings, seeds=sorted(seeds), measures=[])
    return spec.with_values({"seeds": None if about.settle else cell.seeds}), cell
