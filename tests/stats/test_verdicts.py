import pytest

from icl.stats.estimate import Estimate
from icl.stats.verdicts import Branch, decide, holm, what_would_settle


def found(mean, error=1.0):
    return Estimate(mean, 10, 1000, 0, error**2, 0, ((error, 1000),))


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


def test_a_cell_needs_its_headline_or_strong_evidence_of_its_own():
    family = [Branch("all", ["k1", "k2"])]
    cells = {"k1": found(2.5), "k2": found(-6)}
    assert verdicts(family, cells | {"all": found(3)})["k1"] == "helps"
    alone = verdicts(family, cells | {"all": found(0, 3)})
    assert (alone["k1"], alone["k2"]) == ("inconclusive", "hurts")


def test_advice_names_whichever_sample_is_too_small():
    def advice(by_seeds, by_questions):
        estimate = Estimate(0, 5, 100, by_seeds, by_questions, 0.01, ((2, 9),))
        return what_would_settle(estimate, distance=2, comparisons=1, seeded=False)

    # (1.96 + 0.84)² × 4 / 2² is 7.8 times the sample; the next step is 10.
    assert advice(4, 0) == "needs about 50 seeds"
    assert advice(0, 4) == "needs about 1,000 questions"
    assert advice(2, 2) == "needs about 35 seeds and 1,000 questions"
