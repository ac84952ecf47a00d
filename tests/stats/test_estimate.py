import math
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy import stats

from benchmarks import awkward_worlds
from benchmarks.statistics_simulation import World, measure
from icl.stats import estimate as module
from icl.stats.estimate import Sample


def estimate(values, passages):
    return module.estimate(Sample.crossed(values, passages))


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
def test_any_scores_give_their_mean_inside_its_interval(values):
    found = estimate(values, np.arange(values.shape[1]) // 2)
    if np.isnan(values).all():
        assert found is None
        return
    assert found.mean == pytest.approx(np.nanmean(values))
    assert 0 <= found.p_different() <= 1
    assert not found.tests or found.interval[0] < found.mean < found.interval[1]


def test_simulated_intervals_cover_the_truth_and_false_verdicts_are_rare():
    rates = measure(World(seeds=3, score=30, seed_spread=1.5), studies=200)
    assert all(92 <= rates[kind] <= 99 for kind in ("score", "cell difference", "headline"))
    assert rates["false: icl"] <= 7 < rates["false: none"]


def test_ten_seeds_find_a_simulated_effect_of_five_points():
    assert measure(World(10, 30, 1.5, effect=5), studies=20)["found: icl"] >= 80


def test_the_degrees_of_freedom_follow_the_effective_number_of_passages():
    values = np.random.default_rng(5).normal(0, 10, (1, 1000))
    sizes = {1: [700] + [5] * 60, 3: [240] * 4 + [1] * 40, 199: [5] * 200}
    for df, own in sizes.items():
        found = estimate(values, np.arange(len(own)).repeat(own))
        assert found.tests[1].degrees_of_freedom == pytest.approx(df, abs=0.02)


def test_one_large_passage_does_not_hide_its_own_variance():
    random, passages = np.random.default_rng(6), np.arange(61).repeat([700] + [5] * 60)
    errors = [random.normal(0, 15, 61)[passages] for _ in range(500)]
    variances = [module._clustered((e - e.mean()) / 1000, passages) for e in errors]
    assert np.mean(variances) == pytest.approx(np.var([e.mean() for e in errors]), rel=0.05)


@given(st.floats(-30, 30), st.floats(0, 30), st.floats(0, 30))
def test_lost_answers_never_make_a_claim_stronger(mean, below, above):
    def at(value):
        return module.Estimate(value, 5, 100, 500, tests=(module.TTest(1.0, 20),))

    doubted = replace(at(mean), extremes=(at(mean - below), at(mean + above)))
    assert doubted.p_different() >= at(mean).p_different()
    assert doubted.p_equivalent(5) >= at(mean).p_equivalent(5)
    assert doubted.p_different() == 1 or not mean - below <= 0 <= mean + above


@pytest.mark.parametrize("start", ["150 questions", "700 of", "Only wrong answers are refused"])
def test_copies_a_large_passage_and_refusals_rarely_give_a_false_verdict(start):
    (world,) = (world for name, world in awkward_worlds.WORLDS.items() if name.startswith(start))
    assert awkward_worlds.false_verdicts(world, studies=12) <= 10
    assert awkward_worlds.verdicts_in(world._replace(truth=-30, large=()), 1) == ["hurts"]


def blocks(values, questions):
    """Blocks of ten questions, on passages of five, which start over after so many questions."""
    places = np.arange(len(values))
    return module.estimate(
        Sample(values, places // 10, places % questions, places % questions // 5)
    )


def test_disjoint_blocks_give_students_interval_over_the_blocks():
    random = np.random.default_rng(3)
    values = random.normal(0, 10, 300) + random.normal(0, 8, 30).repeat(10)
    student = stats.ttest_1samp(values.reshape(30, 10).mean(axis=1), 0)
    assert blocks(values, 300).interval == pytest.approx(tuple(student.confidence_interval()))


def test_blocks_that_start_over_add_no_certainty_about_the_questions():
    once = np.random.default_rng(4).normal(0, 10, 40).repeat(5)
    again = blocks(np.tile(once, 8), 200)
    assert (again.seeds, again.questions, again.answers) == (160, 200, 1600)
    assert again.by_questions == pytest.approx(once[::5].var(ddof=1) / 40, rel=0.03)
    assert width(again) > 0.95 * width(estimate(once[None], np.arange(200) // 5))


def test_mixes_of_true_and_null_effects_rarely_give_a_false_verdict():
    rates = measure(World(5, 30, 1.5, effect=12, hurting=5, ks=2), studies=80)
    assert rates["false: icl"] <= 6 < rates["false: none"]


def score_interval(right, questions):
    values = 100.0 * (np.arange(questions) < right)
    sample = Sample.crossed(values[None], np.arange(questions))
    found = replace(module.estimate(sample), bounds=(0.0, 100.0))
    return module.allowing_for_skew(found, sample).interval


@pytest.mark.parametrize("questions", [50, 100, 280, 1000])
def test_the_interval_of_a_rare_score_covers_it(questions):
    rights = np.arange(45)
    low, high = np.array([score_interval(right, questions) for right in rights]).T
    for score in np.linspace(0.1, 15, 150) * 100 / questions:
        chances = stats.binom.pmf(rights, questions, score / 100)
        assert chances[(low <= score) & (score <= high)].sum() > 0.94


def test_a_rare_score_reaches_wilsons_bound_at_either_end():
    wilson = stats.binomtest(2, 280).proportion_ci(method="wilson")
    assert score_interval(2, 280) == pytest.approx((0, 100 * wilson.high))
    assert score_interval(278, 280) == pytest.approx((100 - 100 * wilson.high, 100))
