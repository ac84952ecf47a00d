"""The real command, in processes of its own."""

import signal
import subprocess
import sys
import time
import weakref

import pytest

from icl.cli import report
from icl.storage.holdings import find_records
from icl.sweep.ctrl_c import heeding_ctrl_c
from tests.planted import write_doors
from tests.scripted import ROOT, command, environment, launch, predictions, run, scores
from tests.tracking.offline import read_runs

pytestmark = pytest.mark.slow

GRID = ["perturbation=gold,random_word", "k=0,3", "limit=20"]


def start(folder, *arguments):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    return subprocess.Popen(command(folder, *arguments), cwd=folder, env=environment(), **pipes)


def wait_for(condition, process):
    while not condition():
        assert process.poll() is None, process.stderr.read()
        time.sleep(0.02)


@pytest.fixture(scope="module")
def unbroken(tmp_path_factory):
    folder = tmp_path_factory.mktemp("unbroken")
    run(folder, *GRID)
    return folder / "study"


@pytest.mark.parametrize("launcher", ["basic", "joblib", "submitit_local"])
def test_every_launcher_and_hash_seed_gives_the_same_results(tmp_path, unbroken, launcher):
    done = launch(
        tmp_path, "-m", *GRID, f"hydra/launcher={launcher}", PYTHONHASHSEED=str(len(launcher))
    )
    assert done.returncode == 0, done.stderr
    assert scores(tmp_path / "study") == scores(unbroken)
    assert predictions(tmp_path / "study") == predictions(unbroken)
    assert "scripted on sample: F1, at k=3" in done.stdout


def test_a_killed_sweep_resumes_to_the_predictions_of_an_unbroken_one(tmp_path, unbroken):
    for finished in (1, 4):
        process = start(tmp_path, "-m", *GRID, "model.delay=0.02")
        wait_for(lambda n=finished: len(list(tmp_path.rglob("metrics.json"))) >= n, process)
        time.sleep(0.3)
        process.kill()
        process.communicate()
    assert launch(tmp_path, "-m", *GRID).returncode == 0
    assert predictions(tmp_path / "study") == predictions(unbroken)
    assert "\n0 tokens computed" in launch(tmp_path, "-m", *GRID).stdout


def test_an_unnamed_sweep_into_a_studys_folder_joins_that_study(tmp_path):
    run(tmp_path, "study=first", "limit=2")
    assert launch(tmp_path, "-m", "k=1,2", "limit=2").returncode == 0
    records = find_records(tmp_path)
    assert {(r.about.study, r.about.config["study"]) for r in records} == {("first", "first")}


def test_ctrl_c_keeps_what_finished_and_leaves_the_report_for_later(tmp_path):
    process = start(tmp_path, "-m", *GRID, "model.delay=0.05")
    wait_for(lambda: len(list(tmp_path.rglob("metrics.json"))) >= 3, process)
    process.send_signal(signal.SIGINT)
    _, errors = process.communicate()
    assert process.returncode == 130
    assert "interrupted" in errors
    assert "Traceback" not in errors
    assert not (tmp_path / "study/results.csv").exists()
    assert report.main([errors.split("icl-report ")[1].strip(), "--no-figures"]) == 0
    assert len(scores(tmp_path / "study")) == len(find_records(tmp_path)) == 3


def test_ctrl_c_at_any_moment_gives_130_and_keeps_what_finished(tmp_path):
    script = [sys.executable, ROOT / "tests/cli/interrupting.py", "8", "-m", "k=1,2", "limit=8"]
    subprocess.run(script, cwd=tmp_path, env=environment(), check=True, capture_output=True)
    kept = set()
    for folder in tmp_path.glob("at*"):
        output, finished = (folder / "output").read_text(), (folder / "finished").read_text()
        assert ((folder / "status").read_text(), "Traceback" in output) == ("130", False), output
        records = {str(record.folder / "metrics.json") for record in find_records(folder)}
        assert set(finished.split()) <= records
        kept.add(len(records))
    assert {0, 6} <= kept


@pytest.mark.parametrize("fault", ["converted interrupt", "swallowed interrupt"])
def test_ctrl_c_counts_even_where_a_library_hides_it(tmp_path, fault):
    """OmegaConf does this when it is interrupted while it merges two configs."""
    with pytest.raises(KeyboardInterrupt):
        run(tmp_path, *GRID, f"model.fault={fault}")


def test_ctrl_c_in_a_finalizer_prints_nothing_and_other_faults_still_show(monkeypatch):
    shown = []
    monkeypatch.setattr(sys, "unraisablehook", shown.append)
    with pytest.raises(KeyboardInterrupt), heeding_ctrl_c():
        weakref.finalize(set(), signal.raise_signal, signal.SIGINT)
        weakref.finalize(set(), int, "no number")
    assert [each.exc_type for each in shown] == [ValueError]
    assert sys.unraisablehook == shown.append


def test_a_reader_that_leaves_does_not_stop_the_sweep(tmp_path, unbroken):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    with subprocess.Popen(command(tmp_path, "-m", *GRID), env=environment(), **pipes) as process:
        process.stdout.readline()
        process.stdout.close()  # as `| head -1` does
    assert (process.returncode, scores(tmp_path / "study")) == (0, scores(unbroken))


@pytest.mark.parametrize("mode", ["k=2", "-m k=1,2 hydra/launcher=joblib"])
def test_relative_paths_hold_when_hydra_changes_the_folder(tmp_path, mode):
    write_doors(tmp_path / "data", 4)
    paths = ["dataset=file", "dataset.eval=data/eval.jsonl", "dataset.train=data/train.jsonl"]
    paths += ["output_dir=here", "cache_dir=cache", "hydra.job.chdir=true"]
    done = launch(tmp_path, *mode.split(), *paths)
    assert done.returncode == 0, done.stderr
    assert {record.about.k for record in find_records(tmp_path / "here/cells")} >= {2}
    assert list(tmp_path.rglob("*.sqlite")) == [tmp_path / "cache/predictions-v1.sqlite"]


def test_under_a_wandb_agent_runs_stay_apart_and_its_variables_are_obeyed(tmp_path):
    (tmp_path / "agent.yaml").write_text("wandb_version: 1\nk:\n  value: 99\n")
    variables = {"SWEEP_ID": "sweep", "RUN_ID": "one", "SWEEP_PARAM_PATH": "agent.yaml"}
    variables |= {"PROJECT": "theirs", "DIR": str(tmp_path / "logs"), "TAGS": "a,b"}
    variables = {f"WANDB_{name}": value for name, value in variables.items()}
    (tmp_path / "logs").mkdir()
    done = launch(tmp_path, "limit=2", "wandb.mode=offline", **variables)
    assert done.returncode == 0, done.stderr
    runs = read_runs(tmp_path / "logs", "cell")
    assert len({each.id for each in runs}) == 3
    assert {(each.project, each.tags, each.config["k"]) for each in runs} == {
        ("theirs", ("a", "b"), 4)
    }

    ours = ["wandb.mode=offline", "wandb.project=ours", "wandb.tags=[c]", "limit=2", "seeds=7"]
    assert launch(tmp_path, *ours, **variables).returncode == 0
    (own,) = (each for each in read_runs(tmp_path / "logs", "cell") if each.config["seed"] == 7)
    assert (own.project, own.tags) == ("ours", ("c",))


def test_a_dead_worker_fails_the_sweep_and_loses_no_finished_cell(tmp_path):
    run(tmp_path, "limit=2")
    done = launch(tmp_path, "-m", "k=1,2", "limit=2", "model.fault=die", "hydra/launcher=joblib")
    assert done.returncode == 1
    assert "gold k=1" in done.stderr.split("Not every cell finished")[1]
    assert len(scores(tmp_path / "study")) == 3


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("limit=x", "limit cannot be"),
        ("-m limit=1,x", "limit cannot be"),
        ("k=1,2", "add -m"),
        ("model=gpt3", "Did you mean 'gpt2'"),
        ("output_dir=/dev/null/x", "cannot be written"),
        ("model=hf model.name=./nowhere", "neither a folder nor a model"),
        ("dataset=sample_closed_book perturbation=insert", "has no passages"),
    ],
)
def test_a_mistake_gets_a_message_and_no_traceback(tmp_path, arguments, message):
    done = launch(tmp_path, *arguments.split())
    assert done.returncode == 2
    assert message in done.stderr
    assert "Traceback" not in done.stderr


def test_help_and_cfg_need_no_heavy_library(tmp_path):
    shown = launch(tmp_path, "--help", PYTHONPROFILEIMPORTTIME="1")
    assert "icl -m experiment=demo" in shown.stdout
    imported = {line.split("|")[-1].strip() for line in shown.stderr.splitlines()}
    assert "hydra" in imported
    assert not imported & {"torch", "transformers", "pandas", "wandb", "openai", "datasets"}
    assert "\nk: 7\n" in launch(tmp_path, "k=7", "--cfg", "job").stdout


def test_the_ready_launcher_settings_apply_and_can_be_overridden(tmp_path):
    slurm = ["hydra/launcher=submitit_slurm", "hydra.launcher.mem_gb=5", "--cfg", "hydra"]
    shown = launch(tmp_path, *slurm).stdout
    assert "max_num_timeout: 10" in shown
    assert "mem_gb: 5" in shown


def test_the_shell_completes_options():
    done = subprocess.run(
        [sys.executable, ROOT / "launch.py", "-sc", "query=bash"],
        env=environment() | {"COMP_LINE": "icl perturbation=perm"},
        capture_output=True,
        text=True,
    )
    assert done.stdout.split() == ["perturbation=permute"]
