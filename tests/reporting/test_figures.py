import pytest

from icl.analysis.loading import load_study
from icl.reporting import drawing
from icl.reporting.figures import choose_looks
from icl.tasks.short_answer import EM
from tests.analysis.synthetic import write_cell


@pytest.fixture
def charts(monkeypatch):
    """The charts that were drawn, by the name of their file."""
    seen, save = {}, drawing.save

    def watch(chart, path):
        seen[path.stem] = chart
        save(chart, path)

    monkeypatch.setattr(drawing, "save", watch)
    return seen


def test_a_study_gets_each_kind_of_figure_with_its_own_numbers(tmp_path, report, charts):
    write_cell(tmp_path, k=0, score=10)
    write_cell(tmp_path, k=1)
    write_cell(tmp_path, metrics={"k_shown": 3.5})
    write_cell(tmp_path, settings={"prompt": r"$\short$"})
    for rate in (0.5, 1.0):
        write_cell(tmp_path, "mine", 4, 40 - 20 * rate, settings={"perturbation.rate": rate})
    built = report(figures=True)
    assert not built.warnings
    kinds = {path.name.split("-")[0] for path in built.figures}
    assert kinds == {"scores", "by_k", "differences", "dose", "by_prompt"}
    for path in built.figures:
        assert path.read_bytes().startswith(b"\x89PNG")
        assert path.with_suffix(".pdf").read_bytes().startswith(b"%PDF")

    cells = built.summary[built.summary.prompt == "default"]
    (dose,) = charts["dose-k4-tiny_on_quiz_prompt_default"].series
    drawn = [dose.points[EM, rate].mean for rate in (0, 0.5, 1)]
    assert drawn == pytest.approx([0, *cells.em_vs_gold.dropna()])
    by_k = charts["by_k-tiny_on_quiz_prompt_default"]
    assert by_k.no_demos[EM] == pytest.approx(cells.em.iloc[0])
    assert [by_k.series[0].points[EM, x].is_short for x in (0, 1)] == [False, True]


def test_the_forests_no_demos_line_is_at_the_k_of_its_rows(tmp_path, report, charts):
    write_cell(tmp_path, k=0, score=10)
    write_cell(tmp_path, k=2, score=30)
    write_cell(tmp_path, k=16, score=70)
    write_cell(tmp_path, "permute", 2, 20)
    em = report(figures=True).summary.set_index(["perturbation", "k"]).em
    line = charts["differences-tiny_on_quiz"].no_demos[EM]
    assert line == pytest.approx(em["no_demos", 0] - em["gold", 2])


@pytest.mark.parametrize("k", [0, 4])
def test_one_cell_with_one_seed_and_one_question_is_enough(tmp_path, report, k):
    write_cell(tmp_path, k=k, seeds=[0], n=1)
    built = report(figures=True)
    assert (len(built.figures), built.warnings) == (1, [])
    assert "scores EM" in built.findings[0]


def test_a_perturbation_keeps_its_colour_between_studies(tmp_path):
    for study, names in {"a": ["insert", "mix"], "b": ["mine", "chain", "mix", "insert"]}.items():
        for name in names:
            write_cell(tmp_path / study, name, n=5)
    a, b = (choose_looks(load_study([tmp_path / study])) for study in "ab")
    assert (a["insert"], a["mix"]) == (b["insert"], b["mix"])
    assert len({look.colour for look in b.values()}) == len(b)


def test_a_fault_in_a_figure_costs_only_that_figure(tmp_path, report, monkeypatch):
    write_cell(tmp_path)
    monkeypatch.setattr(drawing, "save", lambda *_: 1 / 0)
    built = report(figures=True)
    assert "could not be drawn" in built.warnings[0]
    assert "could not be drawn" in built.page.read_text()
    assert (tmp_path / "summary.csv").exists()


def test_old_figures_go_and_the_users_own_stay(tmp_path, report):
    write_cell(tmp_path)
    (tmp_path / "figures").mkdir()
    for name in ("by_k-old.png", "mine.png"):
        (tmp_path / "figures" / name).touch()
    built = report(figures=True)
    assert set(tmp_path.glob("figures/*.png")) == {*built.figures, tmp_path / "figures/mine.png"}
