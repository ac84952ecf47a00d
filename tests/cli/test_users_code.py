"""A user's own backend and metrics: edits are noticed, and reading a study runs neither."""

import shutil

import pytest

import icl
from icl import report
from icl.cells.trust import is_ours
from tests.planted import icl_study, run, write_doors
from tests.scripted import ROOT
from tests.server import Server

pytestmark = pytest.mark.slow

BACKEND = '''
from dataclasses import dataclass
from pathlib import Path

import phrases
from icl import Backend, Completion

Path(__file__).with_name("imported").touch()
SUFFIX = "1"


@dataclass(frozen=True, kw_only=True)
class Mine(Backend):
    """Mine."""

    def complete(self, requests):
        for request in requests:
            with Path(__file__).with_name("asked").open("a") as log:
                log.write(".")
            yield request, Completion(phrases.start() + SUFFIX)


def always(prediction, example):
    return 1.0


def never(prediction, example):
    return 0.0
'''


@pytest.fixture
def mine(tmp_path):
    (tmp_path / "own/model").mkdir(parents=True)
    (tmp_path / "own/mine.py").write_text(BACKEND)
    (tmp_path / "own/phrases.py").write_text("def start():\n    return 'c'\n")
    (tmp_path / "own/model/mine.yaml").write_text("_target_: mine.Mine\nname: mine\n")
    places = [f"output_dir={tmp_path}/study", f"cache_dir={tmp_path}/cache"]
    usual = [*write_doors(tmp_path, 4), "model=mine", "wandb.mode=disabled", "report.figures=false"]

    def sweep(*overrides):
        (tmp_path / "own/asked").write_text("")
        table = icl.run(*usual, *places, "seeds=0", *overrides, config_dir=tmp_path / "own")
        return table, len((tmp_path / "own/asked").read_text())

    return sweep


def edit(path, old, new):
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))


@pytest.mark.parametrize(
    ("file", "old", "new"),
    [
        ("mine.py", "+ SUFFIX", "+ SUFFIX + '0'"),
        ("mine.py", 'SUFFIX = "1"', 'SUFFIX = "9"'),
        ("phrases.py", "'c'", "'d'"),
    ],
)
def test_an_edited_backend_is_asked_again(mine, tmp_path, file, old, new):
    assert mine("k=1,2")[0].em.tolist() == [25, 25]
    edit(tmp_path / "own" / file, old, new)
    assert icl_study("status", tmp_path / "study", "--config-dir", tmp_path / "own") == 1
    table, asked = mine("k=1")
    assert (table.em.tolist(), asked) == ([0], 4)
    edit(tmp_path / "own" / file, new, old)
    table, asked = mine("k=1")
    assert (table.em.tolist(), asked) == ([25, 25], 0)


@pytest.mark.parametrize(("old", "new"), [('"""Mine."""', "# Mine"), ("return 0.0", "return 0.5")])
def test_an_edit_that_the_backend_does_not_run_asks_nothing(mine, tmp_path, old, new):
    mine()
    edit(tmp_path / "own/mine.py", old, new)
    assert mine("cache_dir=null")[1] == 0


def test_a_metric_that_is_pointed_elsewhere_is_never_averaged_with_the_old(mine, tmp_path, capsys):
    mine("k=1,2", "+metrics.own=mine.always")
    table, _ = mine("k=1", "seeds=[0,1]", "+metrics.own=mine.never")
    assert table.own.tolist() == [0] and "4 scores changed" in capsys.readouterr().err
    assert icl_study("status", tmp_path / "study") == 1
    assert icl_study("resume", tmp_path / "study") == 0
    assert icl.load(tmp_path / "study").summary.own.tolist() == [0, 0]
    edit(tmp_path / "own/mine.py", "return 0.0", "return 0.5")
    assert icl_study("resume", tmp_path / "study") == 0
    assert icl.load(tmp_path / "study").summary.own.tolist() == [50, 50]


def test_reading_a_study_runs_no_code_but_ours_and_says_so(mine, tmp_path, capsys):
    mine("+metrics.own=mine.always")
    edit(tmp_path / "own/mine.py", "Mine.", "So that it would be imported anew.")
    (marker := tmp_path / "own/imported").unlink()
    icl.load(tmp_path / "study")
    assert report.main([str(tmp_path / "study"), "--no-figures"]) == 0
    assert icl_study("status", tmp_path / "study") == 0
    said = capsys.readouterr().out
    assert not marker.exists() and "Not checked" in said and "mine.Mine" in said
    assert icl_study("resume", tmp_path / "study") == 0
    first = capsys.readouterr().err.splitlines()[0]
    assert marker.exists() and f"mine.Mine ({tmp_path}/own/mine.py)" in first


def test_a_name_that_leads_through_our_modules_is_not_ours():
    assert is_ours("icl.prompting.perturbations.answers.permute", "perturbation")
    assert not is_ours("icl.prompting.perturbations.answers.replace", "perturbation")
    assert not is_ours("icl.backends.hf.backend.re.compile", "model")


def test_status_sends_nothing_and_resume_names_the_key_first(tmp_path, monkeypatch, capsys):
    monkeypatch.setenv("LAB_KEY", "q7Zr41mXw09bLk3D")
    with Server() as server:
        run(tmp_path, *write_doors(tmp_path, 2), *server.overrides(), "model.api_key_env=LAB_KEY")
        server.calls.clear(), server.looks.clear(), capsys.readouterr()
        assert (icl_study("status", tmp_path / "study"), server.calls, server.looks) == (0, [], [])
        assert icl_study("resume", tmp_path / "study") == 0
    second = capsys.readouterr().err.splitlines()[1]
    assert server.url in second and "LAB_KEY" in second


def test_a_report_leaves_out_records_whose_answers_were_edited(tmp_path, capsys):
    for name in ("a", "b"):
        run(tmp_path, *write_doors(tmp_path / name, 4), f"dataset.label={name}", "seeds=0")
    edit(tmp_path / "a/eval.jsonl", '"c1"', '"c7"')
    assert report.main([str(tmp_path / "study"), "--no-figures"]) == 0
    assert "out of date and left out, as the data has changed" in capsys.readouterr().err
    assert icl.load(tmp_path / "study").summary.dataset.tolist() == ["b"]
    shutil.rmtree(tmp_path / "a")
    assert len(icl.load(tmp_path / "study").summary) == 2
    assert "Not checked: the data" in capsys.readouterr().err


def test_rescore_keeps_the_datas_rules_when_the_data_is_gone(tmp_path):
    (tmp_path / "quiz.csv").write_text(
        "question,answer\n" + "".join(f"Who sang song {n}?,Jay-Z\n" for n in range(9))
    )
    data = ["dataset=file", f"dataset.eval={tmp_path}/quiz.csv", "dataset.normalization=trivia_qa"]
    with Server(lambda prompt: " Jay Z") as server:
        run(tmp_path, *data, *server.overrides(), "k=1")
    (tmp_path / "quiz.csv").unlink()
    assert icl_study("rescore", tmp_path / "study", "--config-dir", ROOT / "examples") == 0
    assert icl.load(tmp_path / "study").summary.em.tolist() == [100]
