"""The study as data frames, one function for each CSV file."""

import math
from collections.abc import Iterable, Sequence
from typing import Any

import pandas as pd

from icl.analysis.analysis import Analysis
from icl.analysis.between import Between
from icl.analysis.cells import CellResult, Study, group_by, repeated_seeds
from icl.analysis.comparisons import SMALLER_K, Comparison
from icl.analysis.contrasts import Contrast
from icl.analysis.labels import AXES
from icl.analysis.notes import Note, Remark, RepeatsSeed, SamePromptsAs
from icl.analysis.pairing import Pair
from icl.reporting.flips import Flips
from icl.reporting.seed_effects import SeedEffects
from icl.reporting.text.captions import has_labels, predicted
from icl.reporting.text.notes import say_all
from icl.tasks.measure import Measure
from icl.tasks.short_answer import KINDS, has_mistakes
from icl.types import GOLD, NO_DEMOS

Row = dict[str, Any]
DIFFERENCE = ("", "_low", "_high", "_verdict", "_p", "_note")


def results_table(study: Study) -> pd.DataFrame:
    rows = []
    for cell in study.cells:
        repeats = repeated_seeds([cell])
        for seed, draw in cell.draws.items():
            metrics = {
                key: value
                for key, value in draw.record.totals.as_stored().items()
                if key != "measures"
            }
            metrics["served_by"] = " ".join(metrics.get("served_by") or [])
            is_idle = cell.perturbation not in (GOLD, NO_DEMOS) and metrics["changed"] == 0
            holds = {
                Remark.SHORT: metrics["k_shown"] < cell.k,
                Remark.CHANGED_NOTHING: is_idle,
                Remark.PILOT: cell.is_pilot,
            }
            repeated = [RepeatsSeed(repeats[seed])] if seed in repeats else []
            flags = say_all([*(flag for flag, is_so in holds.items() if is_so), *repeated])
            row = {"seed": seed, **metrics, "flags": flags, "cell_id": draw.record.about.cell_id}
            rows.append(identity(cell) | row)
    return _frame(rows, study, [*AXES, "seed", "n", *_first_measures(study), "k_shown"])


def summary_table(analysis: Analysis) -> pd.DataFrame:
    study, comparisons = analysis.study, analysis.comparisons
    parts = {
        (part.pairs[0].cell, comparison.measure, comparison.baseline): part
        for comparison in comparisons
        for part in comparison.parts
    }
    twins = find_twins(study)
    rows = []
    for cell in study.cells:
        sizes = [draw.record.totals.n for draw in cell.counted.values()]
        row = identity(cell) | {"seeds": len(sizes), "n": min(sizes, default=0)}
        row |= {"k_shown": cell.k_shown, "changed": cell.changed}
        row |= {
            "controls": cell.average(lambda totals: totals.controls),
            "flags": cell_flags(cell, twins.get(cell)),
        }
        for measure in study.measures:
            low, high = score_interval(cell, measure)
            name = measure.name
            row |= {name: cell.mean(measure), f"{name}_low": low, f"{name}_high": high}
            row[f"{name}_std"] = cell.spread(measure)
            for baseline in (GOLD, NO_DEMOS):
                part = parts.get((cell, measure, baseline), Contrast([]))
                row |= difference_columns(f"{name}_vs_{baseline}", part)
        row |= {f"{loss.name.lower()}_share": share for loss, share in cell.lost.items()}
        rows.append(row | {"cell_id": cell.first.record.about.cell_id})
    return _frame(rows, study, [*AXES, *_first_measures(study)])


def headlines_table(analysis: Analysis) -> pd.DataFrame:
    """One row per perturbation, baseline and measure, averaged over the values of k in `k`."""
    rows = []
    for comparison in analysis.comparisons:
        if comparison.baseline != SMALLER_K:
            headline = comparison.headline
            row = identity(headline.pairs[0].cell) | {"k": _ks(headline)}
            row |= _contrast_row(comparison, headline, comparison.baseline)
            row |= {"questions": row["n"], "stopped": str(comparison.stopped or "")}
            rows.append(row)
    return _frame(rows, analysis.study, [*AXES, "measure", "baseline"])


def between_table(analysis: Analysis) -> pd.DataFrame:
    """One variant minus another: their scores, or with a `baseline` their effects against it."""
    columns = ["group", "setting", "variant", "reference", "perturbation", "k", "measure"]
    columns += ["baseline", "difference", "low", "high", "verdict", "p", "note", "seeds"]
    rows = []
    for each in analysis.between:
        row = each._asdict() | each.variants._asdict() | {"k": _ks(each.headline)}
        row |= _contrast_row(each, each.headline, each.baseline or "")
        rows.append(row | {"questions": row["n"]})
    return pd.DataFrame(rows, columns=[*columns, "questions", "flags"])


def k_effects_table(analysis: Analysis) -> pd.DataFrame:
    """Each perturbation's largest k against every smaller one."""
    rows = [
        identity(part.pairs[0].cell) | _contrast_row(c, part, f"k={part.pairs[0].baseline.k}")
        for c in analysis.comparisons
        if c.baseline == SMALLER_K
        for part in c.parts
    ]
    return _frame(rows, analysis.study, [*AXES, "measure", "baseline"])


def mistakes_table(study: Study) -> pd.DataFrame:
    rows = [
        identity(cell)
        | {right.name: cell.mean(right), **mistake_shares(cell), "flags": cell_flags(cell)}
        for cell in study.cells
        if (right := mistakes_measure(cell))
    ]
    return _frame(rows, study, AXES)


def labels_table(study: Study) -> pd.DataFrame:
    """How often each label of a choice task is predicted, per 100 answers."""
    rows = [
        identity(cell) | {"label": label, "share": 100 * times / counts.total()}
        for cell in filter(has_labels, study.cells)
        for counts in [predicted(cell)]
        for label, times in sorted(counts.items())
    ]
    return _frame(rows, study, AXES)


def seeds_table(study: Study, seed_effects: Sequence[SeedEffects]) -> pd.DataFrame:
    """Each main headline at each of its seeds."""
    rows = []
    for comparison, effects in seed_effects:
        row = identity(comparison.headline.pairs[0].cell) | {"k": _ks(comparison.headline)}
        row |= {"measure": comparison.measure.name, "baseline": comparison.baseline}
        for difference, questions, record in sorted(effects, key=lambda e: e.record.about.seed):
            own = {"seed": record.about.seed, "difference": difference, "questions": questions}
            rows.append(row | own)
    return _frame(rows, study, AXES)


def flips_table(study: Study, flips: Sequence[Flips]) -> pd.DataFrame:
    """One row for each seed at which a question flipped, with that question's whole record."""
    rows = []
    for each in flips:
        names, flags = identity(each.pair.cell), cell_flags(each.pair.cell)
        for flip in sorted(each.kept, key=lambda flip: -abs(flip.net * flip.seeds)):
            for outcome in (outcome for outcome in flip.outcomes if outcome.change):
                change = "gained" if outcome.change > 0 else "lost"
                row: Row = {"seed": outcome.seed, "change": change}
                row |= {"id": flip.id, "question": flip.question, "answers": flip.answers}
                row |= {"before": outcome.before, "after": outcome.after, "flags": flags}
                row |= {"measure": each.measure.name, "net": flip.net, "seeds": flip.seeds}
                rows.append(names | row | {"lost": flip.lost, "gained": flip.gained})
    return _frame(rows, study, AXES)


def mistake_shares(cell: CellResult) -> dict[str, float]:
    """Per 100 answers, over all seeds."""
    answers = sum(each.n for each in cell.totals) or math.nan
    counts = [draw.mistakes for draw in cell.draws.values()]
    return {kind: 100 * sum(count[kind] for count in counts) / answers for kind in KINDS}


def mistakes_measure(cell: CellResult) -> Measure | None:
    """The measure that says which answers are right, where the wrong ones have kinds."""
    if not has_mistakes([measure.name for measure in cell.answers]):
        return None
    return next(measure for measure in cell.answers if measure.is_pass_or_fail)


def score_interval(cell: CellResult, measure: Measure) -> tuple[float, float]:
    return cell.scores[measure].interval if measure in cell.scores else (math.nan, math.nan)


def difference_columns(name: str, contrast: Contrast) -> Row:
    found = contrast.estimate
    numbers = (found.mean, *found.interval) if found else (math.nan,) * 3
    values = (*numbers, str(contrast.verdict or ""), contrast.p, say_all(contrast.notes))
    return {name + suffix: value for suffix, value in zip(DIFFERENCE, values, strict=True)}


def identity(cell: CellResult) -> Row:
    return {key: cell.settings[key] for key in AXES} | cell.label.columns


def cell_flags(cell: CellResult, twin: CellResult | None = None) -> str:
    flags: list[Note] = [*cell.flags]
    if twin and not cell.changed_nothing:
        flags.insert(cell.is_short, SamePromptsAs(twin.label.perturbation, twin.k))
    return say_all(flags)


def find_twins(study: Study) -> dict[CellResult, CellResult]:
    """For each cell whose prompts are those of an earlier cell of its panel, that cell."""
    twins: dict[CellResult, CellResult] = {}
    for panel in study.panels:
        for first, *rest in group_by(panel.cells, lambda cell: cell.first.sources).values():
            twins |= {cell: first for cell in rest if Pair(cell, first).has_same_prompts()}
    return twins


def _first_measures(study: Study) -> list[str]:
    """A task's first two measures come before the settings, and any others after them."""
    return [measure.name for measure in study.measures[:2]]


def _ks(headline: Contrast) -> str:
    return " ".join(str(pair.cell.k) for pair in headline.pairs)


def _contrast_row(comparison: Comparison | Between, contrast: Contrast, baseline: str) -> Row:
    columns = difference_columns("", contrast)
    row = {name.lstrip("_") or "difference": value for name, value in columns.items()}
    found = contrast.estimate
    sample = {"seeds": found.seeds if found else 0, "n": found.questions if found else 0}
    row |= sample | {"flags": say_all(contrast.flags)}
    return {"measure": comparison.measure.name, "baseline": baseline, **row}


def _frame(rows: Sequence[Row], study: Study, first: Iterable[str]) -> pd.DataFrame:
    """`first`, then the settings that vary, then the rest."""
    varying = sorted({key for cell in study.cells for key in cell.label.columns})
    columns = dict.fromkeys([*first, *varying, *(key for row in rows for key in row)])
    frame = pd.DataFrame(rows, columns=list(columns))
    for key in varying:  # as given: pandas would turn 8 into 8.0 beside a cell that has no value
        frame[key] = pd.Series([row.get(key) for row in rows], dtype=object)
    return frame
