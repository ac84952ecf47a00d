"""What the page shows under each of its measures."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from icl.analysis.analysis import Analysis
from icl.reporting.flips import Flips, find_flips
from icl.reporting.page.evidence import MOST_OF_A_CELL
from icl.reporting.seed_effects import SeedEffects, find_seed_effects
from icl.reporting.tables.catalogue import for_reading
from icl.reporting.tables.formats import Table
from icl.reporting.tables.main import main_table
from icl.reporting.text.findings import Findings


class View(NamedTuple):
    findings: Findings
    main_name: str  # of the main table, and so of its CSV file
    main: Table
    seed_effects: Sequence[SeedEffects]
    flips: Sequence[Flips]

    @property
    def name(self) -> str:
        """Empty where each panel has its own leading measure."""
        return self.findings.measure.name if self.findings.measure else ""


def views_of(
    analysis: Analysis, findings: Sequence[Findings], tables: Mapping[str, Table]
) -> list[View]:
    """The first is the leading one, which the files in tables/ hold too."""
    leading, *others = findings
    effects, flips = find_seed_effects(analysis), find_flips(analysis)
    views = [View(leading, "main", tables["main"], effects, flips)]
    for each in others:
        assert each.measure
        name = f"main-{each.measure.name}"
        main = for_reading(name, main_table(analysis, each.measure))
        flips = find_flips(analysis, each.measure, MOST_OF_A_CELL)
        views.append(View(each, name, main, find_seed_effects(analysis, each.measure), flips))
    return views
