"""What a W&B run holds, as plain values."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache
from pathlib import Path
from statistics import fmean
from typing import Any

from icl.analysis.labels import cell_names
from icl.data.readers.files import file_stamp
from icl.hashing import fingerprint
from icl.storage.manifest import MANIFEST, read_grids
from icl.storage.records import Record, study_folder
from icl.storage.schema import Provenance
from icl.tasks.catalogue import BUILT_IN
from icl.tracking import privacy
from icl.tracking.privacy import Shown, Values
from icl.tracking.report_files import ReportFiles, plain_rows
from icl.tracking.rows import Passages, flat, prediction_rows

SUPERSEDED = "superseded"
_SUMMED = ("n", "unanswered", "tokens_prompt", "tokens_generated", "tokens_computed", "seconds")
_LONGEST_PROMPT = 20_000  # characters; a longer one keeps its end, which has the query
_PLACING = ("study", "view", "curve", "cell")  # what filters and plots choose a run by


@dataclass(frozen=True, kw_only=True)
class Content:
    name: str | None = None  # a run that is continued keeps what is left out here
    group: str
    job_type: str
    config: Values
    tables: Callable[[], Mapping[str, Sequence[Values]]] = dict  # built only if they are sent
    history: Sequence[Values] = ()  # a row for each seed, which line plots draw
    summary: Values = field(default_factory=dict)
    figures: Sequence[Path] = ()
    files: Sequence[Path] = ()

    def marked(self, why: str) -> "Content":
        """Out of every group, filter and view that holds the study's results."""
        return replace(
            self,
            name=self.name and f"{SUPERSEDED}: {self.name}"[:128],
            group=SUPERSEDED,
            job_type=SUPERSEDED,
            config={**self.config, **dict.fromkeys(_PLACING, SUPERSEDED), SUPERSEDED: why},
        )

    def heading(self) -> "Content":
        """Only what a mark changes."""
        config = {key: self.config[key] for key in _PLACING if key in self.config}
        return Content(name=self.name, group=self.group, job_type=self.job_type, config=config)


def record_content(record: Record, passages: Passages, texts: bool) -> Content:
    about, shown = record.about, privacy.how_much(record.about, texts)
    totals = privacy.totals(record.totals.as_stored(), shown)
    return Content(
        name=f"{_name(record, texts)[-110:]} seed={about.seed}",
        group=_group(about),
        job_type="cell",
        config=_config(about, texts) | {"seed": about.seed},
        tables=lambda: {"predictions": prediction_rows([record], passages, shown)},
        history=[_point(record)],
        summary={key: value for key, value in totals.items() if not isinstance(value, list)},
    )


def blocks_content(records: Sequence[Record], passages: Passages, texts: bool) -> Content:
    """One run for all blocks of a cell."""
    about, shown = records[0].about, privacy.how_much(records[0].about, texts)
    history = [{**_point(record), "seed": record.about.seed} for record in records]
    # Seeds with the same prompts share their answers, and count once.
    summary = {"seeds": len({record.about.sources for record in records})}
    summary |= {name: sum(getattr(r.totals, name) for r in records) for name in _SUMMED}
    return Content(
        name=_name(records[0], texts)[-120:],
        group=_group(about),
        job_type="cell",
        config=_config(about, texts),
        tables=lambda: {
            "predictions": prediction_rows(records, passages, shown),
            "by_seed": history,
        },
        history=history,
        summary={**summary, **_means(records)},
    )


def summary_content(
    study: str, cells: Sequence[Provenance], report: ReportFiles, texts: bool
) -> Content:
    censor, name = privacy.Censor.of_study(cells, texts), f"{study[:120]} summary"
    return Content(
        name=name,
        group=name,
        job_type="summary",
        config={"study": study, "view": summary_view_id(study)},
        tables=lambda: {
            key: [flat(censor.row(row)) for row in plain_rows(table)]
            for key, table in report.tables.items()
        },
        summary=flat(censor.row(report.result)),
        figures=report.figures if censor.may_name else (),
        files=report.exported if censor.shown is Shown.ALL else (),
    )


def summary_view_id(study: str) -> str:
    return fingerprint(study)[:12]


def view_id(about: Provenance) -> str:
    """Shared by the runs of one study, model and dataset."""
    return fingerprint(about.study, about.model, about.dataset)[:12]


def _point(record: Record) -> Values:
    totals = record.totals
    return {"k": record.about.k, **{name: totals.further[name] for name in totals.measures}}


def _means(records: Sequence[Record]) -> dict[str, float]:
    """Over all answers. A block that has none has no means of its own, and no weight."""
    totals = [record.totals for record in records if record.totals.n]
    if not totals:
        return {}
    sizes = [each.n for each in totals]
    means = {"k_shown": fmean((each.k_shown for each in totals), sizes)}
    for name in set.intersection(*(set(each.measures) for each in totals)):
        means[name] = fmean((each.further[name] for each in totals), sizes)
        if (measure := BUILT_IN.get(name)) and measure.pooled:
            lines = (row for record in records for row in record.predictions())
            answered = [row for row in lines if row.prediction is not None]
            if name not in answered[0].further:
                labels = [(row.answers[0], row.prediction or "") for row in answered]
                means[name] = measure.scale * fmean(measure.pooled(labels))
    return means


def _name(record: Record, texts: bool) -> str:
    """The cell, with the settings in which the study's cells differ."""
    folder = study_folder(record.folder)
    stamp = tuple(map(file_stamp, sorted((folder / MANIFEST).glob("*.json"))))
    return _names(folder, stamp, texts).get(record.about.cell_id, str(record.about.cell))


@lru_cache(maxsize=1)
def _names(folder: Path, stamp: object, texts: bool) -> dict[str, str]:
    """By cell id. `stamp` changes when the manifest does."""
    cells = {
        cell.id: {key: privacy.setting(key, value, texts) for key, value in cell.settings.items()}
        for grid in read_grids(folder)
        for cell in grid.cells
        if not grid.search
    }
    return dict(zip(cells, cell_names(list(cells.values())), strict=True))


def _group(about: Provenance) -> str:
    """A group's name may have 128 characters; the fingerprint keeps cut names apart."""
    mark = fingerprint(about.study, about.cell_id)[:8]
    return f"{about.study[:38]} {str(about.cell)[-80:]} {mark}"


def _config(about: Provenance, texts: bool) -> dict[str, Any]:
    settings = privacy.without_secrets(about.settings)
    curve, shows_prompt = _curve(settings), privacy.how_much(about, texts) is Shown.ALL
    logged = flat({key: privacy.setting(key, value, texts) for key, value in settings.items()})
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
