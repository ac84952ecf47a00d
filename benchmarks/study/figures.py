"""The study's two figures: the carry-over, and the effect behind each claim."""

from collections.abc import Collection, Sequence
from pathlib import Path

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from benchmarks.study.carry_over import METHODS, MIN_ET_AL, with_answers, with_classes, with_labels
from benchmarks.study.claims import CLAIMS, Outcome, judge_part
from benchmarks.study.tables import DATASETS, MODELS, SMALL_MODELS, Effect, Tables
from icl.reporting.figures.drawing import FORMATS

COLOURS = dict(zip(MODELS, ("#000000", "#0072B2", "#D55E00"), strict=True))
MARKERS = dict(zip(MODELS, "Dos", strict=True))
GAP = 0.24  # between the models of one row
WIDTH = 6.75  # inches: both columns of a paper


def draw_carry_over(tables: Tables, path: Path) -> None:
    rows = {
        **{
            f"Classification, {method}\nmacro-F1": [
                with_classes(tables, m, method) for m in SMALL_MODELS
            ]
            for method in METHODS
        },
        **{
            f"Multiple choice, {method}\naccuracy": [
                with_labels(tables, model, "arc_easy", method) for model in SMALL_MODELS
            ]
            for method in METHODS
        },
        **{
            f"Generation, {DATASETS[name]}\nF1": [
                with_answers(tables, m, name) for m in SMALL_MODELS
            ]
            for name in ("nq", "squad")
        },
    }
    figure = Figure(figsize=(WIDTH, 3.3), layout="constrained")
    costs, gains = figure.subplots(1, 2, sharey=True, width_ratios=(3, 2))
    for row, (name, pairs) in enumerate(rows.items()):
        for model, pair in zip(SMALL_MODELS, pairs, strict=True):
            _interval(costs, row, model, SMALL_MODELS, pair.cost)
            _interval(gains, row, model, SMALL_MODELS, pair.gain)
        if theirs := MIN_ET_AL.get(name.partition(",")[0]):
            costs.vlines(theirs, row - 0.5, row + 0.5, color="black", linestyle=":", linewidth=1.3)
    _frame(costs, list(rows), "Wrong answers minus gold, in points")
    _frame(gains, list(rows), "Gold minus no demonstrations, in points")
    for plot in (costs, gains):
        plot.axhspan(1.5, 3.5, color="#f3f3f3", zorder=0)
    theirs_key = Line2D([], [], color="black", linestyle=":", label="Min et al., mean of 12 models")
    _save(figure, path, SMALL_MODELS, theirs_key)


def draw_claims(tables: Tables, path: Path) -> None:
    figure = Figure(figsize=(WIDTH, 3.9), layout="constrained")
    for plot, dataset in zip(figure.subplots(1, 2), ("nq", "squad"), strict=True):
        parts = [(n, part) for n in CLAIMS for part in CLAIMS[n] if part.dataset == dataset]
        for row, (_, part) in enumerate(parts):
            for model in MODELS:
                if judge_part(part, tables, model) is not Outcome.UNTESTABLE:
                    _interval(plot, row, model, MODELS, part.effect(tables, model))
        names = [f"{number}. {part.name('gpt2')}" for number, part in parts]
        _frame(plot, names, f"Points of F1 on {DATASETS[dataset]}")
    _save(figure, path, MODELS)


def _interval(plot: Axes, row: int, model: str, models: Collection[str], effect: Effect) -> None:
    y, colour = row + GAP * (list(models).index(model) - (len(models) - 1) / 2), COLOURS[model]
    plot.plot([effect.low, effect.high], [y, y], color=colour, linewidth=1.2, solid_capstyle="butt")
    plot.plot(effect.difference, y, color=colour, marker=MARKERS[model], markersize=4)


def _frame(plot: Axes, names: Sequence[str], axis: str) -> None:
    plot.set_yticks(range(len(names)), names)
    plot.set(ylim=(len(names) - 0.5, -0.5), xlabel=axis)
    plot.tick_params(axis="y", length=0)
    plot.axvline(0, color="black", linewidth=0.7, zorder=1)
    plot.grid(axis="x")


def _save(figure: Figure, path: Path, models: Collection[str], *more_keys: Line2D) -> None:
    keys = [
        Line2D(
            [], [], color=COLOURS[model], marker=MARKERS[model], markersize=4, label=MODELS[model]
        )
        for model in models
    ]
    figure.legend(handles=[*keys, *more_keys], loc="outside lower center", ncols=3, frameon=False)
    figure.savefig(path, **FORMATS[path.suffix])
