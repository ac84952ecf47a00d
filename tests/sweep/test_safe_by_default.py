"""Keys, money, cut replies and snapshots, against a server that keeps its own account."""

import json
import os
import re
import sqlite3
from contextlib import closing, suppress

import pytest

import icl
from icl import UserError, report
from icl.cells import pending
from tests.planted import Killed, headline, icl_study, planted_answer, run, write_doors
from tests.scripted import ASKED, launch
from tests.server import DROP, Server, choice, error

pytestmark = pytest.mark.slow

KEY = "q7Zr41mXw09bLk3D"
PRICES = ["model.price_in=0", "model.price_out=100"]


def door(prompt):
    return int(re.findall(r"door (\d+)\?", prompt)[-1])


def files_holding(secret, folder):
    return [p for p in folder.rglob("*") if p.is_file() and secret.encode() in p.read_bytes()]


def forget_keys(monkeypatch):
    for name in [name for name, value in os.environ.items() if KEY in value]:
        monkeypatch.delenv(name)


LOCKED = """
from dataclasses import dataclass
from icl import Backend, Completion

@dataclass(frozen=True, kw_only=True)
class Locked(Backend):
    login: dict

    def complete(self, requests):
        assert self.login["api_key"][::-1] == "D3kLb90wXm14rZ7q", f"{self.login} is wrong"
        return ((request, Completion("c1")) for request in requests)
"""


@pytest.mark.parametrize(
    ("written", "typed"),
    [
        ("${oc.env:MY_KEY}", []),
        (KEY, ["-m", "hydra/launcher=submitit_local"]),
        ("none", ["-m", "k=1,2", f"model.login.api_key={KEY}"]),
    ],
)
def test_the_key_of_a_users_backend_reaches_it_and_no_file(tmp_path, written, typed):
    (tmp_path / "own/model").mkdir(parents=True)
    (tmp_path / "own/locked.py").write_text(LOCKED)
    yaml = f"_target_: locked.Locked\nname: locked\nlogin:\n  api_key: {written}\n"
    (tmp_path / "own/model/locked.yaml").write_text(yaml)
    grid = ["--config-dir", "own", "model=locked", "limit=2", "seeds=0", *typed]
    done = launch(tmp_path, *grid, **({"MY_KEY": KEY} if "$" in written else {}))
    assert done.returncode == 0 and KEY not in done.stdout + done.stderr, done.stderr
    assert files_holding(KEY, tmp_path / "study") == files_holding(KEY, tmp_path / "cache") == []


def test_a_key_in_the_address_reaches_no_file_and_resume_finds_it(tmp_path, monkeypatch, capsys):
    with Server() as server:
        server.fault = lambda call: choice(text=" c1") if KEY in call.path else error(401)
        address = f"model.base_url={server.url.replace('/v1', f'/{KEY}/v1')}"
        run(tmp_path, *write_doors(tmp_path, 3), *server.overrides(), address, "seeds=0")
        forget_keys(monkeypatch)
        assert icl_study("resume", tmp_path / "study", "seeds=1") == 2
        assert "model.base_url held a key" in capsys.readouterr().err
        monkeypatch.setenv("GATEWAY", KEY)
        assert (icl_study("resume", tmp_path / "study", "seeds=1"), len(server.calls)) == (0, 6)
    assert len(icl.load(tmp_path / "study").summary) == 1
    assert files_holding(KEY, tmp_path) == [] and KEY not in "".join(capsys.readouterr())


def test_a_key_that_an_earlier_release_stored_is_taken_out(tmp_path, monkeypatch, caplog):
    grid = [*write_doors(tmp_path, 3), "seeds=0", "cache_dir=null"]
    with Server(fault=lambda call: choice(text=" c1")) as server:
        grid += [*server.overrides(), f"model.base_url={server.url[:-3]}/{KEY}/v1"]
        run(tmp_path, *grid)
        for path in (tmp_path / "study").rglob("*.json"):
            fields = json.loads(re.sub(r"hidden-key-\w{8}", KEY, path.read_text()))
            fields = {k: v for k, v in fields.items() if k not in ("rules", "specs")}
            fields |= {"format_version": 1} if "invocation" in fields else {}
            path.write_text(json.dumps(fields))
        forget_keys(monkeypatch)
        assert report.main([f"{tmp_path}/study", f"--out={tmp_path}/out", "--no-figures"]) == 0
        assert files_holding(KEY, tmp_path / "out") == []
        assert (icl_study("resume", tmp_path / "study"), len(server.calls)) == (0, 3)
    assert files_holding(KEY, tmp_path) == [] and "replace that key" in caplog.text


@pytest.mark.parametrize("usage", [{}, {"completion_tokens_details": {"reasoning_tokens": 990}}])
def test_a_sweep_stops_when_the_reported_spend_nears_the_cap(tmp_path, usage):
    dear = choice(text=" c1", usage={"prompt_tokens": 9, "completion_tokens": 1000, **usage})
    with Server(fault=lambda call: dear) as server:
        grid = [*write_doors(tmp_path, 30), *server.overrides(), *PRICES, "seeds=0"]
        for _ in range(2):  # the cap is the study's, so a second command spends no more
            with pytest.raises(UserError, match="max_cost"):
                run(tmp_path, *grid, "max_cost=1")
            assert 7 <= len(server.calls) <= 10  # at 0.1 each
        run(tmp_path, *grid, "max_cost=9")
        asked = [call.body["prompt"] for call in server.calls if call.body["max_tokens"] > 1]
        # A reply is kept only once its odd token count is checked, which the cap may refuse.
        assert len(set(asked)) == 30 and len(asked) < 40


def test_a_request_that_got_no_reply_counts_towards_the_cap(tmp_path, monkeypatch):
    monkeypatch.setattr("icl.backends.api.session.FIRST_WAIT", 0.001)
    with Server(fault=lambda call: DROP) as server, pytest.raises(UserError, match="max_cost"):
        run(tmp_path, *write_doors(tmp_path, 2), *server.overrides(), *PRICES, "max_cost=0.02")
    assert len(server.calls) <= 6  # at 0.0032 each


def test_resume_holds_all_grids_to_one_cap(tmp_path):
    data = [*write_doors(tmp_path, 10), "model.price_in=0.001", "seeds=0", "max_cost=0"]
    for k in (2, 3):
        with suppress(UserError):
            run(tmp_path, *data, f"k={k}")
    assert icl_study("resume", tmp_path / "study", "max_cost=0.4") == 1
    assert 0.2 <= sum(len(prompt.split()) for prompt in ASKED) / 1000 <= 0.4


def thinker(words):
    """Always right, but alone it first needs so many words on half of the questions."""

    def answer(prompt):
        is_long = prompt.count("door") == 1 and door(prompt) % 2
        return " step" * (words if is_long else 5) + f"\nThe answer is c{door(prompt)}."

    return answer


@pytest.mark.parametrize("api", ["completions", "chat"])
def test_a_reply_that_is_cut_before_its_answer_gets_more_room(tmp_path, api):
    with Server(thinker(450)) as server:
        grid = [*write_doors(tmp_path, 40), *server.overrides(api), "task=reasoning", "k=0,2"]
        assert set(run(tmp_path, *grid, table="summary").accuracy) == {100}
        asked = len(server.calls)
        run(tmp_path, *grid, f"output_dir={tmp_path}/again")
        assert len(server.calls) == asked


def test_what_stays_cut_withholds_the_verdict_that_it_could_overturn(tmp_path):
    with Server(thinker(5000)) as server:
        grid = [*write_doors(tmp_path, 40), *server.overrides(), "task=reasoning", "k=0,2"]
        row = headline(run(tmp_path, *grid), "gold", "accuracy")
    assert row.verdict not in ("helps", "hurts", "equivalent") and "cut" in row.note


def test_an_earlier_releases_cut_replies_alone_are_asked_again(tmp_path, monkeypatch):
    with Server(thinker(450)) as server:
        grid = [*write_doors(tmp_path, 10), *server.overrides(), "task=reasoning", "k=0,2"]
        with monkeypatch.context() as earlier:
            earlier.setattr("icl.tasks.reasoning.Reasoning.is_cut", lambda *_: False)
            assert set(run(tmp_path, *grid, table="summary").accuracy) == {50, 100}
        for path in tmp_path.rglob("cell.json"):
            path.write_text(path.read_text().replace('"rules":', '"unknown":'))
        server.calls.clear()
        assert icl_study("resume", tmp_path / "study") == 0
        assert len([call for call in server.calls if "door" in call.prompt]) == 5
    assert set(icl.load(tmp_path / "study").summary.accuracy) == {100}


@pytest.mark.parametrize("moves_after", [60, 25])
def test_answers_of_two_snapshots_are_never_compared(tmp_path, moves_after):
    def answer(prompt):
        server.served_by = "toy-may" if len(server.calls) <= moves_after else "toy-june"
        return f" c{door(prompt)}" if server.served_by == "toy-may" or door(prompt) % 2 else " no"

    with Server(answer) as server:
        grid = [*write_doors(tmp_path, 20), *server.overrides(), "model.concurrency=1", "k=2"]
        grid.append("perturbation=gold,permute")
        with pytest.raises(UserError, match="snapshot"):
            run(tmp_path, *grid)
        between = icl.load(tmp_path / "study")
        assert set(between.results.em) == {50} and icl_study("status", tmp_path / "study") == 1
        assert headline(run(tmp_path, *grid), "permute").difference == 0


def test_a_block_that_a_filter_refuses_whole_is_left_out(tmp_path):
    with Server(planted_answer) as server:
        filtered = error(400, "Filtered.", "content_filter")
        server.fault = lambda call: filtered if door(call.prompt) < 4 else None
        data = write_doors(tmp_path, 80, per_passage=4)
        grid = [*server.overrides(), "k=2", "settle=em", "questions_per_seed=4", "max_seeds=20"]
        row = headline(run(tmp_path, *data, *grid, "unanswered=exclude"), "gold")
        assert (row.questions, icl_study("resume", tmp_path / "study")) == (76, 0)


def test_no_record_is_ahead_of_the_cache(tmp_path, monkeypatch):
    def killed(*_):
        with closing(sqlite3.connect(tmp_path / "cache/predictions-v1.sqlite")) as cache:
            raise Killed(*cache.execute("SELECT COUNT(*) FROM answers").fetchone())

    monkeypatch.setattr(pending, "write_record", killed)
    with pytest.raises(Killed, match="50"):
        run(tmp_path, *write_doors(tmp_path, 50), "seeds=0")
