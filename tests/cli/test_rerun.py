import shutil
import subprocess
import sys

import pytest

import icl
from icl.storage.holdings import find_records
from icl.storage.manifest import read_grids
from icl.tracking.content import view_id
from tests.planted import icl_study, run, run_ruled, write_doors
from tests.scripted import CONF, ROOT, defaults, environment, predictions

pytestmark = pytest.mark.slow

KEY = "q7Zr41mXw09bLk3D"
QUIETLY = {"env": environment(), "capture_output": True, "text": True}
FILES = {
    "perturbation/shout.yaml": f"_target_: mine.shout\n# api_key: {KEY}\n",
    "mine.py": f"""
import os
from dataclasses import replace
from icl import perturbation
from tools.case import loud

API_KEY: str | None = (
    "{KEY}")
HEADERS = {{"Authorization": "Bearer 1{KEY[1:]}", "reset_password": "billing"}}
token = os.getenv("MY_TOKEN_2", "2{KEY[1:]}")

def connect(access_token="3{KEY[1:]}"):
    os.environ["SECRET_KEY"] = "4{KEY[1:]}"

@perturbation(changes=["question"], breaks=[])
def shout(demo, scene):
    return replace(demo, question=loud(demo.question))

def length(prediction, example):
    return len(prediction) / 2
""",
    "tools/__init__.py": "",
    "tools/case.py": "def loud(text):\n    return text.upper()\n",
    "unused.py": "",
}


def test_a_copied_study_runs_afresh_without_the_originals(tmp_path):
    work, copy = tmp_path / "work", tmp_path / "elsewhere/copy"
    for name, text in FILES.items():
        (work / "own" / name).parent.mkdir(parents=True, exist_ok=True)
        (work / "own" / name).write_text(text)
    shutil.copytree(CONF / "model", work / "own/model")
    grid = ["perturbation=gold,shout", "k=2", "limit=8", "+metrics.length=mine.length"]
    command = [sys.executable, str(ROOT / "launch.py"), "--config-dir", "own", "-m", *grid]
    done = subprocess.run([*command, *defaults(work)], cwd=work, **QUIETLY)
    assert done.returncode == 0, done.stderr
    shutil.copytree(work / "study", copy)
    shutil.rmtree(work)
    kept = {str(p.relative_to(copy / "sources")): p for p in (copy / "sources").rglob("*.*")}
    assert kept.keys() & FILES.keys() == FILES.keys() - {"unused.py"}
    assert not any(KEY[1:] in path.read_text() for path in kept.values())
    assert all(word in kept["mine.py"].read_text() for word in ('"billing"', '"MY_TOKEN_2"'))

    command = [sys.executable, "-m", "icl.study", "rerun", "copy", "output_dir=new"]
    done = subprocess.run(command, cwd=copy.parent, **QUIETLY)
    assert done.returncode == 0, done.stderr
    assert f"mine.shout ({copy / 'sources/mine.py'})" in done.stderr
    assert "0 of 48 answers differ" in done.stdout and "0 of 1 verdict differ" in done.stdout
    assert predictions(copy.parent / "new") == predictions(copy)
    results = icl.load(copy)
    assert results.summary.length.mean() == pytest.approx(results.predictions.length.mean())


def test_it_names_the_answers_and_verdicts_that_differ(tmp_path, capsys):
    grid = [*write_doors(tmp_path, 40), "k=0,2", "seeds=0"]
    run_ruled(tmp_path, lambda seen: seen.reply(seen.k > 0), *grid)
    run_ruled(tmp_path / "other", lambda seen: seen.reply(False), *grid)  # the model has changed
    assert icl_study("rerun", tmp_path / "study", f"output_dir={tmp_path / 'new'}") == 0
    said = capsys.readouterr().out
    assert "40 of 80 answers differ" in said and "; at first: helps" in said
    assert icl_study("rerun", tmp_path / "study", f"output_dir={tmp_path / 'new'}") != 0
    assert "holds a study already" in capsys.readouterr().err


def test_records_name_the_version(tmp_path):
    run(tmp_path, *write_doors(tmp_path, 2), "k=0")
    assert "icl: 0." in (tmp_path / "study/report.html").read_text()


def test_a_rerun_has_a_name_of_its_own_and_keeps_it(tmp_path):
    run(tmp_path, *write_doors(tmp_path, 2), "k=0", "seeds=0", "study=mine")
    assert icl_study("rerun", tmp_path / "study", f"output_dir={tmp_path / 'new'}") == 0
    assert icl_study("resume", tmp_path / "new") == 0
    (old,), (new,) = (find_records(tmp_path / name) for name in ("study", "new"))
    assert new.about.study.startswith("mine-rerun-") and view_id(new.about) != view_id(old.about)
    (grid,) = read_grids(tmp_path / "new")
    assert grid.study == new.about.study and new.about.cell_id == old.about.cell_id
