"""What a study found, and what to be careful of, in short plain sentences."""

from collections.abc import Iterator, Sequence
from statistics import fmean

from icl.analysis.between import Between
from icl.analysis.cells import Panel, group_by
from icl.analysis.comparisons import SMALLER_K, Comparison
from icl.analysis.notes import Remark
from icl.analysis.pairing import Pair, PairOfPairs
from icl.analysis.variants import Variants
from icl.reporting.spelling import BASELINES, count, listing, number, span
from icl.stats.verdicts import Verdict
from icl.tasks.measure import Measure
from icl.types import GOLD, NO_DEMOS

DIFFERENT = (Verdict.HELPS, Verdict.HURTS)
MOST_NAMED = 3  # settings in one sentence; more are counted


def name_of(comparison: Comparison | Between) -> str:
    name = comparison.perturbation
    if isinstance(comparison, Between):
        what = f"the effect of {name}" if comparison.baseline else name
        sides = f"{comparison.variant} against {comparison.reference}"
        return f"{comparison.variants.setting}, {what}, {sides}"
    return f"{comparison.panel.name}, {name}, {against(comparison)}"


def against(comparison: Comparison) -> str:
    pair = comparison.headline.pairs[0]
    if comparison.baseline == SMALLER_K:
        return f"k={pair.cell.k} against k={pair.baseline.k}"
    return f"against {BASELINES[comparison.baseline]}"


def summary(comparisons: Sequence[Comparison]) -> Iterator[str]:
    """A sentence for each set of perturbations that have the same verdicts in every panel."""
    judged = [c for c in comparisons if c.headline.verdict]
    places = _short_names(list(dict.fromkeys(c.panel for c in comparisons)))
    by_name = group_by(judged, lambda c: (c.perturbation, c.baseline)).values()

    def outcome(own: Sequence[Comparison]) -> object:
        verdicts = frozenset((c.panel, c.headline.verdict) for c in own)
        return own[0].perturbation == GOLD, own[0].baseline, verdicts

    def interest(alike: Sequence[Sequence[Comparison]]) -> tuple[bool, int]:
        ranks = (list(Verdict).index(c.headline.verdict) for c in alike[0] if c.headline.verdict)
        return alike[0][0].perturbation != GOLD, min(ranks)

    for alike in sorted(group_by(by_name, outcome).values(), key=interest):
        names = [own[0].perturbation for own in alike]
        subject = "Gold demonstrations" if names == [GOLD] else listing(names)
        by_verdict = group_by((c for own in alike for c in own), lambda c: c.headline.verdict)
        clauses, panels = [], len(alike[0]) if len(alike[0]) > 1 else len(places)
        for verdict in (each for each in Verdict if each in by_verdict):
            own = by_verdict[verdict]
            where = _where([places[panel] for panel in dict.fromkeys(c.panel for c in own)], panels)
            clauses.append(_claim(verdict, own, names == [GOLD] or len(names) > 1) + where)
        if names == [GOLD] and list(by_verdict) == [Verdict.INCONCLUSIVE]:
            subject, clauses = "Whether gold demonstrations help", [f"is inconclusive{where}"]
        *most, last = clauses
        yield f"{subject} {', '.join([*most, f'and {last}' if most else last])}."


def between_sentence(between: Between) -> str:
    """Such as "permute hurts more with large than with small"."""
    ours, theirs, verdict = between.variant, between.reference, between.headline.verdict
    found, name = between.headline.estimate, between.perturbation
    if between.baseline is None:
        given = "Without demonstrations" if name == NO_DEMOS else f"With {name}"
        if verdict in DIFFERENT:
            side = "above" if verdict is Verdict.HELPS else "below"
            return f"{given}, {ours} scores {side} {theirs}"
        if verdict is Verdict.EQUIVALENT:
            return f"{given}, {ours} and {theirs} score alike"
        return f"{given}, does {ours} score above or below {theirs}?"
    if verdict is Verdict.EQUIVALENT:
        return f"{name} has the same effect with {ours} as with {theirs}"
    if verdict not in DIFFERENT or found is None:
        return f"Does {name} have another effect with {ours} than with {theirs}?"
    their_effect = fmean(_other_effect(pair, between.measure) for pair in between.headline.pairs)
    effects = {ours: their_effect + found.mean, theirs: their_effect}
    weaker, stronger = sorted(effects, key=lambda variant: abs(effects[variant]))
    verb = "hurts" if effects[stronger] < 0 else "helps"
    return f"{name} {verb} more with {stronger} than with {weaker}"


def cautions(panel: Panel, comparisons: Sequence[Comparison], margin: float) -> Iterator[str]:
    """`comparisons` are the panel's own, in one measure."""
    if panel.cells and not any(panel.gold(cell.k) for cell in panel.cells):
        yield "No gold cell has these settings and questions, so nothing is compared with gold."
    if panel.cells and not panel.no_demos:
        yield "No k=0 cell has these settings and questions, so gold's gain is unknown."
    if slight := next((c for c in comparisons if c.headline.gold_gain < margin), None):
        yield (
            f"In {slight.measure.label}, gold gains less than the margin over no demonstrations. "
            "There is too little to lose, so nothing is called equivalent to gold."
        )
    if short := [cell for cell in panel.cells if cell.is_short]:
        cell = max(short, key=lambda cell: (cell.k, cell.k_shown))
        yield (
            f"k_shown, the number of demonstrations that fitted the model's window, is below k in "
            f"{len(short)} of {count(len(panel.cells), 'cell')}: {cell.label.perturbation} at "
            f"k={cell.k} showed {cell.k_shown:.2f} on average."
        )
    controlled = (c for c in panel.cells if any(each.controls for each in c.totals))
    if names := dict.fromkeys(cell.label.perturbation for cell in controlled):
        yield (
            f"Where {listing(names)} showed fewer demonstrations than gold, the baseline is a "
            "matched control: the gold prompt, cut to the same demonstrations."
        )
    contrasts = [part for c in comparisons for part in (c.headline, *c.parts)]
    has_one = any(len(cell.draws) == 1 for cell in panel.cells)
    if has_one or any(Remark.ONE_DRAW in contrast.notes for contrast in contrasts):
        yield "An interval or verdict from one seed holds for that draw of demonstrations only."
    if excluded := max(each.unanswered for cell in panel.all_cells for each in cell.totals):
        yield f"Up to {excluded} questions of a seed went unanswered; differences leave them out."


def moving_verdicts(variants: Variants, comparisons: Sequence[Comparison]) -> Iterator[str]:
    """The headline verdicts that are not the same for all of the variants."""
    names = {panel: name for name, panel in variants.panels.items()}
    own = (c for c in comparisons if c.panel in names and c.is_main and c.headline.verdict)
    for each in group_by(own, lambda c: (c.perturbation, c.measure)).values():
        ways = [
            f"{verdict} with {listing(names[c.panel] for c in alike)}"
            for verdict, alike in group_by(each, lambda c: c.headline.verdict).items()
        ]
        if len(ways) > 1:
            subject = f"{each[0].measure.label} verdict on {each[0].perturbation}"
            yield f"The {subject} {against(each[0])} moves: {'; '.join(ways)}."


def _claim(verdict: Verdict, own: Sequence[Comparison], is_plural: bool) -> str:
    first, be = own[0], "are" if is_plural else "is"
    baseline = BASELINES[first.baseline]
    if verdict is Verdict.INCONCLUSIVE:
        return f"{be} inconclusive"
    if verdict is Verdict.EQUIVALENT:
        return f"{be} equivalent to {baseline}"
    claim = verdict.removesuffix("s") if is_plural else str(verdict)
    if len({c.measure for c in own}) == 1:
        sizes = sorted(abs(c.headline.estimate.mean) for c in own if c.headline.estimate)
        size = span([number(each, first.measure) for each in sizes])
        claim += f" by {size} {first.measure.unit} of {first.measure.label}"
    return claim if first.is_main else f"{claim} against {baseline}"


def _where(names: Sequence[str], panels: int) -> str:
    if len(names) == panels:
        return {1: "", 2: " in both settings"}.get(panels, f" in all {panels} settings")
    return (
        f" with {listing(names)}"
        if panels <= MOST_NAMED
        else f" in {len(names)} of {panels} settings"
    )


def _short_names(panels: Sequence[Panel]) -> dict[Panel, str]:
    """The one setting that tells the panels apart, where one does."""
    for key in ("model", "dataset", "prompt", "selection", "task.method"):
        names = {panel: panel.any_cell.settings.get(key) for panel in panels}
        if len(set(names.values()) - {None}) == len(panels):
            return {panel: str(name) for panel, name in names.items()}
    return {panel: panel.name for panel in panels}


def _other_effect(pair: Pair, measure: Measure) -> float:
    assert isinstance(pair, PairOfPairs) and pair.other
    return float(pair.other.differences(measure).values.mean())
