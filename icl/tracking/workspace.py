"""Saved W&B views that average seeds and nothing else."""

import re
from collections.abc import Sequence
from typing import Any

from icl.errors import import_extra
from icl.storage.records import Record
from icl.tracking.content import view_id

_EXTRA = ("workspace", "icl-wandb workspace")
_MOST_RUNS = 1000  # a panel draws only ten unless it is told otherwise


def build_views(records: Sequence[Record], entity: str, project: str) -> list[Any]:
    """One view per study, model and dataset: a panel cannot filter runs, but a view can."""
    ws = import_extra("wandb_workspaces.workspaces", *_EXTRA)
    views: dict[str, list[Record]] = {}
    for record in records:
        views.setdefault(view_id(record.about), []).append(record)
    return [
        ws.Workspace(
            entity=entity,
            project=project,
            name=_title(members[0]),
            sections=[
                ws.Section(name=measure, panels=_panels(measure), is_open=True)
                for measure in _measures(members)
            ],
            # By fingerprint, since the library's filters garble a name with "=" or a quote in it.
            runset_settings=ws.RunsetSettings(
                filters=f"Config('view') == '{view}'", groupby=[ws.Config("curve")]
            ),
        )
        for view, members in views.items()
    ]


def _title(record: Record) -> str:
    title = f"{record.about.study} {record.about.model} {record.about.dataset}"
    return re.sub(r"[^\w./-]+", " ", title)  # W&B refuses symbols here


def _measures(records: Sequence[Record]) -> list[str]:
    return list(dict.fromkeys(name for record in records for name in record.totals.measures))


def _panels(measure: str) -> list[Any]:
    wr = import_extra("wandb_workspaces.reports.v2", *_EXTRA)
    mean = {"groupby_aggfunc": "mean", "groupby_rangefunc": "minmax"}
    return [
        wr.LinePlot(
            title=f"{measure} against k (no_demos is the point at k=0)",
            x="k",
            y=[measure],
            groupby=wr.Config("curve"),
            max_runs_to_show=_MOST_RUNS,
            **mean,
        ),
        wr.BarPlot(
            title=f"{measure} of each cell, beside no_demos",
            metrics=[measure],
            groupby=wr.Config("cell"),
            max_runs_to_show=_MOST_RUNS,
            max_bars_to_show=_MOST_RUNS,
            **mean,
        ),
    ]
