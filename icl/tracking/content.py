"""What a W&B run holds, as plain values."""

import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from statistics import fmean
from typing import TYPE_CHECKING, Any

from icl.hashing import fingerprint
from icl.storage.records import Record
from icl.storage.schema import Prediction, Provenance
from icl.tasks.catalogue import BUILT_IN

if TYPE_CHECKING:
    from pandas import DataFrame

Values = Mapping[str, Any]

_SUMMED = ("unanswered", "tokens_prompt", "tokens_generated", "tokens_computed", "seconds")
_LONGEST_PROMPT = 20_000  # characters; a longer one keeps its end, which has the query
_SECRET_SETTING = re.compile(r"(api.?key|token|secret|password|authorization|headers)$", re.I)
_URL_WITH_SECRETS = re.compile(r"^(\w+://)(?:[^/]*@)?([^?#\s]*)\S*$")


@dataclass(frozen=True, kw_only=True)
class Content:
    name: str
    group: str
    job_type: str
    config: Values
    tables: Mapping[str, Sequence[Values]]
    history: Sequence[Values] = ()  # a row for each seed, which line plots draw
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
        history=[_point(record)],
        summary={k: v for k, v in totals.as_stored().items() if not isinstance(v, list)},
    )


def blocks_content(records: Sequence[Record]) -> Content:
    """One run for all blocks of a cell. Its summary has the means over all their answers."""
    about, lines = records[0].about, [record.predictions() for record in records]
    history = [{**_point(record), "seed": record.about.seed} for record in records]
    sizes = [record.totals.n for record in records]
    summary = {"seeds": len(records), "n": sum(sizes)}
    summary |= {name: sum(getattr(r.totals, name) for r in records) for name in _SUMMED}
    answered = [row for rows in lines for row in rows if row.prediction is not None]
    means = {"k_shown": fmean((record.totals.k_shown for record in records), sizes)}
    for name in set.intersection(*(set(record.totals.measures) for record in records)):
        means[name] = fmean((record.totals.further[name] for record in records), sizes)
        if (measure := BUILT_IN.get(name)) and measure.pooled and name not in answered[0].further:
            labels = [(row.answers[0], row.prediction or "") for row in answered]
            means[name] = measure.scale * fmean(measure.pooled(labels))
    predictions = [
        {"seed": record.about.seed, **_table_row(row)}
        for record, rows in zip(records, lines, strict=True)
        for row in rows
    ]
    return Content(
        name=str(about.cell)[-120:],
        group=_group(about),
        job_type="cell",
        config=_config(about),
        tables={"predictions": predictions, "by_seed": history},
        history=history,
        summary={**summary, **means},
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


def _point(record: Record) -> Values:
    totals = record.totals
    return {"k": record.about.k, **{name: totals.further[name] for name in totals.measures}}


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
        "data_origin": about.data_origin or _released_origin(about.settings),
        "example_prompt": about.example.prompt[-_LONGEST_PROMPT:],
        "view": view_id(about),
        "curve": curve,
        "cell": f"{curve} k={about.k}",
    }


def _released_origin(settings: Values) -> str | None:
    """The release did not record it, but its settings tell files from the hub."""
    keys = ("dataset.eval", "dataset.data_dir", "dataset.name")
    return next((settings[key] for key in keys if key in settings), None)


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
