from dataclasses import replace

import pytest

from benchmarks.settling_simulation import TRUTHS, WORLDS, measure
from icl.cells.settings import MOST_SEEDS
from icl.stats.estimate import Estimate, TTest
from icl.stats.forecast import has_used_up_its_questions, is_bound_by_questions, smallest_size
from icl.stats.looks import LOOKS, allowing_for_looks, next_look


def pilot(per_seed=0.0, per_question=0.0, per_answer=0.0, seeds=5, questions=100):
    parts = per_seed**2 / seeds, per_question**2 / questions, per_answer**2 / seeds / questions
    return Estimate(0, seeds, questions, seeds * questions, *parts, (TTest(sum(parts) ** 0.5, 9),))


def test_the_looks_lead_to_the_cap_and_no_further():
    assert [next_look(seeds) for seeds in (0, 20, 21, 999, 1000)] == [20, 28, 28, 1000, 1000]
    assert LOOKS[-1] == MOST_SEEDS


def test_each_look_gets_its_share_of_the_error_rate():
    found = replace(pilot(per_seed=30, seeds=1000), mean=3)
    watched = allowing_for_looks(found)
    assert watched.p_different() == pytest.approx(len(LOOKS) * found.p_different(), rel=0.01)
    at_the_edge = replace(watched, mean=watched.interval[1] - watched.mean)
    assert at_the_edge.p_different() == pytest.approx(0.05)


def test_twenty_seeds_that_agree_do_not_rule_out_a_ruinous_one():
    low, high = allowing_for_looks(pilot(per_answer=1, seeds=20)).interval
    assert low < -35 / 12 and high > 35 / 12


def test_looking_finds_false_effects_unless_it_is_allowed_for():
    rates = measure(WORLDS["the same, with few flips"], TRUTHS["none"], 40, ["icl", "plain"])
    assert rates["icl"]["false effect"] <= 5 < 15 < rates["plain"]["false effect"]
    assert rates["icl"]["covered"] >= 93 and rates["icl"]["decided"] >= 90


def test_the_forecast_is_the_first_look_whose_interval_is_narrow_enough():
    # At 160 blocks: 2.9 * sqrt(7² / 160 + 30² / 1600 + 2 (35 / 160)²) = 2.9. At 112 it is 3.4.
    design = smallest_size(pilot(per_seed=7, per_answer=30), 3, 1, 10_000, [10], 100)
    assert design == (160, 10)


def test_no_number_of_seeds_makes_up_for_too_few_questions():
    found = pilot(per_question=15, per_answer=30)
    assert smallest_size(found, 2, 1, 100, [10, 40], 100) is None
    assert is_bound_by_questions(found, 2, 1, 100) and not is_bound_by_questions(found, 2, 1, 5000)
    assert has_used_up_its_questions(found, 2) and not has_used_up_its_questions(found, 9)
    assert not has_used_up_its_questions(replace(found, answers=150), 2)
