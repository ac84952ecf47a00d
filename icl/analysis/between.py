"""Two models, formats, selections or methods against each other, and their effects too.

"Does permute hurt the larger model more?" asks for a difference of differences:
(permute - gold) with one model, minus (permute - gold) with the other.
"""

from collections.abc import Iterator, Sequence
from itertools import combinations
from typing import NamedTuple

from icl.analysis.cells import CellResult, Panel, Study, group_by
from icl.analysis.contrasts import Contrast, contrasts_over_k, judge
from icl.analysis.options import ReportOptions
from icl.analysis.pairing import Pair, PairOfPairs
from icl.analysis.variants import Variants
from icl.tasks.measure import Measure
from icl.types import GOLD, NO_DEMOS

MOST_FOR_ALL_PAIRS = 4  # more variants than this are each compared with the first alone


class Between(NamedTuple):
    """One variant minus another, for one perturbation and measure."""

    variants: Variants
    variant: str
    reference: str
    perturbation: str
    baseline: str | None  # None compares scores; else the effects against this baseline
    measure: Measure
    headline: Contrast
    parts: list[Contrast]  # one for each k that both have


def compare_variants(
    study: Study, all_variants: Sequence[Variants], options: ReportOptions
) -> list[Between]:
    found = [
        between
        for variants in all_variants
        for reference, variant in _couples(variants)
        for measure in study.measures
        for between in _compare(variants, variant, reference, measure)
    ]
    for family in group_by(found, lambda b: (id(b.variants), b.baseline, b.measure)).values():
        measure = family[0].measure
        margins = options.margin_of(measure), study.first_margin(measure)
        judge([(b.headline, b.parts) for b in family], measure, *margins)
    return found


def asked_the_same(one: CellResult, other: CellResult) -> bool:
    ours, theirs = one.about, other.about
    # Leaving the passages out changes the data's fingerprint, but is meant to be compared.
    is_closed = one.settings.get("dataset.use_context") != other.settings.get("dataset.use_context")
    return (
        ours.questions_fingerprint == theirs.questions_fingerprint
        and one.questions_per_seed == other.questions_per_seed
        and (is_closed or ours.data_fingerprint == theirs.data_fingerprint)
    )


def _couples(variants: Variants) -> list[tuple[str, str]]:
    names, panels = list(variants.panels), variants.panels
    return [
        (reference, variant)
        for reference, variant in combinations(names, 2)
        if (len(names) <= MOST_FOR_ALL_PAIRS or reference == names[0])
        and asked_the_same(panels[reference].any_cell, panels[variant].any_cell)
    ]


def _compare(
    variants: Variants, variant: str, reference: str, measure: Measure
) -> Iterator[Between]:
    ours, theirs = variants.panels[variant], variants.panels[reference]
    twins = {(cell.label.perturbation, cell.k): cell for cell in theirs.all_cells}
    for name, cells in group_by(ours.all_cells, lambda cell: cell.label.perturbation).items():
        scores = [Pair(c, twins[name, c.k]) for c in cells if twins.get((name, c.k), c) is not c]
        effects = [
            PairOfPairs(own.cell, own.baseline, own.matched, other)
            for pair in scores
            if (own := _effect(pair.cell, ours)) and (other := _effect(pair.baseline, theirs))
        ]
        ks = {cell.k for cell in cells} | {k for other, k in twins if other == name}
        against = NO_DEMOS if cells[0].perturbation == GOLD else GOLD
        for baseline, candidates in ((None, scores), (against, effects)):
            if pairs := [p for p in candidates if all(c.seeds(measure) for c in p.cells)]:
                contrasts = contrasts_over_k(pairs, measure, ks)
                yield Between(variants, variant, reference, name, baseline, measure, *contrasts)


def _effect(cell: CellResult, panel: Panel) -> Pair | None:
    is_gold = cell.perturbation == GOLD
    baseline = panel.no_demos if is_gold else panel.gold(cell.k)
    return Pair(cell, baseline, matched=not is_gold) if baseline else None
