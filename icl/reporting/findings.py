"""The headlines, arranged as the terminal and the page both show them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from icl.analysis.analysis import Analysis
from icl.analysis.between import Between
from icl.analysis.cells import CellResult, Panel, group_by
from icl.analysis.comparisons import SMALLER_K, Comparison
from icl.analysis.notes import Note, OutOfReach, Remark, WouldSettle
from icl.analysis.variants import GROUPS, Variants
from icl.reporting import sentences
from icl.reporting.commands import Command, merged, need_of, settling_command
from icl.reporting.design import design_of, levels_in_words
from icl.reporting.spelling import count, difference, listing, with_interval
from icl.reporting.wording import cost, say
from icl.stats.verdicts import Verdict
from icl.storage.manifest import Stop
from icl.tasks.measure import Measure
from icl.types import GOLD, NO_DEMOS

MOST_IN_SUMMARY = 3  # differences between variants


class Line(NamedTuple):
    """One headline."""

    name: str
    against: str
    comparison: Comparison | Between
    command: Command | None  # that would settle it

    @property
    def verdict(self) -> str:
        """Between two variants, the line's name says which way they differ."""
        verdict = self.comparison.headline.verdict
        is_between = isinstance(self.comparison, Between)
        return "differs" if is_between and verdict in sentences.DIFFERENT else verdict or ""

    @property
    def difference(self) -> str:
        return difference(self.comparison.headline, self.comparison.measure)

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
        comparison = self.comparison
        notes = [n for n in comparison.headline.notes if n not in (Remark.ONE_DRAW, self.need)]
        texts = ["gold gains too little" if n is Remark.NO_GAIN else say(n) for n in notes]
        is_open = self.verdict == Verdict.INCONCLUSIVE
        stop = comparison.stopped if is_open and isinstance(comparison, Comparison) else None
        return "; ".join([say(stop), *texts] if stop and stop is not Stop.SETTLED else texts)


@dataclass(frozen=True)
class Section:
    """The headlines of one panel, or between some variants, in one measure."""

    title: str
    measure: Measure
    design: str
    lines: list[Line]
    cautions: list[str]
    scores: str = ""
    more: dict[str, list[Line]] = field(default_factory=dict)  # lesser questions, by their title


class NextStep(NamedTuple):
    """What settles all of the open headlines."""

    verdicts: int
    commands: list[Command]
    cost: str

    def __str__(self) -> str:
        return " && ".join(map(str, self.commands))


@dataclass(frozen=True)
class Findings:
    measure: Measure | None  # None where each panel has its own leading measure
    summary: list[str]
    panels: list[Section]
    between: list[Section]

    @property
    def open_lines(self) -> list[Line]:
        return _open_lines(self.panels)

    @property
    def next_step(self) -> NextStep | None:
        lines = [line for line in self.open_lines if line.command]
        if not lines:
            return None
        needs = [line.need for line in lines if line.need]
        commands = merged(line.command for line in lines if line.command)
        return NextStep(len(lines), commands, cost(*needs) if len(needs) == len(lines) else "")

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
    by_panel = group_by(comparisons, lambda comparison: comparison.panel)
    panels = [
        _panel(analysis, panel, measure, by_panel.get(panel, []))
        for panel, measure in measures.items()
        if any(measure in cell.answers for cell in panel.all_cells)
    ]
    between = [
        _variants(analysis, each, measures[next(iter(each.panels.values()))], comparisons)
        for each in analysis.variants
    ]
    between = [section for section in between if section.lines or section.cautions]
    headlines = (line.comparison for section in panels for line in section.lines)
    summary = list(sentences.summary([c for c in headlines if isinstance(c, Comparison)]))
    summary += _differences(between)
    notes = [line.comparison.headline.notes for line in _open_lines(panels)]
    if notes and all(any(map(_blames_the_data, own)) for own in notes):
        summary.append("There are too few questions to settle what is open.")
    if not summary:
        summary = [f"{each.title}: {each.scores}" for each in panels[:MOST_IN_SUMMARY]]
        summary.append("There is no verdict yet. One needs two cells that can be compared.")
    return Findings(wanted, summary, panels, between)


def _open_lines(sections: Sequence[Section]) -> list[Line]:
    lines = (line for section in sections for line in section.lines)
    return [line for line in lines if line.verdict == Verdict.INCONCLUSIVE]


def _blames_the_data(note: Note) -> bool:
    return isinstance(note, OutOfReach) and note.too_few_questions is not None


def _panel(
    analysis: Analysis, panel: Panel, measure: Measure, comparisons: Sequence[Comparison]
) -> Section:
    has_gold = {c.perturbation for c in comparisons if c.baseline == GOLD}
    lines: list[Line] = []
    more: dict[str, list[Line]] = {}
    for each in comparisons:
        # Settling stops on a perturbation's difference from gold, not from no demonstrations.
        is_aside = each.baseline == NO_DEMOS and each.perturbation in has_gold
        command = None if is_aside else settling_command(each, analysis)
        line = Line(each.perturbation, sentences.against(each), each, command)
        if each.baseline == SMALLER_K:
            more.setdefault("Do more demonstrations help?", []).append(line)
        elif is_aside:
            more.setdefault("Are perturbed demonstrations better than none?", []).append(line)
        else:
            lines.append(line)
    ks = sorted({cell.k for cell in panel.cells})
    design = design_of(panel.all_cells)
    if len(ks) > 1 and lines:
        design = f"Differences are means over k={listing(map(str, ks))}. {design}"
    cautions = list(sentences.cautions(panel, comparisons, analysis.options.margin_of(measure)))
    return Section(panel.name, measure, design, lines, cautions, _scores(panel, measure), more)


def _scores(panel: Panel, measure: Measure) -> str:
    """Where the differences start from: no demonstrations, and gold at its largest k."""

    def score(cell: CellResult) -> str:
        found = cell.scores[measure]
        given = f"with {cell.label.perturbation} at k={cell.k}" if cell.k else "at k=0"
        return f"{with_interval(found.mean, found.interval, measure)} {given}"

    last = [cells[-1] for cells in panel.series.values()]
    shown = [panel.no_demos, *([cell for cell in last if cell.perturbation == GOLD] or last)]
    if not (scored := [cell for cell in shown if cell and measure in cell.scores]):
        return "No question was answered."
    levels = levels_in_words(scored[-1], measure)
    return f"The {measure.label} is {listing(map(score, scored))}. {levels}".strip()


def _variants(
    analysis: Analysis, variants: Variants, measure: Measure, comparisons: Sequence[Comparison]
) -> Section:
    own = [b for b in analysis.between if b.variants is variants and b.measure == measure]
    has_effect = {b.perturbation for b in own if b.baseline == GOLD}
    lines: list[Line] = []
    more: dict[str, list[Line]] = {}
    for each in sorted(own, key=lambda b: b.baseline is not None):
        sides = f"{each.variant} minus {each.reference}"
        if each.baseline:
            sides = f"its effect with {each.variant}, minus that with {each.reference}"
        line = Line(sentences.between_sentence(each), sides, each, settling_command(each, analysis))
        if each.baseline is None and each.perturbation in has_effect:
            more.setdefault("Scores with perturbed demonstrations", []).append(line)
        else:
            lines.append(line)
    cells = [cell for panel in variants.panels.values() for cell in panel.all_cells]
    title = f"{variants.setting}, across {len(variants.panels)} {GROUPS[variants.group]}"
    moving = list(sentences.moving_verdicts(variants, comparisons))
    return Section(title, measure, design_of(cells), lines, moving, more=more)


def _differences(between: Sequence[Section]) -> list[str]:
    """The differences between variants that were shown: first those in an effect."""
    found = [
        (not line.comparison.baseline, line.comparison.baseline != GOLD, section, line)
        for section in between
        for line in section.lines
        if line.verdict == "differs"
    ]
    texts = [
        f"{line.name}{f' ({section.title})' * (len(between) > 1)}."
        for *_, section, line in sorted(found, key=lambda each: each[:2])
    ]
    return texts[:MOST_IN_SUMMARY]
