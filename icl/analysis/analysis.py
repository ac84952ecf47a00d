"""All that a study shows, worked out once for the terminal, the tables and the page."""

from dataclasses import dataclass
from functools import cached_property

from icl.analysis.between import Between, compare_variants
from icl.analysis.cells import Panel, Study
from icl.analysis.comparisons import Comparison, compare_study
from icl.analysis.options import ReportOptions
from icl.analysis.variants import Variants, find_variants
from icl.errors import did_you_mean, require
from icl.tasks.catalogue import RELEASED_MAIN
from icl.tasks.measure import Measure


@dataclass(frozen=True, eq=False)
class Analysis:
    study: Study
    options: ReportOptions

    def __post_init__(self) -> None:
        names, wanted = [measure.name for measure in self.study.measures], self.options.measure
        require(
            wanted is None or wanted in names,
            f"The study has no measure '{wanted}'. {did_you_mean(wanted or '', names)}",
        )

    @cached_property
    def comparisons(self) -> list[Comparison]:
        return compare_study(self.study, self.options)

    @cached_property
    def variants(self) -> list[Variants]:
        return list(find_variants(self.study))

    @cached_property
    def between(self) -> list[Between]:
        return compare_variants(self.study, self.variants, self.options)

    def leading_measure(self, panel: Panel) -> Measure:
        """The one asked for, else the one that was settled on, else the task's main one."""
        own = {measure.name: measure for cell in panel.all_cells for measure in cell.answers}
        ids = {cell.about.cell_id for cell in panel.all_cells}
        grids = [g for g in reversed(self.study.grids) if ids & {cell.id for cell in g.cells}]
        about = panel.any_cell.about
        wishes = [self.options.measure, *(grid.settle for grid in grids), about.settle]
        wishes += [about.main_measure, RELEASED_MAIN.name, *own]
        return next(own[name] for name in wishes if name in own)
