"""Searches where answers are lost, or where the prompt or the pool is awkward."""

import json

import pandas as pd
import pytest

from icl import Completion
from icl.errors import UserError
from icl.storage.manifest import read_grids
from tests.planted import ASKED, Ruled, run_ruled, write_doors
from tests.search.router import result_of

pytestmark = pytest.mark.slow

REFUSED = Completion("", "refused")
PROMPT = "Mind the rule.\n\n{{question}}"


def own_prompt(folder, text=PROMPT, name="mine.md"):
    (folder / name).write_text(text)
    return ["prompt=file", f"prompt.path={folder / name}", "questions_per_seed=50"]


def rewrite(path, change):
    rows = [json.loads(line) for line in path.read_text().splitlines()]
    path.write_text("".join(json.dumps(change(n, row)) + "\n" for n, row in enumerate(rows)))


def test_an_answer_where_the_full_prompt_was_refused_is_a_change(tmp_path):
    def rule(seen):
        return REFUSED if "rule" in seen.prompt and seen.door % 2 else seen.reply(True)

    grid = [*write_doors(tmp_path, 100), *own_prompt(tmp_path), "unanswered=exclude"]
    run_ruled(tmp_path, rule, *grid, "trim=agreement", "report.margin=25")
    assert (tmp_path / "study/export/prompt.md").read_text() == PROMPT
    part = pd.read_csv(tmp_path / "study/tables/parts.csv").iloc[0]
    assert part.verdict == "inconclusive" and part.changed > 15


def test_a_cut_that_has_a_whole_class_refused_loses_that_class(tmp_path):
    def label(door):
        return "rare" if door % 10 == 0 else ("even", "odd")[door % 2]

    def rule(seen):
        is_refused = "rule" not in seen.prompt and label(seen.door) == "rare"
        return REFUSED if is_refused else Completion(label(seen.door))

    grid = [*write_doors(tmp_path, 300), *own_prompt(tmp_path), "unanswered=exclude"]
    for name in ("train", "eval"):
        rewrite(tmp_path / f"{name}.jsonl", lambda n, row: row | {"answer": label(n)})
    run_ruled(tmp_path, rule, *grid, "task=choice", "trim=macro_f1", "report.margin=25")
    assert (tmp_path / "study/export/prompt.md").read_text() == PROMPT  # the cut loses 33 points
    # Had the refused answers been right, the part would do nothing.
    assert pd.read_csv(tmp_path / "study/tables/parts.csv").verdict[0] == "inconclusive"


def test_a_log_probability_stands_though_the_reply_was_cut(tmp_path, monkeypatch):
    def rule(seen):
        logprob = -1.0 if "rule" in seen.prompt else -3.0
        return Completion('{"a": "', "length", logprob=logprob)

    monkeypatch.setattr(Ruled, "gives_logprob", lambda self: True)
    grid = [*write_doors(tmp_path, 30), *own_prompt(tmp_path), "task.field=a", "logprob=true"]
    run_ruled(tmp_path, rule, *grid, "trim=logprob")
    assert result_of(tmp_path)["outcome"] == "nothing_to_gain"


def test_the_last_user_message_keeps_a_part(tmp_path, monkeypatch):
    turns = {"system": "{{question}}", "user": "Be kind.\n\nWell?"}
    text = json.dumps([{"role": role, "content": content} for role, content in turns.items()])
    monkeypatch.setattr(Ruled, "is_chat", lambda self: True)
    grid = [*write_doors(tmp_path, 40), *own_prompt(tmp_path, text, "mine.json")]
    run_ruled(tmp_path, lambda seen: seen.reply(True), *grid, "trim=em", "report.margin=30")
    assert json.loads((tmp_path / "study/export/prompt.json").read_text())[1]["content"] == "Well?"
    assert list(pd.read_csv(tmp_path / "study/tables/parts.csv").kept) == [True, False, True]


def test_the_export_has_a_demonstration_that_is_some_questions_twin(tmp_path):
    grid = [
        *write_doors(tmp_path, 12),
        *own_prompt(tmp_path, "Hm.\n\n{{examples}}\n\n{{question}}"),
    ]
    twins = (tmp_path / "eval.jsonl").read_text().replace("What", "Whàt")
    (tmp_path / "train.jsonl").write_text(twins.replace('"id": "q', '"id": "t'), encoding="utf-8")
    run_ruled(tmp_path, lambda seen: seen.reply(True), *grid, "k=12", "trim=em")
    assert (tmp_path / "study/export/prompt.md").read_text(encoding="utf-8").count("Whàt") == 12


def test_a_pool_with_no_block_that_fits_is_refused(tmp_path):
    data = write_doors(tmp_path, 20, per_passage=1, padding=lambda number: 99 * (number > 90_030))
    with pytest.raises(UserError, match="Too many examples of the pool"):
        run_ruled(tmp_path, None, *data, "k=1", "pick=em", "model.window=60")
    assert not ASKED


def test_lost_answers_give_no_score_below_zero_and_no_advice(tmp_path, monkeypatch, capsys):
    def rule(seen):
        return REFUSED if "So." in seen.prompt and seen.door % 4 else seen.reply(False)

    turns = [("user", "Hm?"), ("assistant", "So."), ("user", "{{question}}")]
    text = json.dumps([{"role": role, "content": content} for role, content in turns])
    monkeypatch.setattr(Ruled, "is_chat", lambda self: True)
    grid = [*write_doors(tmp_path, 20), *own_prompt(tmp_path, text, "mine.json")[:2], "k=1"]
    run_ruled(tmp_path, rule, *grid, "pick=em", "max_requests=120", "unanswered=exclude")
    said = capsys.readouterr().out
    assert "is 0.0 against 75.0: −75.0" in said and "will do" not in said


@pytest.mark.parametrize("measure", ["em", "logprob"])
def test_a_set_that_is_refused_on_every_question_is_not_picked(tmp_path, monkeypatch, measure):
    def is_refused(name):
        return int(name[-1]) % 2

    def rule(seen):
        shown = seen.prompt.partition("?")[0]
        return REFUSED if is_refused(shown) else seen.reply(True, logprob=-1.0 - seen.door % 2)

    monkeypatch.setattr(Ruled, "gives_logprob", lambda self: True)
    grid = [*write_doors(tmp_path, 4), "k=1", "max_requests=120", "questions_per_seed=4"]
    run_ruled(tmp_path, rule, *grid, f"pick={measure}", "logprob=true", "unanswered=exclude")
    (planned,) = read_grids(tmp_path / "study")
    ranks = [is_refused(each.ids[0]) for each in planned.result.candidates]
    assert ranks == sorted(ranks) and set(ranks) == {0, 1}
