"""Every number that a figure draws is in a table, also where the cells are unlike."""

import pandas as pd
import pytest

from icl.reporting.figures import drawing
from icl.reporting.figures.kinds import KINDS, figures_of
from tests.analysis.synthetic import write_cell


def lose_answers(index, row):
    if index < 15:
        row |= {"prediction": None, "em": None, "f1": None}


def with_controls(index, row):
    if index % 2:
        row |= {"k_shown": 1, "control": {"prediction": "x", "em": 0.0, "f1": 0.0}}


def mostly_idle(index, row):
    row |= {"is_idle": index % 3 > 0}


@pytest.fixture
def uneven(tmp_path, report):
    """Its rows differ in k, seeds and controls, and one seed lacks answers."""
    for model, gain in {"tiny": 0, "big": 15}.items():
        usual = {"n": 40, "settings": {"model": model}}
        write_cell(tmp_path, k=0, score=10, **usual)
        write_cell(tmp_path, k=2, score=25 + gain, **usual)
        write_cell(tmp_path, k=8, score=70, seeds=[0, 1], **usual)
        write_cell(tmp_path, k=8, score=20, seeds=[2], edit=lose_answers, **usual)
        write_cell(tmp_path, "permute", 2, 15, seeds=[0, 1], **usual)
        write_cell(tmp_path, "insert", 2, 20, edit=mostly_idle, **usual)
        write_cell(tmp_path, "insert", 8, 40, edit=with_controls, **usual)
    for rate in (0.5, 1.0):
        write_cell(tmp_path, "mine", 8, 60 - 40 * rate, n=40, settings={"perturbation.rate": rate})
    return report()


def read(path):
    frame = pd.read_csv(path, dtype={"k": str}).rename(columns={"perturbation.rate": "rate"})
    is_dosed = frame.rate.notna()
    frame.loc[is_dosed, "perturbation"] += " rate=" + frame.rate[is_dosed].astype(str)
    return frame.set_index(["model", "perturbation", "k"]).sort_index()


def tabled(figure, cells, headlines):
    """For each point, in order: its mean, its interval, and how far it is above no demos."""
    chart, model = figure.chart, figure.panels[0].any_cell.settings["model"]
    name, at = chart.measure.name, chart.title.partition("at k=")[2].partition(" ")[0]

    def score(*cell):
        return [*cells.loc[cell, [name, f"{name}_low", f"{name}_high"]], None]

    def difference(*cell):
        gap = [f"{name}_vs_gold{end}" for end in ("", "_low", "_high")]
        return cells.loc[cell, [*gap, f"{name}_vs_no_demos"]].fillna(0).tolist()

    for series in chart.series:
        if not series.is_minor:
            row = series.name
        for x in series.points:
            if figure.kind == "differences" and series.is_minor:
                yield difference(model, row, series.name.removeprefix("k="))
            elif figure.kind == "differences":
                own = headlines.loc[model, row].query("measure == @name").set_index("baseline")
                yield [*own.loc["gold", ["difference", "low", "high"]], own.difference["no_demos"]]
            elif figure.kind.startswith("dose"):
                yield difference(model, f"{row} rate={x}" if x else "gold", at)
            elif figure.kind == "by_model":
                yield score(chart.x_ticks[x], row, "0" if row == "no_demos" else at)
            else:
                yield score(model, row, at or chart.x_ticks[x])


def drawn(chart):
    """The same, read off what matplotlib is given, and the levels that cross the plot."""
    (plot,) = (drawing._curves if chart.x_label else drawing._rows)(chart).axes
    along, points, levels = int(bool(chart.x_label)), [], []
    ends = [list(segment[:, 1]) for each in plot.collections for segment in each.get_segments()]
    for line in plot.lines:
        values = list(line.get_xydata()[:, along])
        if line.get_marker() in ("|", "_"):
            points[-1][-1] = points[-1][0] - values[0]
        elif line.get_marker() != "None":
            points.append([values[0], *ends.pop(0), None])
        elif line.get_transform() is not plot.transData:
            levels += values[:1] if line.get_color() != "black" else []
        elif not along:
            ends.append(values)
    bars = [bar.get_width() for container in plot.containers for bar in container]
    assert bars in ([], [point[0] for point in points])
    return points, levels


def test_every_number_in_a_figure_equals_its_tables(uneven, tmp_path):
    cells, headlines = read(tmp_path / "summary.csv"), read(tmp_path / "tables/headlines.csv")
    figures = list(figures_of(uneven.analysis))
    assert {figure.kind.partition("-")[0] for figure in figures} == set(KINDS[:5])
    for figure in figures:
        points, levels = drawn(figure.chart)
        assert points == list(map(pytest.approx, tabled(figure, cells, headlines))), figure.kind
        zero_shot = cells.loc[figure.panels[0].any_cell.settings["model"], "no_demos", "0"]
        expected = [zero_shot[figure.chart.measure.name]] * (figure.kind in ("scores", "by_k"))
        assert levels == pytest.approx(expected)
