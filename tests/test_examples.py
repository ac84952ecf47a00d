"""The worked examples of a user's own perturbation, format, metric, backend and notebook."""

import json
import shutil
import subprocess
import sys

import pytest

import icl
from tests.scripted import ROOT, environment, predictions, scores

pytestmark = pytest.mark.slow


def python(folder, *arguments):
    done = subprocess.run(
        [sys.executable, *arguments], cwd=folder, env=environment(), capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_a_perturbation_a_format_a_metric_and_a_backend_work_from_a_folder_outside(tmp_path):
    shutil.copytree(ROOT / "examples", tmp_path / "mine")
    own = ["model=copycat", "model.marker=Reply:", "prompt=quiz", "perturbation=gold,shout"]
    own += ["+metrics.contains=contains.contains", "limit=6", "k=2", "seeds=0", "study=own"]
    python(tmp_path, ROOT / "launch.py", "-m", "--config-dir", "mine", "wandb.mode=disabled", *own)

    study = tmp_path / "outputs/own"
    assert [row[:3] for row in scores(study)] == [
        ("copycat", "sample", "gold"),
        ("copycat", "sample", "shout"),
    ]
    for name, rows in predictions(study).items():
        assert {row["changed"] for row in rows} == {2 if "shout" in name else 0}
        assert all(row["copied"] and "]" not in row["prediction"] for row in rows)
    assert "contains_vs_gold_verdict" in (study / "summary.csv").read_text()
    assert "shout" in (study / "report.html").read_text()


def test_the_notebook_gets_a_data_frame(tmp_path):
    *_, header, no_demos, gold, shout = python(tmp_path, ROOT / "examples/notebook.py").splitlines()
    assert header.split()[:3] == ["perturbation", "k", "em"]
    assert [line.split()[1] for line in (no_demos, gold, shout)] == ["no_demos", "gold", "shout"]


def test_a_task_is_one_class_and_one_yaml_and_an_edit_of_that_is_seen(tmp_path):
    own = shutil.copytree(ROOT / "examples", tmp_path / "mine")
    cell = ["model=copycat", "task=json_answer", "limit=4", "seeds=0", "k=0,2"]
    quiet = ["wandb.mode=disabled", "report.figures=false", "cache_dir=null"]
    summary = icl.run(*cell, *quiet, f"output_dir={tmp_path}/one", config_dir=own)
    assert summary[["k", "right", "valid"]].values.tolist() == [[0, 0, 0], [2, 0, 100]]

    option = own / "task/json_answer.yaml"
    option.write_text("_target_: icl.tasks.short_answer.ShortAnswer\nstop: x\n")
    icl.run(*cell, *quiet, f"output_dir={tmp_path}/two", config_dir=own)
    about = json.loads(next((tmp_path / "two").rglob("cell.json")).read_text())
    assert about["settings"]["task"] == "json_answer"
