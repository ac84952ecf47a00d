import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import f1_score

from benchmarks.macro_f1 import WORLDS, coverage
from icl.tasks.macro_f1 import macro_f1_values, rare_class_variance


def by_scikit_learn(pairs, weights=None):
    golds, predictions = zip(*pairs, strict=True)
    labels = sorted(set(golds))
    return f1_score(golds, predictions, labels=labels, average="macro", sample_weight=weights)


@given(st.lists(st.tuples(st.sampled_from("abc"), st.sampled_from([*"abcd", ""])), min_size=1))
def test_the_mean_of_the_values_is_scikit_learns_macro_f1(pairs):
    assert np.mean(macro_f1_values(pairs)) == pytest.approx(by_scikit_learn(pairs))


def test_a_questions_influence_is_the_derivative_by_its_weight():
    pairs = list(zip("aaaabbbcc", "aabcbbacd", strict=True))
    whole, step = by_scikit_learn(pairs), 1e-6
    slopes = [(by_scikit_learn(pairs, 1 + step * row) - whole) / step for row in np.eye(9)]
    assert macro_f1_values(pairs) == pytest.approx(whole + 9 * np.array(slopes), abs=1e-4)


def test_rare_classes_add_the_standard_error_that_the_manual_gives_for_trec():
    counts = (9, 94, 138, 65, 81, 113)
    golds = [label for label, count in zip("abcdef", counts, strict=True) for _ in range(count)]
    assert 100 * rare_class_variance(golds) ** 0.5 == pytest.approx(2.4, abs=0.05)


@pytest.mark.parametrize("world", ["two even classes", "a class of 2%, seldom found"])
def test_intervals_hold_the_truth_alone_and_paired(world):
    assert min(coverage(WORLDS[world], runs=400)) >= 0.93
