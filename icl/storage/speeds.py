"""How fast models have been on this machine, kept beside the prediction cache."""

from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from pydantic import NonNegativeFloat, TypeAdapter

from icl.storage.files import write_json

_FILE = "speeds-v1.json"
_FIGURES = TypeAdapter(dict[str, NonNegativeFloat], config={"allow_inf_nan": False})


def read_speeds(cache_dir: Path | None) -> dict[str, float]:
    """They only serve forecasts, so a damaged file counts as none."""
    with suppress(OSError, ValueError):
        return _FIGURES.validate_json((cache_dir / _FILE).read_bytes()) if cache_dir else {}
    return {}


def note_speeds(cache_dir: Path | None, figures: Mapping[str, float]) -> None:
    if cache_dir and figures:
        with suppress(OSError):
            write_json(cache_dir / _FILE, read_speeds(cache_dir) | dict(figures))
