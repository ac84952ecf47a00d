"""The tables of paired differences.

A CSV file has a row for each difference. For reading, a row has its measures side by side.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import pandas as pd

from icl.analysis.analysis import Analysis
from icl.analysis.cells import Panel, group_by
from icl.analysis.comparisons import GROUPS, Comparison, Kind, Variants
from icl.analysis.differences import Difference
from icl.analysis.notes import LeftOut, MarginRaised, UnaskedClasses, WorstCases
from icl.reporting.tables.columns import (
    INTERVALS,
    Row,
    difference_columns,
    frame_of,
    identity,
    lasting_notes,
)
from icl.reporting.tables.formats import Table, Tabular
from icl.reporting.text.captions import design_of
from icl.reporting.text.notes import say, say_all
from icl.reporting.text.quantities import BASELINES, at_k, difference, number, verdict_of

KEEPS = {
    "format": "Format",
    "label_space": "Label space",
    "input_distribution": "Input distribution",
    "mapping": "Mapping",
}
# Notes that change what a verdict means, and so are given even if only one measure has them.
DECISIVE = LeftOut | MarginRaised | UnaskedClasses | WorstCases
BETWEEN_COLUMNS = (
    *("group", "setting", "variant", "reference", "perturbation", "k", "measure", "baseline"),
    *("difference", "low", "high", "verdict", "p", "note", "seeds", "questions", "flags"),
)


class _Entry(NamedTuple):
    comparison: Comparison
    difference: Difference
    baseline: str

    @property
    def verdict(self) -> str:
        return verdict_of(self.comparison, self.difference)

    @property
    def row(self) -> Row:
        found, pairs = self.difference.estimate, self.difference.pairs
        row = identity(pairs[0].cell) | {"k": " ".join(str(pair.cell.k) for pair in pairs)}
        row |= {"measure": self.comparison.measure.name, "baseline": self.baseline}
        row |= difference_columns(self.difference, "difference", prefix="")
        row["verdict"] = self.verdict
        row |= {"seeds": found.seeds if found else 0, "n": found.questions if found else 0}
        return row | {"flags": say_all(self.difference.flags)}


def headlines_table(analysis: Analysis) -> Table:
    """Each perturbation against each baseline, as the mean over k, beside what it keeps."""

    def names(entry: _Entry) -> list[str]:
        pairs = entry.difference.pairs
        kept = [pairs[-1].cell.about.keeps.get(key, "unknown") for key in KEEPS]
        return [entry.comparison.perturbation, *kept, ", ".join(str(p.cell.k) for p in pairs)]

    entries = [_headline(each) for each in analysis.within_panels if each.kind is not Kind.K]
    tabulars = [
        _tabular(
            f"{panel.name}: what each keeps, and its mean difference from {against}",
            ["Perturbation", *KEEPS.values(), "k"],
            [entry for entry in own if entry.baseline == baseline],
            names,
            _note([panel]),
        )
        for panel, own in group_by(entries, lambda entry: entry.comparison.panel).items()
        for baseline, against in BASELINES.items()
    ]
    rows = [
        row | {"questions": row["n"], "stopped": str(entry.comparison.stopped or "")}
        for entry in entries
        for row in [entry.row]
    ]
    return Table(frame_of(rows, analysis.study, ["measure", "baseline"]), tabulars)


def k_effects_table(analysis: Analysis) -> Table:
    """Each perturbation's largest k against every smaller one."""

    def names(entry: _Entry) -> list[str]:
        (pair,) = entry.difference.pairs
        return [entry.comparison.perturbation, str(pair.baseline.k), str(pair.cell.k)]

    entries = [
        _Entry(each, part, f"k={part.pairs[0].baseline.k}")
        for each in analysis.within_panels
        if each.kind is Kind.K
        for part in each.parts
    ]
    title, header = "the effect of more demonstrations", ["Perturbation", "From k", "To k"]
    tabulars = [
        _tabular(f"{panel.name}: {title}", header, own, names, _note([panel]))
        for panel, own in group_by(entries, lambda entry: entry.comparison.panel).items()
    ]
    rows = [entry.row for entry in entries]
    return Table(frame_of(rows, analysis.study, ["measure", "baseline"]), tabulars)


def between_table(analysis: Analysis) -> Table:
    """One variant minus another: their scores, or with a baseline their effects against it."""

    def names(entry: _Entry) -> list[str]:
        what = f"effect against {BASELINES[entry.baseline]}" if entry.baseline else "score"
        return [entry.comparison.perturbation, what]

    rows, tabulars = [], []
    for variants in analysis.variants:
        entries = [_headline(c) for c in analysis.between_variants if c.variants is variants]
        for entry in entries:
            row, each = entry.row, entry.comparison
            row |= {"group": variants.group, "setting": variants.setting, "questions": row["n"]}
            row |= {"variant": each.variant, "reference": each.reference}
            rows.append(row | {"perturbation": each.perturbation})
        title = f"{variants.setting}: paired differences between {GROUPS[variants.group]}"
        note = "A difference in an effect is a difference of differences. Each is the mean over k. "
        note += _note(list(variants.panels.values()))
        tabulars.append(_tabular(title, ["Perturbation", "Difference in"], entries, names, note))
    return Table(pd.DataFrame(rows, columns=list(BETWEEN_COLUMNS)), tabulars)


def variants_tabulars(analysis: Analysis) -> Iterator[Tabular]:
    """For each measure, the variants' scores and verdicts side by side. It has no CSV file."""
    for variants in analysis.variants:
        yield from _side_by_side(variants, analysis)


def _side_by_side(variants: Variants, analysis: Analysis) -> Iterator[Tabular]:
    main = (each for each in analysis.within_panels if each.is_main)
    headlines = {(each.panel, each.perturbation, each.measure): each.headline for each in main}
    cells = variants.cells()
    measures = (m for own in cells.values() for cell in own.values() for m in cell.scores)
    heads = [head for variant in variants.panels for head in (variant, "Verdict")]
    note = "The verdict is the headline's, against gold, and for gold against no demonstrations. "
    note += design_of([cell for panel in variants.panels.values() for cell in panel.all_cells])
    for measure in dict.fromkeys(measures):
        rows = []
        for name, own in cells.items():
            scores = [cell.scores[measure].mean for cell in own.values() if measure in cell.scores]
            row, notes = (
                [name, number(max(scores, default=0) - min(scores, default=0), measure)],
                [],
            )
            for variant, panel in variants.panels.items():
                cell = own.get(variant)
                headline = headlines.get((panel, name, measure), Difference([]))
                row += [number(cell.mean(measure), measure) if cell else "", headline.verdict or ""]
                decisive = (each for each in headline.notes if isinstance(each, DECISIVE))
                if said := say_all([*(cell.flags if cell else ()), *decisive]):
                    notes.append(f"{variant}: {said}")
            rows.append([*row, "; ".join(notes)])
        title = f"{variants.setting}: {measure.label} {at_k(variants.k)}"
        title += f" across {GROUPS[variants.group]}"
        yield Tabular(title, ["Perturbation", "Range", *heads, "Notes"], rows, note)


def _headline(comparison: Comparison) -> _Entry:
    return _Entry(comparison, comparison.headline, comparison.baseline or "")


def _note(panels: Sequence[Panel]) -> str:
    return f"{INTERVALS} {design_of([cell for panel in panels for cell in panel.all_cells])}"


def _tabular(
    title: str,
    header: Sequence[str],
    entries: Sequence[_Entry],
    names: Callable[[_Entry], list[str]],
    note: str,
) -> Tabular:
    """`names` fills the columns of `header`. Two variants get a heading over their rows."""
    measures, rows = list(dict.fromkeys(entry.comparison.measure for entry in entries)), []
    by_sides = group_by(entries, lambda e: (e.comparison.variant, e.comparison.reference))
    for (variant, reference), own in by_sides.items():
        if variant:
            rows.append([f"{variant} minus {reference}"])
        for alike in group_by(own, lambda e: (e.comparison.perturbation, e.baseline)).values():
            row, found = names(alike[0]), {e.comparison.measure: e for e in alike}
            for measure in measures:
                each = found.get(measure)
                row += [difference(each.difference, measure), each.verdict] if each else ["", ""]
            rows.append([*row, _notes(alike)])
    heads = (head for measure in measures for head in (measure.label, "Verdict"))
    return Tabular(title, [*header, *heads, "Notes"], rows, note)


def _notes(entries: Sequence[_Entry]) -> str:
    """Those that all of a row's measures have, then the decisive ones of each."""
    first, *others = (entry.difference for entry in entries)
    shared = [note for note in lasting_notes(first) if all(note in each.notes for each in others)]
    notes = [say_all([*first.flags, *shared])]
    for entry in entries:
        own = (n for n in entry.difference.notes if isinstance(n, DECISIVE) and n not in shared)
        notes += [f"{entry.comparison.measure.label}: {say(note)}" for note in own]
    return "; ".join(filter(None, notes))
