"""Where a study's data and servers are: the settings that only say so, and following a move."""

from collections.abc import Mapping, Sequence
from pathlib import Path, PurePath
from typing import Any

from icl.hashing import fingerprint
from icl.storage.manifest import Grid, Move

DATA_PATHS: tuple[str, ...] = ("dataset.eval", "dataset.train", "dataset.data_dir")
DATA_PATHS += ("dataset.eval_answers", "dataset.train_answers")
SERVER_ADDRESS = "model.base_url"


def data_place(settings: Mapping[str, Any]) -> dict[str, Any]:
    """The paths, and the dataset's name where that is only its file's."""
    place = {key: settings[key] for key in DATA_PATHS if key in settings}
    if settings["dataset"] == PurePath(place.get("dataset.eval", "")).name:
        place["dataset"] = settings["dataset"]
    return place


def data_reading(settings: Mapping[str, Any]) -> str:
    """Equal for cells that read their data in the same way, wherever it lies. A task takes part."""
    place = data_place(settings)
    own = (key for key in settings if key.partition(".")[0] == "dataset" or key == "task")
    return fingerprint({key: settings[key] for key in own if key not in place})


def model_apart_from_address(settings: Mapping[str, Any]) -> str:
    own = (key for key in settings if key.partition(".")[0] == "model" and key != SERVER_ADDRESS)
    return fingerprint({key: settings[key] for key in own})


def at_place(
    settings: Mapping[str, Any], current: Mapping[str, Any], recorded: Mapping[str, Any]
) -> dict[str, Any]:
    """The settings with one place exchanged for another."""
    kept = {key: value for key, value in settings.items() if key in recorded or key not in current}
    return kept | dict(recorded)


def latest_place(place: dict[str, Any], moves: Sequence[Move]) -> dict[str, Any]:
    """Where the data or the server that was once at `place` was last found."""

    def paths(side: dict[str, Any]) -> dict[str, Any]:
        return {key: value for key, value in side.items() if "." in key}

    place = paths(place)
    recorded = next((paths(m.recorded) for m in moves if paths(m.current) == place), place)
    found = (paths(m.current) for m in reversed(moves) if paths(m.recorded) == recorded)
    # No path at all stands for the hub, which many datasets share.
    return next(found, place) if recorded else place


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
