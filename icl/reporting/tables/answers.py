"""The tables of what lies behind the scores: mistakes, predicted labels, seeds and flips."""

import math
from collections import Counter
from collections.abc import Sequence

import pandas as pd

from icl.analysis.cells import Panel, Study
from icl.reporting.flips import Flips
from icl.reporting.seed_effects import SeedEffects
from icl.reporting.tables.columns import Row, frame_of, identity
from icl.reporting.tables.formats import Table, Tabular
from icl.reporting.text.captions import design_of, gold_labels, has_labels, predicted
from icl.reporting.text.collapse import NEARLY_ALL, collapsed_seeds, distinct_seeds
from icl.reporting.text.notes import say_all
from icl.reporting.text.quantities import number
from icl.tasks.short_answer import KINDS, has_mistakes

MOST_LABELS = 10
SEEDS_COLUMNS = ("measure", "baseline", "seed", "difference", "questions")
FLIPS_COLUMNS = (
    *("seed", "change", "id", "question", "answers", "before", "after", "flags", "measure"),
    *("net", "seeds", "lost", "gained", "baseline", "variant", "reference"),
)


def mistakes_table(study: Study) -> Table:
    """Per 100 answers, how many are right, and how many are each kind of mistake."""
    shares = {}
    for cell in study.cells:
        if has_mistakes([measure.name for measure in cell.answers]):
            right = next(measure for measure in cell.answers if measure.is_pass_or_fail)
            answers = sum(each.n for each in cell.totals) or math.nan
            counts = sum((record.mistakes for record in cell.records.values()), Counter[str]())
            shares[cell] = {right.name: cell.mean(right)}
            shares[cell] |= {kind: 100 * counts[kind] / answers for kind in KINDS}

    def tabular(panel: Panel) -> Tabular:
        kinds = (kind.replace("_", " ").capitalize() for kind in KINDS)
        body = [
            [c.label.perturbation, str(c.k), *map(number, shares[c].values()), say_all(c.flags)]
            for c in panel.all_cells
            if c in shares
        ]
        note = (
            "Each wrong answer counts once, in the first column that fits. Holds gold: a right "
            "answer among other words. Cut off: it reached the token limit. Copied: it is the "
            f"answer of a demonstration. {design_of(panel.all_cells)}"
        )
        title = f"{panel.name}: how answers fail, per 100 answers"
        return Tabular(title, ["Perturbation", "k", "Right", *kinds, "Notes"], body, note)

    rows = [identity(cell) | own | {"flags": say_all(cell.flags)} for cell, own in shares.items()]
    return Table(frame_of(rows, study), list(map(tabular, study.panels)))


def labels_table(study: Study) -> Table:
    """How often each label of a choice task is predicted, and how many seeds collapse onto it."""
    counts = {cell: predicted(cell) for cell in study.cells if has_labels(cell)}
    collapsed = {cell: collapsed_seeds(cell) for cell in counts}

    def tabular(panel: Panel) -> Tabular:
        cells, golds = [c for c in panel.all_cells if counts.get(c)], gold_labels(panel.any_cell)
        labels = [label for label, _ in sum((counts[c] for c in cells), golds).most_common()]
        columns = {label or "(none)": [label] for label in sorted(labels[:MOST_LABELS])}
        if others := labels[MOST_LABELS:]:
            columns["(others)"] = others

        def shares(own: Counter[str]) -> list[str]:
            return [number(_share(own, column)) for column in columns.values()]

        body = [["the right answers", "", *shares(golds), ""]] if golds else []
        for cell in cells:
            times = collapsed[cell].total()
            seeds = f"{times:,} of {len(distinct_seeds(cell)):,}" if times else ""
            body.append([cell.label.perturbation, str(cell.k), *shares(counts[cell]), seeds])
        title = f"{panel.name}: how often each label is predicted, per 100 answers"
        note = design_of(panel.all_cells)
        if any(collapsed[cell] for cell in cells):
            note += (
                f" A collapsed seed gives one label to {NEARLY_ALL:.0%} or more of the questions."
            )
        return Tabular(title, ["Perturbation", "k", *columns, "Collapsed seeds"], body, note)

    rows = [
        identity(cell)
        | {"label": label, "share": _share(own, [label])}
        | {"seeds": len(distinct_seeds(cell)), "collapsed_seeds": collapsed[cell][label]}
        for cell, own in counts.items()
        for label in sorted(own)
    ]
    return Table(frame_of(rows, study), [tabular(p) for p in study.panels if p.any_cell in counts])


def seeds_frame(study: Study, seed_effects: Sequence[SeedEffects]) -> pd.DataFrame:
    """Each main headline at each of its seeds."""
    rows = []
    for comparison, effects in seed_effects:
        pairs = comparison.headline.pairs
        row = identity(pairs[0].cell) | {"k": " ".join(str(pair.cell.k) for pair in pairs)}
        row |= {"measure": comparison.measure.name, "baseline": comparison.baseline}
        for difference, questions, record in sorted(effects, key=lambda e: e.record.about.seed):
            own = {"seed": record.about.seed, "difference": difference, "questions": questions}
            rows.append(row | own)
    return frame_of(rows, study, last=SEEDS_COLUMNS)


def flips_frame(study: Study, flips: Sequence[Flips]) -> pd.DataFrame:
    """One row for each seed at which a question flipped, with that question's whole record."""
    rows = []
    for each in flips:
        names, flags = identity(each.pair.cell), say_all(each.pair.cell.flags)
        names |= {"baseline": each.comparison.baseline or ""}
        names |= {"variant": each.comparison.variant, "reference": each.comparison.reference}
        for flip in each.kept:
            for outcome in (outcome for outcome in flip.outcomes if outcome.change):
                change = "gained" if outcome.change > 0 else "lost"
                row: Row = {"seed": outcome.seed, "change": change}
                row |= {"id": flip.id, "question": flip.question, "answers": flip.answers}
                row |= {"before": outcome.before, "after": outcome.after, "flags": flags}
                row |= {"measure": each.measure.name, "net": flip.net, "seeds": flip.seeds}
                rows.append(names | row | {"lost": flip.lost, "gained": flip.gained})
    return frame_of(rows, study, last=FLIPS_COLUMNS)


def _share(counts: Counter[str], labels: Sequence[str]) -> float:
    return 100 * sum(counts[label] for label in labels) / counts.total()
