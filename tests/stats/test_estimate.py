import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy import stats

from benchmarks.statistics_simulation import World, measure
from icl.stats.estimate import estimate


def width(found):
    return found.interval[1] - found.interval[0]


def test_one_seed_without_passages_gives_students_interval_and_test():
    values = np.random.default_rng(0).normal(1, 10, (1, 60))
    found, student = estimate(values, np.arange(60)), stats.ttest_1samp(values[0], 0)
    assert found.interval == pytest.approx(tuple(student.confidence_interval()))
    assert found.p_different() == pytest.approx(student.pvalue)
    sides = [(-5, "greater"), (5, "less")]
    one_sided = [stats.ttest_1samp(values[0], end, alternative=side).pvalue for end, side in sides]
    assert found.p_equivalent(5) == pytest.approx(max(one_sided))


def test_the_variance_is_that_of_a_two_way_analysis():
    random = np.random.default_rng(1)
    values = random.normal(0, 1, (6, 40)) + random.normal(0, 2, (6, 1)) + random.normal(0, 2, 40)
    rows, columns = 40 * values.mean(1).var(ddof=1), 6 * values.mean(0).var(ddof=1)
    rest = (values.var() * 240 - 5 * rows - 39 * columns) / (5 * 39)
    total = rows + columns - rest
    df = total**2 / (rows**2 / 5 + columns**2 / 39 + rest**2 / 195)
    assert estimate(values, np.arange(40)).tests[0] == pytest.approx((math.sqrt(total / 240), df))


def test_copies_of_a_question_on_its_passage_add_no_certainty():
    values = np.random.default_rng(2).normal(0, 10, (3, 30))
    copied = estimate(values.repeat(5, axis=1), np.arange(30).repeat(5))
    assert copied.interval == pytest.approx(estimate(values, np.arange(30)).interval)


@pytest.mark.parametrize("score", [0.0, 100.0])
def test_equal_scores_do_not_get_an_interval_of_zero_width(score):
    few, many = (estimate(np.full((3, n), score), np.arange(n)) for n in (50, 1000))
    assert width(few) > 10 > width(many) > 0.5


def test_a_single_passage_gives_no_interval_and_no_evidence():
    found = estimate(np.array([[100.0, 0.0], [100.0, 100.0]]), np.zeros(2, int))
    assert found.mean == 75
    assert math.isnan(width(found))
    assert found.p_different() == found.p_equivalent(99) == 1


@given(
    arrays(
        float,
        st.tuples(st.integers(1, 4), st.integers(1, 14)),
        elements=st.sampled_from([0, 100, -100, math.nan]),
    )
)
def test_any_scores_give_the_mean_of_the_seeds_means_inside_its_interval(values):
    found = estimate(values, np.arange(values.shape[1]) // 2)
    means = [np.nanmean(row) for row in values if not np.isnan(row).all()]
    if not means:
        assert found is None
        return
    assert found.mean == pytest.approx(np.mean(means))
    assert 0 <= found.p_different() <= 1
    assert not found.tests or found.interval[0] < found.mean < found.interval[1]


def test_simulated_intervals_cover_the_truth_and_false_verdicts_are_rare():
    rates = measure(World(seeds=3, score=30, seed_spread=1.5), studies=200)
    assert all(92 <= rates[kind] <= 99 for kind in ("score", "cell difference", "headline"))
    assert rates["false: icl"] <= 7 < rates["false: none"]


def test_ten_seeds_find_a_simulated_effect_of_five_points():
    assert measure(World(10, 30, 1.5, effect=5), studies=20)["found: icl"] >= 80
