"""What earlier versions stored must open in this one. The folders in tests/stored never change."""

import csv
import shutil

import pytest

from icl import report
from icl.backends.hf.loading import loader as loading
from tests.scripted import ROOT, predictions, run, scores

STORED = sorted((ROOT / "tests/stored").glob("v*"))
# Made by this grid, with output_dir=study and cache_dir=cache.
GRID = [
    *("model=gpt2", "model.device=cpu", "model.window=190", "perturbation=gold,repeat"),
    *("k=0,2", "limit=6", "seeds=[0,1]", "logprob=true", "study=stored"),
]


@pytest.fixture(params=STORED, ids=lambda folder: folder.name)
def stored(request, tmp_path, monkeypatch):
    shutil.copytree(request.param, tmp_path, dirs_exist_ok=True)
    monkeypatch.setattr(loading, "load", lambda options: pytest.fail("the model was asked again"))
    return request.param


def differences(study):
    with (study / "summary.csv").open() as file:
        return [float(row["f1_vs_gold"] or 0) for row in csv.DictReader(file)]


def test_a_stored_study_gives_its_tables_again(stored, tmp_path):
    assert report.main([str(tmp_path / "study"), f"--out={tmp_path}/new", "--no-figures"]) == 0
    assert scores(tmp_path / "new") == scores(stored / "study")
    assert differences(tmp_path / "new") == pytest.approx(differences(stored / "study"))


@pytest.mark.network
def test_a_stored_study_resumes_as_finished(stored, tmp_path, capsys):
    run(tmp_path, *GRID, "cache_dir=null")
    assert "3 finished, 0 to run" in capsys.readouterr().err


@pytest.mark.network
def test_a_stored_cache_answers_its_prompts(stored, tmp_path):
    run(tmp_path, *GRID, f"output_dir={tmp_path}/again")
    again = predictions(tmp_path / "again")
    for control in filter(None, (row["control"] for rows in again.values() for row in rows)):
        assert control.pop("raw").strip() == control["prediction"]  # the release kept no `raw` here
    for row in (row for rows in again.values() for row in rows):
        assert row.pop("is_idle") in (True, False)  # nor this
    assert again == predictions(stored / "study")
