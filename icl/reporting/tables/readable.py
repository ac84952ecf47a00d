"""The tables that people read: on the page, in Markdown and in LaTeX."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence

from icl.analysis.analysis import Analysis
from icl.analysis.between import Between
from icl.analysis.cells import CellResult, Panel, group_by
from icl.analysis.comparisons import SMALLER_K, Comparison
from icl.analysis.contrasts import Contrast
from icl.analysis.notes import (
    LeftOut,
    MarginRaised,
    Note,
    OutOfReach,
    UnaskedClasses,
    WorstCases,
    WouldSettle,
)
from icl.analysis.variants import GROUPS, Variants
from icl.reporting.tables import frames as tables
from icl.reporting.tables.formats import Table
from icl.reporting.tables.main import main_view
from icl.reporting.text.captions import (
    design_of,
    gold_labels,
    has_labels,
    levels_in_words,
    predicted,
)
from icl.reporting.text.notes import say, say_all
from icl.reporting.text.quantities import BASELINES, difference, number, with_interval
from icl.tasks.measure import Measure
from icl.tasks.short_answer import KINDS

KEEPS = {
    "format": "Format",
    "label_space": "Label space",
    "input_distribution": "Input distribution",
    "mapping": "Mapping",
}
SIDES = {"helps": "higher", "hurts": "lower"}  # one model does not help another
MOST_LABELS = 10
INTERVALS = "Brackets hold 95% intervals."
# Notes that change what a verdict means, and so are given even if only one measure has them.
DECISIVE = LeftOut | MarginRaised | UnaskedClasses | WorstCases


def readable_tables(analysis: Analysis) -> dict[str, list[Table]]:
    """By the name of their file."""
    by_panel = group_by(analysis.comparisons, lambda comparison: comparison.panel)
    panels = [(panel, by_panel.get(panel, [])) for panel in analysis.study.panels]
    twins = tables.find_twins(analysis.study)
    by_variants = group_by(analysis.between, lambda between: id(between.variants))
    found = {
        "main": [main_view(analysis)],
        "headlines": [t for panel, own in panels for t in _headlines(panel, own)],
        "cells": [t for panel, own in panels for t in _cells(panel, own, twins)],
        "k_effects": [t for panel, own in panels for t in _k_effects(panel, own)],
        "variants": [t for each in analysis.variants for t in _variants(each, by_panel)],
        "between": [t for own in by_variants.values() for t in _between(own)],
        "mistakes": [_mistakes(panel) for panel, _ in panels],
        "labels": [_labels(panel) for panel, _ in panels if has_labels(panel.any_cell)],
    }
    return {name: [t.without_empty_columns() for t in own if t.rows] for name, own in found.items()}


def _headlines(panel: Panel, comparisons: Sequence[Comparison]) -> Iterator[Table]:
    """The paper's Table 1, beside the measured effects."""
    for baseline, against in BASELINES.items():
        own = [c for c in comparisons if c.baseline == baseline]
        measures = list(dict.fromkeys(c.measure for c in own))
        rows = []
        for name, each in group_by(own, lambda c: c.perturbation).items():
            pairs = each[0].headline.pairs
            kept = [pairs[-1].cell.about.keeps.get(key, "unknown") for key in KEEPS]
            ks = ", ".join(str(pair.cell.k) for pair in pairs)
            headlines = {c.measure: c.headline for c in each}
            rows.append([name, *kept, ks, *_verdicts(headlines, measures)])
        title = f"{panel.name}: what each keeps, and its mean difference from {against}"
        header = ["Perturbation", *KEEPS.values(), "k", *_heads(measures)]
        yield Table(title, header, rows, _note(panel))


def _cells(
    panel: Panel, comparisons: Sequence[Comparison], twins: Mapping[CellResult, CellResult]
) -> Iterator[Table]:
    parts = {(p.pairs[0].cell, c.measure, c.baseline): p for c in comparisons for p in c.parts}
    header = ["Perturbation", "k", "Shown", "Seeds", "Score", "SD"]
    header += ["From gold", "Verdict", "From no demonstrations", "Verdict", "Notes"]
    for measure in dict.fromkeys(measure for cell in panel.all_cells for measure in cell.answers):
        rows = []
        for cell in panel.all_cells:
            row = [cell.label.perturbation, str(cell.k), f"{cell.k_shown:.2f}"]
            row += [str(len(cell.per_seed(measure))), _score(cell, measure)]
            row.append(number(cell.spread(measure), measure))
            notes = [tables.cell_flags(cell, twins.get(cell))]
            for baseline in BASELINES:
                part = parts.get((cell, measure, baseline), Contrast([]))
                row += [difference(part, measure), part.verdict or ""]
                own = (say(note) for note in _lasting(part) if note not in cell.flags)
                notes += [f"{baseline}: {text}" for text in own]
            rows.append([*row, "; ".join(filter(None, notes))])
        note = (
            "Shown is the mean number of demonstrations that fitted the window (k_shown), and SD "
        )
        note += f"the standard deviation over seeds. {_note(panel)} "
        note += levels_in_words(panel.any_cell, measure)
        title = f"{panel.name}: {measure.label} of each cell"
        yield Table(title, header, rows, note.strip(), measure)


def _k_effects(panel: Panel, comparisons: Sequence[Comparison]) -> Iterator[Table]:
    own = [(c, part) for c in comparisons if c.baseline == SMALLER_K for part in c.parts]
    measures = list(dict.fromkeys(c.measure for c, _ in own))
    rows = []
    for pair, each in group_by(own, lambda both: both[1].pairs[0]).items():
        verdicts = _verdicts({c.measure: part for c, part in each}, measures)
        ks = str(pair.baseline.k), str(pair.cell.k)
        rows.append([pair.cell.label.perturbation, *ks, *verdicts])
    header = ["Perturbation", "From k", "To k", *_heads(measures)]
    yield Table(f"{panel.name}: the effect of more demonstrations", header, rows, _note(panel))


def _variants(variants: Variants, by_panel: Mapping[Panel, list[Comparison]]) -> Iterator[Table]:
    headlines = {
        (c.panel, c.perturbation, c.measure): c.headline
        for panel in variants.panels.values()
        for c in by_panel.get(panel, [])
        if c.is_main
    }
    cells = variants.cells()
    measures = (m for own in cells.values() for cell in own.values() for m in cell.scores)
    for measure in dict.fromkeys(measures):
        rows = []
        for name, own in cells.items():
            scores = [cell.scores[measure].mean for cell in own.values() if measure in cell.scores]
            row = [name, number(max(scores, default=0) - min(scores, default=0), measure)]
            notes = []
            for variant, panel in variants.panels.items():
                score = number(own[variant].mean(measure), measure) if variant in own else ""
                headline = headlines.get((panel, name, measure), Contrast([]))
                row += [score, headline.verdict or ""]
                flags = own[variant].flags if variant in own else []
                if said := say_all(
                    [*flags, *(n for n in headline.notes if isinstance(n, DECISIVE))]
                ):
                    notes.append(f"{variant}: {said}")
            rows.append([*row, "; ".join(notes)])
        heads = [head for variant in variants.panels for head in (variant, "Verdict")]
        title = f"{variants.setting}: {measure.label} at k={variants.k}"
        title += f" across {GROUPS[variants.group]}"
        note = (
            "The verdict is the headline's, against gold, and for gold against no demonstrations."
        )
        note += f" {design_of(_cells_of(variants))}"
        yield Table(title, ["Perturbation", "Range", *heads, "Notes"], rows, note, measure)


def _between(between: Sequence[Between]) -> Iterator[Table]:
    variants, measures = between[0].variants, list(dict.fromkeys(b.measure for b in between))
    rows = []
    for (variant, reference), couple in group_by(between, lambda b: b[1:3]).items():
        rows.append([f"{variant} minus {reference}"])
        for each in group_by(couple, lambda b: (b.perturbation, b.baseline)).values():
            first = each[0]
            what = f"effect against {BASELINES[first.baseline]}" if first.baseline else "score"
            headlines = {b.measure: b.headline for b in each}
            entries = (SIDES.get(text, text) for text in _verdicts(headlines, measures))
            rows.append([first.perturbation, what, *entries])
    note = (
        "A difference in an effect is a difference of differences. Each is the mean over k. "
        f"{INTERVALS} {design_of(_cells_of(variants))}"
    )
    title = f"{variants.setting}: paired differences between {GROUPS[variants.group]}"
    yield Table(title, ["Perturbation", "Difference in", *_heads(measures)], rows, note)


def _mistakes(panel: Panel) -> Table:
    header = ["Perturbation", "k", "Right", *(k.replace("_", " ").capitalize() for k in KINDS)]
    rows = []
    for cell in panel.all_cells:
        if right := tables.mistakes_measure(cell):
            shares = map(number, [cell.mean(right), *tables.mistake_shares(cell).values()])
            rows.append([cell.label.perturbation, str(cell.k), *shares, tables.cell_flags(cell)])
    note = (
        "Each wrong answer counts once, in the first column that fits. Holds gold: a right answer "
        "among other words. Cut off: it reached the token limit. Copied: it is the answer of a "
        f"demonstration. {design_of(panel.all_cells)}"
    )
    return Table(f"{panel.name}: how answers fail, per 100 answers", [*header, "Notes"], rows, note)


def _labels(panel: Panel) -> Table:
    counts = {(c.label.perturbation, str(c.k)): predicted(c) for c in panel.all_cells}
    if golds := gold_labels(panel.any_cell):
        counts = {("the right answers", ""): golds} | counts
    labels = [label for label, _ in sum(counts.values(), Counter[str]()).most_common()]
    columns = {label or "(none)": [label] for label in sorted(labels[:MOST_LABELS])}
    columns |= {"(others)": labels[MOST_LABELS:]} if labels[MOST_LABELS:] else {}
    rows = [
        [*name, *(number(100 * sum(own[x] for x in xs) / own.total()) for xs in columns.values())]
        for name, own in counts.items()
        if own
    ]
    title = f"{panel.name}: how often each label is predicted, per 100 answers"
    return Table(title, ["Perturbation", "k", *columns], rows, design_of(panel.all_cells))


def _note(panel: Panel) -> str:
    return f"{INTERVALS} {design_of(panel.all_cells)}"


def _cells_of(variants: Variants) -> list[CellResult]:
    return [cell for panel in variants.panels.values() for cell in panel.all_cells]


def _score(cell: CellResult, measure: Measure) -> str:
    return with_interval(cell.mean(measure), tables.score_interval(cell, measure), measure)


def _lasting(contrast: Contrast) -> list[Note]:
    """Advice on what to run next does not belong in a paper's table."""
    return [note for note in contrast.notes if not isinstance(note, WouldSettle | OutOfReach)]


def _heads(measures: Sequence[Measure]) -> list[str]:
    return [*(head for measure in measures for head in (measure.label, "Verdict")), "Notes"]


def _verdicts(contrasts: Mapping[Measure, Contrast], measures: Sequence[Measure]) -> list[str]:
    """A difference and a verdict for each measure, then their notes."""
    row = []
    for measure in measures:
        contrast = contrasts.get(measure, Contrast([]))
        row += [difference(contrast, measure), contrast.verdict or ""]
    first, *others = contrasts.values()
    shared = [note for note in _lasting(first) if all(note in each.notes for each in others)]
    notes = [say_all([*first.flags, *shared])]
    for measure, contrast in contrasts.items():
        own = (n for n in contrast.notes if isinstance(n, DECISIVE) and n not in shared)
        notes += [f"{measure.label}: {say(note)}" for note in own]
    return [*row, "; ".join(filter(None, notes))]
