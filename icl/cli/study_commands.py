"""What each command of `icl-study` does."""

import logging
from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from icl.analysis.analysis import Analysis
from icl.analysis.cells import group_by
from icl.analysis.comparisons import Kind
from icl.analysis.loading import read_contents, recorded_options
from icl.analysis.notes import Missing, OutOfDate
from icl.analysis.options import ReportOptions
from icl.cells.building import JUDGES_OWN, build, metrics_of, settings_of
from icl.cells.job import metric_fingerprint
from icl.cells.judging.records import drop_other_verdicts
from icl.cells.passages import PassageFinder
from icl.cells.reading import check_records, find_data, open_study, stored_builder, stored_questions
from icl.cells.rescoring import Rescorer, say_mended
from icl.cells.settings import JobSettings, require_metric_names
from icl.cells.trust import Untrusted, foreign_code, is_ours, only_our_code
from icl.cli.configuring.overrides import key_of, parse
from icl.cli.configuring.stored_grids import StoredGrids, command_of
from icl.credentials import hidden_in, revealed
from icl.errors import UserError, require
from icl.reporting.build import warnings_of, write_report
from icl.reporting.console import stdout
from icl.reporting.terminal import show_report
from icl.reporting.text.next_step import missing_baselines
from icl.storage.manifest import Grid, add_grid, remove_grid
from icl.storage.records import Change, DamagedRecord, Record
from icl.storage.search import find_records
from icl.storage.spec import GROUPS
from icl.sweep import terminal
from icl.sweep.finish import finish
from icl.sweep.judging import judge_records
from icl.sweep.plan import make_plan
from icl.sweep.rounds import Tally
from icl.sweep.run import run_grid
from icl.tasks.measure import Metric, users_measure
from icl.tracking.destination import completed
from icl.tracking.runs import Tracker
from icl.types import Dataset

log = logging.getLogger(__name__)

# An override of these asks for further cells, so the grid that it was put on still stands.
_AXES = {*GROUPS, "k", "seeds", "limit", "questions_per_seed", "settle"}


def status(folder: Path, overrides: Sequence[str], config_dirs: Sequence[Path]) -> int:
    """Each grid is planned again, so that edited code, data and models are noticed."""
    study_grids = StoredGrids(folder, overrides, config_dirs)
    changes: dict[Path, Change | None] = {}
    unlisted: dict[str, Missing] = {}  # what a grid that is on no manifest lacks
    with only_our_code(not config_dirs):
        grids, faults = study_grids.loaded()
        for _, grid in grids:
            try:
                with study_grids.inside(grid):
                    plan, audit = make_plan(grid.specs, is_multirun=True, may_ask_servers=False)
            except UserError as error:
                advice = (
                    ". To allow that, add --config-dir DIR." if isinstance(error, Untrusted) else ""
                )
                faults.append(f"{command_of(grid)}: {error}{advice}")
                continue
            changes |= {record.folder: change for record, change in audit.changes}
            for job, seeds in (
                () if grid.asked_at or plan.settings.settle else plan.unfinished(plan.typed)
            ):
                if absent := [seed for seed in seeds if not changes.get(job.folder(seed))]:
                    unlisted[job.cell.id] = Missing(job.cell, absent)

    checks = check_records([r for r in find_records(folder) if r.folder not in changes], True)
    changes |= checks.changes
    for place, count in zip(checks.mended, checks.changed_scores, strict=True):
        changes[place] = Change.READING if count else None
    contents = read_contents([folder], changes)
    listed = {gap.cell.id for gap in contents.gaps if isinstance(gap, Missing)}
    contents.gaps.extend(gap for cell_id, gap in unlisted.items() if cell_id not in listed)
    study = contents.study()
    missing, stale = (
        {gap.cell.id for gap in study.gaps if isinstance(gap, kind)}
        for kind in (Missing, OutOfDate)
    )
    damaged = {gap.folder.parent for gap in study.gaps if isinstance(gap, DamagedRecord)}
    whole = (cell for cell in study.cells if cell.first.folder.parent not in damaged)
    finished = {cell.about.cell_id for cell in whole} - missing - stale
    stdout.print(
        f"Cells of {study_grids.stored[-1].study}: {len(finished)} finished, "
        f"{len(missing - stale)} missing, {len(stale)} out of date."
    )
    unchecked = (f"Not checked: the model of {fault}" for fault in faults)
    for line in (*warnings_of(study, folder), *unchecked, *checks.notes()):
        stdout.print(f"- {hidden_in(line)}")
    return int(bool(study.gaps))


def resume(folder: Path, overrides: Sequence[str], config_dirs: Sequence[Path]) -> int:
    study_grids = StoredGrids(folder, overrides, config_dirs)
    grids, faults = study_grids.loaded()
    return _run(study_grids, grids, faults, replaces=_AXES.isdisjoint(map(key_of, overrides)))


def settle(folder: Path, overrides: Sequence[str], config_dirs: Sequence[Path]) -> int:
    """`settle=MEASURE` among the overrides chooses the measure; else each panel's leading one."""
    measure = next((t.partition("=")[2] for t in overrides if key_of(t) == "settle"), None)
    also = _settle_also(overrides)
    others = [text for text in overrides if key_of(text) not in ("settle", "settle_also")]
    study_grids = StoredGrids(folder, others, config_dirs)
    study, _ = open_study([folder])
    typed = {key_of(t): parse(t).value() for t in overrides if key_of(t).startswith("report.")}
    options = recorded_options(study) | {k.partition(".")[2]: v for k, v in typed.items()}
    analysis = Analysis(study, build("report", options | ({"measure": measure} if measure else {})))
    pursued = analysis.open_in(None, also)
    open_ = group_by(pursued, lambda each: each.measure.name)
    wanted = defaultdict(set, {m: set(analysis.cells_to_settle(own)) for m, own in open_.items()})
    for panel in filter(missing_baselines, study.panels):  # settling adds them
        wanted[analysis.leading_measure(panel).name].update(panel.cells)
    if not wanted:
        terminal.note("No verdict is open that more seeds could decide.")
        return 0
    kinds = sorted({str(each.kind) for each in pursued if not each.is_main})
    new = [
        study_grids.settling([cell.about for cell in study.cells if cell in cells], name, kinds)
        for name, cells in wanted.items()
    ]
    grids, faults = study_grids.loaded(new)
    return _run(study_grids, grids, faults, replaces=True)


def _settle_also(overrides: Sequence[str]) -> list[str]:
    given = next((parse(text).value() for text in overrides if key_of(text) == "settle_also"), [])
    names = given if isinstance(given, list) else [given]
    kinds = [Kind.VARIANTS.value if name == "models" else str(name) for name in names]
    known = [kind.value for kind in Kind if kind is not Kind.MAIN]
    require(set(kinds) <= set(known), f"settle_also takes a list of: {', '.join(known)}.")
    return kinds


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
    failures = _judge(folder, datasets, judging) if judging else []
    study, _ = open_study([folder])
    show_report(write_report(study, folder, ReportOptions(**recorded_options(study))), 0)
    latest, tracker = grids[-1][1], Tracker(folder)
    options = build("wandb", completed(latest.specs[0].config["wandb"], {}))
    tracker.log_study(study, latest.study, PassageFinder(folder), options, of_cells={})
    if hint := tracker.upload_hint(options):
        terminal.note(hint)
    terminal.show_failures(failures)
    return int(bool(failures))


def _judging_settings(study_grids: StoredGrids, grids: Sequence[Grid]) -> JobSettings | None:
    """Those of the latest grid that has a judge, which is checked."""
    for grid in (grid for grid in reversed(grids) if grid.specs[0].config.get("judge")):
        _say_what_will_run(study_grids, [grid])
        with study_grids.inside(grid):
            settings = settings_of(grid.specs[0])
            if settings.judge:
                settings.judge.check(settings.max_cost)
        return settings
    return None


def _judge(folder: Path, datasets: Mapping[str, Dataset], settings: JobSettings) -> list[str]:
    """Another judge's verdicts all go first, so that a kill leaves no mix of the two."""
    assert settings.judge
    work = []
    for record in find_records(folder):
        with suppress(DamagedRecord):
            record = drop_other_verdicts(record, settings.judge)
            if not (record.change() or record.about.judge) and record.predictions():
                work.append((record, datasets[record.about.cell_id]))
    failures = judge_records(work, settings)
    return list(dict.fromkeys(f"{record.about.cell}: {cause}" for record, cause in failures))


def _run(
    study_grids: StoredGrids, grids: Sequence[tuple[Grid, Grid]], faults: list[str], replaces: bool
) -> int:
    """Run each grid and write one report. With `replaces`, each takes its stored grid's place."""
    _say_what_will_run(study_grids, [grid for _, grid in grids])
    tally, tracker, plans = Tally(), Tracker(study_grids.folder), []
    for stored, grid in grids:
        terminal.note(f"Running: {command_of(grid)}")
        try:
            with study_grids.sweep(grid) as sweep:
                plans.append(run_grid(sweep, tally, tracker))
        except UserError as error:  # the other grids may still be run
            faults.append(f"{command_of(grid)}: {error}")
            continue
        if tally.interrupted:
            break
        if replaces and not plans[-1].settings.dry_run:
            remove_grid(study_grids.folder, stored, unless=grid)
    require(bool(plans), "\n".join(faults))
    if ran := [plan for plan in plans if not plan.settings.dry_run]:
        finish(ran, tally, tracker)
    for fault in faults:
        terminal.error(f"This grid could not be resumed. {fault}")
    return tally.exit_status or int(bool(faults))


def _say_what_will_run(study_grids: StoredGrids, grids: Sequence[Grid]) -> None:
    """Whose code, and where keys will go, before any of it is imported or sent."""
    code, servers = set[str](), set[str | None]()
    for grid in grids:
        code.update(f"Hydra's {text}" for text in grid.invocation.launching if "callbacks" in text)
        with study_grids.inside(grid):
            code.update(name for spec in grid.specs for name in foreign_code(spec.config))
            nodes = (spec.config.get(key) for spec in grid.specs for key in ("model", "judge"))
            for node in {repr(node): node for node in nodes if node}.values():
                with suppress(UserError):  # the plan will say what is wrong
                    if is_ours(str(node.get("_target_")), "model"):
                        own = {k: v for k, v in node.items() if k not in JUDGES_OWN}
                        servers.add(build("model", revealed(own)).describe_access())
    terminal.note(f"Code that this will run beside icl's: {'; '.join(sorted(code)) or 'none'}.")
    for line in sorted(filter(None, servers)):
        terminal.note(line)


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
    builder = stored_builder(about, dataset)
    own = builder.task.measures(dataset)
    require_metric_names(metrics, own)
    codes = {name: metric_fingerprint(metric) for name, metric in metrics.items()}
    return Rescorer(builder, [*own, *(users_measure(*each) for each in metrics.items())], codes)
