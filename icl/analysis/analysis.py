"""All that a study shows, worked out once for the terminal, the tables and the page."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property

from icl.analysis.agreement.scores import with_agreement
from icl.analysis.cells import CellResult, Panel, Study, fitting, group_by
from icl.analysis.comparisons import Comparison, Kind, Variants
from icl.analysis.design import Design
from icl.analysis.differences import judge
from icl.analysis.notes import Remark, WouldSettle
from icl.analysis.options import ReportOptions
from icl.analysis.pairing import Pair
from icl.errors import did_you_mean, require
from icl.stats.looks import LOOKS
from icl.stats.verdicts import Verdict
from icl.tasks.measure import Measure


@dataclass(frozen=True, eq=False)
class Analysis:
    study: Study
    options: ReportOptions
    _stored: Study = field(init=False, repr=False)  # without agreement, which the options decide

    def __post_init__(self) -> None:
        object.__setattr__(self, "_stored", self.study)
        object.__setattr__(self, "study", with_agreement(self.study, self.options))
        names, wanted = [measure.name for measure in self.study.measures], self.options.measure
        require(
            wanted is None or wanted in names,
            f"The study has no measure '{wanted}'. {did_you_mean(wanted or '', names)}",
        )

    @cached_property
    def design(self) -> Design:
        return Design(self.study, self.options)

    @property
    def variants(self) -> list[Variants]:
        return self.design.variants

    @cached_property
    def within_panels(self) -> list[Comparison]:
        return self._judged(self.design.within_panels())

    @cached_property
    def between_variants(self) -> list[Comparison]:
        return self._judged(self.design.between_variants())

    def compare(self, cell: CellResult, baseline: CellResult) -> list[Comparison]:
        design = self.design
        if self.study.has_agreement and not Pair(cell, baseline).has_reference:
            options = replace(self.options, reference=f"cell_id={baseline.about.cell_id}")
            design = Design(with_agreement(self._stored, options), options)
            places = map(self.study.cells.index, (cell, baseline))
            cell, baseline = (design.study.cells[place] for place in places)
        return self._judged(design.of_two_cells(cell, baseline))

    @cached_property
    def open_comparisons(self) -> list[Comparison]:
        return self.open_in(None)

    def open_in(self, measure: Measure | None, also: Iterable[str] = ()) -> list[Comparison]:
        """The headlines that settling without a limit could still decide.

        None is each leading measure. Lesser comparisons cost tokens too, so only the kinds in
        `also`, or in the study's own `settle_also`, are among them.
        """
        asked = (cell.about.config.get("settle_also") or () for cell in self.study.cells)
        kinds = {Kind.MAIN, Kind.VARIANTS, *also}.union(*asked)
        return [
            each
            for each in (*self.within_panels, *self.between_variants)
            if each.measure == (measure or self.leading_measure(each.panel))
            and each.kind in kinds
            and _can_be_settled(each)
        ]

    def cells_to_settle(self, comparisons: Iterable[Comparison]) -> list[CellResult]:
        """These comparisons' cells, and their counterparts in the other variants.

        A settled cell replaces its run with fixed seeds. If that happened for one model alone, its
        differences from the others would be lost.
        """
        cells = dict.fromkeys(cell for each in comparisons for cell in each.cells)
        scores = [each.cells for each in self.between_variants if each.baseline is None]
        while linked := [
            cell
            for own in scores
            if any(cell in cells and not cell.is_sequential for cell in own)
            for cell in own
            if cell not in cells
        ]:
            cells.update(dict.fromkeys(linked))
        return list(cells)

    def leading_measure(self, panel: Panel) -> Measure:
        """The one asked for, else the one that was settled on, else the task's main one."""
        own = {measure.name: measure for cell in panel.all_cells for measure in cell.answers}
        ids = {cell.about.cell_id for cell in panel.all_cells}
        grids = [g for g in reversed(self.study.grids) if ids & {cell.id for cell in g.cells}]
        about = panel.any_cell.about
        settled = [*(grid.settle for grid in grids), about.settle]
        wishes = [self.options.measure, *settled, about.main_measure, *own]
        return next(own[name] for name in wishes if name in own)

    def require_reference(self) -> None:
        """A reference that fits no cell changes no result, so the caller decides if it is fatal."""
        if reference := self.options.reference:
            names = [name for each in self.variants for name in each.panels]
            require(
                bool(fitting(self.study.cells, reference)),
                f"The reference '{reference}' fits no cell. "
                f"The study's variants are: {', '.join(dict.fromkeys(names)) or 'none'}.",
            )

    def _judged(self, comparisons: Iterable[Comparison]) -> list[Comparison]:
        found = list(comparisons)
        for family in group_by(found, lambda each: each.family).values():
            measure, margin = family[0].measure, family[0].margin
            branches = [(each.headline, each.parts) for each in family]
            # That demonstrations, or more of them, are no worse than none is not what is asked.
            is_one_sided = self.options.one_sided and family[0].is_of_a_change
            judge(branches, measure, margin, self.study.first_margin(measure), is_one_sided)
        return found


def _can_be_settled(comparison: Comparison) -> bool:
    headline, cells = comparison.headline, comparison.headline.cells
    if headline.verdict is not Verdict.INCONCLUSIVE or all(cell.is_pilot for cell in cells):
        return False
    is_limited = any(cell.settings.get("limit") for cell in cells)
    if all(cell.is_sequential for cell in cells) and not is_limited:
        # Settling would go on with these very cells, unless it has given up on them.
        seeded = [cell for cell in cells if cell.k] or cells
        if headline.is_hopeless or all(len(cell.records) >= LOOKS[-1] for cell in seeded):
            return False
    return bool(headline.noted(WouldSettle)) or (
        is_limited and Remark.ONE_PASSAGE in headline.notes
    )
