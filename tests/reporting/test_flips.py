"""Flipped answers, and seeds that collapse onto one label."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import icl
from icl.reporting.flips import _ranked
from tests.analysis.synthetic import write_cell
from tests.reporting import planted


@pytest.mark.parametrize(
    ("key", "reference", "variant", "ks"),
    [("prompt", "instruction", "default", "0"), ("model", "planted", "noisy", "0,2")],
)
def test_flips_between_variants_are_the_answers_that_differ(quiz, key, reference, variant, ks):
    grid = [f"{key}={reference},{variant}", f"k={ks}", "limit=40", "seeds=[0,1]"]
    planted.run(*grid, *(["model.noise=60"] if key == "prompt" else []))
    lines = icl.load(quiz / "study").predictions.query("k > 0 or seed == 0")
    scores = lines.pivot(index=["k", "seed", "id"], columns=key, values="f1")
    gaps = (scores[variant] - scores[reference]).loc[lambda gap: gap != 0]
    said = lines.set_index([key, "k", "seed", "id"]).prediction

    flips = pd.read_csv(quiz / "study/tables/flips.csv", dtype={"id": str, "before": str})
    flips = flips[flips.variant.notna()].set_index(["k", "seed", "id"]).sort_index()
    assert len(gaps) > 5
    assert flips.change.to_dict() == {at: "lost" if x < 0 else "gained" for at, x in gaps.items()}
    assert flips.before.tolist() == [said[reference, *at] for at in flips.index]
    assert {*zip(flips.variant, flips.reference, strict=True)} == {(variant, reference)}
    assert flips.baseline.isna().all()


@settings(derandomize=True, max_examples=50, deadline=None)
@given(st.lists(st.sampled_from([-2.0, -1.0, -1.0, 1.0, 2.0]), min_size=1, max_size=60))
def test_any_start_of_the_ranking_has_the_largest_changes_and_favours_no_direction(changes):
    net = np.array(changes)
    ranked = net[_ranked(net, np.abs(net))]
    assert np.abs(ranked).tolist() == sorted(np.abs(net), reverse=True)
    largest = ranked[np.abs(ranked) == abs(ranked[0])]
    fair = np.arange(1, len(largest) + 1) * (largest < 0).mean()
    assert np.abs(np.cumsum(largest < 0) - fair).max() <= 1


def write_choices(folder, golds, said, **arguments):
    """`golds(question)` is its right label, and `said(seed, question)` its prediction."""
    for seed in arguments.pop("seeds"):

        def choose(_, row, seed=seed):
            question = int(row["id"][1:])
            gold, prediction = golds(question), said(seed, question)
            row |= {"answers": [gold], "prediction": prediction, "choices": ["bad", "good"]}
            row |= dict.fromkeys(["accuracy", "macro_f1"], float(gold == prediction))

        usual = {"measures": ["accuracy", "macro_f1"], "metrics": {"majority": 50, "chance": 50}}
        write_cell(folder, seeds=[seed], edit=choose, **usual, **arguments)


def test_seeds_that_collapse_onto_opposite_labels_are_among_the_findings(tmp_path, report):
    def gold(question):
        return ("bad", "good")[question % 2]

    def said(seed, question):
        return "good" if seed < 3 else "bad" if seed < 5 else gold(question)

    write_choices(tmp_path, gold, said, seeds=range(8), n=30)
    write_choices(tmp_path, gold, lambda _, question: gold(question), seeds=[0], n=30, k=0)
    built = report(measure="macro_f1")
    assert built.by_measure[0].summary[-1] == (
        "With gold at k=4, 5 of 8 seeds give nearly every question the same label "
        "(“good” at 3, “bad” at 2)."
    )
    labels = pd.read_csv(tmp_path / "tables/labels.csv").query("k == 4")
    assert labels.share.tolist() == [43.75, 56.25]
    assert labels.collapsed_seeds.tolist() == [2, 3]
    assert "A single answer has no macro-F1." in built.page.read_text()
    assert set(pd.read_csv(tmp_path / "tables/flips.csv").measure) == {"accuracy"}


@pytest.mark.parametrize(("share", "block"), [(0.8, 10), (0.5, 2), (0.95, None)])
def test_a_model_that_is_always_right_has_not_collapsed(tmp_path, report, share, block):
    golds = np.where(np.random.default_rng(0).random(200) < share, "good", "bad").tolist()
    seeds = range(20 if block else 2)
    write_choices(
        tmp_path, golds.__getitem__, lambda _, q: golds[q], seeds=seeds, questions_per_seed=block
    )
    assert not any("same label" in text for text in report().findings)
    assert "Collapsed" not in (tmp_path / "tables/labels.md").read_text()
