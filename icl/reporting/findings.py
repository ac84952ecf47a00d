"""What a study found, in plain sentences."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from icl.analysis.between import Between
from icl.analysis.cells import Panel, Study, group_by
from icl.analysis.comparisons import SMALLER_K, Comparison
from icl.analysis.notes import Remark
from icl.analysis.options import ReportOptions
from icl.analysis.variants import GROUPS, Variants
from icl.reporting.spelling import BASELINES, difference, listing, number, with_interval
from icl.reporting.tables import score_interval
from icl.reporting.wording import say
from icl.stats.verdicts import Verdict
from icl.tasks.measure import Measure
from icl.types import GOLD, NO_DEMOS

VERBS = {
    Verdict.HELPS: "helps",
    Verdict.HURTS: "hurts",
    Verdict.EQUIVALENT: "is equivalent in",
    Verdict.INCONCLUSIVE: "is inconclusive in",
}


class Finding(NamedTuple):
    subject: str
    sentence: str

    def __str__(self) -> str:
        return f"{self.subject}: {self.sentence}"


def find(
    study: Study,
    comparisons: Sequence[Comparison],
    variants: Sequence[Variants],
    options: ReportOptions,
) -> list[Finding]:
    by_panel = group_by(comparisons, lambda comparison: comparison.panel)
    findings = []
    for panel in study.panels:
        own = by_panel.get(panel, [])
        sentences = [*_effects(panel, own), *_effects_of_k(own), *_cautions(panel, own, options)]
        findings += [Finding(panel.name, sentence) for sentence in sentences]
    for each in variants:
        if each.group != "model":
            subject = f"{each.setting}, across {len(each.panels)} {GROUPS[each.group]}"
            findings += [Finding(subject, sentence) for sentence in _movement(each, by_panel)]
    return findings


def predicate(comparisons: Sequence[Comparison]) -> str:
    """Such as "hurts EM (−3.1 [−5.0, −1.2]) and F1 (−4.0 [−6.1, −1.9])"."""

    def measured(comparison: Comparison) -> str:
        notes = [say(note) for note in comparison.headline.notes if note != Remark.ONE_DRAW]
        details = filter(None, [difference(comparison.headline, comparison.measure), *notes])
        return f"{comparison.measure.label} ({'; '.join(details)})"

    return ", and ".join(
        f"{VERBS.get(verdict, 'has no verdict in')} {listing(map(measured, each))}"
        for verdict, each in group_by(comparisons, lambda c: c.headline.verdict).items()
    )


def name_of(comparison: Comparison | Between) -> str:
    name, baseline = comparison.perturbation, comparison.baseline
    if isinstance(comparison, Between):
        what = f"the effect of {name}" if baseline else name
        sides = f"{comparison.variant} against {comparison.reference}"
        return f"{comparison.variants.setting}, {what}, {sides}"
    pair = comparison.headline.pairs[0]
    if comparison.baseline == SMALLER_K:
        return f"{comparison.panel.name}, {name}, k={pair.cell.k} against k={pair.baseline.k}"
    return f"{comparison.panel.name}, {name} against {BASELINES[comparison.baseline]}"


def _effects(panel: Panel, comparisons: Sequence[Comparison]) -> Iterator[str]:
    grouped = group_by(comparisons, lambda c: (c.perturbation, c.baseline))
    for name, cells in (panel.series or {NO_DEMOS: [panel.any_cell]}).items():
        versus = {baseline: grouped.get((name, baseline), []) for baseline in BASELINES}
        if all(cell.changed_nothing for cell in cells):
            yield f"{name} changed nothing in the prompts, so it gets no verdict."
            continue
        if versus[GOLD] and all(c.headline.verdict != Verdict.HURTS for c in versus[GOLD]):
            del versus[NO_DEMOS]  # it matters where a loss may have cancelled gold's gain
        if any(versus.values()):
            yield " ".join(
                f"Against {BASELINES[baseline]}, {name} {predicate(each)}."
                for baseline, each in versus.items()
                if each
            )
        elif (cell := cells[-1]).scores:
            scores = (
                f"{m.label} {with_interval(found.mean, score_interval(cell, m), m)}"
                for m, found in cell.scores.items()
            )
            yield f"At k={cell.k}, {name} scores {listing(scores)}."


def _effects_of_k(comparisons: Sequence[Comparison]) -> Iterator[str]:
    over_k = (c for c in comparisons if c.baseline == SMALLER_K)
    for name, each in group_by(over_k, lambda c: c.perturbation).items():
        large, small = each[0].headline.pairs[0].cells
        if large.perturbation == GOLD or any(
            c.headline.verdict in (Verdict.HELPS, Verdict.HURTS) for c in each
        ):
            shown = f" ({large.k_shown:.1f} shown)" if large.is_short else ""
            yield f"With {name}, going from k={small.k} to k={large.k}{shown} {predicate(each)}."


def _cautions(
    panel: Panel, comparisons: Sequence[Comparison], options: ReportOptions
) -> Iterator[str]:
    if panel.cells and not any(cell.perturbation == GOLD for cell in panel.cells):
        yield "No gold cell has these settings and questions, so nothing is compared with gold."
    if panel.cells and not panel.no_demos:
        yield "No k=0 cell has these settings and questions, so gold's gain is unknown."
    slight = (c for c in comparisons if c.headline.gold_gain < options.margin_of(c.measure))
    if measures := dict.fromkeys(c.measure.label for c in slight):
        yield (
            f"In {listing(measures)}, gold gains less than the margin over no demonstrations. "
            "There is too little to lose, so nothing is called equivalent to gold."
        )
    if short := [cell for cell in panel.cells if cell.is_short]:
        cell = max(short, key=lambda cell: (cell.k, cell.k_shown))
        yield (
            f"The window held fewer than k demonstrations in {len(short)} of {len(panel.cells)} "
            f"cells: {cell.label.perturbation} at k={cell.k} showed {cell.k_shown:.2f} on average."
        )
    contrasts = [part for c in comparisons for part in (c.headline, *c.parts)]
    has_one = any(len(cell.draws) == 1 for cell in panel.cells)
    if has_one or any(Remark.ONE_DRAW in contrast.notes for contrast in contrasts):
        yield "An interval or verdict from one seed holds for that draw of demonstrations only."
    if excluded := max(each.unanswered for cell in panel.all_cells for each in cell.totals):
        yield f"Up to {excluded} questions of a cell went unanswered; differences leave them out."


def _movement(variants: Variants, by_panel: dict[Panel, list[Comparison]]) -> Iterator[str]:
    """How far gold's score moves between the variants, and which verdicts move with it."""
    cells = variants.cells()
    name = GOLD if GOLD in cells else list(cells)[-1]
    lead = next(iter(next(iter(cells[name].values())).answers))
    scores = {v: cell.scores[lead].mean for v, cell in cells[name].items() if lead in cell.scores}
    if len(scores) > 1:
        worst, *_, best = sorted(scores, key=scores.__getitem__)
        yield (
            f"At k={variants.k}, the {lead.label} of {name} runs from "
            f"{number(scores[worst])} ({worst}) to {number(scores[best])} ({best})."
        )
    verdicts: dict[tuple[str, str, Measure], dict[str, list[str]]] = {}
    for variant, panel in variants.panels.items():
        for c in by_panel.get(panel, []):
            if c.is_main and c.headline.verdict:
                seen = verdicts.setdefault((c.perturbation, c.baseline, c.measure), {})
                seen.setdefault(c.headline.verdict, []).append(variant)
    for (name, baseline, measure), seen in verdicts.items():
        if len(seen) > 1:
            ways = (f"{verdict} with {listing(names)}" for verdict, names in seen.items())
            yield (
                f"The {measure.label} verdict on {name} against {BASELINES[baseline]} "
                f"moves: {'; '.join(ways)}."
            )
    if verdicts:
        steady = sum(len(seen) == 1 for seen in verdicts.values())
        yield f"{steady} of {len(verdicts)} headline verdicts are the same throughout."
