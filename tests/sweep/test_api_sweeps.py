"""The whole command against a local server."""

import csv
import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from icl.hashing import generator
from tests.server import Reply, Server, choice, error

pytestmark = pytest.mark.slow

LAUNCH = Path(__file__).parents[2] / "launch.py"
KEY = "token-0123456789abcdef"


def write_questions(path, numbers):
    rows = (
        {
            "id": f"q{number}",
            "context": f"Door {number} is green. Its code is c{number}. It opens at noon.",
            "question": f"What opens door {number}?",
            "answers": [f"c{number}"],
        }
        for number in numbers
    )
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))


def door(prompt):
    """The number that the query asks about."""
    return int(re.findall(r"door (\d+)\?", prompt)[-1])


@pytest.fixture
def server():
    with Server(answer=lambda prompt: f" c{door(prompt)}\nand so on") as running:
        yield running


@pytest.fixture
def launch(server, tmp_path):
    """Runs the command, and returns its exit status and all that it printed, on one line."""
    write_questions(tmp_path / "eval.jsonl", range(150))
    write_questions(tmp_path / "pool.jsonl", range(1000, 1050))
    defaults = [
        *server.overrides(),
        *("dataset=file", "dataset.train=pool.jsonl", "dataset.eval=eval.jsonl", "limit=10"),
        *("seeds=0", "k=2", "output_dir=out", "wandb.mode=disabled", "report.figures=false"),
    ]

    def run(*overrides):
        arguments = {text.split("=")[0]: text for text in (*defaults, *overrides)}.values()
        done = subprocess.run(
            [sys.executable, LAUNCH, *arguments],
            cwd=tmp_path,
            env=os.environ | {"COLUMNS": "300"},
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )
        assert "Traceback" not in done.stdout
        return done.returncode, " ".join(done.stdout.split())

    return run


def table(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def metrics(folder):
    return [json.loads(path.read_text()) for path in folder.rglob("metrics.json")]


def files_holding(secret, folder):
    files = (path for path in folder.rglob("*") if path.is_file())
    return [path for path in files if secret.encode() in path.read_bytes()]


def test_the_next_run_asks_only_for_what_failed(launch, server, tmp_path):
    faults = {0: choice(text=None), 1: Reply("<html>Sign in</html>")}
    server.fault = lambda call: faults.get(call.number)
    server.served_by = "toy-0613"
    status, output = launch()
    assert status == 1 and "2 of 10 requests failed" in output
    assert metrics(tmp_path) == []

    assert launch()[0] == 0
    prompts = [call.prompt for call in server.calls]
    assert sorted(prompts[10:]) == sorted(prompts[:2])
    [record] = metrics(tmp_path)
    assert (record["n"], record["em"], record["served_by"]) == (10, 100, ["toy-0613"])


def test_an_exhausted_quota_stops_that_models_cells_and_no_others(launch, server, tmp_path):
    quota = error(429, "Out of credit.", "insufficient_quota")
    server.fault = lambda call: quota if call.body["model"] == "poor" else None
    status, output = launch("-m", "model.name=poor,rich", "k=1,2,3", "model.concurrency=4")
    assert status == 1 and output.count("Out of credit.") == 1
    assert sum(call.body["model"] == "poor" for call in server.calls) <= 4
    assert [row["model"] for row in table(tmp_path / "out/results.csv")] == ["rich"] * 3


def test_the_key_reaches_the_server_and_nothing_else(launch, server, tmp_path, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    server.fault = lambda call: error(401, f"Bad key {KEY}") if call.number >= 10 else None
    status, output = launch("-m", "k=1,2", "model.api_key_env=OPENAI_API_KEY", "wandb.mode=offline")
    assert status == 1 and "Bad key [key]" in output
    assert server.calls[0].headers["authorization"] == f"Bearer {KEY}"
    assert any(path.suffix == ".wandb" for path in files_holding(server.url, tmp_path))
    assert KEY not in output and files_holding(KEY, tmp_path) == []


@pytest.mark.parametrize("mode", [[], ["-m"]])
def test_credentials_in_the_address_are_refused_unwritten(launch, server, tmp_path, mode):
    status, output = launch(*mode, f"model.base_url={server.url.replace('//', '//me:hunter2@')}")
    assert status == 2 and "model.api_key_env" in output
    assert "hunter2" not in output and files_holding("hunter2", tmp_path) == []
    assert server.calls == []


def test_a_cap_admits_only_what_fits_and_a_dry_run_prices_the_rest(launch, server, tmp_path):
    # Only output is priced, so a cell's worst case is 10 questions x 32 tokens x 0.01 = 3.20.
    sweep = ("-m", "k=1,2,3", "model.price_in=0", "model.price_out=10000")
    status, output = launch(*sweep, "max_cost=7")
    assert status == 1 and "max_cost" in output
    assert len(server.calls) == 20 and len(metrics(tmp_path)) == 2

    status, output = launch(*sweep, "dry_run=true", "output_dir=elsewhere")
    assert status == 0 and "3.2" in output and "9.6" not in output
    assert len(server.calls) == 20


def test_a_cap_holds_when_workers_may_each_pay_for_a_shared_prompt(launch, server):
    twins = ("-m", "perturbation=gold,permute", "k=1", "model.price_in=0", "model.price_out=10000")
    assert launch(*twins, "max_cost=4", "hydra/launcher=joblib")[0] == 1
    assert launch(*twins, "max_cost=4", "cache_dir=empty", "output_dir=serial")[0] == 0
    assert len(server.calls) == 20


def test_refusals_and_reasoning_block_a_cell_until_excluded(launch, server, tmp_path):
    endings = {
        3: error(400, "Filtered.", "content_filter"),
        7: choice("length", message={"content": None, "reasoning_content": "Hm"}),
    }
    server.fault = lambda call: endings.get(door(call.prompt))
    server.answer = lambda prompt: f"<think>\nHm.\n</think>\n\nAnswer: c{door(prompt)}\nand so on"
    status, output = launch("model.api=chat", "limit=null")
    assert status == 1 and "unanswered=exclude" in output
    assert metrics(tmp_path) == []

    assert launch("model.api=chat", "limit=null", "unanswered=exclude")[0] == 0
    [record] = metrics(tmp_path)
    assert (record["n"], record["unanswered"], record["em"]) == (148, 2, 100)
    assert {door(call.prompt) for call in server.calls[150:]} <= endings.keys()


def test_a_window_drops_the_demonstrations_that_the_server_cannot_take(launch, server, tmp_path):
    too_long = error(400, "This model's maximum context length is 150 tokens.")
    server.fault = lambda call: too_long if len(call.prompt.split()) + 32 > 150 else None
    status, output = launch("k=16", "model.window=150")
    assert status == 0 and "model.tokenizer" in output
    assert 0 < metrics(tmp_path)[0]["k_shown"] < 16


def planted_model(prompt):
    """Right 20% of the time alone, 75% with true answers shown, and 45% with false ones."""
    shown = re.findall(r"door (\d+)\?\nAnswer: (.+)", prompt)
    skill = 0.2 if not shown else 0.75 if all(a == f"c{n}" for n, a in shown) else 0.45
    difficulty = generator(door(prompt)).random() + generator(prompt).gauss(0, 0.03)
    return f" c{door(prompt)}" if difficulty < skill else " no idea"


def test_the_summary_finds_planted_effects_and_no_others(launch, server, tmp_path):
    server.answer = planted_model
    grid = ("perturbation=gold,permute,repeat,insert", "k=0,2", "seeds=[0,1,2]", "limit=null")
    assert launch("-m", *grid)[0] == 0
    rows = {row["perturbation"]: row for row in table(tmp_path / "out/summary.csv")}
    for measure in ("em", "f1"):
        found = {name: row[f"{measure}_vs_gold_verdict"] for name, row in rows.items()}
        assert found["permute"] == "hurts"
        assert {found["repeat"], found["insert"]} <= {"equivalent", "inconclusive"}
        for name in ("gold", "permute", "repeat", "insert"):
            assert rows[name][f"{measure}_vs_no_demos_verdict"] == "helps"
    assert (
        float(rows["permute"]["em_vs_gold_low"]) < -30 < float(rows["permute"]["em_vs_gold_high"])
    )
