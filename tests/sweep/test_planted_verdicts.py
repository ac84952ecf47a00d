"""Whole sweeps on models whose truth is known, in the worlds where a verdict can go wrong."""

import json
import shutil

import pandas as pd
import pytest

import icl
from icl import Completion, report
from icl.sweep.strategies.settle import Settle
from tests.planted import chance, headline, icl_study, run, run_ruled, write_doors
from tests.scripted import ASKED

pytestmark = pytest.mark.slow

PAIR = ["perturbation=gold,random_answer", "k=2"]
REFUSED = Completion("", "refused")


def rewrite(folder, change):
    path = folder / "eval.jsonl"
    rows = change([json.loads(line) for line in path.read_text().splitlines()])
    numbered = (row | {"id": f"r{place}"} for place, row in enumerate(rows))
    path.write_text("".join(json.dumps(row) + "\n" for row in numbered))


def text(folder, name):
    return (folder / "study" / name).read_text()


def steady(seen):
    """Demonstrations help by 40 points, whatever they show."""
    return seen.reply(chance(seen.door) < 0.2 + 0.4 * bool(seen.k))


def fickle(seen):
    """False answers change which doors it knows, and not how many."""
    return seen.reply(chance(seen.door, seen.is_false) < 0.5)


def respelled(row, copy):
    question = row["question"]
    return row | {"question": [question, question.lower(), f"{question} ", f" {question}"][copy]}


@pytest.mark.parametrize(("copy", "per_passage"), [(respelled, 0), (lambda row, _: row, 1)])
def test_copies_of_a_question_add_no_certainty(tmp_path, capsys, copy, per_passage):
    data = write_doors(tmp_path, 40, per_passage)
    once = headline(run_ruled(tmp_path / "once", fickle, *data, *PAIR), "random_answer")
    rewrite(tmp_path, lambda rows: [copy(row, n) for row in rows for n in range(4)])
    copied = headline(run_ruled(tmp_path, fickle, *data, *PAIR), "random_answer")
    assert (copied.low, copied.high, copied.p) == pytest.approx((once.low, once.high, once.p))
    assert "120 of the 160 questions repeat another" in capsys.readouterr().out
    assert "160 questions, of which 120 repeat another" in text(tmp_path, "tables/main.tex")


def test_copies_of_a_few_questions_do_not_show_an_equivalence(tmp_path):
    data = write_doors(tmp_path, 8)
    rewrite(tmp_path, lambda rows: rows * 50)
    grid = [*data, *PAIR, "questions_per_seed=40", "report.margin=8"]
    row = headline(run_ruled(tmp_path, steady, *grid), "random_answer")
    assert (row.difference, row.verdict, row.questions) == (0, "inconclusive", 400)


@pytest.mark.parametrize("large", [[140], [40, 40, 40, 40]])
def test_a_few_large_passages_that_agree_decide_nothing(tmp_path, large):
    halls = [hall for hall, size in enumerate(large) for _ in range(size)]
    halls += [10 + n // 5 for n in range(200 - len(halls))]
    data = write_doors(tmp_path, 200, per_passage=1)
    rewrite(
        tmp_path,
        lambda rows: [row | {"context": f"Hall {h}."} for row, h in zip(rows, halls, strict=True)],
    )

    def by_hall(seen):
        is_hurt = halls[seen.door] < 10 or halls[seen.door] % 2
        return seen.reply(seen.door % 5 < 2 + seen.is_false * (-2 if is_hurt else 2))

    row = headline(run_ruled(tmp_path, by_hall, *data, *PAIR), "random_answer")
    assert row.verdict == "inconclusive" and row.difference < -25 and row.high > 0
    assert f"they count as {len(large)}" in row.note and "needs" not in row.note


def opposed(seen):
    """False answers cost 30 points at k=2, and gain 30 at k=3."""
    return seen.reply(seen.door % 10 < 2 + 3 * bool(seen.k) + seen.is_false * (6 * seen.k - 15))


def test_settling_another_k_gives_the_mean_over_both(tmp_path):
    grid = [*write_doors(tmp_path, 400), PAIR[0], "settle=f1", "max_seeds=21"]
    first = headline(run_ruled(tmp_path, opposed, *grid, "k=2"), "random_answer", "f1")
    assert (first.verdict, first.seeds) == ("hurts", 20)
    row = headline(run_ruled(tmp_path, opposed, *grid, "k=3"), "random_answer", "f1")
    assert (row.k, row.seeds, row.verdict) == ("2 3", 21, "inconclusive")
    assert row.difference == pytest.approx(0, abs=4)


def test_resume_levels_values_of_k_that_were_settled_apart(tmp_path, monkeypatch):
    grid = [*write_doors(tmp_path, 50), PAIR[0], "settle=f1"]
    with monkeypatch.context() as earlier_release:
        cells = Settle.cells
        earlier_release.setattr(Settle, "cells", lambda self, typed, _: cells(self, typed, []))
        run_ruled(tmp_path, opposed, *grid, "k=2", "max_seeds=2")
        found = run_ruled(tmp_path, opposed, *grid, "k=3", "max_seeds=4")
    row = headline(found, "random_answer", "f1")
    assert (row.k, row.seeds, row.verdict) == ("2 3", 2, "inconclusive")
    assert icl_study("resume", tmp_path / "study") == 0
    summary = icl.load(tmp_path / "study").summary
    assert summary.query("perturbation == 'random_answer'").seeds.tolist() == [4, 4]


def test_the_sentence_and_the_tables_name_a_k_that_is_left_out(tmp_path, capsys):
    grid = [*write_doors(tmp_path, 60), "perturbation=gold,permute"]
    run(tmp_path, *grid, "k=1,2", "model.loss=0.6")
    run(tmp_path, *grid, "k=3", "model.loss=0.6", "seeds=0")
    sentence = capsys.readouterr().out.rpartition("\npermute hurts by")[2].partition("\n")[0]
    assert sentence.endswith("(without k=1 and 3).")
    assert "↓, without k=1 and 3 |" in text(tmp_path, "tables/main.md")
    for name in ("tables/headlines.csv", "tables/headlines.md", "report.html"):
        assert "without k=1, which lacks evidence; without k=3, which lacks seeds" in text(
            tmp_path, name
        )


def refusing(share, rule=steady, when=lambda seen: seen.is_false):
    return lambda seen: REFUSED if when(seen) and seen.door % 100 < share else rule(seen)


def ruinous(seen):
    return seen.reply(not seen.is_false and chance(seen.door) < 0.8)


def test_unequal_refusals_withhold_an_equivalence_and_are_shown(tmp_path, capsys):
    grid = [*write_doors(tmp_path, 100), *PAIR, "unanswered=exclude", "report.margin=10"]
    row = headline(run_ruled(tmp_path, refusing(54), *grid), "random_answer")
    assert (row.difference, row.verdict) == (0, "inconclusive") and "withheld" in row.note
    assert sorted(icl.load(tmp_path / "study").summary.unanswered_share) == [0, 54]
    printed = capsys.readouterr().out
    assert "54% of a cell's questions went unanswered" in printed and "settle 1" not in printed
    assert "is inconclusive (withheld, as unanswered questions could overturn" in printed
    for name in ("tables/main.md", "tables/cells.md", "report.html", "summary.csv"):
        assert "54% unanswered" in text(tmp_path, name)


@pytest.mark.parametrize(
    ("rule", "verdict"),
    [
        (refusing(54, when=lambda seen: True), "equivalent"),
        (refusing(1), "equivalent"),
        (refusing(10, ruinous), "hurts"),
        (refusing(54, when=lambda seen: not seen.is_false), "inconclusive"),
    ],
)
def test_a_verdict_stands_where_the_refusals_could_not_overturn_it(tmp_path, rule, verdict):
    grid = [*write_doors(tmp_path, 100), *PAIR, "unanswered=exclude", "report.margin=10"]
    assert headline(run_ruled(tmp_path, rule, *grid), "random_answer").verdict == verdict


def test_settling_gives_up_on_a_verdict_that_refusals_withhold(tmp_path):
    rule = refusing(54, lambda seen: seen.reply(seen.k))  # at best, the difference is exactly 0
    grid = [*write_doors(tmp_path, 1000), *PAIR, "unanswered=exclude", "settle=em"]
    row = headline(run_ruled(tmp_path, rule, *grid), "random_answer")
    assert (row.verdict, row.stopped) == ("inconclusive", "data") and row.seeds <= 40


@pytest.mark.parametrize("when", [lambda seen: True, lambda seen: seen.is_false])
def test_a_wholly_refused_block_is_left_out(tmp_path, when):
    grid = [*write_doors(tmp_path, 100), *PAIR, "unanswered=exclude"]
    run_ruled(tmp_path / "first", steady, *grid, "questions_per_seed=10", "seeds=0")
    block = {int(name[1:]) for name in icl.load(tmp_path / "first/study").predictions.id}

    def rule(seen):
        return REFUSED if seen.door in block and when(seen) else seen.reply(not seen.is_false)

    row = headline(run_ruled(tmp_path, rule, *grid, "settle=em", "max_seeds=10"), "random_answer")
    assert (row.verdict, row.stopped, row.seeds, row.questions) == ("hurts", "settled", 9, 90)
    cell = icl.load(tmp_path / "study").summary.iloc[-1]
    assert (cell.seeds, cell.n, cell.unanswered_share) == (9, 10, 10)
    assert (icl_study("resume", tmp_path / "study"), ASKED) == (0, [])


def test_a_cell_of_refused_blocks_alone_gets_no_verdict(tmp_path):
    grid = [*write_doors(tmp_path, 30), *PAIR, "unanswered=exclude", "settle=em", "max_seeds=3"]
    row = headline(run_ruled(tmp_path, refusing(100), *grid), "random_answer")
    assert (row.verdict, row.stopped, row.seeds) == ("", "data", 0)
    assert "100% unanswered" in row.flags and "100% unanswered" in text(tmp_path, "tables/main.md")


@pytest.mark.parametrize(("cut", "verdict"), [(50, "inconclusive"), (5, "helps")])
def test_replies_that_stay_cut_are_shown_and_withhold_what_they_could_overturn(
    tmp_path, capsys, cut, verdict
):
    def rule(seen):
        is_bare = seen.prompt.count("door") == 1
        if is_bare and seen.door < cut:
            return Completion(" Let me think about", "length")
        return Completion(f" The answer is {seen.door * (not is_bare or seen.door >= 50)}.")

    data = write_doors(tmp_path, 100)
    for name in ("train", "eval"):
        path = tmp_path / f"{name}.jsonl"
        path.write_text(path.read_text().replace('"answer": "c', '"answer": "'))
    row = headline(run_ruled(tmp_path, rule, *data, "task=reasoning", "k=0,2"), "gold", "accuracy")
    assert (row.verdict, "withheld" in row.note) == (verdict, verdict == "inconclusive")
    assert icl.load(tmp_path / "study").summary.cut_share.tolist() == [cut, 0]
    assert f"{cut}% of a cell's replies ran out of room" in capsys.readouterr().out
    assert f"{cut}% cut" in text(tmp_path, "tables/main.md")


def test_macro_f1_is_not_equivalent_before_a_rare_class_was_asked(tmp_path):
    data = write_doors(tmp_path, 1000)
    for path in tmp_path.glob("*.jsonl"):
        rows = [json.loads(line) for line in path.read_text().splitlines()]
        labels = ("rare" if n == 7 else ("even", "odd")[n % 2] for n in range(len(rows)))
        rows = [row | {"answer": label} for row, label in zip(rows, labels, strict=False)]
        path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    grid = [*data, "task=choice", "perturbation=gold,permute", "limit=60", "report.margin=10"]
    found = run_ruled(tmp_path, lambda seen: Completion(("even", "odd")[seen.door % 2]), *grid)
    row = headline(found, "permute", "macro_f1")
    assert (row.difference, row.verdict) == (0, "inconclusive") and "“rare”" in row.note
    assert headline(found, "permute", "accuracy").verdict == "equivalent"


def test_seeds_that_reuse_one_sample_count_once(tmp_path, capsys):
    def sampled(seen):
        return seen.reply(chance(seen.prompt) < 0.2 + 0.3 * seen.k, sampled=True)

    grid = [*write_doors(tmp_path, 30), "k=0,2", "seeds=[0,1,2,3,4]"]
    ids = "[q90000,q90001]"
    found = run_ruled(tmp_path, sampled, *grid, "selection=fixed", f"selection.ids={ids}")
    study = icl.load(tmp_path / "study")
    assert (headline(found, "gold").seeds, study.summary.seeds.tolist()) == (1, [1, 1])
    assert study.summary.em_std.isna().all()
    assert (study.results["flags"] == "repeats seed 0: counted once").sum() == 8
    assert pd.read_csv(tmp_path / "study/tables/seeds.csv").seed.tolist() == [0]
    assert set(pd.read_csv(tmp_path / "study/tables/flips.csv").seeds) == {1}
    assert "5 seeds" not in text(tmp_path, "report.html") + capsys.readouterr().out


def k_effect(folder):
    table = pd.read_csv(folder / "study/tables/k_effects.csv", keep_default_na=False)
    return table.query("measure == 'em'").iloc[0]


def test_a_larger_k_that_does_not_fit_is_no_evidence(tmp_path, capsys):
    data = write_doors(tmp_path, 60, per_passage=1)
    run_ruled(tmp_path, steady, *data, "k=2,6", "model.window=86", "report.margin=20")
    assert (k_effect(tmp_path).verdict, k_effect(tmp_path).note) == (
        "",
        "identical prompts; k=6 showed 2",
    )
    assert "equivalent" not in capsys.readouterr().out


def test_the_effect_of_k_rests_on_the_prompts_that_differ(tmp_path, capsys):
    # Only one question in ten leaves room for a third demonstration, which makes it right.
    data = write_doors(tmp_path, 200, 1, padding=lambda n: 0 if n % 10 == 0 or n > 9999 else 12)
    grid = [*data, "k=2,6", "model.window=100", "report.margin=20"]
    run_ruled(tmp_path, lambda seen: seen.reply(seen.k > 2), *grid)
    row = k_effect(tmp_path)
    assert (row.difference, row.verdict, row.n) == (100, "helps", 20)
    assert "on the 60 of 600 prompts that differ" in row.note
    assert "against the smallest (k=6 showed 3).\n" in capsys.readouterr().out


def test_a_prompt_with_no_room_for_demonstrations_says_nothing_of_their_gain(tmp_path):
    data = write_doors(tmp_path, 40, 1, padding=lambda n: 30 if n % 2 and n < 9999 else 0)
    found = run_ruled(tmp_path, lambda s: s.reply(s.k), *data, "k=0,2", "model.window=86")
    assert (headline(found, "gold").difference, headline(found, "gold").questions) == (100, 20)


@pytest.mark.parametrize("way", ["sweep", "resume", "report"])
def test_a_margin_that_was_raised_afterwards_is_named(tmp_path, capsys, way):
    grid, study = [*write_doors(tmp_path, 50), *PAIR], tmp_path / "study"
    assert headline(run_ruled(tmp_path, steady, *grid), "random_answer").verdict == "inconclusive"
    if way == "sweep":
        run_ruled(tmp_path, steady, *grid, "report.margin=10", "seeds=[0,1,2,3]")
    elif way == "resume":
        assert icl_study("resume", study, "report.margin=10") == 0
    else:
        shutil.rmtree(study / "manifest")  # as in the first release, only the records tell
        assert report.main([str(study), "--margin=10", "--no-figures"]) == 0
    words = "within 10 points, but the study began with a margin of 2 points"
    assert f"random_answer is equivalent to gold ({words})." in capsys.readouterr().out
    for name in ("tables/headlines.csv", "tables/headlines.md", "tables/main.tex", "report.html"):
        assert words in text(tmp_path, name)


def test_a_margin_that_was_planned_is_not_remarked_on(tmp_path):
    found = run_ruled(tmp_path, steady, *write_doors(tmp_path, 50), *PAIR, "report.margin=10")
    row = headline(found, "random_answer")
    assert (row.verdict, row.note) == ("equivalent", "")
