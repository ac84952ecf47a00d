"""Saved W&B views: what a study found, and scores that average seeds and nothing else."""

import re
from collections.abc import Sequence
from typing import Any

from icl.analysis.cells import group_by
from icl.errors import import_extra
from icl.storage.records import Record
from icl.tracking.content import summary_view_id, view_id
from icl.tracking.report_files import ReportFiles

_EXTRA = ("workspace", "icl-wandb workspace")
_MOST_RUNS = 1000  # a panel draws only ten unless it is told otherwise
_FINDINGS = ("parts", "candidates", "headlines", "between", "k_effects", "summary")
_RESULT = ("difference", "low", "high", "tokens_before", "tokens_after")


def build_views(
    records: Sequence[Record], report: ReportFiles, entity: str, project: str
) -> list[Any]:
    """One view per model and dataset: a panel cannot filter runs, but a view can.

    A marked run has another `view`, and so is in none.
    """
    ws = import_extra("wandb_workspaces.workspaces", *_EXTRA)

    def view(title: str, view_id: str, sections: dict[str, list[Any]], group: Sequence[str]) -> Any:
        return ws.Workspace(
            entity=entity,
            project=project,
            name=re.sub(r"[^\w./-]+", " ", title),  # W&B refuses symbols here
            sections=[
                ws.Section(name=name, panels=panels, is_open=True)
                for name, panels in sections.items()
                if panels
            ],
            # By fingerprint, since the library's filters garble a name with "=" or a quote in it.
            runset_settings=ws.RunsetSettings(
                filters=f"Config('view') == '{view_id}'", groupby=list(map(ws.Config, group))
            ),
        )

    views = []
    if records and report.tables:
        study = records[-1].about.study
        views.append(view(f"{study} findings", summary_view_id(study), _findings(report), ()))
    for own_id, own in group_by(records, lambda record: view_id(record.about)).items():
        about, sections = own[0].about, {measure: _panels(measure) for measure in _measures(own)}
        title = f"{about.study} {about.model} {about.dataset}"
        views.append(view(title, own_id, sections, ["curve"]))
    return views


def _findings(report: ReportFiles) -> dict[str, list[Any]]:
    wr = import_extra("wandb_workspaces.reports.v2", *_EXTRA)
    figures = [f"figures/{path.stem}" for path in report.figures]
    return {
        "Export": [
            wr.ScalarChart(title=name, metric=name)
            for name in _RESULT
            if report.result.get(name) is not None
        ],
        "Verdicts": [
            wr.WeavePanelSummaryTable(table_name=name)
            for name in _FINDINGS
            if len(report.tables.get(name, ()))
        ],
        "Figures": [wr.MediaBrowser(title=key, media_keys=[key]) for key in figures],
    }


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
        *(
            wr.BarPlot(
                title=title,
                metrics=[metric],
                groupby=wr.Config("cell"),
                max_runs_to_show=_MOST_RUNS,
                max_bars_to_show=_MOST_RUNS,
                **mean,
            )
            for metric, title in (
                (measure, f"{measure} of each cell, beside no_demos"),
                (f"{measure}_vs_gold", f"{measure}: each cell's paired difference from gold"),
            )
        ),
    ]
