"""What a study found, and what to be careful of, in short plain sentences."""

from collections.abc import Collection, Iterator, Sequence
from statistics import fmean
from typing import NamedTuple

from icl.analysis.cells import CellResult, Panel, group_by
from icl.analysis.comparisons import GROUPS, SMALLER_K, Comparison, Variants
from icl.analysis.labels import assignment, group_of
from icl.analysis.notes import LeftOut, Loss, MarginRaised, Remark, Shown
from icl.analysis.pairing import Pair
from icl.reporting.text.next_step import missing_baselines
from icl.reporting.text.notes import LOSSES, say, shown_by_k, without_ks
from icl.reporting.text.predictions import about_agreement, about_json
from icl.reporting.text.quantities import (
    BASELINES,
    count,
    difference,
    listing,
    number,
    percent,
    span,
    verdict_of,
)
from icl.stats.verdicts import WITHIN_MARGIN, Verdict
from icl.tasks.measure import Measure
from icl.types import GOLD

MOST_NAMED = 3  # settings in one sentence; more are counted
PLACES = {"model": "models", "dataset": "datasets", "prompt": "prompt formats"}
PLACES |= {"selection": "selections", "task.method": "methods"}


def subject_of(cell: CellResult, across: str | None = None) -> str:
    """Such as "gpt2 on squad (prompt=short)", less the group of settings that is compared.

    It leaves out the size of the run, so a pilot and the run that settles it have one subject.
    """
    name = " on ".join(str(cell.settings[key]) for key in ("model", "dataset") if key != across)
    others = [
        assignment(key, value)
        for key, value in cell.label.varying.items()
        if group_of(key) not in (across, "perturbation", "limit", "questions_per_seed")
    ]
    return f"{name} ({', '.join(others)})" if others else name


def ks_of(comparison: Comparison) -> list[int]:
    return [pair.cell.k for pair in comparison.headline.pairs]


def headline_line(comparison: Comparison) -> str:
    """Its name, difference, interval, verdict and sample."""
    headline, measure, name = comparison.headline, comparison.measure, comparison.perturbation
    outcome = f"{difference(headline, measure)} {verdict_of(comparison) or 'no verdict'}".strip()
    if comparison.variants:
        what = f"the effect of {name}" if comparison.baseline else name
        sides = f"{comparison.variant} against {comparison.reference}"
        name = f"{comparison.variants.setting}, {what}, {sides}"
    else:
        name = f"{comparison.panel.name}, {name}, {against(comparison)}"
    return f"{name}: {measure.label} {outcome}, {sample_of(comparison)}".removesuffix(", ")


def sample_of(comparison: Comparison) -> str:
    """Seeds are named only where they draw something. Elsewhere they only share out questions."""
    if (found := comparison.headline.estimate) is None:
        return ""
    questions = count(found.questions, "question")
    is_drawn = any(cell.is_drawn for cell in comparison.headline.cells)
    return f"{count(found.seeds, 'seed')}, {questions}" if is_drawn else questions


def against(comparison: Comparison) -> str:
    pair = comparison.headline.pairs[0]
    if comparison.variants:
        return f"{comparison.variant} minus {comparison.reference}"
    if comparison.baseline == SMALLER_K:
        return f"k={pair.cell.k} against k={pair.baseline.k}"
    return f"against {BASELINES[str(comparison.baseline)]}"


def summary(comparisons: Sequence[Comparison]) -> Iterator[str]:
    """A sentence for each set of perturbations that have the same verdicts everywhere."""
    judged = [c for c in comparisons if c.headline.verdict]
    places, noun = _places(list(dict.fromkeys(c.panel for c in comparisons)))
    by_name = group_by(judged, lambda c: (c.perturbation, c.baseline)).values()

    def outcome(own: Sequence[Comparison]) -> object:
        verdicts = frozenset((places[c.panel], c.headline.verdict) for c in own)
        return own[0].perturbation == GOLD, own[0].baseline, verdicts

    def interest(alike: Sequence[Sequence[Comparison]]) -> tuple[bool, int]:
        ranks = (list(Verdict).index(c.headline.verdict) for c in alike[0] if c.headline.verdict)
        return alike[0][0].perturbation != GOLD, min(ranks)

    for alike in sorted(group_by(by_name, outcome).values(), key=interest):
        names = [own[0].perturbation for own in alike]
        subject = "Gold demonstrations" if names == [GOLD] else listing(names)
        is_plural = names == [GOLD] or len(names) > 1
        if is_about_k := alike[0][0].baseline == SMALLER_K:
            subject, is_plural = f"For {listing(names)}, the largest k", False
        by_verdict = group_by((c for own in alike for c in own), lambda c: c.headline.verdict)
        tried = {places[c.panel] for c in alike[0]}
        # One place has two verdicts where two runs had other values of k.
        needs_k = len({(places[c.panel], c.headline.verdict) for c in alike[0]}) > len(tried)
        clauses = []
        for verdict in (each for each in Verdict if each in by_verdict):
            own = by_verdict[verdict]
            where = _where([places[c.panel] for c in own], set(places.values()), noun)
            if needs_k:
                where += f" at k={','.join(map(str, sorted({k for c in own for k in ks_of(c)})))}"
            clauses.append(_claim(verdict, own, is_plural) + where + aside(own))
        if names == [GOLD] and not is_about_k and list(by_verdict) == [Verdict.INCONCLUSIVE]:
            subject = "The gain from gold demonstrations"
            clauses = [f"is inconclusive{where}{aside(own)}"]
        *most, last = clauses
        yield f"{subject} {', '.join([*most, f'and {last}' if most else last])}."


def aside(alike: Sequence[Comparison]) -> str:
    texts = provisos(alike)
    return f" ({'; '.join(texts)})" if texts else ""


def provisos(alike: Sequence[Comparison]) -> list[str]:
    """What a sentence on these headlines must not leave out."""

    def scope(own: Sequence[Comparison]) -> str:
        names = dict.fromkeys(each.perturbation for each in own)
        is_whole = len(own) == sum(each.perturbation in names for each in alike)
        whose = f"for {listing(names)}, " if any(x.perturbation not in names for x in alike) else ""
        return whose if is_whole else f"{whose}in places "

    def left_out(each: Comparison) -> frozenset[int]:
        return frozenset(k for note in each.headline.noted(LeftOut) for k in note.ks)

    texts = [scope(own) + without_ks(ks) for ks, own in group_by(alike, left_out).items() if ks]
    texts += shown_by_k(note for each in alike for note in each.headline.noted(Shown))
    if single := [each for each in alike if Remark.ONE_DRAW in each.headline.notes]:
        texts.append(f"{scope(single)}with one draw of demonstrations")
    if withheld := [each for each in alike if each.headline.is_withheld]:
        causes = dict.fromkeys(LOSSES[x] for each in withheld for x in each.headline.losses)
        texts.append(f"{scope(withheld)}withheld, as {listing(causes)} could overturn a verdict")
    if all(each.headline.verdict in WITHIN_MARGIN for each in alike):
        texts += dict.fromkeys(say(x) for each in alike for x in each.headline.noted(MarginRaised))
    return texts


class Direction(NamedTuple):
    """Which way two variants differ."""

    baseline: str | None
    verb: str  # help or hurt, for an effect
    more: str  # the variant with the higher score, or the stronger effect
    less: str


def direction(between: Comparison) -> Direction:
    ours, theirs = between.variant, between.reference
    assert between.headline.estimate
    gap = between.headline.estimate.mean
    if between.baseline is None:
        return Direction(None, "score", *((ours, theirs) if gap > 0 else (theirs, ours)))
    their_effect = fmean(_other_effect(pair, between.measure) for pair in between.headline.pairs)
    effects = {ours: their_effect + gap, theirs: their_effect}
    weaker, stronger = sorted(effects, key=lambda variant: abs(effects[variant]))
    verb = "hurt" if effects[stronger] < 0 else "help"
    return Direction(between.baseline, verb, stronger, weaker)


def between_sentence(alike: Sequence[Comparison]) -> str:
    """For differences of one direction, such as "permute hurts more with large than with small"."""
    baseline, verb, more, less = direction(alike[0])
    names = list(dict.fromkeys(each.perturbation for each in alike))
    if baseline is None and not alike[0].panel.cells and (found := alike[0].headline.estimate):
        measure = alike[0].measure  # only k=0 was run, as with prompt files
        size = f"{number(abs(found.mean), measure)} {measure.unit} of {measure.label}"
        return f"{more} scores above {less}, by {size}"
    if baseline is None:
        given = listing(f"with {BASELINES.get(name, name)}" for name in names)
        return f"{more} scores above {less} {given}"
    verb += "s" if len(names) == 1 else ""
    return f"{listing(names)} {verb} more with {more} than with {less}"


def cautions(panel: Panel, comparisons: Sequence[Comparison], margin: float) -> Iterator[str]:
    """`comparisons` are the panel's own, in one measure."""
    yield from about_agreement(panel)
    yield from about_json(panel)
    if "gold" in missing_baselines(panel):
        yield "No gold cell has these settings and questions, so nothing is compared with gold."
    if "k=0" in missing_baselines(panel):
        yield "No k=0 cell has these settings and questions, so gold's gain is unknown."
    if slight := next((c for c in comparisons if c.headline.gold_gain < margin), None):
        yield (
            f"In {slight.measure.label}, gold gains less than the margin over no demonstrations, "
            "as far as measured. There may be too little to lose, so nothing is called equivalent "
            "to gold."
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
    gaps = [part for c in comparisons for part in (c.headline, *c.parts)]
    has_one = any(len(cell.records) == 1 for cell in panel.cells)
    if has_one or any(Remark.ONE_DRAW in gap.notes for gap in gaps):
        yield "An interval or verdict from one seed holds for that draw of demonstrations only."
    if worst := _loses_most(panel, Loss.UNANSWERED):
        yield (
            f"Up to {percent(worst.lost[Loss.UNANSWERED])} of a cell's questions went unanswered "
            f"({worst.label.perturbation} at k={worst.k}). Scores leave them out. Where only one "
            "of two cells answered, a verdict has to hold whatever the other would have said."
        )
    if worst := _loses_most(panel, Loss.CUT):
        yield (
            f"Up to {percent(worst.lost[Loss.CUT])} of a cell's replies ran out of room before "
            f"their answer ({worst.label.perturbation} at k={worst.k}). Scores count them as "
            "wrong, and a verdict has to hold whatever they would have said. "
            "model.max_new_tokens gives them more room."
        )
    questions, copies = max((cell.size for cell in panel.all_cells), key=lambda size: size[::-1])
    if copies:
        yield (
            f"{copies:,} of the {questions:,} questions repeat{'s' if copies == 1 else ''} "
            "another. A question and its copies are one cluster, so they add no certainty."
        )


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


def unpaired(group: str, panels: Sequence[Panel], compared: Sequence[Comparison]) -> Iterator[str]:
    """The perturbations that several variants have, though never on the same questions."""
    cells = (cell for panel in panels for cell in panel.all_cells)
    names = [
        name
        for name, own in group_by(cells, lambda cell: cell.label.perturbation).items()
        if len(set(map(subject_of, own))) > 1 and name not in {b.perturbation for b in compared}
    ]
    if names:
        yield (
            f"The {GROUPS[group]} are not compared for {listing(names)}, as their cells share no "
            "questions. Run them on the same data, with the same questions_per_seed."
        )


def _loses_most(panel: Panel, loss: Loss) -> CellResult | None:
    cells = (cell for cell in panel.all_cells if cell.lost[loss])
    return max(cells, key=lambda cell: cell.lost[loss], default=None)


def _claim(verdict: Verdict, own: Sequence[Comparison], is_plural: bool) -> str:
    first, be = own[0], "are" if is_plural else "is"
    baseline = "the smallest" if first.baseline == SMALLER_K else BASELINES[str(first.baseline)]
    if verdict is Verdict.INCONCLUSIVE:
        return f"{be} inconclusive"
    if verdict is Verdict.EQUIVALENT:
        return f"{be} equivalent to {baseline}"
    if verdict is Verdict.NO_WORSE:
        return f"{be} no worse than {baseline}"
    claim = verdict.removesuffix("s") if is_plural else str(verdict)
    if len({c.measure for c in own}) == 1:
        sizes = sorted(abs(c.headline.estimate.mean) for c in own if c.headline.estimate)
        size = span([number(each, first.measure) for each in sizes])
        claim += f" by {size} {first.measure.unit} of {first.measure.label}"
    return claim if first.is_main else f"{claim} against {baseline}"


def _where(places: Sequence[str], everywhere: Collection[str], noun: str) -> str:
    names, total = list(dict.fromkeys(places)), len(everywhere)
    at = {"datasets": "on", "settings": "in"}.get(noun, "with")
    if len(names) == total:
        return {1: "", 2: f" {at} both {noun}"}.get(total, f" {at} all {total} {noun}")
    if total > MOST_NAMED and len(names) > 1:
        return f" {at} {len(names)} of {total} {noun}"
    return f" {'on' if noun == 'datasets' else 'with'} {listing(names)}"


def _places(panels: Sequence[Panel]) -> tuple[dict[Panel, str], str]:
    """Their names and what they are, by the one setting that tells them apart, where one does."""
    subjects = {panel: subject_of(panel.any_cell) for panel in panels}
    for key, noun in PLACES.items():
        names = {panel: panel.any_cell.settings.get(key) for panel in panels}
        if len(set(names.values()) - {None}) == len(set(subjects.values())):
            return {panel: str(name) for panel, name in names.items()}, noun
    return subjects, "settings"


def _other_effect(pair: Pair, measure: Measure) -> float:
    assert pair.minus
    return float(pair.minus.differences(measure).measured.values.mean())
