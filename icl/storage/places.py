"""Which of a cell's stored settings only say where its data or its server is."""

from collections.abc import Mapping, Sequence
from pathlib import PurePath
from typing import Any

from icl.hashing import fingerprint
from icl.storage.manifest import Move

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
