"""The two commands that a report suggests: `icl-study settle` and `icl-study resume`."""

import shlex
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from icl.analysis.analysis import Analysis
from icl.analysis.cells import CellResult, Panel, Study, group_by
from icl.analysis.comparisons import GROUPS, Comparison
from icl.analysis.loading import recorded_options
from icl.analysis.notes import WouldSettle
from icl.analysis.options import ReportOptions, margin_key
from icl.reporting.text.notes import cost, say
from icl.reporting.text.quantities import count, listing
from icl.stats.looks import LOOKS
from icl.storage.manifest import Stop
from icl.storage.records import CELLS, study_folder
from icl.tasks.measure import Measure

HEADROOM = 3  # max_cost counts a job's worst case, which is this much above a forecast


class NextStep(NamedTuple):
    purpose: str  # such as "To settle 2 open verdicts (roughly 900 answers)"
    command: str
    pursued: Sequence[Comparison]
    doubtful: int  # verdicts that may stay open all the same


def next_step(
    analysis: Analysis, measure: Measure | None, headlines: Sequence[Comparison], out_dir: Path
) -> NextStep | None:
    """None where settling would run nothing. Without a measure, each panel has its leading one."""
    # Settling works on one study, so it cannot pursue a comparison between two.
    pursued = [c for c in analysis.open_in(measure) if len(homes_of(c.cells)) <= 1]
    lacking = [panel for panel in analysis.study.panels if missing_baselines(panel)]
    needs = [need for each in pursued for need in each.headline.noted(WouldSettle)]
    aims = []
    if missing := dict.fromkeys(name for panel in lacking for name in missing_baselines(panel)):
        aims.append(f"add the missing {listing(missing)} cells")
    if pursued:
        price = f" (roughly {cost(*needs)})" if len(needs) == len(pursued) else ""
        aims.append(f"settle {_counted(pursued, headlines)}{price}")
    if not aims:
        return None

    commands = []
    for folder in homes_of(p.any_cell for p in (*lacking, *(c.panel for c in pursued))) or [
        out_dir
    ]:
        own = [each for each in pursued if homes_of(each.cells) in ([], [folder])]
        settings = [*_unrecorded(analysis, measure), *_lifted_caps(own, analysis.study)]
        commands.append(shlex.join(["icl-study", "settle", str(folder.absolute()), *settings]))
    doubtful = sum(need.is_a_guess for need in needs)
    return NextStep(f"To {listing(aims)}", " && ".join(commands), pursued, doubtful)


def _counted(pursued: Sequence[Comparison], headlines: Sequence[Comparison]) -> str:
    """The first number is one that a reader can find in the table."""
    between = Counter(GROUPS[each.variants.group] for each in pursued if each.variants)
    own = sum(each in headlines and not each.variants for each in pursued)
    kinds = {"": own} | {f" between {name}": number for name, number in between.items()}
    kinds[" beyond the headlines"] = len(pursued) - sum(kinds.values())
    (first, number), *rest = ((where, number) for where, number in kinds.items() if number)
    return listing([count(number, "open verdict") + first, *(f"{n}{where}" for where, n in rest)])


def resume_command(study: Study, out_dir: Path) -> str:
    folders = homes_of(study.cells) or [out_dir.absolute()]
    return " && ".join(shlex.join(["icl-study", "resume", str(folder)]) for folder in folders)


def warnings_of(study: Study, folder: Path) -> list[str]:
    """The study's gaps, how to close them, and its concerns."""
    advice = [f"To complete the study: {resume_command(study, folder)}"] if study.gaps else []
    return [*map(say, study.gaps), *advice, *map(say, study.concerns)]


def missing_baselines(panel: Panel) -> list[str]:
    has = {"gold": any(panel.gold(cell.k) for cell in panel.cells), "k=0": panel.no_demos}
    return [name for name, is_there in has.items() if panel.cells and not is_there]


def homes_of(cells: Iterable[CellResult]) -> list[Path]:
    """The studies that hold these cells. A report with `--out` is written elsewhere."""
    places = ((cell.first.folder.absolute(), study_folder(cell.first.folder)) for cell in cells)
    return list(dict.fromkeys(home for own, home in places if own.is_relative_to(home / CELLS)))


def _unrecorded(analysis: Analysis, measure: Measure | None) -> Iterator[str]:
    """Settling goes by the study's own measure, margin and reference, unless it is told ours."""
    study, options = analysis.study, analysis.options
    recorded = ReportOptions(**recorded_options(study))
    usual = set(map(Analysis(study, ReportOptions()).leading_measure, study.panels))
    if measure and (recorded.measure != measure.name if recorded.measure else usual != {measure}):
        yield f"settle={measure.name}"
    for key, alike in group_by([measure] if measure else usual, margin_key).items():
        if (margin := options.margin_of(alike[0])) != recorded.margin_of(alike[0]):
            yield f"report.{key}={margin:g}"
    if options.reference != recorded.reference:
        yield f"report.reference='{options.reference}'"


def _lifted_caps(pursued: Sequence[Comparison], study: Study) -> Iterator[str]:
    stops = {cell.stopped for each in pursued for cell in each.cells}
    if Stop.MAX_SEEDS in stops:
        yield f"max_seeds={LOOKS[-1]}"
    configs = [spec.config for grid in study.grids for spec in grid.specs]
    configs += [cell.about.config for cell in study.cells]
    needs = [need for each in pursued for need in each.headline.noted(WouldSettle)]
    if Stop.MAX_COST in stops:
        cap = max(config.get("max_cost") or 0 for config in configs)
        money = sum(need.money or 0 for need in needs)
        yield f"max_cost={cap + (HEADROOM * money or cap):.3g}"
    if Stop.MAX_REQUESTS in stops:
        cap = max(config.get("max_requests") or 0 for config in configs)
        # Twice the cap covers the next look.
        yield f"max_requests={cap + max(sum(need.answers for need in needs), cap)}"
