import json
import random
import re

import pandas as pd
import pytest

import icl
from icl.cli import report
from icl.errors import UserError
from tests.planted import Killed, icl_study
from tests.replying import ASKED, replies
from tests.scripted import run
from tests.search.router import HARMFUL, IDLE, NEEDED, REDUNDANT, files, result_of, route
from tests.server import Server

pytestmark = pytest.mark.slow


@pytest.fixture(autouse=True)
def routes(monkeypatch):
    replies(monkeypatch, route)


def cut_parts(folder):
    parts = pd.read_csv(folder / "study/tables/parts.csv")
    return set(parts.part[~parts.kept])


def test_it_cuts_what_is_idle_or_harmful_and_exports_what_it_confirmed(tmp_path, capsys):
    grid = files(tmp_path)
    run(tmp_path, *grid, "trim=em")
    asked, result, cut = list(ASKED), result_of(tmp_path), cut_parts(tmp_path)
    assert cut - REDUNDANT == {HARMFUL, *IDLE} and len(cut & REDUNDANT) == 1
    assert (result["outcome"], result["requests"]) == ("confirmed", len(asked))
    assert -3 < result["low"] < result["difference"] < result["high"]
    assert re.search(r"Cut 4 of 7 parts: \d+% fewer tokens", capsys.readouterr().out)
    parts = icl.load(tmp_path / "study").parts.set_index("part")
    assert (parts.verdict[NEEDED], parts.verdict[HARMFUL]) == ("helps", "hurts")
    assert parts.changed[1] == 0 < parts.changed[NEEDED]
    page = (tmp_path / "study/report.html").read_text()
    assert "<s>You are a &lt;b&gt;kind" in page and 'id="findings"' not in page

    answers = icl.load(tmp_path / "study").summary.groupby("question_set").cell_id.agg(set)
    lines = icl.load(tmp_path / "study").predictions
    search, aside = (
        set(lines.id[lines.cell_id.isin(answers[x])]) for x in ("search", "confirmation")
    )
    assert search.isdisjoint(aside) and len(aside) == result["questions"]

    for name in ("prompt.md", "messages.json"):
        grid[1] = f"prompt.path={tmp_path / 'study/export' / name}"
        ASKED.clear()
        assert set(run(tmp_path / name, *grid).em) == {100}
        assert len(set(ASKED) & set(asked)) >= result["questions"]


def test_a_killed_search_resumes_to_the_same_end_and_an_edited_export_stays(tmp_path, monkeypatch):
    grid = [*files(tmp_path, size=240), "trim=em"]
    run(tmp_path / "whole", *grid)
    whole = len(ASKED)

    def dying(prompt):
        if len(ASKED) == 1000:
            raise Killed
        return route(prompt)

    replies(monkeypatch, dying)
    with pytest.raises(Killed):
        run(tmp_path, *grid)
    assert icl_study("status", tmp_path / "study") == 1
    assert icl_study("resume", tmp_path / "study") == 0
    assert result_of(tmp_path) == result_of(tmp_path / "whole")
    assert len(ASKED) <= whole + 10

    (tmp_path / "study/export/prompt.md").write_text("mine")
    assert report.main([str(tmp_path / "study")]) == 0
    assert (tmp_path / "study/export/prompt.md").read_text() == "mine"


def test_by_agreement_it_needs_no_labels_and_keeps_all_that_changes_answers(tmp_path):
    grid = [text for text in files(tmp_path) if "answer_column" not in text]
    run(tmp_path, *grid, "trim=agreement", "prompt.keep=[6]")
    assert cut_parts(tmp_path) - REDUNDANT == {1}
    assert (result_of(tmp_path)["difference"], result_of(tmp_path)["baseline"]) == (0, "full")


def test_a_model_that_does_not_repeat_itself_is_held_against_a_second_asking(tmp_path, monkeypatch):
    noise = random.Random(0)
    replies(monkeypatch, lambda prompt: "other" if noise.random() < 0.05 else route(prompt))
    run(tmp_path, *files(tmp_path, size=200)[:-1], "trim=agreement", "report.margin=15")
    assert result_of(tmp_path)["baseline"] == "again"
    assert NEEDED not in cut_parts(tmp_path)


def test_with_too_few_questions_it_says_so_first_and_exports_the_full_prompt(tmp_path, capsys):
    prompt = "Refunds go to billing, errors go to outage.\n\nBe kind.\n\n{{text}}\n"
    run(tmp_path, *files(tmp_path, prompt, size=60), "trim=em")
    said = capsys.readouterr()
    assert said.err.index("Too few questions for a margin of 3") < said.err.index("without each")
    assert re.search(r"About \d+ more questions", said.out)
    assert (result_of(tmp_path)["outcome"], result_of(tmp_path)["low"]) == ("unconfirmed", None)
    assert (tmp_path / "study/export/prompt.md").read_text() == prompt

    run(tmp_path, *files(tmp_path, prompt, size=600), "trim=em")
    assert (result_of(tmp_path)["outcome"], result_of(tmp_path)["look"]) == ("confirmed", 2)


def test_where_each_part_helps_there_is_nothing_to_gain(tmp_path):
    prompt = "- Refunds go to billing.\n- Errors go to outage.\n\n{{text}}"
    run(tmp_path, *files(tmp_path, prompt, size=200), "trim=em")
    assert result_of(tmp_path)["outcome"] == "nothing_to_gain"


def test_messages_in_json_behind_an_api_within_a_cap(tmp_path):
    messages = [
        {"role": "system", "content": "Refunds go to billing, errors go to outage."},
        {"role": "user", "content": "It is number 0."},
        {"role": "assistant", "content": '{"queue": "billing"}'},
        {"role": "user", "content": "{{text}}"},
    ]
    grid = [text for text in files(tmp_path, messages) if text != "model=replying"]
    grid += ["task=choice", "task.field=queue", "trim=macro_f1", "report.margin=12"]
    grid.remove("report.margin=3")
    with Server(answer=lambda prompt: json.dumps({"queue": route(prompt)})) as server:
        run(tmp_path, *grid, *server.overrides("chat"), "max_requests=400", "dry_run=cost")
        assert not server.calls
        run(tmp_path, *grid, *server.overrides("chat"), "max_requests=400")
    result = result_of(tmp_path)
    assert result["requests"] <= 400
    assert (result["tokens_before"], result["tokens_after"]) == (18, 12)  # as the server counts
    assert json.loads((tmp_path / "study/export/prompt.json").read_text()) == messages[::3]


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        (["trim=acc"], "no measure"),
        (["trim=em", "settle=em"], "Give one of them"),
        (["trim=em", "max_requests=50"], "at least"),
        (["trim=em", "prompt.without=[],[1]"], "one prompt"),
    ],
)
def test_a_mistake_costs_nothing(tmp_path, overrides, message):
    with pytest.raises(UserError, match=message):
        run(tmp_path, *files(tmp_path, size=60), *overrides)
    assert not ASKED


def test_demonstrations_that_the_window_would_drop_are_refused(tmp_path):
    grid = files(tmp_path, "Be kind.\n\n{{examples}}\n\n{{text}}", size=100)
    grid[-2] = "model=scripted"
    with pytest.raises(UserError, match="do not fit the window"):
        run(tmp_path, *grid, "trim=em", "k=8", "model.window=50")
