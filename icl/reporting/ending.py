"""The one screen that a sweep ends with: a table, the answer, the report and the next step."""

import math
from collections.abc import Iterator, Sequence
from statistics import fmean
from typing import NamedTuple

from rich.text import Text

from icl.analysis.cells import CellResult, Study, group_by
from icl.reporting.build import Report
from icl.reporting.console import show_table, stdout
from icl.reporting.text.captions import levels_in_words
from icl.reporting.text.findings import Finding, Findings, Section
from icl.reporting.text.notes import incomplete
from icl.reporting.text.quantities import amount, bill_of, count, listing, number, with_interval
from icl.reporting.text.sentences import subject_of
from icl.types import GOLD, NO_DEMOS

SCREEN_LINES, SCREEN_COLUMNS = 40, 100
_OTHER_LINES = 4  # blank ones, and the count of tokens
MOST_ROWS, MOST_NOTES = 20, 6
FEW_ROWS = 14  # a larger table leaves the differences between variants to the sentences
STYLES = {"helps": "bold blue", "hurts": "bold red", "equivalent": "green", "no_worse": "green"}
STYLES |= {"higher": "bold", "lower": "bold"}
_TERMS = {
    "equivalent": "equivalent: shown to be within {}, the margin.",
    "no_worse": "no_worse: shown to lose less than {}, the margin.",
    "inconclusive": "inconclusive: not decided yet, which does not mean no effect.",
}


class _Row(NamedTuple):
    section: Section
    name: str
    cells: Sequence[CellResult]  # whose score and bill it shows
    line: Finding | None


def show_ending(report: Report) -> None:
    findings, gaps = report.by_measure[0], report.analysis.study.gaps
    rows, left_out = _rows(report)
    height = _show_rows(rows, findings)
    last = [f"{incomplete(gaps)}."] if gaps else []
    last += [f"Report: {report.page}", *_next_step(findings, report.analysis.study)]
    notes = [*_terms(rows), *_notes(findings, rows)]
    room = SCREEN_LINES - height - _OTHER_LINES - _height([*findings.summary, *last])
    shown = next((notes[:n] for n in range(MOST_NOTES, 0, -1) if _height(notes[:n]) < room), [])
    more = [
        count(n, noun) for n, noun in ((left_out, "row"), (len(notes) - len(shown), "note")) if n
    ]
    shown += [f"Left to the report, or to report.details=true: {listing(more)}."] if more else []
    for text in shown:
        stdout.print(text, style="dim")
    stdout.print("", *findings.summary, "", sep="\n", style="bold")
    stdout.print(*last, sep="\n")


def _rows(report: Report) -> tuple[list[_Row], int]:
    """Those that fit, and how many do not."""
    findings = report.by_measure[0]
    between = [_Row(s, line.name, [], line) for s in findings.between for line in s.lines]
    rows = [row for each in findings.panels for row in _rows_of(each, report, between)]
    if not any(section.lines for section in findings.panels):
        rows.sort(key=lambda row: row.line is not None)  # the reference first
    between = [row for row in between if row.line not in {each.line for each in rows}]
    headlines = [row for row in rows if row.line] or rows
    if len(rows) + len(between) <= FEW_ROWS:
        kept = [*rows, *between]
    else:
        kept = rows if _table_height(rows) <= MOST_ROWS else headlines
    while _table_height(kept) > MOST_ROWS:
        kept = kept[:-1]
    return kept, len(rows) + len(between) - len(kept)


def _rows_of(section: Section, report: Report, between: Sequence[_Row]) -> Iterator[_Row]:
    """Its baselines and its headlines. Without headlines, it is set against another variant."""
    panels = (p for p in report.analysis.study.panels if subject_of(p.any_cell) == section.title)
    scored = (cell for p in panels for cell in p.all_cells if section.measure in cell.scores)
    lines = [row.line for row in between if row.line and not section.lines]
    for name, series in group_by(scored, lambda cell: cell.label.perturbation).items():
        if name not in {line.name for line in section.lines}:
            line = next((each for each in lines if _is_score_of(each, series)), None)
            yield _Row(section, name, _cells_of(line) if line else series[-1:], line)
    yield from (_Row(section, line.name, _cells_of(line), line) for line in section.lines)


def _cells_of(line: Finding) -> list[CellResult]:
    return [pair.cell for pair in line.comparison.headline.pairs]


def _is_score_of(line: Finding, series: Sequence[CellResult]) -> bool:
    return line.comparison.baseline is None and set(_cells_of(line)) <= set(series)


def _is_by_subject(rows: Sequence[_Row]) -> bool:
    """Whether each section has one row, as where only prompts are compared. It needs no heading."""
    return len({row.section.title for row in rows}) == len(rows) > 1


def _table_height(rows: Sequence[_Row]) -> int:
    titles = {row.section.title for row in rows}
    return len(rows) + (0 if len(titles) == 1 or _is_by_subject(rows) else len(titles))


def _show_rows(rows: Sequence[_Row], findings: Findings) -> int:
    """Returns the number of lines."""
    if not rows:
        return 0
    measures = list(dict.fromkeys(row.section.measure for row in rows))
    titles = list(dict.fromkeys(row.section.title for row in rows))
    entries = [_entries(row, is_alone=not findings.lines) for row in rows]
    title = listing(measure.label for measure in measures)
    shared = titles[0].partition(" (")[0]
    if all(each == shared or each.startswith((f"{shared} (", f"{shared},")) for each in titles):
        title = f"{titles[0] if len(titles) == 1 else shared}: {title}"
    else:
        shared = ""
    if len(ks := {entry["k"] for entry in entries} - {""}) == 1:
        title += f", {'mean over' if ',' in min(ks) else 'at'} k={min(ks)}"
    hidden = {"k"} if len(ks) < 2 else set()
    if len(sizes := {entry["questions"] for entry in entries}) == 1 and min(sizes):
        title += f", on {min(sizes)} questions"
        hidden.add("questions")
    if all(_has_usual_baseline(row) for row in rows):
        hidden.add("against")
        if any(row.line and row.line.comparison.baseline == GOLD for row in rows):
            title += ". Differences are from gold, and gold’s from no_demos"
        elif any(row.line for row in rows):
            title += ". Differences are from no_demos"
    header = [key for key in entries[0] if key not in hidden and any(e[key] for e in entries)]
    body: list[list[str | Text]] = []
    for place, (row, entry) in enumerate(zip(rows, entries, strict=True)):
        subject = row.section.title.removeprefix(shared).strip(" ,")
        subject = subject[1:-1] if subject.startswith("(") and subject.endswith(")") else subject
        if _is_by_subject(rows):
            entry[""] = subject if row.name in (GOLD, NO_DEMOS) else f"{subject}, {row.name}"
        elif titles[1:] and (not place or rows[place - 1].section is not row.section):
            label = f", {row.section.measure.label}" if measures[1:] else ""
            body.append([Text(subject + label, "bold")])
        body.append([_styled(key, entry[key]) for key in header])
    show_table(title[:1].upper() + title[1:] if not shared else title, header, body)
    return len(body) + 3 + _height([title])


def _has_usual_baseline(row: _Row) -> bool:
    return row.line is None or row.line.comparison.is_main


def _entries(row: _Row, is_alone: bool) -> dict[str, str]:
    """`is_alone`: nothing is compared, so a score needs its own interval."""
    measure, line, cells = row.section.measure, row.line, row.cells
    score = number(fmean([cell.mean(measure) for cell in cells] or [math.nan]), measure)
    found = line.comparison.headline.estimate if line else cells[0].scores[measure]
    if is_alone and found:
        score = with_interval(found.mean, found.interval, measure)
    tokens, money = bill_of(cells) if cells else ("", "")
    ks = [cell.k for cell in (_cells_of(line) if line else cells)]
    return {
        "": str(cells[0].settings["prompt"]) if cells and cells[0].is_own_prompt else row.name,
        "k": ",".join(map(str, ks)) if any(ks) else "",
        "score [95%]" if is_alone else "score": score,
        "tokens": tokens,
        "cost": money,
        "against": _against(line) if line else "",
        "difference [95%]": line.difference if line else "",
        "verdict": (line.verdict or "no verdict") if line else "",
        "questions": f"{found.questions:,}" if found else "",
    }


def _against(line: Finding) -> str:
    comparison = line.comparison
    if comparison.variants:
        return comparison.reference if len(comparison.variants.panels) == 2 else line.against
    return (
        comparison.baseline or "" if comparison.is_main else line.against.removeprefix("against ")
    )


def _styled(column: str, text: str) -> Text:
    return Text(text, STYLES.get(text, "") if column == "verdict" else "")


def _terms(rows: Sequence[_Row]) -> Iterator[str]:
    lines = [row.line for row in rows if row.line]
    margins = (amount(x.comparison.margin, x.comparison.measure) for x in lines)
    margin, verdicts = " or ".join(dict.fromkeys(margins)), {line.verdict for line in lines}
    if terms := [text.format(margin) for verdict, text in _TERMS.items() if verdict in verdicts]:
        yield " ".join(terms)
    if any(len({c.questions_asked for c in x.comparison.headline.cells}) > 1 for x in lines):
        yield "A score is on all of its cell's questions; a difference, on those that both had."


def _notes(findings: Findings, rows: Sequence[_Row]) -> Iterator[str]:
    """The most pressing first. One that several sections share is said once."""
    sections = [*findings.panels, *findings.between]
    said = [(section, text) for section in sections for text in section.cautions]
    said += [(x.section, _remark(x.name, x.line)) for x in rows if x.line and x.line.remarks]
    for section, _, cells, _ in {row.section.title: row for row in rows if row.cells}.values():
        text = levels_in_words(cells[0], section.measure)
        said += [] if text in "".join(findings.summary) else [(section, text)]
    said += [(section, section.spread) for section in sections if section.spread]
    for text, own in group_by(said, lambda both: both[1]).items():
        is_general = len(findings.panels) == 1 or len(own) >= len(findings.panels)
        yield text if is_general else f"{listing(each.title for each, _ in own)}: {text}"


def _remark(name: str, line: Finding) -> str:
    is_plain_prompt = line.comparison.variants and name == NO_DEMOS
    return f"{line.comparison.variant if is_plain_prompt else name}: {line.remarks}"


def _next_step(findings: Findings, study: Study) -> list[str]:
    if step := findings.next_step:
        return [f"{step.purpose}:", step.command]
    if findings.lines or study.gaps:
        return []
    if all(cell.is_own_prompt for cell in study.cells):
        name = findings.panels[0].measure.name if findings.panels else "MEASURE"
        return [f"To shorten it, add trim={name}. To compare two files: icl -m prompt.path=A,B ..."]
    return ["For a verdict, add cells to compare with: another prompt, or gold at a k above 0."]


def _height(texts: Sequence[str]) -> int:
    return sum(math.ceil(len(text) / SCREEN_COLUMNS) for text in texts)
