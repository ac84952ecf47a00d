import json
import re

import pandas as pd
import pytest

import icl
from icl.data.question_sets import guides_of, questions_in
from icl.errors import UserError
from icl.types import QuestionSet
from tests.planted import ASKED, chance, icl_study, run_ruled, write_doors
from tests.replying import replies
from tests.scripted import launch, run
from tests.search.router import result_of

pytestmark = pytest.mark.slow

GRID = ["k=2", "pick=em", "max_requests=1200"]


def shown(seen):
    return [int(number) for number in re.findall(r"door (\d+)\?\nAnswer: c", seen.prompt)]


def skill(demonstrations):
    return 0.2 + 0.35 * sum(number % 4 == 0 for number in demonstrations)


def choosy(seen):
    assert seen.door not in shown(seen)
    return seen.reply(chance(seen.door) < skill(shown(seen)))


def test_it_finds_a_better_set_and_each_export_sends_what_was_confirmed(tmp_path, capsys):
    data = write_doors(tmp_path, 200)
    run_ruled(tmp_path, choosy, *data, *GRID)
    asked, result, export = set(ASKED), result_of(tmp_path), tmp_path / "study/export"
    ids = [json.loads(line)["id"] for line in (export / "demonstrations.jsonl").open()]
    true_gain = 100 * (skill(int(each[1:]) for each in ids) - (0.2 + 0.7 / 4))
    assert result["outcome"] == "confirmed" and len(asked) <= result["requests"] <= 1200
    assert 0 < result["low"] < true_gain < result["high"]
    assert "beats random draws" in capsys.readouterr().out
    candidates = pd.read_csv(tmp_path / "study/tables/candidates.csv")
    assert json.loads(candidates.ids[0]) == ids and candidates.optimistic.all()
    assert len(icl.load(tmp_path / "study").candidates) == len(candidates) > 10
    # The questions to evaluate were asked under the winner and the baseline, and no other set.
    assert sum(int(re.findall(r"door (\d+)", p)[-1]) < 200 for p in asked) <= 2 * 200
    assert (icl_study("resume", tmp_path / "study"), ASKED) == (0, [])

    fixed = ["selection=fixed", f"selection.ids=[{','.join(ids)}]", "k=2"]
    file = ["prompt=file", f"prompt.path={export / 'prompt.txt'}"]
    for name, overrides in {"fixed": fixed, "file": file}.items():
        run_ruled(tmp_path / name, choosy, *data, *overrides)
        assert len(ASKED) == 200 and set(ASKED) <= asked


def test_where_draws_are_alike_it_stops_early(tmp_path):
    grid = [*write_doors(tmp_path, 200), *GRID]
    run_ruled(tmp_path, lambda seen: seen.reply(chance(seen.door) < 0.5), *grid)
    result = result_of(tmp_path)
    assert (result["outcome"], result["difference"]) == ("nothing_to_gain", None)
    assert all(int(re.findall(r"door (\d+)", prompt)[-1]) >= 90_000 for prompt in ASKED)


def test_a_file_with_examples_is_the_baseline_and_stays_unless_beaten(tmp_path):
    turns = ["Question: What opens door 4?\nAnswer:", "c4", "Question: {{question}}\nAnswer:"]
    roles = "user", "assistant", "user"
    text = json.dumps([{"role": r, "content": c} for r, c in zip(roles, turns, strict=True)])
    (tmp_path / "mine.json").write_text(text)
    grid = [*write_doors(tmp_path, 100), "prompt=file", f"prompt.path={tmp_path / 'mine.json'}"]

    def reply(prompt):
        door = re.findall(r"door (\d+)", prompt)[-1]
        return f"c{door}" if "c4\n" in prompt or chance(prompt) < 0.5 else "no"

    with pytest.MonkeyPatch.context() as patch:
        replies(patch, reply)
        run(tmp_path, *grid, "model=replying", "k=1", "pick=em", "max_requests=500")
    result = result_of(tmp_path)
    assert (result["baseline"], result["outcome"]) == ("own", "unconfirmed") and result["high"] < 0
    assert (tmp_path / "study/export/prompt.json").read_text() == text


def test_it_runs_through_a_launcher_and_logs_one_run(tmp_path):
    grid = [*write_doors(tmp_path, 40), "model=planted", "k=2", "pick=em", "max_requests=200"]
    done = launch(
        tmp_path,
        "-m",
        *grid,
        "hydra/launcher=joblib",
        "hydra.launcher.n_jobs=2",
        "wandb.mode=offline",
    )
    assert done.returncode == 0, done.stderr
    assert result_of(tmp_path)["requests"] <= 200
    assert len(list((tmp_path / "study").rglob("*.wandb"))) == 1


@pytest.mark.parametrize(
    ("overrides", "message"),
    [(["k=0"], "how many"), (["k=150"], "dataset.holdout"), (["perturbation=permute"], "no pert")],
)
def test_a_mistake_costs_nothing(tmp_path, overrides, message):
    with pytest.raises(UserError, match=message):
        run_ruled(tmp_path, choosy, *write_doors(tmp_path), "pick=em", *overrides)
    assert not ASKED


def test_a_large_pool_is_searched_where_it_is_like_the_questions_that_confirm_nothing():
    def examples(style, numbers):
        return [icl.Example(f"{style} {n}", f"{style} thing{n}", ("a",)) for n in numbers]

    pool = [*examples("what is", range(700)), *examples("name a", range(700, 2800))]
    dataset = icl.Dataset("d", pool, examples("what is", range(3000, 3400)), "", False, "en", None)
    searched = questions_in(dataset, QuestionSet.POOL)
    assert len(set(searched)) == 600 and all(x.question.startswith("what is") for x in searched)
    confirming = set(questions_in(dataset, QuestionSet.EVALUATION))
    assert len(confirming) == 300 and confirming.isdisjoint(guides_of(dataset))


def test_an_unfinished_search_leaves_the_last_export_and_every_look_counts(tmp_path):
    data = write_doors(tmp_path, 60)
    run_ruled(tmp_path, choosy, *data, "k=2", "pick=em", "max_requests=300")
    first = result_of(tmp_path)
    with pytest.raises(UserError, match="ZeroDivisionError"):
        run_ruled(tmp_path, lambda seen: 1 / 0, *data, "k=3", "pick=em", "max_requests=300")
    assert result_of(tmp_path) == first and len(icl.load(tmp_path / "study").candidates)
    run_ruled(tmp_path, choosy, *data, "k=3", "pick=em", "max_requests=300")
    assert icl_study("rerun", tmp_path / "study", f"output_dir={tmp_path / 'new/study'}") == 0
    assert result_of(tmp_path / "new") == result_of(tmp_path) and result_of(tmp_path)["look"] == 2


@pytest.mark.parametrize("refuses_all", [False, True])
def test_a_set_gains_nothing_by_being_refused(tmp_path, refuses_all):
    def rule(seen):
        if refuses_all and seen.door < 90_000:
            return icl.Completion("", "refused")
        if shown(seen)[0] % 2:
            return seen.reply(seen.door % 5 < 3)
        return seen.reply(True) if seen.door % 5 == 0 else icl.Completion("", "refused")

    grid = [*write_doors(tmp_path, 60), "k=1", "pick=em", "max_requests=400", "unanswered=exclude"]
    run_ruled(tmp_path, rule, *grid)
    assert (
        int(json.loads((tmp_path / "study/export/demonstrations.jsonl").read_text())["id"][1:]) % 2
    )
    assert (result_of(tmp_path)["difference"] is None) == refuses_all
