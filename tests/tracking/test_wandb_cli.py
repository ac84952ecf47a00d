import json
import shutil
import subprocess
import sys

import pandas as pd
import pytest
import wandb

from icl.cli.wandb import main
from icl.tracking.options import WandbOptions
from icl.tracking.runs import Tracker
from tests.tracking.offline import read_runs
from tests.tracking.studies import log_records, log_tables, make_record

OFFLINE = WandbOptions(mode="offline")


def wandb_sync(*args):
    command = [sys.executable, "-m", "wandb", "sync", *map(str, args)]
    return subprocess.run(command, capture_output=True, text=True, check=True).stderr


def write_summary(study):
    table = pd.DataFrame({"model": ["org/gpt2"], "em": [50.0]})
    table.to_csv(study / "summary.csv", index=False)
    (study / "tables").mkdir()
    table.to_csv(study / "tables" / "headlines.csv", index=False)
    return {"summary": table, "headlines": table}


def test_a_study_run_without_wandb_is_uploaded_once_to_its_project(server, tmp_path, capsys):
    make_record(tmp_path, wandb={"project": "mine", "entity": None, "tags": ["a"]})
    tables = write_summary(tmp_path)
    assert main(["upload", str(tmp_path)]) == 0
    assert {project for project, _ in server.runs} == {"mine"}
    cell, summary = server.runs.values()
    assert (cell["summary"]["em"], cell["tags"]) == (50, ["a"])
    assert [summary["summary"][name]["nrows"] for name in tables] == [1, 1]
    server.requests.clear()
    assert main(["upload", str(tmp_path)]) == 0
    log_tables(tmp_path, tables, WandbOptions())
    assert server.requests == []
    assert "Uploaded 0 runs to project 'mine'; 2 were there" in capsys.readouterr().out


def test_upload_and_wandb_sync_do_not_repeat_each_other_in_a_moved_folder(server, tmp_path, capsys):
    study, moved = tmp_path / "study", tmp_path / "moved"
    for seed in (0, 1):
        log_records(study, [make_record(study, seed=seed)], OFFLINE)
    runs = read_runs(study)
    wandb_sync(runs[0].folder)
    shutil.move(study, moved)
    assert main(["upload", str(moved)]) == 0
    assert "Uploaded 1 runs" in capsys.readouterr().out
    assert set(server.runs) == {("icl", run.id) for run in runs}
    assert [run.id for run in read_runs(moved)] == [runs[0].id]
    assert "No runs to sync" in wandb_sync("--dry-run", moved / "wandb")
    assert Tracker(moved).upload_hint(OFFLINE) is None


def test_an_upload_sets_apart_the_run_of_a_result_that_was_replaced_offline(server, tmp_path):
    for em in (10.0, 20.0):
        log_records(tmp_path, [make_record(tmp_path, em=em)], OFFLINE)
        assert main(["upload", str(tmp_path)]) == 0
    kinds = {run["summary"]["em"]: run["jobType"] for run in server.runs.values()}
    assert kinds == {10: "superseded", 20: "cell"}


def test_a_failed_upload_says_so_and_the_next_goes_on(server, tmp_path, capsys):
    make_record(tmp_path)
    server.fault = 403
    assert main(["upload", str(tmp_path)]) == 1
    assert "stopped after 0 of 1" in capsys.readouterr().err
    server.fault = None
    wandb.teardown()  # as the end of the command does
    assert main(["upload", str(tmp_path), "--project", "other"]) == 0
    assert [project for project, _ in server.runs] == ["other"]


def test_an_empty_folder_or_a_missing_key_gets_a_message(server, tmp_path, monkeypatch, capsys):
    monkeypatch.delenv("WANDB_API_KEY")
    assert main(["upload", str(tmp_path)]) == 1
    assert "no finished cell" in capsys.readouterr().err
    make_record(tmp_path)
    assert main(["upload", str(tmp_path)]) == 1
    assert "wandb login" in capsys.readouterr().err


@pytest.mark.filterwarnings("ignore::DeprecationWarning:wandb_workspaces")
def test_the_workspace_has_a_view_per_model_and_plots_logged_fields(server, tmp_path, capsys):
    pytest.importorskip("wandb_workspaces")
    models = ["org/gpt2", 'it\'s = "mine" and \\yours']
    for model in models:
        log_records(tmp_path, [make_record(tmp_path, model=model)], OFFLINE)
    assert main(["workspace", str(tmp_path)]) == 0
    assert capsys.readouterr().out.count("/team/icl?nw=") == 2
    runs, shown = read_runs(tmp_path), []
    for view in server.views:
        spec = json.loads(view["spec"])["section"]
        (rule,) = spec["runSets"][0]["filters"]["filters"]
        (run,) = [run for run in runs if run.config[rule["key"]["name"]] == rule["value"]]
        shown.append(run.config["model"])
        sections = spec["panelBankConfig"]["sections"]
        assert [section["name"] for section in sections] == ["em", "f1", "logprob"]
        for line, bars, _ in ([panel["config"] for panel in each["panels"]] for each in sections):
            assert {line["xAxis"], *line["metrics"], *bars["metrics"]} <= run.history[0].keys()
            assert {line["groupBy"], bars["groupBy"]} <= {f"{key}.value" for key in run.config}
    assert sorted(shown) == sorted(models)
