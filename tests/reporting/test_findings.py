import csv
import json
import re
import shutil

import pytest

from icl.analysis.loading import load_study
from icl.cli.report import main
from icl.prompting.perturbations import answers
from icl.reporting.page import evidence
from icl.reporting.page.prompt_pool import PromptPool
from icl.reporting.terminal import show_report
from icl.reporting.text.captions import levels_of
from icl.reporting.text.sentences import headline_line
from icl.tasks.catalogue import BUILT_IN
from tests.analysis.synthetic import write_cell
from tests.reporting import planted

DETAILS = "report.details=true"
EIGHT = {"seeds": range(8), "n": 300}


def rows_of(path):
    with path.open(newline="") as file:
        return list(csv.DictReader(file))


def held_by(page):
    return json.loads(re.search(r'<script id="data"[^>]*>(.*?)</script>', page.read_text())[1])


def test_the_summary_groups_perturbations_by_verdict_and_ends_the_terminal(
    tmp_path, report, capsys
):
    write_cell(tmp_path, k=0, score=20, **EIGHT)
    for name, score in {"gold": 50, "permute": 50, "random_word": 30, "mine": 20}.items():
        write_cell(tmp_path, name, 4, score, **EIGHT)
    built = report(measure="em", margin=5)
    gaps = built.summary.set_index("perturbation")
    gain, losses = gaps.em_vs_no_demos.gold, -gaps.em_vs_gold
    summary = [
        f"Gold demonstrations help by {gain:.1f} points of EM.",
        f"random_word and mine hurt by {losses.random_word:.1f} to {losses.mine:.1f} points of EM.",
        "permute is equivalent to gold.",
    ]
    show_report(built, 0)
    lines = capsys.readouterr().out.splitlines()
    assert lines[-5:] == [*summary, "", f"Report: {built.page}"]
    assert any(re.fullmatch(rf"mine .* −{losses.mine:.1f} \[−.*\] +hurts *", x) for x in lines)
    assert "equivalent: shown to be within 5 points, the margin." in lines
    assert re.fullmatch(
        r"tiny on quiz, gold, against no demonstrations: EM \+.*\] helps, 8 seeds, 300 questions",
        headline_line(built.analysis.within_panels[0]),
    )


@pytest.mark.parametrize(
    ("score", "margin", "verdict", "claim"),
    [
        (80, 5, "helps", r"helps by \d\d\.\d points of EM against the smallest"),
        (50, 10, "equivalent", "is equivalent to the smallest"),
        (50, 1, "inconclusive", "is inconclusive"),
    ],
)
def test_where_only_k_varies_its_effect_is_the_headline(
    tmp_path, report, capsys, score, margin, verdict, claim
):
    write_cell(tmp_path, k=2, score=50, **EIGHT)
    write_cell(tmp_path, k=16, score=score, **EIGHT)
    show_report(report(measure="em", margin=margin), 0)
    said = capsys.readouterr().out
    assert re.search(rf"\ngold .* k=16 against k=2 .*\] +{verdict}", said)
    assert re.search(rf"^For gold, the largest k {claim}\.$", said, re.MULTILINE)
    assert "For a verdict, add cells" not in said


def test_the_terminal_has_the_effect_of_k_beside_other_headlines(tmp_path, report, capsys):
    for k, score in {0: 20, 2: 80, 16: 50}.items():
        write_cell(tmp_path, k=k, score=score, **EIGHT)
    show_report(report(measure="em", details=True), 0)
    details, headlines = capsys.readouterr().out.split("headlines in EM")
    assert re.search(r"the effect of k in EM, k=16 against k=2\n.*\n.*\ngold .*\] +hurts ", details)
    assert "Gold demonstrations help" in headlines


@pytest.mark.parametrize(
    ("big", "small", "sentence"),
    [
        (20, 50, "permute hurts more with big than with small."),
        (50, 20, "permute hurts more with small than with big."),
        (80, 45, "permute helps more with big than with small."),
        (20, 20, None),
    ],
)
def test_a_difference_of_differences_is_said_in_plain_words(tmp_path, report, big, small, sentence):
    for model, score in {"big": big, "small": small}.items():
        write_cell(tmp_path, score=50, settings={"model": model}, seeds=range(5))
        write_cell(tmp_path, "permute", score=score, settings={"model": model}, seeds=range(5))
    said = [text for text in report().by_measure[0].summary if " more with " in text]
    assert said == ([sentence] if sentence else [])
    effect = next(r for r in rows_of(tmp_path / "tables/between.csv") if r["baseline"] == "gold")
    assert (effect["variant"], effect["reference"], effect["measure"]) == ("small", "big", "em")
    assert float(effect["difference"]) == pytest.approx(small - big, abs=8)


def test_differences_that_point_the_same_way_share_a_sentence(tmp_path, report):
    for model, scores in {"a": (10, 50, 50, 50), "b": (40, 80, 40, 40)}.items():
        for name, score in zip(("no_demos", "gold", "permute", "mine"), scores, strict=True):
            k = 0 if name == "no_demos" else 4
            write_cell(tmp_path, name, k, score, settings={"model": model}, seeds=range(5))
    assert report().by_measure[0].summary[-2:] == [
        "permute and mine hurt more with b than with a.",
        "b scores above a with no demonstrations and with gold.",
    ]


@pytest.mark.parametrize(
    ("key", "values", "names"),
    [
        ("prompt", ("default", "short"), "short than with default"),
        ("selection", ("random", "similar"), "similar than with random"),
        ("model.dtype", ("float32", "int8"), "tiny dtype=int8 than with tiny dtype=float32"),
    ],
)
def test_formats_selections_and_dtypes_are_compared_as_models_are(
    tmp_path, report, key, values, names
):
    for value, score in zip(values, (50, 20), strict=True):
        write_cell(tmp_path, score=50, settings={key: value}, seeds=range(5))
        write_cell(tmp_path, "permute", score=score, settings={key: value}, seeds=range(5))
    assert f"permute hurts more with {names}." in report().by_measure[0].summary
    rows = [row for row in rows_of(tmp_path / "tables/between.csv") if row["measure"] == "em"]
    gaps = {(row["perturbation"], row["baseline"]): float(row["difference"]) for row in rows}
    expected = {("gold", ""): 0, ("permute", ""): -30, ("permute", "gold"): -30}
    assert gaps == pytest.approx(expected, abs=6)


def test_models_that_were_asked_other_questions_are_said_not_to_be_compared(tmp_path, report):
    write_cell(tmp_path, n=20)
    write_cell(tmp_path, n=40, settings={"model": "big"}, questions_per_seed=10)
    assert any("The models are not compared for gold," in text for text in report().findings)


def test_variants_of_different_k_are_compared_and_drawn(tmp_path, report):
    write_cell(tmp_path, k=7, score=20, settings={"selection": "subset"})
    write_cell(tmp_path, k=8, score=70, settings={"selection": "whole"})
    built = report(figures=True)
    assert "whole k=8 scores above subset k=7 with gold." in built.findings
    assert [line.ks for line in built.by_measure[0].between[0].lines] == [""]
    assert "F1 at each one's largest k across" in (tmp_path / "tables/variants.md").read_text()
    assert any(path.name.startswith("by_selection") for path in built.figures)


def test_runs_of_two_designs_give_one_line_for_each_perturbation(tmp_path, report):
    for name, score in {"gold": 50, "permute": 40, "mine": 5}.items():
        write_cell(tmp_path, name, score=score, n=600, seeds=range(4), questions_per_seed=10)
    for name, score in {"gold": 50, "permute": 40}.items():
        write_cell(tmp_path, name, score=score, n=600, seeds=range(8))
    (section,) = (findings := report(measure="em").by_measure[0]).panels
    assert [(line.name, line.sample) for line in section.lines] == [
        ("permute", "8 seeds, 600 questions"),
        ("mine", "4 seeds, 40 questions"),
    ]
    ((open_in_blocks,),) = section.more.values()
    assert open_in_blocks.verdict == "inconclusive"
    assert not any("limit" in text for text in (section.title, *findings.summary))
    assert "**tiny on quiz (questions_per_seed=10)**" in (tmp_path / "tables/main.md").read_text()


def test_a_users_own_measure_can_lead(tmp_path, report, capsys):
    def score(_, row):
        row["brevity"] = row["em"]

    for name, level in {"gold": 60, "permute": 20}.items():
        write_cell(tmp_path, name, score=level, edit=score, measures=["em", "f1", "brevity"])
    show_report(report(measure="brevity"), 0)
    assert re.search(r"\npermute hurts by [\d.]+ points of brevity.\n", capsys.readouterr().out)


def test_prompts_that_a_perturbation_could_not_change_are_counted(tmp_path, report, capsys):
    def mostly_idle(index, row):
        row["changed"] *= index % 4 == 0

    write_cell(tmp_path)
    write_cell(tmp_path, "permute", edit=mostly_idle)
    show_report(built := report(), 0)
    for text in (capsys.readouterr().out, built.page.read_text()):
        assert "on the 150 of 600 prompts that it could change" in text


def test_long_answers_do_not_swell_the_page(tmp_path, report, monkeypatch):
    def ramble(_, row):
        row["prediction"] *= 40

    monkeypatch.setattr(evidence, "MOST_LETTERS", 20_000)
    for name, score in {"gold": 60, "permute": 20}.items():
        write_cell(tmp_path, name, score=score, edit=ramble)
    cells = held_by(report().page)["cells"]
    assert 15_000 < len(json.dumps([cell["questions"] for cell in cells])) < 30_000


def test_a_question_that_flips_both_ways_ranks_below_one_that_always_falls(tmp_path, report):
    right = {"gold": ["1111", "1010", "1100", "0000"], "permute": ["0000", "0101", "0100", "1100"]}
    for name, questions in right.items():
        for seed in range(4):

            def answer(index, row, seed=seed, name=name, questions=questions):
                row |= {"em": float(questions[index][seed]), "prediction": f"{name} {seed}"}

            write_cell(tmp_path, name, seeds=[seed], n=4, edit=answer)
    report(measure="em")
    rows = rows_of(tmp_path / "tables/flips.csv")
    records = {row["id"]: (row["lost"], row["gained"], float(row["net"])) for row in rows}
    assert list(records.items()) == [
        ("q0", ("4", "0", -100)),
        ("q3", ("0", "2", 50)),
        ("q2", ("1", "0", -25)),
        ("q1", ("2", "2", 0)),
    ]
    assert len(rows) == 11
    assert all(
        (r["before"], r["after"]) == (f"gold {r['seed']}", f"permute {r['seed']}") for r in rows
    )


def test_a_ruinous_seed_is_named_with_its_demonstrations(tmp_path, report):
    write_cell(tmp_path, score=60, seeds=range(10, 30), n=50)
    write_cell(tmp_path, "permute", score=60, seeds=set(range(10, 30)) - {17}, n=50)
    example = {"id": "q0", "gold_prompt": "Answer: Ada", "prompt": "Answer: ruin"}
    write_cell(tmp_path, "permute", score=0, seeds=[17], n=50, cell={"example": example})
    built = report(measure="em")
    em = built.results.set_index(["perturbation", "seed"]).em
    seeds = {int(r["seed"]): float(r["difference"]) for r in rows_of(tmp_path / "tables/seeds.csv")}
    assert seeds == pytest.approx((em.permute - em.gold).to_dict())
    assert f"Lowest: −{-seeds[17]:.1f} at seed 17." in built.page.read_text()
    assert "Answer: ruin" in held_by(built.page)["lines"]


def test_the_page_does_not_grow_with_the_seeds(tmp_path, report):
    sizes = []
    for seeds in (range(100), range(100, 300)):
        for name in ("gold", "permute"):
            write_cell(tmp_path, name, seeds=seeds, n=3000, questions_per_seed=10)
        page = report().page
        sizes.append(page.stat().st_size)
    assert sizes[1] < 1.02 * sizes[0]
    assert "300 seeds, each with its own block of about 10 questions (3,000 " in page.read_text()


def test_prompts_share_their_lines_and_come_back_whole():
    def rebuilt(number):
        prompt = pool.prompts[number]
        first = rebuilt(prompt["earlier"])[: prompt["shared"]] if prompt["shared"] else []
        return first + [list(pool.lines)[n] for n in prompt["own"]]

    pool, head = PromptPool(), "".join(f"line {number}\r\n" for number in range(50))
    texts = [f"{head}query {number}\nAnswer:" for number in range(100)] + [head, "", "a\n" * 9, "a"]
    assert ["".join(rebuilt(number)) for number in map(pool.add_text, texts)] == texts
    assert pool.size < sum(map(len, texts)) / 5


def test_prompts_beyond_the_pages_room_are_left_out(quiz, monkeypatch):
    def linked():
        cell = held_by(quiz / "study/report.html")["cells"][0]
        return [question["outcomes"][0]["sides"] is not None for question in cell["questions"]]

    planted.run("k=0,2", "limit=40", "seeds=0")
    assert set(linked()) == {True}
    monkeypatch.setattr(evidence, "MOST_BYTES", 1500)
    monkeypatch.setattr("icl.storage.index.CODE", "that of another version")
    planted.run("k=0,2", "limit=40", "seeds=0")
    assert (linked()[0], linked()[-1]) == (True, False)


def test_the_terminal_and_the_page_name_every_record_that_does_not_count(quiz, monkeypatch, capsys):
    study = quiz / "study"
    planted.run("perturbation=gold,random_string,random_word", "k=2,3", "limit=3")
    with monkeypatch.context() as patch:  # as if the perturbation's code had been edited
        patch.setattr(answers, "random_string", answers.random_word)
        patch.setattr("icl.storage.index.CODE", "that of another version")
        planted.run("perturbation=random_string", "k=3", "limit=3")
    shutil.rmtree(next(study.rglob("random_word-k2-*")))
    damaged = next(study.rglob("random_word-k3-*")) / "seed1"
    (damaged / "predictions.jsonl").write_text("{")
    shutil.copytree(study / "cells", study / "backup")
    capsys.readouterr()

    assert main([str(study), "--out=out", "--no-figures"]) == 0
    top = (quiz / "out/report.html").read_text().partition('<section id="findings">')[0]
    for text in (top, "".join(capsys.readouterr())):
        assert "random_word k=2 is missing (seeds 0 to 2)." in text
        assert "random_string k=2 is out of date and left out, as its prompts have" in text
        assert str(damaged) in text
        assert f"copies of records, and do not count: {study / 'backup'}" in text
        assert re.search(r"incomplete: . cells? missing, 1 cell out of date and 1 record dam", text)
        assert f"icl-study resume {study}" in text


def test_a_choice_task_shows_its_levels_and_its_labels_even_in_blocks(quiz, capsys):
    rows = [{"question": f"Is {n} fine?", "answers": ["yes" if n % 4 else "no"]} for n in range(48)]
    for name, own in {"quiz": rows[:40], "pool": rows[40:]}.items():
        (quiz / f"{name}.jsonl").write_text("".join(json.dumps(row) + "\n" for row in own))
    planted.run("model=agreeable", "task=choice", "k=2", "questions_per_seed=2", DETAILS)
    (cell,) = load_study([quiz / "study"]).cells
    assert levels_of(cell, BUILT_IN["accuracy"]) == {"chance": 50, "majority": 75}
    assert levels_of(cell, BUILT_IN["macro_f1"]) == {}
    for text in (capsys.readouterr().out, (quiz / "study/report.html").read_text()):
        assert "50.0 by guessing (chance) and 75.0 with the commonest label" in text
        assert "the likeliest choice after the prompt (method direct)" in text
        assert "how often each label is predicted" in text
        assert "20 of 20 seeds give nearly every question the same label (“yes”)" in text
    table = (quiz / "study/tables/labels.md").read_text()
    assert (
        "| the right answers |  | 25.0 | 75.0 |  |\n| gold | 2 | 0.0 | 100.0 | 20 of 20 |" in table
    )
