"""Composing a study's grids again, wherever the study, its data and its servers now are."""

from collections.abc import Iterator, Sequence
from contextlib import chdir, contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from hydra._internal.callbacks import Callbacks
from hydra.core.global_hydra import GlobalHydra
from hydra.types import HydraContext
from omegaconf import DictConfig, OmegaConf

from icl.cli.composing import Composer, compose, hydra_session
from icl.cli.grid import GROUPS, expand, is_swept, key_of, merged, prepare, quoted
from icl.cli.invocation import describe_invocation, find_working_dir, with_absolute_path
from icl.cli.keys import hide_keys, without_keys
from icl.cli.launching import choose_launcher, with_launcher_settings
from icl.cli.trust import foreign_code, is_guarded
from icl.cli.typed import describe_server, resolved
from icl.cli.user_modules import import_from_config_dirs
from icl.errors import UserError, did_you_mean
from icl.storage.manifest import Grid
from icl.storage.places import SERVER_ADDRESS, data_place, latest_place
from icl.sweep import terminal
from icl.sweep.plan import Plan
from icl.sweep.run import Sweep
from icl.sweep.settings import JobSettings


@dataclass
class Replay:
    """Runs grids into `folder`, with the user's further overrides."""

    folder: Path
    grids: Sequence[Grid]
    overrides: Sequence[str] = ()
    config_dirs: Sequence[Path] = ()
    _used_keys: set[str] = field(default_factory=set)
    _planned: set[tuple[str, int]] = field(default_factory=set)

    def needed(self) -> Iterator[Grid]:
        """The grids, less those implied by records that a grid before them has covered."""
        for grid in self.grids:
            own = {(cell.id, seed) for cell in grid.cells for seed in cell.seeds}
            if grid.asked_at or not own or not own <= self._planned:
                yield grid

    def note(self, plan: Plan) -> None:
        self._planned |= {(job.cell.id, seed) for job, seeds in plan.asked for seed in seeds}

    def require_overrides_apply(self) -> None:
        """A dotted key that no job has is a mistake, which must be named before anything runs."""
        wanted, keys = {key_of(text) for text in self.overrides if _is_dotted(text)}, set[str]()
        for grid in self.grids:
            if wanted <= self._used_keys:
                return
            with self.sweep(grid) as sweep:
                config = sweep.jobs[0].config
                keys |= {f"{group}.{key}" for group in GROUPS for key in config[group]}
        for key in wanted - self._used_keys:
            raise UserError(f"No job of this study has the key {key}. {did_you_mean(key, keys)}")

    def announce(self) -> None:
        """Say whose code will run and where keys will go, before any of it is imported or sent."""
        code, servers = set[str](), set[str | None]()
        for grid in self.grids:
            with suppress(UserError), self._composed(grid) as (base, typed, jobs):
                hooks: Any = OmegaConf.to_container(base.hydra.callbacks)
                code.update(each["_target_"] for name, each in hooks.items() if name != "preflight")
                composer, added = Composer(compose), {t for t in typed if t.startswith("+")}
                for overrides in jobs:
                    config = composer.config(self._applying(composer, overrides, added))
                    tree: Any = {key: resolved(config, key) for key in (*GROUPS, "metrics")}
                    code.update(foreign_code(tree))
                    servers.add(describe_server(tree["model"]))
        terminal.note(f"Code that this will run beside icl's: {'; '.join(sorted(code)) or 'none'}.")
        for line in sorted(filter(None, servers)):
            terminal.note(line)

    @contextmanager
    def sweep(self, grid: Grid) -> Iterator[Sweep]:
        """Inside, Hydra and the working folder are as they were for this grid."""
        with self._composed(grid) as (base, typed, grid_overrides):
            composer, added = Composer(compose), {text for text in typed if text.startswith("+")}
            jobs = [self._job(composer, job, added) for job in grid_overrides]
            invocation = describe_invocation(typed, base.hydra, jobs)
            if is_guarded.get():  # callbacks and launchers are code too
                yield Sweep(jobs, invocation)
            else:
                context = HydraContext(GlobalHydra.instance().config_loader(), Callbacks(base))
                yield Sweep(jobs, invocation, launcher=choose_launcher(base, context, jobs))

    @contextmanager
    def _composed(self, grid: Grid) -> Iterator[tuple[DictConfig, list[str], list[list[str]]]]:
        """The grid's configuration, its overrides, and those of each job."""
        place = find_working_dir(grid, self.folder)
        extra = [
            text if place == Path.cwd() else with_absolute_path(text) for text in self.overrides
        ]
        typed = without_keys(merged(self._with_latest_metrics(grid), extra))
        if is_guarded.get():  # a search path is imported
            typed = [text for text in typed if not key_of(text).startswith("hydra")]
        stored = (place / name for name in grid.invocation.config_dirs)
        latest = find_working_dir(self.grids[-1], self.folder)
        for_metrics = (latest / name for name in self.grids[-1].invocation.config_dirs)
        folders = dict.fromkeys(
            [*filter(Path.is_dir, [*stored, *for_metrics]), *map(Path.absolute, self.config_dirs)]
        )
        with chdir(place), hydra_session(list(folders)):
            own = [f"study={quoted(grid.study)}", f"output_dir={quoted(self.folder)}"]
            overrides = with_launcher_settings(merged(typed, own))
            single = [t for t in prepare(overrides) if not is_swept(t) and not _is_dotted(t)]
            base = compose(single)
            hide_keys(base)
            base.hydra.mode = "MULTIRUN"
            import_from_config_dirs(base.hydra)
            params: Any = base.hydra.sweeper.params or {}
            for_jobs = [text for text in overrides if not key_of(text).startswith("hydra")]
            yield base, typed, expand(params, for_jobs)

    def _with_latest_metrics(self, grid: Grid) -> list[str]:
        """A metric's name stands for one function in a study: the one that it was given last."""
        typed = [text for each in self.grids for text in each.invocation.overrides]
        latest = {key_of(text): text for text in typed if key_of(text).startswith("metrics.")}
        return [latest.get(key_of(text), text) for text in grid.invocation.overrides]

    def _job(self, composer: Composer, overrides: Sequence[str], added: set[str]) -> JobSettings:
        kept = self._applying(composer, overrides, added)
        self._used_keys |= set(map(key_of, kept))
        settings = composer.settings(kept)
        if moved := self._relocations(settings):
            return composer.settings(merged(kept, moved))
        return settings

    def _applying(self, composer: Composer, overrides: Sequence[str], added: set[str]) -> list[str]:
        """A dotted key goes only to the jobs that have it, as a study may hold several models."""
        bare = composer.config([text for text in overrides if not _is_dotted(text)])
        new_keys = set(map(key_of, added))

        def applies(text: str) -> bool:
            parent, _, name = key_of(text).rpartition(".")
            node = OmegaConf.select(bare, parent)
            return key_of(text) in new_keys or (OmegaConf.is_dict(node) and name in list(node))

        return [text for text in overrides if not _is_dotted(text) or applies(text)]

    def _relocations(self, settings: JobSettings) -> list[str]:
        """Overrides that lead an older grid to where a later one found its data or its server."""
        moves = [move for grid in self.grids for move in grid.moves]
        flat = {f"dataset.{key}": value for key, value in settings.dataset.settings().items()}
        places = [data_place({"dataset": None, **flat})]
        if address := settings.model.settings().get("base_url"):
            places.append({SERVER_ADDRESS: address})
        given = {key_of(text) for text in self.overrides}
        given |= {"dataset.data_dir"} if "data_dir" in given else set()
        overrides = []
        for place in places:
            latest = latest_place(place, moves)
            for key in {*place, *latest} if given.isdisjoint(place) else ():
                if latest.get(key) != place.get(key):
                    value = "null" if latest.get(key) is None else quoted(latest[key])
                    overrides.append(f"++{key}={value}")
        return overrides


def _is_dotted(text: str) -> bool:
    group, dot, _ = key_of(text).partition(".")
    return bool(dot) and group in GROUPS
