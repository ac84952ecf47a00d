import re

import pytest

from icl.analysis.analysis import Analysis
from icl.analysis.loading import load_study
from icl.analysis.options import ReportOptions
from icl.reporting.figures import drawing
from icl.reporting.figures.chart import Chart, Point, Series, Style, choose_styles
from icl.reporting.figures.kinds import figures_of
from icl.tasks.catalogue import BUILT_IN
from tests.analysis.synthetic import write_cell


def charts_of(folder, measure="em"):
    figures = figures_of(Analysis(load_study([folder]), ReportOptions()))
    return {(f.kind, f.subject): f.chart for f in figures if f.chart.measure.name == measure}


@pytest.fixture
def undrawn(monkeypatch):
    """Where only the files' names matter."""
    monkeypatch.setattr(drawing, "save", lambda _, paths: [path.touch() for path in paths])


def test_a_study_gets_each_kind_of_figure_with_its_own_numbers(tmp_path, report):
    one = {"measures": ["em"], "n": 60}
    write_cell(tmp_path, k=0, score=10, **one)
    write_cell(tmp_path, k=1, **one)
    write_cell(tmp_path, metrics={"k_shown": 3.5}, **one)
    write_cell(tmp_path, settings={"prompt": r"$\short$"}, **one)
    for rate in (0.5, 1.0):
        write_cell(tmp_path, "mine", 4, 40 - 20 * rate, settings={"perturbation.rate": rate}, **one)
    built = report(figures=True)
    assert not built.warnings
    kinds = {path.name.split("-")[0] for path in built.figures}
    assert kinds == {"scores", "by_k", "differences", "dose", "by_prompt"}
    for path in built.figures:
        assert path.read_bytes().startswith(b"\x89PNG")
        pdf = path.with_suffix(".pdf").read_bytes()
        assert b"/MediaBox [ 0 0 234 " in pdf  # 3.25 inches
        assert b"/Type3" not in pdf
    (svg,) = tmp_path.glob("figures/by_prompt-*.svg")
    texts = re.findall(r"<text[^>]*>([^<]*)", svg.read_text())
    assert {r"$\short$", "EM"} <= set(texts)
    assert not any("quiz" in text for text in texts)  # no title

    charts, panel = charts_of(tmp_path), "tiny on quiz (prompt=default)"
    cells = built.summary[built.summary.prompt == "default"]
    (dose,) = charts["dose-k4", panel].series
    drawn = [dose.points[rate].mean for rate in (0, 0.5, 1)]
    assert drawn == pytest.approx([0, *cells.em_vs_gold.dropna()])
    by_k = charts["by_k", panel]
    assert by_k.levels == {"no demonstrations": pytest.approx(cells.em.iloc[0])}
    assert [by_k.series[0].points[x].is_short for x in (0, 1)] == [False, True]


@pytest.mark.parametrize("x_label", ["", "k"])
def test_a_level_just_beyond_an_interval_is_not_hidden_behind_the_axis(x_label):
    series = [Series("gold", Style("red", "o", "-"), {0: Point(50, 30, 70)})]
    chart = Chart("", BUILT_IN["logprob"], series, {"chance": 28.1}, "", 0, x_label, {0: "4"})
    (plot,) = (drawing._curves if x_label else drawing._rows)(chart).axes
    assert (plot.get_ylim() if x_label else plot.get_xlim())[0] < 27


@pytest.mark.parametrize("k", [0, 4])
def test_one_cell_with_one_seed_and_one_question_is_enough(tmp_path, report, k):
    write_cell(tmp_path, k=k, seeds=[0], n=1, measures=["em"])
    built = report(figures=True)
    assert (len(built.figures), built.warnings) == (1, [])
    assert built.findings[0].startswith("tiny on quiz: In EM, it scores 0.0 ")


def test_a_papers_figures_keep_their_names_as_the_study_grows(tmp_path, report, undrawn):
    def names():
        return {path.name for path in tmp_path.glob("figures/*.svg")}

    for name in ("gold", "permute"):
        write_cell(tmp_path, name, n=20)
    assert {path.name for path in report(figures=True).figures} == {
        "scores-tiny_on_quiz.png",
        "differences-tiny_on_quiz.png",
    }
    before = names()
    assert len(before) == 4
    for settings in ({}, {"prompt": "short"}, {"model": "big"}):
        for name in ("gold", "permute", "insert"):
            write_cell(tmp_path, name, n=40, settings=settings)
    report(figures=True, measure="em")
    assert before < names()
    assert all((tmp_path / "figures" / name).with_suffix(".pdf").exists() for name in before)


def test_a_perturbation_keeps_its_colour_between_studies(tmp_path):
    for study, names in {"a": ["insert", "mix"], "b": ["mine", "chain", "mix", "insert"]}.items():
        for name in names:
            write_cell(tmp_path / study, name, n=5)
    a, b = (choose_styles(load_study([tmp_path / study])) for study in "ab")
    assert (a["insert"], a["mix"]) == (b["insert"], b["mix"])
    assert len({style.colour for style in b.values()}) == len(b)


def test_a_fault_in_a_figure_costs_only_that_figure(tmp_path, report, monkeypatch):
    write_cell(tmp_path)
    monkeypatch.setattr(drawing, "save", lambda *_: 1 / 0)
    built = report(figures=True)
    assert "could not be drawn" in built.warnings[0]
    assert "could not be drawn" in built.page.read_text()
    assert (tmp_path / "summary.csv").exists()


def test_old_figures_go_and_the_users_own_stay(tmp_path, report, undrawn):
    write_cell(tmp_path)
    old = report(figures=True).figures
    (mine := tmp_path / "figures/by_k-mine.png").touch()
    write_cell(tmp_path, settings={"prompt": "short"})  # the figures' names now say which prompt
    built = report(figures=True)
    assert set(tmp_path.glob("figures/*.png")) == {*built.figures, mine}
    assert not old[0].exists()
