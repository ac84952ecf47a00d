"""`icl-study rescore`: read and score the stored replies again, with no model."""

import logging
from collections.abc import Mapping, Sequence
from contextlib import chdir, suppress
from pathlib import Path
from typing import Any

from omegaconf import OmegaConf

from icl.analysis.cells import group_by
from icl.analysis.loading import recorded_options
from icl.analysis.options import ReportOptions
from icl.cli.composing import compose, hydra_session
from icl.cli.grid import key_of, merged
from icl.cli.implied_grids import grids_of
from icl.cli.invocation import find_working_dir
from icl.cli.reading import find_data, open_study, stored_questions
from icl.cli.typed import metrics_of, stored_builder
from icl.errors import UserError, require
from icl.reporting.build import write_report
from icl.reporting.terminal import show_report
from icl.storage.manifest import Grid, add_grid, remove_grid
from icl.storage.records import Change, DamagedRecord, Record
from icl.storage.search import find_records
from icl.sweep import terminal
from icl.sweep.job import metric_fingerprint
from icl.sweep.rescoring import Rescorer, say_mended
from icl.sweep.settings import require_metric_names
from icl.tasks.measure import users_measure

log = logging.getLogger(__name__)


def rescore(folder: Path, overrides: Sequence[str], config_dirs: Sequence[Path]) -> int:
    for text in overrides:
        require(
            key_of(text).startswith("metrics."),
            f"rescore takes only metrics, as in +metrics.NAME=module.function, and not {text}.",
        )
    grids, given = grids_of(folder), [path.absolute() for path in config_dirs]
    here = Path.cwd()
    homes = {cell.id: grid for grid in grids for cell in grid.cells}
    records = [
        r for r in find_records(folder) if r.change() in (None, Change.READING, Change.METRIC)
    ]
    work = []
    # Everything is imported and read first, so that a mistake leaves the study as it was.
    cells = group_by(records, lambda record: record.about.cell_id)
    for name, own in group_by(cells.items(), lambda c: homes.get(c[0], grids[-1]).name).items():
        grid = next(grid for grid in grids if grid.name == name)
        place = find_working_dir(grid, folder)
        stored = filter(Path.is_dir, (place / each for each in grid.invocation.config_dirs))
        with chdir(place), hydra_session([*stored, *given, here]):
            new: Any = OmegaConf.to_container(
                compose([f"++{t.lstrip('+')}" for t in overrides]).metrics
            )
            work += [(_rescorer(seeds, new, folder, grids), seeds, new) for _, seeds in own]

    changed = []
    for rescorer, seeds, new in terminal.counting(work, "Scoring"):
        for record in seeds:
            with suppress(DamagedRecord):  # the report names it
                changed.append(rescorer.rescore(record, new, {}))
    terminal.note(say_mended(changed))
    for grid in grids if overrides else ():
        _add_metrics(folder, grid, overrides, given)
    study, _ = open_study([folder])
    show_report(write_report(study, folder, ReportOptions(**recorded_options(study))), 0)
    return 0


def _rescorer(
    records: Sequence[Record], new: Mapping[str, Any], folder: Path, grids: Sequence[Grid]
) -> Rescorer:
    about = records[0].about
    dataset = find_data(about, folder, grids)
    if dataset is None or dataset.fingerprint != about.data_fingerprint:
        require(
            not about.open_book,
            f"The data of {about.dataset} has changed or is not at hand, and its records do not "
            "hold the passages. Say where it is with: icl-study resume DIR data_dir=... "
            "(or dataset.eval=... dataset.train=...)",
        )
        dataset = stored_questions(records)
    metrics = metrics_of(new)
    for name, node in about.config.get("metrics", {}).items():
        try:
            metrics = metrics_of({name: node}) | metrics
        except UserError:
            log.warning("The metric %s cannot be imported, so it keeps its stored values.", name)
    builder = stored_builder(about, dataset)
    own = builder.task.measures(dataset)
    require_metric_names(metrics, own)
    codes = {name: metric_fingerprint(metric) for name, metric in metrics.items()}
    return Rescorer(builder, [*own, *(users_measure(*each) for each in metrics.items())], codes)


def _add_metrics(folder: Path, grid: Grid, overrides: Sequence[str], dirs: Sequence[Path]) -> None:
    """So that the cells which `resume` runs later get the new metrics too."""
    if not grid.asked_at:
        return
    updates = {
        "overrides": merged(grid.invocation.overrides, [f"++{t.lstrip('+')}" for t in overrides]),
        "config_dirs": list(dict.fromkeys([*grid.invocation.config_dirs, *map(str, dirs)])),
    }
    amended = grid.model_copy(update={"invocation": grid.invocation.model_copy(update=updates)})
    add_grid(folder, amended)
    if amended.name != grid.name:
        remove_grid(folder, grid)
