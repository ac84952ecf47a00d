"""What is compared with what, and what is left open."""

import pytest

from icl import UserError
from icl.analysis.analysis import Analysis
from icl.analysis.comparisons import Kind
from icl.analysis.loading import load_study
from icl.analysis.notes import WouldSettle
from icl.analysis.options import ReportOptions
from tests.analysis.synthetic import write_cell


def analyse(folder, **options):
    return Analysis(load_study([folder]), ReportOptions(**{"measure": "em"} | options))


def main_headlines(folder):
    comparisons = analyse(folder).within_panels
    return {c.perturbation: c.headline for c in comparisons if c.is_main and c.measure.name == "em"}


def scores_between(analysis):
    own = (c for c in analysis.between_variants if c.baseline is None and c.measure.name == "em")
    return {(c.variant, c.reference): c.headline for c in own}


def write_grid(folder, **settings):
    write_cell(folder, k=0, score=10, n=50, **settings)
    write_cell(folder, score=70, n=50, **settings)
    write_cell(folder, "permute", score=20, n=50, **settings)


@pytest.mark.parametrize("seeds", [(0, 1, 2), (0,), (7, 8, 9)])
@pytest.mark.parametrize(
    ("name", "k", "score"), [("gold", 0, 10), ("gold", 4, 70), ("permute", 4, 20)]
)
def test_one_cell_at_a_larger_limit_takes_nothing_from_a_finished_grid(
    tmp_path, name, k, score, seeds
):
    write_grid(tmp_path)
    write_cell(tmp_path, name, k, score, n=100, seeds=seeds)
    (panel,) = analyse(tmp_path).study.panels
    assert (panel.name, len(panel.all_cells)) == ("tiny on quiz", 3)
    found = {
        name: (each.verdict, each.estimate.questions, each.estimate.seeds)
        for name, each in main_headlines(tmp_path).items()
    }
    assert found == {"gold": ("helps", 50, 3), "permute": ("hurts", 50, 3)}


def test_a_mean_over_k_rests_on_the_questions_that_every_k_has(tmp_path):
    for k, n in ((2, 50), (4, 100)):
        write_cell(tmp_path, k=k, n=n)
        write_cell(tmp_path, "permute", k=k, n=n)
    headline = main_headlines(tmp_path)["permute"]
    assert (len(headline.pairs), headline.estimate.questions) == (2, 50)


def test_models_at_two_limits_are_compared_on_the_questions_that_they_share(tmp_path):
    write_cell(tmp_path, score=80, n=60, settings={"model": "big"})
    write_cell(tmp_path, score=20, n=40)
    analysis = analyse(tmp_path)
    headline = scores_between(analysis)["tiny", "big"]
    assert (headline.verdict, headline.estimate.questions) == ("hurts", 40)
    assert [each.setting for each in analysis.variants] == ["quiz"]


def test_a_set_is_compared_with_each_of_its_subsets(tmp_path):
    write_cell(tmp_path, k=8, score=70, n=60, settings={"selection": "all"})
    for left_out in range(8):
        score = 10 if left_out == 3 else 70
        write_cell(tmp_path, k=7, score=score, n=60, settings={"selection": f"less{left_out}"})
    found = scores_between(analyse(tmp_path))
    assert list(found) == [(f"less{left_out} k=7", "all k=8") for left_out in range(8)]
    assert [name for (name, _), each in found.items() if each.verdict == "hurts"] == ["less3 k=7"]

    among_subsets = scores_between(analyse(tmp_path, reference="selection=less3"))
    assert {reference for _, reference in among_subsets} == {"less3 k=7"}
    assert [each.verdict for each in among_subsets.values()] == ["helps"] * 8


@pytest.mark.parametrize(
    ("reference", "message"),
    [("model=huge", "fits no cell. The study's variants are: big, tiny"), ("modle=big", "model")],
)
def test_a_reference_that_fits_nothing_is_named_and_costs_no_result(tmp_path, reference, message):
    write_cell(tmp_path, n=20)
    write_cell(tmp_path, n=20, settings={"model": "big"})
    analysis = analyse(tmp_path, reference=reference)
    assert list(scores_between(analysis)) == [("tiny", "big")]
    with pytest.raises(UserError, match=message):
        analysis.require_reference()


def test_a_reference_that_is_no_setting_is_refused():
    with pytest.raises(UserError, match="by its settings"):
        ReportOptions(reference="prod")


def test_open_comparisons_are_the_inconclusive_headlines_and_the_kinds_asked_for(tmp_path):
    dataset = {"cell": {"questions_available": 5000}, "n": 50}
    for model in ("big", "tiny"):
        write_cell(tmp_path, k=0, score=5, settings={"model": model}, **dataset)
        for k in (2, 4):
            write_cell(tmp_path, k=k, score=70, settings={"model": model}, **dataset)
            write_cell(tmp_path, "permute", k=k, score=70, settings={"model": model}, **dataset)
    analysis = analyse(tmp_path)
    assert {each.kind for each in analysis.open_comparisons} == {Kind.MAIN, Kind.VARIANTS}
    found = analysis.open_in(None, also=["k"])
    assert {each.kind for each in found} == {Kind.MAIN, Kind.K, Kind.VARIANTS}
    assert {(each.headline.verdict, each.measure.name) for each in found} == {
        ("inconclusive", "em")
    }


def test_a_cell_is_settled_together_with_its_counterpart_in_another_model(tmp_path):
    dataset = {"cell": {"questions_available": 5000}, "n": 50}
    write_cell(tmp_path, score=90, settings={"model": "big"}, **dataset)
    write_cell(tmp_path, score=30, **dataset)
    write_cell(tmp_path, "permute", score=30, **dataset)
    analysis = analyse(tmp_path)
    (still_open,) = analysis.open_comparisons
    added = set(analysis.cells_to_settle([still_open])) - set(still_open.cells)
    assert [str(cell) for cell in added] == ["big on quiz, gold k=4"]


def test_without_demonstrations_the_advice_is_for_questions_that_the_dataset_has(tmp_path):
    for model in ("big", "tiny"):
        settings = {"settings": {"model": model}, "cell": {"questions_available": 400}}
        write_cell(tmp_path, k=0, n=30, seeds=[0], **settings)
    (need,) = scores_between(analyse(tmp_path))["tiny", "big"].noted(WouldSettle)
    assert not need.is_drawn and 30 < need.questions <= 400
    assert need.answers == 2 * need.questions
