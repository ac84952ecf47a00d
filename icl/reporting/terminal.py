"""A study's results in the terminal: warnings on standard error, tables on standard output."""

from collections.abc import Sequence

from rich.text import Text

from icl.analysis.cells import Panel
from icl.reporting.build import Report
from icl.reporting.console import show_table, stdout
from icl.reporting.ending import STYLES, show_ending
from icl.reporting.last_report import show_heading
from icl.reporting.searches.terminal import show_search
from icl.reporting.text.captions import levels_in_words, method_in_words
from icl.reporting.text.findings import MORE_DEMOS, Finding
from icl.reporting.text.notes import say_all
from icl.reporting.text.quantities import bill_of, number
from icl.tasks.measure import Measure

MOST_WARNINGS = 20


def show_report(report: Report, tokens_computed: int) -> None:
    """The end of a sweep. A warning that the sweep has already given is not given again."""
    show_heading(first_warnings(report.warnings), tokens_computed, report.page.parent)
    show_results(report)


def show_results(report: Report) -> None:
    study = report.analysis.study
    if report.analysis.options.details:
        _show_details(report)
    if study.panels or not study.search:
        show_ending(report)
    if study.search and report.prompt:
        show_search(study.search, report.page, report.prompt)


def first_warnings(warnings: Sequence[str]) -> list[str]:
    """Of a long list, the middle is left to the page. The end says how to complete the study."""
    if (more := len(warnings) - MOST_WARNINGS) <= 1:
        return list(warnings)
    half = MOST_WARNINGS // 2
    return [*warnings[:half], f"… and {more:,} more, which the page lists.", *warnings[-half:]]


def _show_details(report: Report) -> None:
    """The scores, the other measures, the effect of k, and each headline with its notes."""
    for panel in report.analysis.study.panels:
        _show_scores(panel, report.analysis.leading_measure(panel))
    for table in report.labels:
        show_table(table.title, table.header, table.rows)
    leading, *others = report.by_measure
    shown = {(section.title, section.measure) for section in leading.panels}
    for section in (section for each in others for section in each.panels):
        if section.lines and (section.title, section.measure) not in shown:
            _show_lines(f"{section.title}: differences in {section.measure.label}", section.lines)
            _show_provisos(section.lines)
    for section in leading.panels:
        if lines := section.more.get(MORE_DEMOS):
            _show_lines(f"{section.title}: the effect of k in {section.measure.label}", lines)
            _show_provisos(lines)
    for section in (*leading.panels, *leading.between):
        title = f"{section.title}: headlines in {section.measure.label}"
        if section.lines:
            _show_lines(title, section.lines)
        else:
            stdout.print(f"\n{section.title}", style="bold")
            stdout.print(f"{section.scores} {section.design}".strip())
        remarks = [f"{line.name}: {line.remarks}" for line in section.lines if line.remarks]
        for text in filter(None, (*remarks, *section.cautions, section.spread)):
            stdout.print(text, style="dim")


def _show_scores(panel: Panel, leading: Measure) -> None:
    """Perturbations by k, in the task's first two measures and the leading one."""
    cells = panel.all_cells
    own = list(dict.fromkeys(measure for cell in cells for measure in cell.answers))
    measures = list(dict.fromkeys([*own[:2], leading]))
    texts = {}
    for cell in cells:
        text = " / ".join(number(cell.mean(measure), measure) for measure in measures)
        text += f" [{cell.k_shown:.2f}]" if cell.is_short else ""
        text += " =" if cell.changed_nothing else ""
        text += f" ({say_all(cell.losses)})" if cell.losses else ""
        texts[cell.label.perturbation, cell.k] = text
    names, ks = dict.fromkeys(name for name, _ in texts), sorted({k for _, k in texts})
    rows = [[name, *(texts.get((name, k), "") for k in ks)] for name in names]
    title = f"{panel.name}: {' / '.join(measure.label for measure in measures)}"
    show_table(title, ["perturbation", *(f"k={k}" for k in ks)], rows)
    bills = {(c.label.perturbation, c.k): " / ".join(filter(None, bill_of([c]))) for c in cells}
    if any(bills.values()):
        rows = [[name, *(bills.get((name, k), "") for k in ks)] for name in names]
        show_table("Their tokens / cost", ["perturbation", *(f"k={k}" for k in ks)], rows)
    for measure in measures:
        if levels := levels_in_words(panel.any_cell, measure):
            stdout.print(levels)
    if method := method_in_words(cells):
        stdout.print(method)
    if any(cell.is_short for cell in cells):
        stdout.print("[n]: the mean number of demonstrations that the window had room for")
    if any(cell.changed_nothing for cell in cells):
        stdout.print("=: the perturbation changed nothing, so the cell is no evidence")


def _show_lines(title: str, lines: Sequence[Finding]) -> None:
    """What all of the lines have in common goes into the title."""
    sides = [line.against.removeprefix("against ") for line in lines]
    ks = [line.ks for line in lines]
    columns: dict[str, Sequence[str | Text]] = {"": [line.name for line in lines]}
    if len(set(sides)) == 1:
        title += f", {lines[0].against}"
    elif lines[0].against.startswith("against "):
        columns["against"] = [line.comparison.baseline or "" for line in lines]
    else:
        columns["between"] = sides
    if len(shared := set(filter(None, ks))) > 1:
        columns["k"] = [each.partition("k=")[2] for each in ks]
    elif shared:
        title += f", {shared.pop()}"
    found = [line.comparison.headline.estimate for line in lines]
    columns |= {
        "difference [95%]": [line.difference for line in lines],
        "verdict": [Text(x.verdict or "no verdict", STYLES.get(x.verdict, "")) for x in lines],
        "seeds": [f"{each.seeds:,}" if each else "" for each in found],
        "questions": [f"{each.questions:,}" if each else "" for each in found],
    }
    show_table(title, list(columns), list(zip(*columns.values(), strict=True)))


def _show_provisos(lines: Sequence[Finding]) -> None:
    for line in lines:
        if line.provisos:
            stdout.print(f"{line.name}: {line.provisos}", style="dim")
