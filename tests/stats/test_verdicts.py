import pytest

from icl.stats.estimate import Estimate, TTest
from icl.stats.verdicts import Branch, decide, holm


def found(mean, error=1.0):
    return Estimate(mean, 10, 1000, 10_000, 0, error**2, 0, (TTest(error, 1000),))


def verdicts(family, estimates):
    return {key: each.verdict for key, each in decide(family, estimates, margin=2).items()}


def test_holm_steps_down():
    assert holm({"a": 0.01, "b": 0.04, "c": 0.03}) == pytest.approx(
        {"a": 0.03, "c": 0.06, "b": 0.06}
    )


@pytest.mark.parametrize(
    ("mean", "error", "verdict"),
    [
        (5, 1, "helps"),
        (-5, 1, "hurts"),
        (0, 0.5, "equivalent"),
        (0, 3, "inconclusive"),
        (-1.5, 1, "inconclusive"),
        (1.5, 1, "inconclusive"),
        (-1, 0.1, "hurts"),
    ],
)
def test_each_verdict_is_given_where_it_is_due(mean, error, verdict):
    assert verdicts([Branch("a", ["a"])], {"a": found(mean, error)}) == {"a": verdict}


def test_a_larger_family_asks_for_more_evidence_but_a_repeated_comparison_does_not():
    estimates = {"a": found(2.1), "b": found(0)}
    a, b = Branch("a", ["a"]), Branch("b", ["b"])
    assert verdicts([a, a], estimates)["a"] == "helps"
    assert verdicts([a, b], estimates)["a"] == "inconclusive"


def test_the_headlines_keep_their_share_however_many_cells_lie_beneath():
    cells = [f"k={k}" for k in range(9)]
    estimates = {"a": found(3), **dict.fromkeys(cells, found(0))}
    decision = decide([Branch("a", cells)], estimates, margin=2)["a"]
    assert decision.p == pytest.approx(found(3).p_different() / 0.8)


def test_weighted_holm_hands_on_the_weight_of_what_it_rejects():
    corrected = holm({"a": 0.02, "b": 0.03}, {"a": 3, "b": 1})
    assert corrected == pytest.approx({"a": 0.02 * 4 / 3, "b": 0.03})


def test_a_headline_that_passes_lends_its_cells_no_more_than_its_own_share():
    family = [Branch(name, [f"{name}1", f"{name}2"]) for name in "ab"]
    estimates = {"a": found(-9), "a1": found(2.3), "a2": found(-9)}
    estimates |= dict.fromkeys(["b", "b1", "b2"], found(0, 3))
    assert [verdicts(family, estimates)[key] for key in ("a", "a1", "a2")] == [
        "hurts",
        "inconclusive",
        "hurts",
    ]
