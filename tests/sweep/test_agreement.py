"""Sweeps that ask whether an edit changed the answers, of a model with a known behaviour."""

import random
import re

import pandas as pd
import pytest

from icl.cli import report as report_command
from icl.errors import UserError
from tests.replying import ASKED, replies
from tests.scripted import run

AGREE = "report.measure=agreement"


def number_in(prompt):
    return int(re.findall(r"ticket (\d+)", prompt)[-1])


def router(prompt):
    """`edited` changes every fifth answer, `reworded` only their spelling, `broken` gives none."""
    number = number_in(prompt)
    queue = ("billing", "sales")[number % 2]
    if "edited" in prompt and number % 5 == 0:
        return "other"
    return "" if "broken" in prompt else f"{queue.title()}." if "reworded" in prompt else queue


@pytest.fixture(autouse=True)
def routes(monkeypatch):
    replies(monkeypatch, router)


def tickets(folder, rows=40, answer=None):
    path = folder / "log.csv"
    header, cell = ("question,answer", lambda n: f",{answer(n)}") if answer else ("question", None)
    lines = (f"ticket {n}{cell(n) if cell else ''}\n" for n in range(rows))
    path.write_text(f"{header}\n{''.join(lines)}")
    return ["dataset=file", f"dataset.eval={path}"]


def sweep(folder, instructions, *overrides):
    given = ["model=replying", f"prompt.instruction={instructions}", "k=0", *overrides]
    return run(folder, *given, table="summary")


def between(folder):
    table = pd.read_csv(folder / "study/tables/between.csv", keep_default_na=False)
    table = table[table.measure == "agreement"]
    return {row.variant.split("=")[-1]: row for row in table.itertuples()}


def test_unlabelled_inputs_show_which_edit_changed_the_answers(tmp_path, capsys):
    summary = sweep(tmp_path, "full,edited,reworded", *tickets(tmp_path, 60), AGREE)
    assert "f1" not in summary
    assert dict(zip(summary["prompt.instruction"], summary.agreement, strict=True)) == {
        "full": 100,
        "edited": 80,
        "reworded": 100,
    }
    found = between(tmp_path)
    assert found.keys() == {"edited", "reworded"}  # and not the two with each other
    assert (found["edited"].difference, found["edited"].verdict) == (-20, "lower")
    assert found["reworded"].difference == 0
    assert len(ASKED) == 4 * 60  # the full prompt is asked twice

    study = str(tmp_path / "study")
    capsys.readouterr()
    pair = "prompt.instruction=edited", "prompt.instruction=reworded"
    assert report_command.main([study, "--compare", *pair]) == 0
    assert "−20.0" in capsys.readouterr().out
    assert report_command.main([study, "--no-figures", "--reference", pair[0]]) == 0
    assert {name: row.difference for name, row in between(tmp_path).items()} == {
        "full": -20,
        "reworded": -20,
    }


def test_a_models_own_noise_is_not_blamed_on_the_edit(tmp_path, monkeypatch):
    noise = random.Random(0)
    replies(monkeypatch, lambda prompt: noise.choice(["a1", "b2"]))
    sweep(tmp_path, "full,edited", *tickets(tmp_path, 100), AGREE)
    row = between(tmp_path)["edited"]
    assert row.low < 0 < row.high
    assert row.verdict == "inconclusive"


def test_two_empty_replies_do_not_agree(tmp_path, capsys):
    sweep(tmp_path, "broken,broken_too", *tickets(tmp_path), AGREE)
    row = between(tmp_path)["broken_too"]
    assert (row.verdict, row.questions) == ("", 0)
    assert "100% of the reference's replies hold no answer" in " ".join(
        capsys.readouterr().out.split()
    )


def test_an_answer_where_the_reference_has_none_is_a_change(tmp_path, monkeypatch):
    replies(
        monkeypatch,
        lambda prompt: ["", "fixed" if "edited" in prompt else "", "x", "x"][number_in(prompt) % 4],
    )
    sweep(tmp_path, "full,edited", *tickets(tmp_path), AGREE)
    row = between(tmp_path)["edited"]
    assert (row.questions, row.difference) == (30, pytest.approx(-100 / 3))
    assert "without 10 questions that both left empty" in row.note


def test_settling_keeps_the_second_asking_level(tmp_path, monkeypatch):
    replies(
        monkeypatch, lambda prompt: "b" if "edited" in prompt and number_in(prompt) < 7 else "a1"
    )
    summary = sweep(tmp_path, "full,edited", *tickets(tmp_path, 280), "settle=agreement")
    assert list(summary.seeds) == [28, 28, 28]
    assert between(tmp_path)["edited"].difference == pytest.approx(-2.5)


def test_labelled_data_has_agreement_beside_its_scores(tmp_path):
    data = tickets(tmp_path, answer=lambda n: "billing")
    scored = sweep(tmp_path, "full,edited", *data)
    assert "agreement" not in scored
    both = sweep(tmp_path, "full,edited", *data, AGREE)
    assert set(scored.cell_id) < set(both.cell_id)
    assert between(tmp_path)["edited"].difference < 0
    assert both.f1.notna().all()


def test_demonstrations_come_from_a_labelled_pool(tmp_path, monkeypatch):
    pool = tmp_path / "pool.csv"
    pool.write_text("question,answer\nwhy,sales\nhow,billing\nwho,sales\n")
    replies(monkeypatch, lambda prompt: router(prompt) if "why" in prompt else "sales")
    grid = *tickets(tmp_path), f"dataset.train={pool}", "task=choice", "k=0,3", "seeds=0", AGREE
    run(tmp_path, "model=replying", *grid)
    headline = pd.read_csv(tmp_path / "study/tables/headlines.csv").iloc[0]
    assert (headline.baseline, headline.difference) == ("no_demos", 50)
    labels = pd.read_csv(tmp_path / "study/tables/labels.csv")
    assert list(labels[labels.k == 0].label) == ["sales"]


def test_rows_without_an_answer_are_asked_too(tmp_path):
    data = tickets(tmp_path, 10, answer=lambda n: "billing" if n < 3 else "")
    summary = sweep(tmp_path, "full,edited", *data, AGREE)
    assert set(summary.n) == {10}
    assert "f1" not in summary


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        (["k=0"], "report.measure=agreement"),
        ([AGREE], "has no answers, so its rows cannot be the demonstrations"),
        ([AGREE, "k=0", "logprob=true"], "logprob=true measures the right answer"),
        ([AGREE, "k=0", "task=choice"], "no answers to take the labels from"),
        ([AGREE, "k=0", "dataset.answer_column=queue"], "no column 'queue'"),
    ],
)
def test_what_needs_answers_says_so(tmp_path, overrides, message):
    with pytest.raises(UserError, match=message):
        run(tmp_path, *tickets(tmp_path), *overrides)
