"""Where a study logs. It keeps its project, entity, tags and notes until they are given anew.

Each comes from the command, else from the study, else from W&B's variable.
"""

import json
import os
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from icl.credentials import hidden
from icl.errors import UserError
from icl.storage.files import write_json
from icl.storage.holdings import find_records
from icl.storage.manifest import read_grids
from icl.storage.records import RECEIPT, Record
from icl.storage.spec import CellSpec
from icl.tracking.options import WandbOptions

KEPT = ("project", "entity", "tags", "notes")
_EMPTY: tuple[object, ...] = (None, "", [])


def kept_by(output_dir: Path) -> dict[str, Any]:
    with suppress(OSError, ValueError, AttributeError):
        stored = json.loads((output_dir / RECEIPT).read_bytes())
        return {key: value for key, value in stored.items() if key in KEPT}
    # An earlier release has them only in its jobs, where a default says that none was given.
    records = sorted(find_records(output_dir), key=Record.finished_at)
    configs = [record.about.config for record in records]
    configs += [spec.config for grid in read_grids(output_dir) for spec in grid.specs]
    return {
        key: value
        for config in configs
        for key, value in config.get("wandb", {}).items()
        if key in KEPT and value and (key, value) != ("project", WandbOptions.project)
    }


def keep(output_dir: Path, nodes: Sequence[Mapping[str, Any]]) -> None:
    """Of the `wandb` settings of a sweep's jobs, those that they all share."""
    values = kept_by(output_dir) | {key: nodes[0].get(key) for key in _shared(nodes)}
    write_json(output_dir / RECEIPT, {key: value for key, value in values.items() if value})


def given(node: Mapping[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in node.items() if key not in KEPT or value not in _EMPTY}


def completed(node: Mapping[str, Any], kept: Mapping[str, Any]) -> dict[str, Any]:
    """The `wandb` settings that hold. An empty one makes the study forget its own."""
    values = {key: value for key, value in node.items() if key not in KEPT}
    for key in KEPT:
        value = kept.get(key) if node.get(key) is None else node[key]
        if value in _EMPTY:
            value = _checked(key, from_variable(key))
        if value is not None:
            values[key] = value
    return values


def with_destination(specs: Sequence[CellSpec]) -> list[CellSpec]:
    """Workers then need neither the study's file nor the variables."""
    kept = kept_by(specs[0].output_dir)
    return [spec.with_values({"wandb": completed(spec.config["wandb"], kept)}) for spec in specs]


def for_resuming(specs: Sequence[CellSpec], kept: Mapping[str, Any]) -> dict[str, Any]:
    """By dotted key. What a stored grid was once given is not given anew when it runs again."""
    return {f"wandb.{key}": kept.get(key) for key in _shared([s.config["wandb"] for s in specs])}


def from_variable(key: str) -> Any:
    text = os.environ.get(f"WANDB_{key.upper()}", "").strip()
    tags = [tag.strip() for tag in text.split(",") if tag.strip()]
    return hidden(tags if key == "tags" else text) or None


def _shared(nodes: Sequence[Mapping[str, Any]]) -> list[str]:
    return [key for key in KEPT if all(node.get(key) == nodes[0].get(key) for node in nodes)]


def _checked(key: str, value: Any) -> Any:
    try:
        WandbOptions(**({key: value} if value else {}))
    except UserError as error:
        raise UserError(f"{error} It comes from WANDB_{key.upper()}.") from None
    return value
