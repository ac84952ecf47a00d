"""The headlines, arranged as the terminal and the page both show them."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from icl.analysis.analysis import Analysis
from icl.analysis.between import Between
from icl.analysis.cells import CellResult, Panel, group_by
from icl.analysis.comparisons import SMALLER_K, Comparison
from icl.analysis.labels import perturbation_order
from icl.analysis.notes import Note, OutOfReach, Remark, WouldSettle
from icl.analysis.variants import GROUPS
from icl.reporting import sentences
from icl.reporting.commands import Command, chained
from icl.reporting.design import design_of, levels_in_words
from icl.reporting.next_steps import grids_for, need_of, settling_commands, together
from icl.reporting.spelling import count, difference, listing, with_interval
from icl.reporting.subjects import ks_of, outdone, subject_of
from icl.reporting.wording import A_GUESS, cost, say
from icl.stats.verdicts import Verdict
from icl.storage.manifest import Stop
from icl.tasks.measure import Measure
from icl.types import GOLD, NO_DEMOS

MOST_IN_SUMMARY = 3  # differences between variants
OUTDONE = "Other runs of the same comparisons"


class Line(NamedTuple):
    """One headline."""

    name: str
    against: str
    comparison: Comparison | Between
    commands: Sequence[Command]  # that would settle it

    @property
    def verdict(self) -> str:
        """Between two variants, helps and hurts would mislead."""
        verdict = self.comparison.headline.verdict
        is_between = isinstance(self.comparison, Between)
        return "differs" if is_between and verdict in sentences.DIFFERENT else verdict or ""

    @property
    def meaning(self) -> str:
        """Which way two variants differ."""
        if isinstance(self.comparison, Between) and self.verdict == "differs":
            return sentences.between_sentence([self.comparison])
        return ""

    @property
    def difference(self) -> str:
        return difference(self.comparison.headline, self.comparison.measure)

    @property
    def ks(self) -> str:
        """Empty where its name or its baseline already says."""
        ks = ks_of(self.comparison)
        if self.comparison.baseline == SMALLER_K or ks == [0]:
            return ""
        return f"{'mean over' if ks[1:] else 'at'} k={','.join(map(str, ks))}"

    @property
    def sample(self) -> str:
        found = self.comparison.headline.estimate
        return (
            f"{count(found.seeds, 'seed')}, {count(found.questions, 'question')}" if found else ""
        )

    @property
    def need(self) -> WouldSettle | None:
        return need_of(self.comparison.headline)

    @property
    def remarks(self) -> str:
        """Its notes, but for its cost and for those that the panel's cautions explain."""
        comparison, found = self.comparison, self.comparison.headline.estimate
        notes = [n for n in comparison.headline.notes if n not in (Remark.ONE_DRAW, self.need)]
        texts = ["gold gains too little" if n is Remark.NO_GAIN else say(n) for n in notes]
        if self.verdict == Verdict.INCONCLUSIVE:
            if found and found.interval[0] * found.interval[1] > 0:
                texts.insert(0, "clear of 0, but not once corrected for the number of comparisons")
            if self.need and self.need.is_a_guess:
                texts.append(A_GUESS)
            is_main = isinstance(comparison, Comparison) and comparison.is_main
            stop = comparison.headline.pairs[0].cell.stopped
            if is_main and stop and stop is not Stop.SETTLED:
                texts.insert(0, say(stop))
        return "; ".join(texts)


@dataclass(frozen=True)
class Section:
    """The headlines of a model on a dataset, or between some variants, in one measure."""

    title: str
    measure: Measure
    design: str
    lines: list[Line]
    more: dict[str, list[Line]]  # lesser questions, by their title
    cautions: list[str]
    scores: str = ""


class NextStep(NamedTuple):
    """What settles all of the open headlines."""

    verdicts: int
    commands: list[Command]
    cost: str
    doubtful: int  # verdicts that may stay open all the same

    def __str__(self) -> str:
        return chained(self.commands)


@dataclass(frozen=True)
class Findings:
    measure: Measure | None  # None where each panel has its own leading measure
    summary: list[str]
    panels: list[Section]
    between: list[Section]
    next_step: NextStep | None

    @property
    def lines(self) -> list[Line]:
        return _lines([*self.panels, *self.between])

    @property
    def open_lines(self) -> list[Line]:
        return [line for line in self.lines if line.verdict == Verdict.INCONCLUSIVE]

    def sentences(self) -> Iterator[str]:
        yield from self.summary
        for section in (*self.panels, *self.between):
            yield from (f"{section.title}: {each}" for each in section.cautions or [section.design])


def all_findings(analysis: Analysis) -> list[Findings]:
    """For each measure, the leading one first."""
    leading = {analysis.leading_measure(panel) for panel in analysis.study.panels}
    first = next(iter(leading)) if len(leading) == 1 else None
    used = {m for panel in analysis.study.panels for cell in panel.all_cells for m in cell.answers}
    rest = [measure for measure in analysis.study.measures if measure in used - {first}]
    return [_findings(analysis, measure) for measure in (first, *rest)]


def _findings(analysis: Analysis, wanted: Measure | None) -> Findings:
    measures = {panel: wanted or analysis.leading_measure(panel) for panel in analysis.study.panels}
    comparisons = [c for c in analysis.comparisons if c.measure == measures[c.panel]]
    measured = [p for p, m in measures.items() if any(m in cell.answers for cell in p.all_cells)]

    def subjects(across: str | None) -> dict[tuple[str, Measure], list[Panel]]:
        return group_by(measured, lambda p: (subject_of(p.any_cell, across), measures[p]))

    panels = [
        _subject(analysis, title, measure, own, [c for c in comparisons if c.panel in own])
        for (title, measure), own in subjects(across=None).items()
    ]
    headlines = [x.comparison for x in _lines(panels) if isinstance(x.comparison, Comparison)]

    between = [
        _variants(analysis, group, title, measure, own, headlines)
        for group in GROUPS
        for (title, measure), own in subjects(across=group).items()
    ]
    between = [section for section in between if section.lines or section.cautions]
    summary = [*sentences.summary(headlines), *_differences(between)]
    notes = [c.headline.notes for c in headlines if c.headline.verdict is Verdict.INCONCLUSIVE]
    if notes and all(any(map(_blames_the_data, own)) for own in notes):
        summary.append("There are too few questions to settle what is open.")
    if not summary:
        summary = [f"{each.title}: {each.scores}" for each in panels[:MOST_IN_SUMMARY]]
        if not any(line.verdict for line in _lines(between)):
            summary.append("There is no verdict yet. One needs two cells that can be compared.")
    step = _next_step(analysis, _lines([*panels, *between]))
    return Findings(wanted, summary, panels, between, step)


def _next_step(analysis: Analysis, lines: Sequence[Line]) -> NextStep | None:
    if not (pursued := [line for line in lines if line.commands]):
        return None
    commands = [command for line in pursued for command in line.commands]
    # Settling supersedes a pilot. If it did so for one model alone, a difference that was already
    # shown between two would be lost, so the other is settled with it.
    pilots = {c for line in pursued for c in line.comparison.headline.cells if not c.is_sequential}
    for line in lines:
        if isinstance(line.comparison, Between) and line.verdict and not line.commands:
            cells = line.comparison.headline.cells
            if any(
                c in pilots and c.label.perturbation == line.comparison.perturbation for c in cells
            ):
                commands += grids_for(line.comparison, analysis)
    needs = [line.need for line in pursued if line.need]
    price = cost(*needs) if len(needs) == len(pursued) else ""
    return NextStep(len(pursued), together(commands), price, sum(n.is_a_guess for n in needs))


def _lines(sections: Iterable[Section]) -> list[Line]:
    return [line for section in sections for line in section.lines]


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
    old, by_title = outdone(comparisons), dict[str, list[Line]]()
    for each in sorted(comparisons, key=_reading_order):
        heading = ""
        if each in old:
            heading = OUTDONE
        elif each.baseline == SMALLER_K:
            heading = "Do more demonstrations help?"
        elif each.baseline == NO_DEMOS and each.perturbation in has_gold:
            heading = "Are perturbed demonstrations better than none?"
        commands = [] if each in old else settling_commands(each, analysis)
        line = Line(each.perturbation, sentences.against(each), each, commands)
        by_title.setdefault(heading, []).append(line)

    margin, cautions = analysis.options.margin_of(measure), list[str]()
    for panel in panels:
        own = [c for c in comparisons if c.panel is panel and c not in old]
        if own or not any(c.panel is panel for c in old):
            cautions += sentences.cautions(panel, own, margin)
    cells = [cell for panel in panels for cell in panel.all_cells]
    largest = max(panels, key=lambda p: sum(t.n for cell in p.all_cells for t in cell.totals))
    design = design_of(cells)
    lines, scores = by_title.pop("", []), _scores(largest, measure)
    return Section(title, measure, design, lines, by_title, list(dict.fromkeys(cautions)), scores)


def _reading_order(comparison: Comparison | Between) -> tuple[int, str]:
    return perturbation_order(comparison.headline.pairs[0].cell.perturbation)


def _scores(panel: Panel, measure: Measure) -> str:
    """Where the differences start from: no demonstrations, and gold at its largest k."""

    def score(cell: CellResult) -> str:
        found = cell.scores[measure]
        given = f"{cell.label.perturbation} at k={cell.k}" if cell.k else "no demonstrations"
        return f"{with_interval(found.mean, found.interval, measure)} with {given}"

    last = [cells[-1] for cells in panel.series.values()]
    shown = [panel.no_demos, *([cell for cell in last if cell.perturbation == GOLD] or last)]
    if not (scored := [cell for cell in shown if cell and measure in cell.scores]):
        return "No question was answered."
    levels = levels_in_words(scored[-1], measure)
    return f"The {measure.label} is {listing(map(score, scored))}. {levels}".strip()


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
    own = [b for b in analysis.between if b.measure == measure and b.variants in runs]
    has_effect = {b.perturbation for b in own if b.baseline == GOLD}
    old, by_title = outdone(own), dict[str, list[Line]]()
    for each in sorted(own, key=lambda b: (b.baseline is not None, _reading_order(b))):
        heading = ""
        if each in old:
            heading = OUTDONE
        elif each.baseline is None and each.perturbation in has_effect:
            heading = "Scores with perturbed demonstrations"
        commands = [] if each in old else settling_commands(each, analysis)
        name = f"{'effect of' if each.baseline else 'score with'} {each.perturbation}"
        line = Line(name, f"{each.variant} minus {each.reference}", each, commands)
        by_title.setdefault(heading, []).append(line)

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
        compared = (line.comparison for line in section.lines if line.meaning)
        shown = (each for each in compared if isinstance(each, Between))
        where = f" ({section.title})" * (len(between) > 1)
        for alike in group_by(shown, sentences.direction).values():
            rank = (GOLD, NO_DEMOS, None).index(alike[0].baseline)
            found.append((rank, f"{sentences.between_sentence(alike)}{where}."))
    return [text for _, text in sorted(found, key=lambda both: both[0])][:MOST_IN_SUMMARY]
