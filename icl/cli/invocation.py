"""Remembering a command line so that it can be run again, from elsewhere and after a move."""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from omegaconf import DictConfig

from icl.cli.grid import GROUPS, key_of, parse, quoted
from icl.cli.user_modules import config_dirs
from icl.storage.manifest import Grid, Invocation
from icl.sweep.settings import JobSettings


def describe_invocation(
    overrides: Sequence[str], hydra_config: DictConfig, jobs: Sequence[JobSettings]
) -> Invocation:
    here = Path.cwd()
    folders = [
        str(folder.relative_to(here) if folder.is_relative_to(here) else folder)
        for folder in config_dirs(hydra_config)
    ]
    texts = {text for job in jobs for group in GROUPS for text in _texts(job.config[group])}
    # A `_target_` may name a module in the working folder.
    texts |= {text.partition(".")[0] + ".py" for text in texts}
    return Invocation(
        overrides=list(overrides),
        config_dirs=folders,
        working_dir=str(here),
        relative_paths=sorted(filter(_is_relative_path, {*folders, *texts})),
    )


def find_working_dir(grid: Grid, output_dir: Path) -> Path:
    """Where the grid's relative paths lead to their files today.

    That is the folder above the study if the two moved together, or else where the command was
    typed, or else here.
    """
    then, places = Path(grid.invocation.working_dir), []
    if Path(grid.output_dir).is_relative_to(then):
        inside = Path(grid.output_dir).relative_to(then).parts
        if inside and output_dir.parts[-len(inside) :] == inside:
            places.append(output_dir.parents[len(inside) - 1])
        elif 0 < len(inside) < len(output_dir.parents) and grid.invocation.relative_paths:
            places += [then, output_dir.parents[len(inside) - 1]]
    places = [place for place in (*places, then, Path.cwd()) if place.is_dir()]
    paths = grid.invocation.relative_paths
    return max(places, key=lambda place: sum((place / path).exists() for path in paths))


def with_absolute_path(override: str) -> str:
    """An override that means the same in another working folder."""
    key, parsed = key_of(override), parse(override)
    value = None if parsed.is_sweep_override() else parsed.value()
    names_path = key.endswith("_dir") or ("." in key and _is_relative_path(str(value)))
    if isinstance(value, str) and names_path and "${" not in value:
        return f"{override.partition('=')[0]}={quoted(Path(value).expanduser().absolute())}"
    return override


def _is_relative_path(text: str) -> bool:
    return bool(text) and not os.path.isabs(text) and os.path.exists(text)


def _texts(node: Any) -> Iterator[str]:
    if isinstance(node, dict | list):
        for child in node.values() if isinstance(node, dict) else node:
            yield from _texts(child)
    elif isinstance(node, str):
        yield node
