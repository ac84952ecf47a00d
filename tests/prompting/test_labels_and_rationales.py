import re
from collections import Counter
from dataclasses import replace
from types import FunctionType

import pytest

from icl.errors import UserError
from icl.prompting.perturbation import Perturbation
from icl.prompting.selection import BalancedSelection
from icl.types import Dataset, Demonstration, Example
from tests.options import options_of, perturbation_of
from tests.tasks.asking import builder_of

LABELS = ("A", "1", "-1")  # normalising would lose the first, and make the others equal
POOL = [Example(f"p{i}", "Q?", (label,), choices=LABELS) for i, label in enumerate(LABELS * 3)]
LABELLED = Dataset("given", [*POOL, *POOL[:1] * 20], [], "", open_book=False)
DEMOS = [Demonstration(e.id, "Q?", e.answers[0], None, e.answers, choices=LABELS) for e in POOL]
STEPS = "She has 12 and pays 1,000.50.\nSo 12 - 0 = 12.\nThat is all."


def answers(name, seed, demos=DEMOS, rate=1.0):
    changed = replace(perturbation_of(name), rate=rate).apply(demos, LABELLED, seed)
    return [demo.answer for demo in changed]


def steps(name, rationale=STEPS, seed=0):
    demo = Demonstration("d", "Q?", "12", None, ("12",), rationale=rationale)
    pool = [Example("p", "Q?", ("1",), rationale=text) for text in (STEPS, "Another.", None)]
    (changed,) = perturbation_of(name).apply([demo], replace(LABELLED, pool=pool), seed)
    assert changed.answer == "12"
    return changed.rationale


@pytest.mark.parametrize(
    ("name", "rate", "shares"),
    [
        ("random_label", 1, [1 / 3, 1 / 3, 1 / 3]),
        ("random_label", 1 / 3, [7 / 9, 1 / 9, 1 / 9]),
        ("flip_label", 1, [0, 1 / 2, 1 / 2]),
        ("permute", 1, [0, 1 / 2, 1 / 2]),
    ],
)
def test_labels_are_drawn_uniformly_from_all_or_from_the_wrong_ones(name, rate, shares):
    drawn = Counter(each for seed in range(200) for each in answers(name, seed, rate=rate)[::3])
    assert [drawn[label] / 600 for label in LABELS] == pytest.approx(shares, abs=0.06)
    assert bool(drawn["A"]) == bool(shares[0])


@pytest.mark.parametrize("name", ["random_label", "flip_label", "abstract_label"])
def test_a_demonstrations_label_does_not_depend_on_k(name):
    assert answers(name, 3, DEMOS[:5]) == answers(name, 3)[:5]


def test_each_demonstration_draws_its_own_random_label():
    assert set(answers("random_label", 0) + answers("random_label", 1)) == set(LABELS)


def test_a_rationale_is_dropped_swapped_or_shuffled_and_the_answer_stays():
    assert (steps("no_rationale"), steps("swap_rationale")) == (None, "Another.")
    shuffled = steps("shuffle_rationale")
    assert shuffled != STEPS and sorted(shuffled.splitlines()) == sorted(STEPS.splitlines())
    assert steps("shuffle_rationale", "It is red. So it is ripe.") == "So it is ripe. It is red."


@pytest.mark.parametrize("seed", range(20))
def test_every_number_becomes_another_and_the_same_one_throughout(seed):
    changed = steps("wrong_numbers", seed=seed)
    assert re.sub(r"\d", "0", changed) == re.sub(r"\d", "0", STEPS)
    old, new = (re.findall(r"\d[\d,.]*\d|\d", text) for text in (STEPS, changed))
    assert all(a != b for a, b in zip(old, new, strict=True)) and new[0] == new[2] == new[4]


def test_a_balanced_draw_shows_each_label_equally_often_and_is_nested_in_k():
    selection, first_labels = BalancedSelection(name="balanced"), set()
    for seed in range(12):
        (longest,) = selection.choose(LABELLED, POOL[:1], 9, seed)
        assert len(set(longest)) == 9
        first_labels.add(LABELLED.pool[longest[0]].answers)
        for k in range(1, 9):
            assert selection.choose(LABELLED, POOL[:1], k, seed) == [longest[:k]]
            counts = Counter(LABELLED.pool[place].answers[0] for place in longest[:k])
            assert max(counts.values()) - min(counts[label] for label in LABELS) <= 1
    assert len(first_labels) == 3
    with pytest.raises(UserError, match="has 3 of '1'"):
        selection.check(LABELLED, 10)


PASSAGES = (
    "delete_answer delete_sentence insert no_context repeat shuffle_sentences shuffle_words "
    "swap_context"
)
OF_LABELS = "abstract_label flip_label random_label"
RATIONALES = "no_rationale shuffle_rationale swap_rationale wrong_numbers"


@pytest.mark.parametrize(
    ("sample", "skipped"),
    [
        ("sample_choice", f"{PASSAGES} {RATIONALES} same_type"),
        ("sample_reasoning", f"{PASSAGES} {OF_LABELS}"),
        (
            "sample_long_answer",
            f"{OF_LABELS} {RATIONALES} same_type delete_answer no_context random_question chain",
        ),
    ],
)
def test_a_perturbation_changes_the_prompt_or_is_skipped(sample, skipped):
    gold = builder_of(f"dataset={sample}", "k=2")
    gold, queries = replace(gold, k=6), gold.dataset.questions[:1]
    for name in set(options_of("perturbation")) - {"gold"}:
        builder = replace(gold, perturbation=perturbation_of(name))
        assert bool(builder.why_not_applicable()) == (name in skipped.split()), name
        if name not in skipped.split():
            assert builder.build(queries, 0)[0].request != gold.build(queries, 0)[0].request, name


def test_abstract_labels_and_balance_need_labels_that_all_rows_share():
    options = replace(LABELLED, pool=[replace(POOL[0], choices=("A", "B")), POOL[1]])
    builder = builder_of("dataset=sample_choice", "k=2", dataset=options)
    assert replace(builder, perturbation=perturbation_of("flip_label")).why_not_applicable() is None
    for part in (
        {"perturbation": perturbation_of("abstract_label")},
        {"selection": BalancedSelection(name="balanced")},
    ):
        assert "labels that all rows share" in replace(builder, **part).why_not_applicable()


@pytest.mark.parametrize(
    ("whole", "parts", "rate", "applies"),
    [
        ("chain", ["flip_label", "abstract_label"], 1, True),
        ("chain", ["flip_label", "abstract_label"], 0.5, False),
        ("chain", ["abstract_label", "flip_label"], 1, False),
        ("mix", ["gold", "abstract_label"], 1, False),
    ],
)
def test_a_label_never_has_two_names_in_one_prompt(whole, parts, rate, applies):
    options = {"parts": [perturbation_of(name) for name in parts]}
    combined = replace(perturbation_of(whole), options=options, rate=rate)
    assert (combined.why_labels_are_mixed() is None) == applies


def test_renaming_a_built_in_function_leaves_its_draws_and_a_users_is_known_by_its_name():
    built_in = {name: perturbation_of(name).function for name in options_of("perturbation")}
    assert all(function.drawn_as == name for name, function in built_in.items())

    def draws(name, **marks):
        flip = built_in["flip_label"]
        function = FunctionType(flip.__code__, flip.__globals__, name)
        vars(function).update(marks)
        return Perturbation(name="any", function=function).apply(DEMOS, LABELLED, 0)

    assert draws("renamed", drawn_as="flip_label") == draws("flip_label") != draws("renamed")
