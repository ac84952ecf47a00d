"""The findings as the terminal and the page both show them: a summary, and lines in sections."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from icl.analysis.analysis import Analysis
from icl.analysis.cells import CellResult, Panel, group_by
from icl.analysis.comparisons import GROUPS, SMALLER_K, Comparison
from icl.analysis.labels import perturbation_order
from icl.analysis.notes import Note, OutOfReach, Remark, WouldSettle
from icl.reporting.text import sentences
from icl.reporting.text.captions import design_of, levels_in_words
from icl.reporting.text.collapse import collapse_sentence
from icl.reporting.text.next_step import NextStep, next_step
from icl.reporting.text.notes import A_GUESS, say
from icl.reporting.text.quantities import SIDES, difference, listing, verdict_of, with_interval
from icl.reporting.text.sentences import ks_of, subject_of
from icl.reporting.text.spread import spread_sentence
from icl.stats.verdicts import Verdict
from icl.storage.manifest import Stop
from icl.tasks.measure import Measure
from icl.types import GOLD, NO_DEMOS

MOST_IN_SUMMARY = 3  # differences between variants
OUTDONE = "Other runs of the same comparisons"
MORE_DEMOS = "Do more demonstrations help?"


class Finding(NamedTuple):
    """A comparison's headline, in words."""

    comparison: Comparison

    @property
    def name(self) -> str:
        name = self.comparison.perturbation
        if not self.comparison.variants:
            return name
        return f"effect of {name}" if self.comparison.baseline else f"score with {name}"

    @property
    def against(self) -> str:
        return sentences.against(self.comparison)

    @property
    def verdict(self) -> str:
        return verdict_of(self.comparison)

    @property
    def meaning(self) -> str:
        """Which way two variants differ."""
        is_different = self.verdict in SIDES.values()
        return sentences.between_sentence([self.comparison]) if is_different else ""

    @property
    def difference(self) -> str:
        return difference(self.comparison.headline, self.comparison.measure)

    @property
    def ks(self) -> str:
        """Empty where its name or what it is set against already says."""
        ks = sentences.ks_of(self.comparison)
        if ks == [0] or any(p.cell.k != p.baseline.k > 0 for p in self.comparison.headline.pairs):
            return ""
        return f"{'mean over' if ks[1:] else 'at'} k={','.join(map(str, ks))}"

    @property
    def sample(self) -> str:
        return sentences.sample_of(self.comparison)

    @property
    def need(self) -> WouldSettle | None:
        return next(iter(self.comparison.headline.noted(WouldSettle)), None)

    @property
    def provisos(self) -> str:
        """The least that has to be said with its verdict."""
        return "; ".join(sentences.provisos([self.comparison]))

    @property
    def remarks(self) -> str:
        """Its notes, but for its cost and for those that the panel's cautions explain."""
        comparison, found = self.comparison, self.comparison.headline.estimate
        notes = [n for n in comparison.headline.notes if n not in (Remark.ONE_DRAW, self.need)]
        texts = ["gold gains too little" if n is Remark.NO_GAIN else say(n) for n in notes]
        if self.verdict == Verdict.INCONCLUSIVE:
            is_clear = found and found.interval[0] * found.interval[1] > 0
            if is_clear and not comparison.headline.is_withheld:
                texts.insert(0, "clear of 0, but not once corrected for the number of comparisons")
            if self.need and self.need.is_a_guess:
                texts.append(A_GUESS)
            stop = comparison.headline.pairs[0].cell.stopped
            if comparison.is_main and stop and stop is not Stop.SETTLED:
                texts.insert(0, say(stop))
        return "; ".join(texts)


@dataclass(frozen=True)
class Section:
    """The headlines of a model on a dataset, or between some variants, in one measure."""

    title: str
    measure: Measure
    design: str
    lines: list[Finding]
    more: dict[str, list[Finding]]  # lesser questions, by their title
    cautions: list[str]
    scores: str = ""
    spread: str = ""


@dataclass(frozen=True)
class Findings:
    measure: Measure | None  # None where each panel has its own leading measure
    summary: list[str]
    panels: list[Section]
    between: list[Section]
    next_step: NextStep | None

    @property
    def lines(self) -> list[Finding]:
        return lines_of([*self.panels, *self.between])

    @property
    def stuck(self) -> list[Finding]:
        """The open headlines that the next step does not pursue."""
        pursued = self.next_step.pursued if self.next_step else ()
        still_open = (line for line in self.lines if line.verdict == Verdict.INCONCLUSIVE)
        return [line for line in still_open if line.comparison not in pursued]

    def sentences(self) -> Iterator[str]:
        yield from self.summary
        for section in (*self.panels, *self.between):
            yield from (f"{section.title}: {each}" for each in section.cautions or [section.design])


def lines_of(sections: Iterable[Section]) -> list[Finding]:
    return [line for section in sections for line in section.lines]


def all_findings(analysis: Analysis, out_dir: Path) -> list[Findings]:
    """For each measure, the leading one first."""
    leading = {analysis.leading_measure(panel) for panel in analysis.study.panels}
    first = next(iter(leading)) if len(leading) == 1 else None
    used = {m for panel in analysis.study.panels for cell in panel.all_cells for m in cell.answers}
    rest = [measure for measure in analysis.study.measures if measure in used - {first}]
    return [_findings(analysis, measure, out_dir) for measure in (first, *rest)]


def _findings(analysis: Analysis, wanted: Measure | None, out_dir: Path) -> Findings:
    measures = {panel: wanted or analysis.leading_measure(panel) for panel in analysis.study.panels}
    comparisons = [c for c in analysis.within_panels if c.measure == measures[c.panel]]
    measured = [p for p, m in measures.items() if any(m in cell.answers for cell in p.all_cells)]

    def subjects(across: str | None) -> dict[tuple[str, Measure], list[Panel]]:
        return group_by(measured, lambda p: (subject_of(p.any_cell, across), measures[p]))

    panels = [
        _subject(analysis, title, measure, own, [c for c in comparisons if c.panel in own])
        for (title, measure), own in subjects(across=None).items()
    ]
    headlines = [line.comparison for line in lines_of(panels)]

    between = [
        _variants(analysis, group, title, measure, own, headlines)
        for group in GROUPS
        for (title, measure), own in subjects(across=group).items()
    ]
    between = [section for section in between if section.lines or section.cautions]
    summary = [*sentences.summary(headlines), *_differences(between)]
    summary += _likenesses(between, is_all_there_is=not headlines)
    notes = [c.headline.notes for c in headlines if c.headline.verdict is Verdict.INCONCLUSIVE]
    if notes and all(any(map(_blames_the_data, own)) for own in notes):
        summary.append("There are too few questions to settle what is open.")
    if not summary:
        summary = [f"{each.title}: {each.scores}" for each in panels[:MOST_IN_SUMMARY]]
        if not any(line.verdict for line in lines_of(between)):
            summary.append("There is no verdict yet. One needs two cells that can be compared.")
    cells = [cell for panel in measured for cell in panel.all_cells]
    summary += collapse_sentence(cells, is_panel_named=len(measured) > 1)
    shown = [line.comparison for line in lines_of([*panels, *between])]
    return Findings(wanted, summary, panels, between, next_step(analysis, wanted, shown, out_dir))


def _blames_the_data(note: Note) -> bool:
    return isinstance(note, OutOfReach) and note.too_few_questions is not None


def _subject(
    analysis: Analysis,
    title: str,
    measure: Measure,
    panels: Sequence[Panel],
    comparisons: Sequence[Comparison],
) -> Section:
    has_gold = {c.perturbation for c in comparisons if c.baseline == GOLD}
    old, by_title = _outdone(comparisons), dict[str, list[Finding]]()
    for each in sorted(comparisons, key=_reading_order):
        heading = ""
        if each in old:
            heading = OUTDONE
        elif each.baseline == SMALLER_K:
            heading = MORE_DEMOS
        elif each.baseline == NO_DEMOS and each.perturbation in has_gold:
            heading = "Are perturbed demonstrations better than none?"
        by_title.setdefault(heading, []).append(Finding(each))

    margin, cautions = analysis.options.margin_of(measure), list[str]()
    for panel in panels:
        own = [c for c in comparisons if c.panel is panel and c not in old]
        if own or not any(c.panel is panel for c in old):
            cautions += sentences.cautions(panel, own, margin)
    cells = [cell for panel in panels for cell in panel.all_cells]
    largest = max(panels, key=lambda p: sum(t.n for cell in p.all_cells for t in cell.totals))
    design = design_of(cells)
    # Where only k varies, its effect is the question that was asked.
    lines, scores = by_title.pop("", []) or by_title.pop(MORE_DEMOS, []), _scores(largest, measure)
    cautions, spread = list(dict.fromkeys(cautions)), spread_sentence(largest, measure)
    return Section(title, measure, design, lines, by_title, cautions, scores, spread)


def _reading_order(comparison: Comparison) -> tuple[int, str]:
    return perturbation_order(comparison.headline.pairs[0].cell.perturbation)


def _scores(panel: Panel, measure: Measure) -> str:
    """Where the differences start from: no demonstrations, and gold at its largest k."""

    def score(cell: CellResult) -> str:
        found = cell.scores[measure]
        given = f"{cell.label.perturbation} at k={cell.k}" if cell.k else "no demonstrations"
        given = cell.settings["prompt"] if cell.is_own_prompt else given
        return f"{with_interval(cell.mean(measure), found.interval, measure)} with {given}"

    last = [cells[-1] for cells in panel.series.values()]
    shown = [panel.no_demos, *([cell for cell in last if cell.perturbation == GOLD] or last)]
    if not (scored := [cell for cell in shown if cell and measure in cell.scores]):
        return "No question was answered."
    levels = levels_in_words(scored[-1], measure)
    return f"In {measure.label}, it scores {listing(map(score, scored))}. {levels}".strip()


def _variants(
    analysis: Analysis,
    group: str,
    title: str,
    measure: Measure,
    panels: Sequence[Panel],
    headlines: Sequence[Comparison],
) -> Section:
    runs = [
        each
        for each in analysis.variants
        if each.group == group and any(panel in panels for panel in each.panels.values())
    ]
    own = [b for b in analysis.between_variants if b.measure == measure and b.variants in runs]
    has_effect = {b.perturbation for b in own if b.baseline == GOLD}
    old, by_title = _outdone(own), dict[str, list[Finding]]()
    for each in sorted(own, key=lambda b: (b.baseline is not None, _reading_order(b))):
        heading = ""
        if each in old:
            heading = OUTDONE
        elif each.baseline is None and each.perturbation in has_effect:
            heading = "Scores with perturbed demonstrations"
        by_title.setdefault(heading, []).append(Finding(each))

    design = design_of([c for panel in panels for c in panel.all_cells])
    if any(each.baseline for each in own):
        design = (
            "An effect is a perturbation’s difference from gold, or gold’s from no "
            f"demonstrations, so its line is a difference of differences. {design}"
        )
    title += f", across {len({subject_of(panel.any_cell) for panel in panels})} {GROUPS[group]}"
    cautions = [text for each in runs for text in sentences.moving_verdicts(each, headlines)]
    cautions += sentences.unpaired(group, panels, own)
    return Section(title, measure, design, by_title.pop("", []), by_title, cautions)


def _differences(between: Sequence[Section]) -> list[str]:
    """The differences between variants that were shown: first those in an effect."""
    found = []
    for section in between:
        shown = (line.comparison for line in section.lines if line.meaning)
        where = f" ({section.title})" if len(between) > 1 else ""
        for alike in group_by(shown, sentences.direction).values():
            rank = (GOLD, NO_DEMOS, None).index(alike[0].baseline)
            text = sentences.between_sentence(alike) + sentences.aside(alike)
            found.append((rank, f"{text}{where}."))
    return [text for _, text in sorted(found, key=lambda both: both[0])][:MOST_IN_SUMMARY]


def _likenesses(between: Sequence[Section], is_all_there_is: bool) -> list[str]:
    """Variants whose scores were not shown to differ."""
    claims = {
        Verdict.EQUIVALENT: "{} is equivalent to {}",
        Verdict.NO_WORSE: "{} is no worse than {}",
    }
    if is_all_there_is:
        claims[Verdict.INCONCLUSIVE] = "Whether {} differs from {} is inconclusive"
    texts = []
    for section in between:
        scores = (line.comparison for line in section.lines if line.comparison.baseline is None)
        where = f" ({section.title})" if len(between) > 1 else ""
        for own in group_by(scores, lambda each: (each.variant, each.reference)).values():
            verdict, *others = {each.headline.verdict for each in own}
            if verdict and verdict in claims and not others:
                claim = claims[verdict].format(own[0].variant, own[0].reference)
                texts.append(f"{claim}{sentences.aside(own)}{where}.")
    return texts[:MOST_IN_SUMMARY]


def _outdone(comparisons: Sequence[Comparison]) -> list[Comparison]:
    """Those that another run has since decided, or has given the same verdict from more answers."""

    def is_decided(each: Comparison) -> bool:
        return each.headline.verdict not in (None, Verdict.INCONCLUSIVE)

    def strength(each: Comparison) -> tuple[bool, int]:
        return is_decided(each), each.headline.estimate.answers if each.headline.estimate else 0

    def question(each: Comparison) -> tuple[object, ...]:
        smaller_k = each.baseline == SMALLER_K and each.headline.pairs[0].baseline.k
        return each.perturbation, each.baseline, smaller_k, each.variant, each.reference

    return [
        each
        for runs in group_by(sorted(comparisons, key=strength), question).values()
        for place, each in enumerate(runs)
        if any(
            set(ks_of(each)) <= set(ks_of(stronger))
            and (not is_decided(each) or each.headline.verdict == stronger.headline.verdict)
            for stronger in runs[place + 1 :]
        )
    ]
