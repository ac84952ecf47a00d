"""Composing a study's grids again, wherever the study, its data and its servers now are."""

from collections.abc import Iterator, Sequence
from contextlib import chdir, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from hydra._internal.callbacks import Callbacks
from hydra.core.global_hydra import GlobalHydra
from hydra.types import HydraContext
from omegaconf import OmegaConf

from icl.cli.composing import Composer, compose, hydra_session
from icl.cli.grid import GROUPS, expand, is_swept, key_of, merged, prepare, quoted
from icl.cli.invocation import describe_invocation, find_working_dir, with_absolute_path
from icl.cli.keys import hide_keys, without_keys
from icl.cli.launching import choose_launcher, with_launcher_settings
from icl.cli.user_modules import import_from_config_dirs
from icl.errors import UserError, did_you_mean
from icl.storage.manifest import Grid, Move
from icl.storage.places import SERVER_ADDRESS, data_place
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

    @contextmanager
    def sweep(self, grid: Grid) -> Iterator[Sweep]:
        """Inside, Hydra and the working folder are as they were for this grid."""
        place = find_working_dir(grid, self.folder)
        extra = [
            text if place == Path.cwd() else with_absolute_path(text) for text in self.overrides
        ]
        typed = without_keys(merged(grid.invocation.overrides, extra))
        stored = (place / name for name in grid.invocation.config_dirs)
        folders = dict.fromkeys(
            [*filter(Path.is_dir, stored), *map(Path.absolute, self.config_dirs)]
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
            composer, added = Composer(compose), {text for text in typed if text.startswith("+")}
            jobs = [self._job(composer, job, added) for job in expand(params, for_jobs)]
            context = HydraContext(GlobalHydra.instance().config_loader(), Callbacks(base))
            invocation = describe_invocation(typed, base.hydra, jobs)
            yield Sweep(jobs, invocation, launcher=choose_launcher(base, context, jobs))

    def _job(self, composer: Composer, overrides: Sequence[str], added: set[str]) -> JobSettings:
        """A dotted key goes only to the jobs that have it, as a study may hold several models."""
        bare = composer.config([text for text in overrides if not _is_dotted(text)])
        new_keys = set(map(key_of, added))

        def applies(text: str) -> bool:
            parent, _, name = key_of(text).rpartition(".")
            node = OmegaConf.select(bare, parent)
            return key_of(text) in new_keys or (OmegaConf.is_dict(node) and name in list(node))

        kept = [text for text in overrides if not _is_dotted(text) or applies(text)]
        self._used_keys |= set(map(key_of, kept))
        settings = composer.settings(kept)
        if moved := self._relocations(settings):
            return composer.settings(merged(kept, moved))
        return settings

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


def latest_place(place: dict[str, Any], moves: Sequence[Move]) -> dict[str, Any]:
    """Where the data or the server that was once at `place` was last found."""

    def paths(side: dict[str, Any]) -> dict[str, Any]:
        return {key: value for key, value in side.items() if "." in key}

    place = paths(place)
    recorded = next((paths(m.recorded) for m in moves if paths(m.current) == place), place)
    found = (paths(m.current) for m in reversed(moves) if paths(m.recorded) == recorded)
    # No path at all stands for the hub, which many datasets share.
    return next(found, place) if recorded else place


def _is_dotted(text: str) -> bool:
    group, dot, _ = key_of(text).partition(".")
    return bool(dot) and group in GROUPS
