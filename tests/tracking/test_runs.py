import json
import os
import subprocess
import sys
from dataclasses import replace

import pandas as pd
import pytest
from matplotlib.figure import Figure

from icl.errors import UserError
from icl.storage.records import read_record
from icl.storage.schema import Totals
from icl.tracking import client
from icl.tracking.options import WandbOptions
from icl.tracking.runs import Tracker, check, where_it_logs
from tests.tracking.offline import read_runs
from tests.tracking.server import KEY
from tests.tracking.studies import log_records, log_tables, make_record, no_passages

AUTO, OFFLINE = WandbOptions(), WandbOptions(mode="offline")


def log(output_dir, options=AUTO, **record):
    log_records(output_dir, [make_record(output_dir, **record)], options)


def warnings(caplog):
    return [record.message for record in caplog.records if record.name.startswith("icl.")]


@pytest.mark.parametrize(
    "wrong",
    [
        {"mode": "off"},
        {"project": "a/b"},
        {"project": " "},
        {"project": "p" * 129},
        {"entity": "a:b"},
        {"tags": ("t" * 65,)},
        {"tags": ("",)},
    ],
)
def test_what_wandb_would_refuse_is_refused_at_once(wrong):
    with pytest.raises(UserError, match=f"wandb.{next(iter(wrong))}"):
        WandbOptions(**wrong)


def test_each_seed_is_a_finished_run_with_its_scores_and_flat_settings(tmp_path, capfd):
    options = WandbOptions(project="mine", entity="lab", tags=("a", "b"))
    for seed in (0, 1):
        log(tmp_path, options, seed=seed, em=10.0 + seed)
    runs = read_runs(tmp_path)
    scores = {run.config["seed"]: (run.summary["em"], run.summary["f1"]) for run in runs}
    assert scores == {0: (10, 15), 1: (11, 16)}
    for run in runs:
        assert (run.project, run.entity, run.tags, run.exit_code) == ("mine", "lab", ("a", "b"), 0)
        assert (run.summary["logprob"], run.summary["k_shown"]) == (-2.5, 3.5)
        assert [row["k"] for row in run.history] == [4]
        expected = {"study": "pilot", "model": "org/gpt2", "model_dtype": "float32", "k": 4}
        assert expected.items() <= run.config.items()
        assert not any("." in key for key in run.config)
    assert capfd.readouterr() == ("", "")


def test_a_group_holds_the_seeds_of_one_cell_of_one_study_however_long_the_names(tmp_path):
    long = {"model": "m" * 200, "study": "s" * 200}
    others = [{"seed": 1}, {"perturbation.times": 8}, {"study": "s" * 201, "seed": 2}]
    for changes in [{}, *others]:
        log(tmp_path, **long | changes)
    groups = [run.group for run in read_runs(tmp_path)]
    assert sorted(map(groups.count, set(groups))) == [1, 1, 2]
    assert max(map(len, groups)) <= 128


def test_a_curve_joins_cells_that_differ_in_k_alone(tmp_path):
    for changes in ({"k": 1}, {"k": 2}, {"k": 4, "prompt": "short"}):
        log(tmp_path, **changes)
    curves = {run.config["k"]: run.config["curve"] for run in read_runs(tmp_path)}
    assert curves[1] == curves[2] != curves[4]


def test_a_table_of_over_ten_thousand_rows_is_whole_and_staged_in_the_study(tmp_path):
    log(tmp_path, n=10_001)
    (run,) = read_runs(tmp_path)
    rows = run.table("predictions")
    assert [row["id"] for row in rows] == [f"q{index}" for index in range(10_001)]
    assert (rows[1]["prediction"], rows[1]["control_prediction"]) == ("007", "Q")
    (staged,) = run.staged
    assert staged.is_relative_to(tmp_path / "wandb")
    assert len(json.loads(staged.read_bytes())["data"]) == 10_001


def test_a_logged_record_is_skipped_by_another_process_without_importing_wandb(tmp_path):
    record = make_record(tmp_path)
    log_records(tmp_path, [record], AUTO)
    script = f"""
import sys
from pathlib import Path
from icl.storage.records import read_record
from icl.tracking import options, runs
record = read_record(Path({str(record.folder)!r}))
runs.Tracker(Path({str(tmp_path)!r})).log_record(record, dict, options.WandbOptions())
assert not {{"wandb", "pandas"}} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", script], check=True)
    assert len(read_runs(tmp_path)) == 1


def test_a_replaced_record_replaces_its_offline_run(tmp_path):
    log(tmp_path, em=10.0)
    log(tmp_path, em=20.0)
    assert [run.summary["em"] for run in read_runs(tmp_path)] == [20]


def test_fields_that_a_later_version_adds_to_a_record_log_nothing_again(tmp_path):
    record = make_record(tmp_path, source={})
    log_records(tmp_path, [record], AUTO)
    (before,) = read_runs(tmp_path)
    about = record.about.model_copy(update={"classes": {"a": 2}, "rules": 1})
    totals = Totals(**record.totals.as_stored(), cut=0, answered_at=1.0)
    log_records(tmp_path, [replace(record, about=about, totals=totals)], AUTO)
    assert read_runs(tmp_path) == [before]


@pytest.mark.parametrize(("refused", "em"), [([1], 10), ([0, 1], None)])
def test_a_block_without_answers_has_no_weight_in_its_cells_run(tmp_path, refused, em):
    records = [
        make_record(tmp_path, seed=seed, em=10.0, refused=seed in refused, questions_per_seed=2)
        for seed in (0, 1)
    ]
    for _ in range(2):
        log_records(tmp_path, records, AUTO)
    (run,) = read_runs(tmp_path)
    assert [row["em"] for row in run.table("by_seed")] == [em, None]
    assert (run.summary.get("em"), run.summary["unanswered"]) == (em, 2 * len(refused))


def test_an_interruption_before_the_receipt_leaves_no_second_run(tmp_path, monkeypatch):
    def publish_then_interrupt(*args, publish=client.publish):
        publish(*args)
        raise KeyboardInterrupt

    record = make_record(tmp_path)
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(client, "publish", publish_then_interrupt)
        log_records(tmp_path, [record], AUTO)
    log_records(tmp_path, [record], AUTO)
    assert len(read_runs(tmp_path)) == 1


def test_the_environment_can_turn_auto_off_but_cannot_merge_runs(tmp_path, monkeypatch):
    monkeypatch.setenv("WANDB_MODE", "disabled")
    monkeypatch.setenv("WANDB_RUN_ID", "same")
    log(tmp_path)
    assert not (tmp_path / "wandb").exists()
    before = dict(os.environ)
    for seed in (0, 1):
        log(tmp_path, OFFLINE, seed=seed)
    assert len({run.id for run in read_runs(tmp_path)}) == 2
    assert os.environ.items() - before.items() <= {("WANDB_SERVICE", os.getenv("WANDB_SERVICE"))}


def test_a_failure_warns_once_and_keeps_the_results(tmp_path, caplog):
    (tmp_path / "wandb").write_text("a file where W&B's folder should be")
    records = [make_record(tmp_path, seed=seed) for seed in (0, 1)]
    tracker = Tracker(tmp_path)
    for record in records:
        log_records(tmp_path, [record], AUTO, tracker)
    assert len(warnings(caplog)) == 1
    assert "icl-wandb upload" in caplog.text
    assert [read_record(record.folder) for record in records] == records


def test_the_summary_run_is_logged_again_only_when_its_tables_change(tmp_path):
    Figure(figsize=(1, 1)).savefig(tmp_path / "scores.png")
    figures = [tmp_path / "scores.png"]
    ids = []
    for em in (1.0, 1.0, 2.0):
        table = pd.DataFrame({"em": [em, None], "verdict": [None, "hurts"], "limit": [5, "all"]})
        log_tables(tmp_path, {"summary": table, "none": table[:0]}, AUTO, figures)
        (run,) = read_runs(tmp_path, "summary")
        ids.append(run.id)
    assert ids[0] == ids[1] != ids[2]
    assert run.table("summary") == [
        {"em": 2, "verdict": None, "limit": 5},
        {"em": None, "verdict": "hurts", "limit": "all"},
    ]
    assert (run.folder / "files" / run.summary["figures/scores"]["path"]).exists()


def test_the_hint_names_the_upload_command_once_there_are_offline_runs(tmp_path):
    study = tmp_path / "my study"
    assert Tracker(study).upload_hint(AUTO) is None
    log(study)
    assert f"icl-wandb upload '{study}'" in Tracker(study).upload_hint(AUTO)


def test_online_needs_a_key_and_the_check_asks_no_server(server, monkeypatch):
    online = WandbOptions(mode="online")
    monkeypatch.setenv("WANDB_MODE", "offline")
    monkeypatch.delenv("WANDB_API_KEY")
    with pytest.raises(UserError, match="wandb login"):
        check(online)
    monkeypatch.setenv("WANDB_API_KEY", KEY)
    check(online)
    assert server.requests == []


def test_offline_sends_nothing_and_stores_no_secret(server, tmp_path, monkeypatch):
    monkeypatch.setenv("WANDB_MODE", "offline")
    secrets = {
        "model.base_url": "https://me:hunter2@llm.example/v1?key=hunter2",
        "model.api_key": "hunter2",
        "model.extra": {"access_token": "hunter2", "top_k": 1},
    }
    log(tmp_path, **secrets)
    (run,) = read_runs(tmp_path)
    assert run.config["model_base_url"] == "https://llm.example/v1"
    assert (run.config["model_extra"], run.config["model_max_new_tokens"]) == ('{"top_k": 1}', 32)
    stored = b"".join(path.read_bytes() for path in tmp_path.glob("wandb/**/*") if path.is_file())
    assert b"hunter2" not in stored and KEY.encode() not in stored
    assert server.requests == []


def test_with_a_key_a_record_goes_online_at_once_and_quietly(server, tmp_path, caplog, capfd):
    record, tracker = make_record(tmp_path, em=12.0), Tracker(tmp_path)
    tracker.log_record(record, no_passages, OFFLINE)
    assert not (tmp_path / "wandb").exists()
    tracker.log_record(record, no_passages, AUTO)
    (run,) = server.runs.values()
    assert (run["summary"]["em"], run["jobType"]) == (12, "cell")
    assert tracker.upload_hint(AUTO) is None
    assert (warnings(caplog), *capfd.readouterr()) == ([], "", "")


@pytest.mark.parametrize(
    ("fault", "on"), [(401, b""), ("hang", b""), (403, b"CreateArtifact"), (403, b"wandb-history")]
)
def test_after_the_server_fails_once_runs_go_offline(
    server, tmp_path, monkeypatch, caplog, fault, on
):
    monkeypatch.setattr(client, "START_SECONDS", 1.0)
    server.fault, server.fault_on = fault, on
    for seed in range(3):
        log(tmp_path, seed=seed)
    assert len(read_runs(tmp_path)) == 3
    assert len(list(tmp_path.glob("wandb/run-*"))) == 1  # one try online
    assert len(warnings(caplog)) == 1
    assert Tracker(tmp_path).upload_hint(AUTO)


def test_one_line_says_where_a_sweep_logs_and_whether_texts_go(server, tmp_path, monkeypatch):
    line = where_it_logs(WandbOptions(entity="lab"), tmp_path)
    assert f"online, to project 'lab/icl' at 127.0.0.1:{server.server_port}" in line
    assert "stay out" in line
    assert "with your own questions" in where_it_logs(WandbOptions(texts=True), tmp_path)
    assert f"offline, in {tmp_path / 'wandb'}" in where_it_logs(OFFLINE, tmp_path)
    monkeypatch.setenv("WANDB_MODE", "disabled")
    assert where_it_logs(AUTO, tmp_path) is None
    assert server.requests == []
