"""Score a study's stored replies again, with new metrics or a judge."""

import logging
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from icl.analysis.cells import group_by
from icl.cells.building import build, metrics_of, settings_of
from icl.cells.job import metric_fingerprint
from icl.cells.judging.records import drop_other_verdicts, lacks_verdicts, newest_snapshot
from icl.cells.passages import PassageFinder
from icl.cells.reading import find_data, fullest_builder, open_study, stored_questions
from icl.cells.rescoring import Rescorer, say_mended
from icl.cells.settings import JobSettings, require_metric_names
from icl.cli.configuring.overrides import key_of
from icl.cli.configuring.stored_grids import StoredGrids
from icl.cli.recorded import own_options
from icl.cli.studies.running import say_what_will_run
from icl.credentials import revealed
from icl.errors import UserError, require
from icl.reporting.build import write_report
from icl.reporting.terminal import show_report
from icl.storage.holdings import find_records
from icl.storage.manifest import Grid, add_grid, remove_grid
from icl.storage.records import Change, DamagedRecord, Record
from icl.sweep import terminal
from icl.sweep.judging import judge_records
from icl.sweep.rounds import Tally
from icl.tasks.measure import Metric, users_measure
from icl.tracking.destination import completed
from icl.tracking.runs import Tracker
from icl.types import Dataset

log = logging.getLogger(__name__)


def rescore(folder: Path, overrides: Sequence[str], config_dirs: Sequence[Path]) -> int:
    for text in overrides:
        require(
            key_of(text).startswith(("metrics.", "judge", "max_cost")),
            "rescore takes only metrics, as in +metrics.NAME=module.function, a judge and "
            f"max_cost, and not {text}.",
        )
    forced = [f"++{t.lstrip('+')}" if "metrics." in key_of(t) else t for t in overrides]
    study_grids = StoredGrids(folder, forced, config_dirs)
    grids, faults = study_grids.loaded()
    require(bool(grids), "\n".join(faults))
    homes = {cell.id: grid for _, grid in grids for cell in grid.cells}
    mendable = (None, Change.READING, Change.METRIC)
    records = [record for record in find_records(folder) if record.change() in mendable]
    work = []
    # Everything is imported and read first, so that a mistake leaves the study as it was.
    for cell_id, own in group_by(records, lambda record: record.about.cell_id).items():
        grid = homes.get(cell_id, grids[-1][1])
        nodes = own[0].about.config.get("metrics", {}) | grid.specs[0].config["metrics"]
        with study_grids.inside(grid):
            work.append((_rescorer(own, nodes, overrides, study_grids), own, nodes))
    judging = _judging_settings(study_grids, [grid for _, grid in grids])
    changed = []
    for rescorer, own, nodes in terminal.counting(work, "Scoring"):
        for record in own:
            with suppress(DamagedRecord):  # the report names it
                applied = {name: nodes[name] for name in rescorer.metric_code}
                changed.append(rescorer.rescore(record, applied, {}))
    terminal.note(say_mended(changed))
    for stored, grid in grids if overrides else ():  # so that later cells get the new metrics too
        if stored.asked_at:
            add_grid(folder, grid)
            remove_grid(folder, stored, unless=grid)
    datasets = {own[0].about.cell_id: rescorer.builder.dataset for rescorer, own, _ in work}
    tally = Tally()
    failures = _judge(folder, datasets, judging, tally) if judging else []
    study, _ = open_study([folder])
    report = write_report(study, folder, own_options(study))
    show_report(report, tally.tokens_computed)
    latest, tracker = grids[-1][1], Tracker(folder)
    options = build("wandb", completed(latest.specs[0].config["wandb"], {}))
    tracker.log_study(
        report.analysis.study, latest.study, PassageFinder(folder), options, of_cells={}
    )
    if hint := tracker.upload_hint(options):
        terminal.note(hint)
    terminal.show_failures(failures)
    return int(bool(failures))


def _rescorer(
    records: Sequence[Record], nodes: dict[str, object], typed: Sequence[str], grids: StoredGrids
) -> Rescorer:
    about = records[0].about
    dataset = find_data(about, grids.folder, grids.stored)
    if dataset is None or dataset.fingerprint != about.data_fingerprint:
        require(
            not about.open_book,
            f"The data of {about.dataset} has changed or is not at hand, and its records do not "
            "hold the passages. Say where it is with: icl-study resume DIR data_dir=... "
            "(or dataset.eval=... dataset.train=...)",
        )
        dataset = stored_questions(records)
    metrics: dict[str, Metric] = {}
    for name, node in nodes.items():
        try:
            metrics |= metrics_of({name: revealed(node)})
        except UserError:
            if any(key_of(text).split(".")[:2] == ["metrics", name] for text in typed):
                raise
            log.warning("The metric %s cannot be imported, so it keeps its stored values.", name)
    builder = fullest_builder(about, dataset)
    own = builder.task.measures(dataset)
    require_metric_names(metrics, own)
    codes = {name: metric_fingerprint(metric) for name, metric in metrics.items()}
    measures = [*own, *(users_measure(*each) for each in metrics.items())]
    return Rescorer(builder, measures, codes, about.question_set)


def _judging_settings(study_grids: StoredGrids, grids: Sequence[Grid]) -> JobSettings | None:
    """Those of the latest grid that has a judge, which is checked."""
    for grid in (grid for grid in reversed(grids) if grid.specs[0].config.get("judge")):
        say_what_will_run(study_grids, [grid])
        with study_grids.inside(grid):
            settings = settings_of(grid.specs[0])
            if settings.judge:
                settings.judge.check(settings.max_cost)
        return settings
    return None


def _judge(
    folder: Path, datasets: Mapping[str, Dataset], settings: JobSettings, tally: Tally
) -> list[str]:
    """Another judge's verdicts all go first, so that a kill leaves no mix of the two."""
    assert settings.judge
    records, work = find_records(folder), []
    snapshot = newest_snapshot(records, settings.judge)
    for record in records:
        with suppress(DamagedRecord):
            record = drop_other_verdicts(record, settings.judge)
            is_due = lacks_verdicts(record, settings.judge, snapshot) and not record.change()
            if is_due and record.predictions():
                work.append((record, datasets[record.about.cell_id]))
    failures = judge_records(work, settings, snapshot, tally)
    return list(dict.fromkeys(f"{record.about.cell}: {cause}" for record, cause in failures))
