"""What a W&B run holds, as plain values."""

import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from icl.hashing import fingerprint
from icl.storage.records import Record
from icl.storage.schema import Prediction, Provenance

if TYPE_CHECKING:
    from pandas import DataFrame

Values = Mapping[str, Any]

_SECRET_SETTING = re.compile(r"(api.?key|token|secret|password|authorization|headers)$", re.I)
_URL_WITH_SECRETS = re.compile(r"^(\w+://)(?:[^/]*@)?([^?#\s]*)\S*$")


@dataclass(frozen=True, kw_only=True)
class Content:
    name: str
    group: str
    job_type: str
    config: Values
    tables: Mapping[str, Sequence[Values]]
    point: Values = field(default_factory=dict)  # the one row of history, which line plots draw
    summary: Values = field(default_factory=dict)
    figures: Sequence[Path] = ()


def record_content(record: Record) -> Content:
    about, totals = record.about, record.totals
    return Content(
        name=f"{str(about.cell)[-110:]} seed={about.seed}",
        group=_group(about),
        job_type="cell",
        config=_config(about) | {"seed": about.seed},
        tables={"predictions": [_table_row(row) for row in record.predictions()]},
        point={"k": about.k, **{name: totals.further[name] for name in totals.measures}},
        summary={k: v for k, v in totals.as_stored().items() if not isinstance(v, list)},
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


def view_id(about: Provenance) -> str:
    """Shared by the runs of one study, model and dataset."""
    return fingerprint(about.study, about.model, about.dataset)[:12]


def _group(about: Provenance) -> str:
    """A group's name may have 128 characters; the fingerprint keeps cut names apart."""
    mark = fingerprint(about.study, about.cell_id)[:8]
    return f"{about.study[:38]} {str(about.cell)[-80:]} {mark}"


def _config(about: Provenance) -> dict[str, Any]:
    settings = _without_secrets(about.settings)
    curve = _curve(settings)
    return {
        # W&B reads a dot as nesting, so `model.dtype` would collide with `model`.
        **{key.replace(".", "_"): _scalar(value) for key, value in settings.items()},
        "study": about.study,
        "cell_id": about.cell_id,
        "data_fingerprint": about.data_fingerprint,
        "questions_fingerprint": about.questions_fingerprint,
        "resolved_revision": about.model_revision,
        "view": view_id(about),
        "curve": curve,
        "cell": f"{curve} k={about.k}",
    }


def _curve(settings: Values) -> str:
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


def _table_row(prediction: Prediction) -> Values:
    fields = prediction.as_stored()
    control = {f"control_{key}": value for key, value in (fields.pop("control") or {}).items()}
    return {key: _scalar(value) for key, value in fields.items()} | control


def _scalar(value: Any) -> Any:
    is_nested = isinstance(value, list | dict)
    return json.dumps(value, ensure_ascii=False) if is_nested else value
