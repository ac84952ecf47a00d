"""The tables that people read: on the page, in Markdown and in LaTeX."""

from collections.abc import Iterator, Sequence

from icl.analysis.between import Between
from icl.analysis.cells import CellResult, Panel, group_by
from icl.analysis.comparisons import SMALLER_K, Comparison
from icl.analysis.contrasts import Contrast
from icl.analysis.notes import Remark
from icl.analysis.variants import GROUPS, Variants
from icl.reporting.export import Table
from icl.reporting.findings import name_of
from icl.reporting.spelling import (
    BASELINES,
    difference,
    number,
    with_interval,
)
from icl.reporting.tables import cell_flags, mistake_shares, mistakes_measure, score_interval
from icl.reporting.wording import say, say_all
from icl.tasks.catalogue import KINDS
from icl.tasks.measure import Measure

KEEPS = {
    "format": "Format",
    "label_space": "Label space",
    "input_distribution": "Input distribution",
    "mapping": "Mapping",
}


def headline_views(panel: Panel, comparisons: Sequence[Comparison]) -> Iterator[Table]:
    """The paper's Table 1, beside the measured effects."""
    for baseline, against in BASELINES.items():
        own = [c for c in comparisons if c.baseline == baseline]
        measures = list(dict.fromkeys(c.measure for c in own))
        rows = []
        for name, each in group_by(own, lambda c: c.perturbation).items():
            headlines = {c.measure: c.headline for c in each}
            pairs = each[0].headline.pairs
            keeps = pairs[-1].cell.first.record.about.keeps
            kept = [keeps.get(key, "unknown") for key in KEEPS]
            ks = ",".join(str(pair.cell.k) for pair in pairs)
            rows.append([name, *kept, ks, *_verdicts(headlines, measures)])
        if rows:
            caption = f"{panel.name}: what each keeps, and its mean difference from {against}"
            yield Table(caption, ["Perturbation", *KEEPS.values(), "k", *_heads(measures)], rows)


def cell_views(
    panel: Panel, comparisons: Sequence[Comparison], twins: dict[CellResult, CellResult]
) -> Iterator[Table]:
    parts = {(p.pairs[0].cell, c.measure, c.baseline): p for c in comparisons for p in c.parts}
    header = ["Perturbation", "k", "Shown", "Seeds", "Score", "SD"]
    header += ["From gold", "Verdict", "From no demonstrations", "Verdict", "Notes"]
    for measure in dict.fromkeys(measure for cell in panel.all_cells for measure in cell.scores):
        rows = []
        for cell in panel.all_cells:
            row = [cell.label.perturbation, str(cell.k), f"{cell.k_shown:.2f}"]
            row += [str(len(cell.seeds(measure))), _score(cell, measure)]
            row.append(number(cell.spread(measure), measure))
            notes = [cell_flags(cell, twins.get(cell))]
            for baseline in BASELINES:
                part = parts.get((cell, measure, baseline), Contrast([]))
                row += [difference(part, measure), part.verdict or ""]
                notes += [f"{baseline}: {n}" for n in map(say, part.notes) if n not in notes[0]]
            rows.append([*row, "; ".join(filter(None, notes))])
        yield Table(f"{panel.name}: {measure.label} of each cell", header, rows)


def k_views(panel: Panel, comparisons: Sequence[Comparison]) -> Iterator[Table]:
    own = [(c, part) for c in comparisons if c.baseline == SMALLER_K for part in c.parts]
    measures = list(dict.fromkeys(c.measure for c, _ in own))
    rows = []
    for pair, each in group_by(own, lambda both: both[1].pairs[0]).items():
        large, small = pair.cell, pair.baseline
        verdicts = _verdicts({c.measure: part for c, part in each}, measures)
        rows.append([large.label.perturbation, str(small.k), str(large.k), *verdicts])
    if rows:
        header = ["Perturbation", "From k", "To k", *_heads(measures)]
        yield Table(f"{panel.name}: the effect of more demonstrations", header, rows)


def mistakes_view(panel: Panel) -> Table:
    header = ["Perturbation", "k", "Right", *(k.replace("_", " ").capitalize() for k in KINDS)]
    rows = []
    for cell in panel.all_cells:
        if not (right := mistakes_measure(cell)):
            continue
        shares = map(number, [cell.mean(right), *mistake_shares(cell).values()])
        rows.append([cell.label.perturbation, str(cell.k), *shares, cell_flags(cell)])
    return Table(f"{panel.name}: how answers fail, per 100 answers", [*header, "Notes"], rows)


def variant_views(variants: Variants, by_panel: dict[Panel, list[Comparison]]) -> Iterator[Table]:
    verdicts = {
        (c.panel, c.perturbation, c.measure): c.headline.verdict or ""
        for panel in variants.panels.values()
        for c in by_panel.get(panel, [])
        if c.is_main
    }
    cells = variants.cells()
    for measure in dict.fromkeys(
        m for own in cells.values() for c in own.values() for m in c.scores
    ):
        rows = []
        for name, own in cells.items():
            scores = [cell.scores[measure].mean for cell in own.values() if measure in cell.scores]
            row = [name, number(max(scores, default=0) - min(scores, default=0), measure)]
            for variant, panel in variants.panels.items():
                score = number(own[variant].mean(measure), measure) if variant in own else ""
                row += [score, verdicts.get((panel, name, measure), "")]
            flags = (f"{v}: {cell_flags(cell)}" for v, cell in own.items() if cell_flags(cell))
            rows.append([*row, "; ".join(flags)])
        heads = [head for variant in variants.panels for head in (variant, "Verdict")]
        caption = (
            f"{variants.setting}: {measure.label} at k={variants.k} across "
            f"{GROUPS[variants.group]}, with the headline verdict against gold "
            "(for gold, against no demonstrations)"
        )
        yield Table(caption, ["Perturbation", "Range", *heads, "Notes"], rows)


def between_views(between: Sequence[Between]) -> Iterator[Table]:
    for own in group_by(between, lambda b: id(b.variants)).values():
        measures = list(dict.fromkeys(b.measure for b in own))
        rows = [
            [name, *_verdicts({b.measure: b.headline for b in each}, measures)]
            for name, each in group_by(own, name_of).items()
        ]
        yield Table(
            f"Between {GROUPS[own[0].variants.group]}", ["Difference", *_heads(measures)], rows
        )


def _score(cell: CellResult, measure: Measure) -> str:
    return with_interval(cell.mean(measure), score_interval(cell, measure), measure)


def _heads(measures: Sequence[Measure]) -> list[str]:
    return [*(head for m in measures for head in (m.label, "Verdict")), "Notes"]


def _verdicts(contrasts: dict[Measure, Contrast], measures: Sequence[Measure]) -> list[str]:
    """A difference and a verdict for each measure, then the flags that they share."""
    row = []
    for measure in measures:
        contrast = contrasts.get(measure, Contrast([]))
        row += [difference(contrast, measure), contrast.verdict or ""]
    first = next(iter(contrasts.values()))
    notes = [n for n in first.notes if n is Remark.ONE_DRAW or not first.verdict]
    return [*row, say_all([*first.flags, *notes])]
