"""Saved W&B views that average seeds and nothing else."""

from collections.abc import Sequence
from typing import Any

from icl.errors import import_extra
from icl.records import Record

_SCOPE = ("study", "model", "dataset")
_MOST_RUNS = 1000  # a panel draws only ten unless it is told otherwise


def build_views(records: Sequence[Record], entity: str, project: str) -> list[Any]:
    """One view per study, model and dataset: a panel cannot filter runs, but a view can."""
    ws = import_extra("wandb_workspaces.workspaces", "workspace", "icl-wandb workspace")
    measures: dict[tuple[str, ...], dict[str, None]] = {}
    for record in records:
        scope = tuple(record.cell[key] for key in _SCOPE)
        measures.setdefault(scope, {}).update(dict.fromkeys(record.metrics["measures"]))
    return [
        ws.Workspace(
            entity=entity,
            project=project,
            name=" ".join(scope),
            sections=[ws.Section(name=name, panels=_panels(name), is_open=True) for name in names],
            runset_settings=ws.RunsetSettings(
                filters=[ws.Config(key) == value for key, value in zip(_SCOPE, scope, strict=True)],
                groupby=[ws.Config("curve")],
            ),
        )
        for scope, names in measures.items()
    ]


def _panels(measure: str) -> list[Any]:
    import wandb_workspaces.reports.v2 as wr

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
