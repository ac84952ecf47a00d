"""Arrange a study's comparisons into sections, with their summary and the next step."""

from collections.abc import Sequence

from icl.analysis.analysis import Analysis
from icl.analysis.between import Between
from icl.analysis.cells import CellResult, Panel, group_by
from icl.analysis.comparisons import SMALLER_K, Comparison
from icl.analysis.labels import perturbation_order
from icl.analysis.notes import Note, OutOfReach
from icl.analysis.variants import GROUPS
from icl.reporting.next_steps import grids_for, settling_commands, together
from icl.reporting.text import sentences
from icl.reporting.text.captions import design_of, levels_in_words
from icl.reporting.text.notes import cost
from icl.reporting.text.quantities import listing, with_interval
from icl.reporting.text.sections import MORE_DEMOS, Findings, Line, NextStep, Section, lines_of
from icl.reporting.text.subjects import outdone, subject_of
from icl.stats.verdicts import Verdict
from icl.tasks.measure import Measure
from icl.types import GOLD, NO_DEMOS

MOST_IN_SUMMARY = 3  # differences between variants
OUTDONE = "Other runs of the same comparisons"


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
    headlines = [x.comparison for x in lines_of(panels) if isinstance(x.comparison, Comparison)]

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
        if not any(line.verdict for line in lines_of(between)):
            summary.append("There is no verdict yet. One needs two cells that can be compared.")
    step = _next_step(analysis, lines_of([*panels, *between]))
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
            heading = MORE_DEMOS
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
    # Where only k varies, its effect is the question that was asked.
    lines, scores = by_title.pop("", []) or by_title.pop(MORE_DEMOS, []), _scores(largest, measure)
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
            text = sentences.between_sentence(alike) + sentences.aside(alike)
            found.append((rank, f"{text}{where}."))
    return [text for _, text in sorted(found, key=lambda both: both[0])][:MOST_IN_SUMMARY]
