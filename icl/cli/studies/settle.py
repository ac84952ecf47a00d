"""Add seeds to a study until its open verdicts are decided."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from icl.analysis.analysis import Analysis
from icl.analysis.cells import group_by
from icl.analysis.comparisons import Kind
from icl.analysis.loading import recorded_options
from icl.cells.building import build
from icl.cells.reading import open_study
from icl.cli.configuring.overrides import key_of, parse
from icl.cli.configuring.stored_grids import StoredGrids
from icl.cli.studies.running import run_grids
from icl.errors import require
from icl.reporting.text.next_step import missing_baselines
from icl.sweep import terminal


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
        study_grids.settling(
            [cell.about for cell in analysis.study.cells if cell in cells], name, kinds
        )
        for name, cells in wanted.items()
    ]
    grids, faults = study_grids.loaded(new)
    return run_grids(study_grids, grids, faults, replaces=True)


def _settle_also(overrides: Sequence[str]) -> list[str]:
    given = next((parse(text).value() for text in overrides if key_of(text) == "settle_also"), [])
    names = given if isinstance(given, list) else [given]
    kinds = [Kind.VARIANTS.value if name == "models" else str(name) for name in names]
    known = [kind.value for kind in Kind if kind is not Kind.MAIN]
    require(set(kinds) <= set(known), f"settle_also takes a list of: {', '.join(known)}.")
    return kinds
