import csv
import json
import re
import shutil

import pytest

from icl.analysis.loading import load_study
from icl.analysis.options import ReportOptions
from icl.reporting.build import write_report
from icl.reporting.design import levels_of
from icl.reporting.page import evidence
from icl.reporting.page.prompt_pool import PromptPool
from icl.reporting.terminal import headline_line, show_report
from icl.tasks.catalogue import BUILT_IN
from tests.analysis.synthetic import write_cell
from tests.reporting import planted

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
    assert lines[-3:] == summary
    assert re.fullmatch(rf"mine +gold +−{losses.mine:.1f} \[−.*\] +hurts +8 +300 *", lines[-5])
    assert "tiny on quiz: differences in F1" in lines
    assert re.fullmatch(
        r"tiny on quiz, gold, against no demonstrations: EM \+.*\] helps, 8 seeds",
        headline_line(built.analysis.comparisons[0]),
    )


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


def test_a_question_that_flips_both_ways_ranks_below_one_that_always_falls(tmp_path, report):
    right = {"gold": ["1111", "1010", "1100", "0000"], "permute": ["0000", "0101", "0100", "1100"]}
    for name, questions in right.items():
        for seed in range(4):

            def answer(index, row, seed=seed, name=name, questions=questions):
                row |= {"em": float(questions[index][seed]), "prediction": f"{name} {seed}"}

            write_cell(tmp_path, name, seeds=[seed], n=4, edit=answer)
    report()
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
        earlier, shared, *own = pool.prompts[number]
        return (rebuilt(earlier)[:shared] if shared else []) + [list(pool.lines)[n] for n in own]

    pool, head = PromptPool(), "".join(f"line {number}\r\n" for number in range(50))
    texts = [f"{head}query {number}\nAnswer:" for number in range(100)] + [head, "", "a\n" * 9, "a"]
    assert ["".join(rebuilt(number)) for number in map(pool.add_text, texts)] == texts
    assert pool.size < sum(map(len, texts)) / 8


def test_prompts_beyond_the_pages_room_are_left_out(quiz, monkeypatch):
    def linked():
        cell = held_by(quiz / "study/report.html")["cells"][0]
        return [question[-1][0][4] is not None for question in cell["questions"]]

    planted.run("k=0,2", "limit=40", "seeds=0")
    assert set(linked()) == {True}
    monkeypatch.setattr(evidence, "MOST_BYTES", 1500)
    planted.run("k=0,2", "limit=40", "seeds=0")
    assert (linked()[0], linked()[-1]) == (True, False)


def test_missing_cells_are_named_with_the_command_that_runs_them(quiz):
    planted.run("k=1,2", "limit=3")
    shutil.rmtree(next((quiz / "study").rglob("gold-k2-*")))
    built = write_report(load_study([quiz / "study"]), quiz / "out", ReportOptions(figures=False))
    missing, resume = "gold k=2 is missing (seeds 0 to 2).", f"icl-study resume {quiz / 'study'}"
    top = built.page.read_text().partition('<section id="findings">')[0]
    for text in (top, " ".join(built.warnings)):
        assert missing in text
        assert resume in text


def test_a_choice_task_shows_its_levels_and_its_labels_even_in_blocks(quiz, capsys):
    rows = [{"question": f"Is {n} fine?", "answers": ["yes" if n % 4 else "no"]} for n in range(48)]
    for name, own in {"quiz": rows[:40], "pool": rows[40:]}.items():
        (quiz / f"{name}.jsonl").write_text("".join(json.dumps(row) + "\n" for row in own))
    planted.run("model=agreeable", "task=choice", "k=2", "questions_per_seed=2")
    (cell,) = load_study([quiz / "study"]).cells
    assert levels_of(cell, BUILT_IN["accuracy"]) == {"chance": 50, "majority": 75}
    assert levels_of(cell, BUILT_IN["macro_f1"]) == {}
    for text in (capsys.readouterr().out, (quiz / "study/report.html").read_text()):
        assert "50.0 by guessing (chance) and 75.0 with the commonest label" in text
    table = (quiz / "study/tables/labels.md").read_text()
    assert "| the right answers |  | 25.0 | 75.0 |\n| gold | 2 | 0.0 | 100.0 |" in table
