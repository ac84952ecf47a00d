"""A study's design: what is compared with what, and which comparisons share an error rate.

Within a panel, each perturbation is set against gold, against no demonstrations, and against its
own smaller k. Between variants, their scores are compared, and so are their effects. "Does permute
hurt the larger model more?" asks for (permute - gold) with one model, minus that with the other.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import combinations

from icl.analysis.cells import CellResult, Panel, Study, group_by
from icl.analysis.comparisons import GROUPS, SMALLER_K, Comparison, Kind, Variants
from icl.analysis.labels import assignment, group_of, without
from icl.analysis.options import ReportOptions, parse_selector
from icl.analysis.pairing import Pair
from icl.tasks.agreement import AGREEMENT
from icl.tasks.measure import Measure
from icl.types import GOLD, NO_DEMOS

MOST_FOR_ALL_PAIRS = 4  # more variants than this are each compared with the reference alone


@dataclass(frozen=True, eq=False)
class Design:
    study: Study
    options: ReportOptions

    def within_panels(self) -> list[Comparison]:
        return [
            comparison
            for panel in self.study.panels
            for measure in self.study.measures
            for comparison in self._within(panel, measure)
        ]

    def between_variants(self) -> list[Comparison]:
        return [
            comparison
            for variants in self.variants
            for reference, variant in _couples(variants)
            for measure in self.study.measures
            for comparison in self._between(variants, variant, reference, measure)
        ]

    def of_two_cells(self, cell: CellResult, baseline: CellResult) -> Iterator[Comparison]:
        """One for each measure, in a family of its own. Gold is always the baseline."""
        if _is_gold_of(cell, baseline):
            cell, baseline = baseline, cell  # the matched controls belong to the perturbed cell
        pair = Pair(cell, baseline, matched=_is_gold_of(baseline, cell))
        own = (panel for panel in self.study.panels if baseline in panel.all_cells)
        panel = next(own, Panel([cell], None))
        for measure in self.study.measures:
            if _comparable([pair], measure):
                yield Comparison(
                    kind=Kind.MAIN if pair.matched else Kind.VARIANTS,
                    panel=panel,
                    perturbation=cell.label.perturbation,
                    baseline=GOLD if pair.matched else None,
                    measure=measure,
                    margin=self.options.margin_of(measure),
                    family=measure,
                    pairs=[pair],
                    gold_gains={cell.k: gold_gain(panel, cell.k, measure)} if pair.matched else {},
                )

    @cached_property
    def variants(self) -> list[Variants]:
        return [each for group in GROUPS for each in self._variants(group)]

    def _variants(self, group: str) -> list[Variants]:
        alike = group_by(self.study.panels, lambda p: _apart_from(p.any_cell, group)).values()
        return [_named(group, sorted(peers, key=self._rank)) for peers in alike if len(peers) > 1]

    def _rank(self, panel: Panel) -> tuple[bool, int]:
        """The reference is the variant that the options name, or else the one typed first."""
        wanted = parse_selector(self.options.reference or "")
        is_named = any(cell.fits(wanted) for cell in panel.all_cells)
        return not is_named, self.place_of(panel.any_cell)

    def place_of(self, cell: CellResult) -> int:
        return self._typed[_apart_from(cell, "questions_per_seed")]

    @cached_property
    def _typed(self) -> dict[str, int]:
        """Each panel's place in the order of typing. A run at another size does not move it."""
        order = self.study.grids[-1].order if self.study.grids else []
        places = {cell_id: place for place, cell_id in enumerate(order)}
        runs = group_by(self.study.cells, lambda cell: _apart_from(cell, "questions_per_seed"))
        return {
            key: min(places.get(cell.about.cell_id, len(order)) for cell in cells)
            for key, cells in runs.items()
        }

    def _within(self, panel: Panel, measure: Measure) -> Iterator[Comparison]:
        settings = panel.any_cell.settings
        gains = {k: gold_gain(panel, k, measure) for k in {cell.k for cell in panel.cells}}
        for name, series in panel.series.items():
            main = _main_baseline(series[0])
            telling = [cell for cell in series if cell.seeds(measure) and not cell.changed_nothing]
            by_baseline: dict[str, Sequence[Pair | None]] = {
                GOLD: [_against(GOLD, cell, panel) for cell in series if not cell.is_gold],
                NO_DEMOS: [_against(NO_DEMOS, cell, panel) for cell in series],
                SMALLER_K: [Pair(telling[-1], cell) for cell in telling[:-1]],
            }
            kinds = {NO_DEMOS: Kind.NO_DEMOS, SMALLER_K: Kind.K} | {main: Kind.MAIN}
            for baseline, candidates in by_baseline.items():
                if pairs := _comparable(candidates, measure):
                    yield Comparison(
                        kind=kinds[baseline],
                        panel=panel,
                        perturbation=name,
                        baseline=baseline,
                        measure=measure,
                        margin=self.options.margin_of(measure),
                        family=(settings["model"], settings["dataset"], baseline, measure),
                        pairs=pairs,
                        ks=[] if measure is AGREEMENT else [cell.k for cell in series],
                        gold_gains=gains if baseline == GOLD else {},
                    )

    def _between(
        self, variants: Variants, variant: str, reference: str, measure: Measure
    ) -> Iterator[Comparison]:
        ours, theirs = variants.panels[variant], variants.panels[reference]
        others = group_by(theirs.all_cells, lambda cell: cell.label.perturbation)
        for name, cells in group_by(ours.all_cells, lambda cell: cell.label.perturbation).items():
            twins = others.get(name, [])
            scores = [Pair(c, twin) for c in cells for twin in twins if c.k == twin.k]
            ks = [cell.k for cell in (*cells, *twins)]
            if twins and not {c.k for c in ours.cells} & {c.k for c in theirs.cells}:
                # Such as a set of demonstrations and its subset.
                scores, ks = [Pair(cells[-1], twins[-1])], []
            scores = [pair for pair in scores if pair.cell is not pair.baseline]
            main = _main_baseline(cells[0])
            effects = [
                replace(own, minus=other)
                for pair in scores
                if (own := _against(main, pair.cell, ours))
                and (other := _against(main, pair.baseline, theirs))
            ]
            for baseline, candidates in ((None, scores), (main, effects)):
                if pairs := _comparable(candidates, measure):
                    yield Comparison(
                        kind=Kind.VARIANTS,
                        panel=ours,
                        perturbation=name,
                        baseline=baseline,
                        measure=measure,
                        margin=self.options.margin_of(measure),
                        family=(*variants.panels.values(), baseline, measure),
                        pairs=pairs,
                        ks=[] if measure is AGREEMENT else ks,
                        variants=variants,
                        variant=variant,
                        reference=reference,
                    )


def can_be_paired(one: CellResult, other: CellResult) -> bool:
    """At two limits, the smaller's questions are the first of the larger's."""
    if one.questions_per_seed != other.questions_per_seed:
        return False
    ours, theirs = one.about, other.about
    is_same_data = ours.data_fingerprint == theirs.data_fingerprint
    if one.limit != other.limit:
        return is_same_data
    # Leaving the passages out changes the data's fingerprint, but is meant to be compared.
    is_closed = one.settings.get("dataset.use_context") != other.settings.get("dataset.use_context")
    is_same_questions = ours.questions_fingerprint == theirs.questions_fingerprint
    return is_same_questions and (is_same_data or is_closed)


def gold_gain(panel: Panel, k: int, measure: Measure) -> float:
    """What gold at this k gains over no demonstrations, on the questions that both answered."""
    gold = panel.gold(k)
    if not (gold and (pairs := _measured([_against(NO_DEMOS, gold, panel)], measure))):
        return math.nan
    values = pairs[0].differences(measure).measured.values
    return float(values.mean()) if len(values) else math.nan


def _main_baseline(cell: CellResult) -> str:
    return NO_DEMOS if cell.is_gold else GOLD


def _against(baseline: str, cell: CellResult, panel: Panel) -> Pair | None:
    other = panel.gold(cell.k, cell.limit) if baseline == GOLD else panel.no_demos
    return Pair(cell, other, matched=baseline == GOLD) if other else None


def _measured(pairs: Sequence[Pair | None], measure: Measure) -> list[Pair]:
    return [pair for pair in pairs if pair and all(cell.seeds(measure) for cell in pair.cells)]


def _comparable(pairs: Sequence[Pair | None], measure: Measure) -> list[Pair]:
    """Two cells that are equally far from the reference need not agree with each other."""
    measured = _measured(pairs, measure)
    if measure is not AGREEMENT:
        return measured
    return [pair for pair in measured if pair.has_reference]


def _is_gold_of(gold: CellResult, cell: CellResult) -> bool:
    is_alike = _apart_from(gold) == _apart_from(cell) and gold.k == cell.k
    return is_alike and gold.is_gold and not cell.is_gold


def _apart_from(cell: CellResult, *groups: str) -> str:
    """Equal for the cells of panels that differ only in these groups."""
    return without(cell.settings, "k", "perturbation", "limit", *groups)


def _couples(variants: Variants) -> list[tuple[str, str]]:
    names, panels = list(variants.panels), variants.panels
    return [
        (reference, variant)
        for reference, variant in combinations(names, 2)
        if (len(names) <= MOST_FOR_ALL_PAIRS or reference == names[0])
        and can_be_paired(panels[reference].any_cell, panels[variant].any_cell)
    ]


def _named(group: str, panels: Sequence[Panel]) -> Variants:
    ks = [{cell.k for cell in panel.cells} for panel in panels if panel.cells]
    shared_k = max(set.intersection(*ks), default=None) if ks else 0

    def name(panel: Panel) -> str:
        cell = panel.any_cell
        words = [str(cell.settings.get(group, "default"))]
        for key, value in cell.label.varying.items():
            if key.startswith(f"{group}."):
                words.append(assignment(key.removeprefix(f"{group}."), value))
        if shared_k is None:
            words.append(f"k={panel.largest_k}")
        return " ".join(words)

    first = panels[0].any_cell
    subject = " on ".join(str(first.settings[key]) for key in ("model", "dataset") if key != group)
    shared = [
        assignment(key, value)
        for key, value in first.label.varying.items()
        if group_of(key) not in (group, "perturbation")
        and all(panel.any_cell.settings.get(key) == value for panel in panels)
    ]
    return Variants(group, ", ".join([subject, *shared]), {name(p): p for p in panels}, shared_k)
