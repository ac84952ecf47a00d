"""What a W&B run holds, as plain values."""

import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from icl.hashing import fingerprint
from icl.storage.records import Record, Row
from icl.types import Cell

if TYPE_CHECKING:
    from pandas import DataFrame

_SECRET_SETTING = re.compile(r"(api.?key|token|secret|password|authorization|headers)$", re.I)
_URL_WITH_SECRETS = re.compile(r"^(\w+://)(?:[^/]*@)?([^?#\s]*)\S*$")


@dataclass(frozen=True, kw_only=True)
class Content:
    name: str
    group: str
    job_type: str
    config: Row
    tables: Mapping[str, Sequence[Row]]
    point: Row = field(default_factory=dict)  # the one row of history, which line plots draw
    summary: Row = field(default_factory=dict)
    figures: Sequence[Path] = ()


def record_content(record: Record) -> Content:
    cell, metrics = record.cell, record.metrics
    title = str(Cell(cell["cell_id"], cell["settings"]))
    group_id = fingerprint(cell["study"], cell["cell_id"])[:8]
    return Content(
        name=f"{title[-110:]} seed={cell['seed']}",
        # A group's name may have 128 characters; the fingerprint keeps cut names apart.
        group=f"{cell['study'][:38]} {title[-80:]} {group_id}",
        job_type="cell",
        config=_config(cell),
        tables={"predictions": [_table_row(row) for row in record.predictions()]},
        point={"k": cell["k"], **{name: metrics[name] for name in metrics["measures"]}},
        summary={name: value for name, value in metrics.items() if not isinstance(value, list)},
    )


def summary_content(
    study: str, tables: Mapping[str, "DataFrame"], figures: Sequence[Path]
) -> Content:
    name = f"{study[:120]} summary"
    return Content(
        name=name,
        group=name,
        job_type="summary",
        config={"study": study},
        # By way of JSON, which turns NaN into None and numpy's numbers into Python's.
        tables={key: json.loads(table.to_json(orient="records")) for key, table in tables.items()},
        figures=[figure for figure in figures if figure.suffix == ".png"],
    )


def view_id(cell: Row) -> str:
    """Shared by the runs of one study, model and dataset."""
    return fingerprint(cell["study"], cell["model"], cell["dataset"])[:12]


def _config(cell: Row) -> dict[str, Any]:
    settings = _without_secrets(cell["settings"])
    # W&B reads a dot as nesting, so `model.dtype` would collide with `model`.
    config = {key.replace(".", "_"): _scalar(value) for key, value in settings.items()}
    config |= {key: cell[key] for key in ("study", "seed", "cell_id")}
    config |= {key: cell.get(key) for key in ("data_fingerprint", "questions_fingerprint")}
    config["resolved_revision"] = cell.get("model_revision")
    curve = _curve(settings)
    return config | {"view": view_id(cell), "curve": curve, "cell": f"{curve} k={cell['k']}"}


def _curve(settings: Row) -> str:
    """A name shared by the cells that differ in k alone: one line of a plot against k."""
    own = [
        f"{key.removeprefix('perturbation.')}={value}"
        for key, value in settings.items()
        if key.startswith("perturbation.") and isinstance(value, int | float)
    ]
    rest = fingerprint({key: value for key, value in settings.items() if key != "k"})
    return " ".join([settings["perturbation"], *sorted(own), rest[:6]])


def _without_secrets(value: Any) -> Any:
    if isinstance(value, Mapping):
        kept = (key for key in value if not _SECRET_SETTING.search(str(key)))
        return {key: _without_secrets(value[key]) for key in kept}
    if isinstance(value, list | tuple):
        return [_without_secrets(item) for item in value]
    return _URL_WITH_SECRETS.sub(r"\1\2", value) if isinstance(value, str) else value


def _table_row(prediction: Row) -> Row:
    control = {f"control_{key}": value for key, value in (prediction["control"] or {}).items()}
    return {key: _scalar(value) for key, value in prediction.items() if key != "control"} | control


def _scalar(value: Any) -> Any:
    is_nested = isinstance(value, list | dict)
    return json.dumps(value, ensure_ascii=False) if is_nested else value
