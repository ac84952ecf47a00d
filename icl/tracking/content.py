"""What a W&B run holds, as plain values."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from statistics import fmean
from typing import TYPE_CHECKING, Any

from icl.hashing import fingerprint
from icl.storage.records import Record
from icl.storage.schema import Prediction, Provenance
from icl.tasks.catalogue import BUILT_IN
from icl.tracking import privacy
from icl.tracking.privacy import Shown, Values

if TYPE_CHECKING:
    from pandas import DataFrame

_SUMMED = ("n", "unanswered", "tokens_prompt", "tokens_generated", "tokens_computed", "seconds")
_LONGEST_PROMPT = 20_000  # characters; a longer one keeps its end, which has the query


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


def record_content(record: Record, texts: bool) -> Content:
    about, shown = record.about, privacy.how_much(record.about, texts)
    totals = privacy.totals(record.totals.as_stored(), shown)
    return Content(
        name=f"{str(about.cell)[-110:]} seed={about.seed}",
        group=_group(about),
        job_type="cell",
        config=_config(about, texts) | {"seed": about.seed},
        tables={"predictions": _table_rows(record, record.predictions(), texts)},
        history=[_point(record)],
        summary={key: value for key, value in totals.items() if not isinstance(value, list)},
    )


def blocks_content(records: Sequence[Record], texts: bool) -> Content:
    """One run for all blocks of a cell."""
    about, lines = records[0].about, [record.predictions() for record in records]
    history = [{**_point(record), "seed": record.about.seed} for record in records]
    # Seeds with the same prompts share their answers, and count once.
    summary = {"seeds": len({record.about.sources for record in records})}
    summary |= {name: sum(getattr(r.totals, name) for r in records) for name in _SUMMED}
    predictions = [
        {"seed": record.about.seed, **row}
        for record, rows in zip(records, lines, strict=True)
        for row in _table_rows(record, rows, texts)
    ]
    answered = [row for rows in lines for row in rows if row.prediction is not None]
    return Content(
        name=str(about.cell)[-120:],
        group=_group(about),
        job_type="cell",
        config=_config(about, texts),
        tables={"predictions": predictions, "by_seed": history},
        history=history,
        summary={**summary, **_means(records, answered)},
    )


def summary_content(
    study: str,
    records: Sequence[Record],
    tables: Mapping[str, "DataFrame"],
    figures: Sequence[Path],
    texts: bool,
) -> Content:
    cells = [record.about for record in records]
    may_name = privacy.may_name_cells(cells, texts)
    may_quote = may_name and all(privacy.how_much(about, texts) > Shown.SCORES for about in cells)

    def rows(table: "DataFrame") -> list[Values]:
        # By way of JSON, which turns NaN into None and numpy's numbers into Python's.
        plain = json.loads(table.to_json(orient="records"))
        return [_flat(privacy.table_row(row, texts, may_quote)) for row in plain]

    name = f"{study[:120]} summary"
    return Content(
        name=name,
        group=name,
        job_type="summary",
        config={"study": study},
        tables={key: rows(table) for key, table in tables.items()},
        figures=[figure for figure in figures if figure.suffix == ".png" and may_name],
    )


def superseded_content(new: Content) -> Content:
    """What takes a replaced result's run out of every group, filter and view of the new one."""
    return Content(
        name=f"superseded: {new.name}"[:128],
        group="superseded",
        job_type="superseded",
        config=dict.fromkeys(("study", "view", "curve", "cell"), "superseded"),
        tables={},
    )


def view_id(about: Provenance) -> str:
    """Shared by the runs of one study, model and dataset."""
    return fingerprint(about.study, about.model, about.dataset)[:12]


def _point(record: Record) -> Values:
    totals = record.totals
    return {"k": record.about.k, **{name: totals.further[name] for name in totals.measures}}


def _means(records: Sequence[Record], answered: Sequence[Prediction]) -> dict[str, float]:
    """Over all answers. A block that has none has no means of its own, and no weight."""
    totals = [record.totals for record in records if record.totals.n]
    if not totals:
        return {}
    sizes = [each.n for each in totals]
    means = {"k_shown": fmean((each.k_shown for each in totals), sizes)}
    for name in set.intersection(*(set(each.measures) for each in totals)):
        means[name] = fmean((each.further[name] for each in totals), sizes)
        if (measure := BUILT_IN.get(name)) and measure.pooled and name not in answered[0].further:
            labels = [(row.answers[0], row.prediction or "") for row in answered]
            means[name] = measure.scale * fmean(measure.pooled(labels))
    return means


def _group(about: Provenance) -> str:
    """A group's name may have 128 characters; the fingerprint keeps cut names apart."""
    mark = fingerprint(about.study, about.cell_id)[:8]
    return f"{about.study[:38]} {str(about.cell)[-80:]} {mark}"


def _config(about: Provenance, texts: bool) -> dict[str, Any]:
    settings = privacy.without_secrets(about.settings)
    curve, shows_prompt = _curve(settings), privacy.how_much(about, texts) is Shown.ALL
    logged = _flat({key: privacy.setting(key, value, texts) for key, value in settings.items()})
    return {
        # W&B reads a dot as nesting, so `model.dtype` would collide with `model`.
        **{key.replace(".", "_"): value for key, value in logged.items()},
        "study": about.study,
        "cell_id": about.cell_id,
        "data_fingerprint": about.data_fingerprint,
        "questions_fingerprint": about.questions_fingerprint,
        "resolved_revision": about.model_revision,
        "data_origin": about.data_origin,
        "example_prompt": about.example.prompt[-_LONGEST_PROMPT:] if shows_prompt else None,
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


def _table_rows(record: Record, rows: Sequence[Prediction], texts: bool) -> list[Values]:
    shown, measures = privacy.how_much(record.about, texts), record.totals.measures

    def table_row(prediction: Prediction) -> Values:
        fields = prediction.as_stored()
        control = privacy.line(fields.pop("control") or {}, measures, shown)
        own = privacy.line(fields, measures, shown)
        return _flat({**own, **{f"control_{key}": value for key, value in control.items()}})

    return list(map(table_row, rows))


def _flat(values: Values) -> dict[str, Any]:
    return {
        key: json.dumps(value, ensure_ascii=False) if isinstance(value, list | dict) else value
        for key, value in values.items()
    }
