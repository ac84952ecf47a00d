import os
import subprocess
import sys

import pytest

from icl.cli.report import main
from tests.analysis.synthetic import write_cell


@pytest.fixture
def study(tmp_path):
    write_cell(tmp_path, score=30)
    write_cell(tmp_path, score=70, settings={"model": "big"})
    write_cell(tmp_path, score=70, settings={"model": "few"}, n=20)
    write_cell(tmp_path, settings={"model": "moved"}, cell={"data_fingerprint": "other"})
    return tmp_path


def test_the_report_is_rebuilt_from_several_folders_without_torch(tmp_path):
    write_cell(tmp_path / "a")
    write_cell(tmp_path / "b", "permute")
    command = [
        sys.executable,
        "-X",
        "importtime",
        "-m",
        "icl.report",
        tmp_path / "a",
        tmp_path / "b",
    ]
    command += ["--out", tmp_path / "out", "--margin", "20"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "\npermute is equivalent to gold.\n" in done.stdout
    assert (tmp_path / "out/report.html").exists()
    imported = {line.split("|")[-1].strip() for line in done.stderr.splitlines()}
    assert "matplotlib" in imported
    assert not imported & {"torch", "transformers", "hydra", "wandb"}


def test_a_reader_that_leaves_does_not_stop_the_report(tmp_path):
    write_cell(tmp_path, n=5)
    reading, writing = os.pipe()
    os.close(reading)
    command = [sys.executable, "-m", "icl.report", tmp_path, "--no-figures"]
    assert subprocess.run(command, stdout=writing, stderr=writing).returncode == 0
    os.close(writing)
    assert (tmp_path / "report.html").exists()


def test_the_measure_that_is_asked_for_leads(study, capsys):
    assert main([str(study), "--measure", "em", "--no-figures", "--details"]) == 0
    assert "tiny on quiz\nIn EM, it scores " in capsys.readouterr().out
    assert (study / "tables/main.md").read_text().startswith("Mean EM by")


def test_any_two_cells_on_the_same_questions_can_be_compared(study, capsys):
    assert main([str(study), "--compare", "model=big k=4", "model=tiny"]) == 0
    em = next(line for line in capsys.readouterr().out.splitlines() if line.startswith("| EM"))
    big, tiny, difference, verdict = em.split(" | ")[1:5]
    assert float(difference.split()[0]) == pytest.approx(float(big) - float(tiny), abs=0.11)
    assert verdict == "higher"


def test_cells_with_different_limits_are_compared_on_the_questions_that_they_share(study, capsys):
    assert main([str(study), "--compare", "model=few", "model=tiny"]) == 0
    assert "| higher |" in capsys.readouterr().out


@pytest.mark.parametrize(("reference", "variant"), [("big", "tiny"), ("tiny", "big")])
def test_the_reference_that_is_asked_for_is_subtracted(study, reference, variant):
    assert main([str(study), "--reference", f"model={reference}", "--no-figures"]) == 0
    assert f"**{variant} minus {reference}**" in (study / "tables/between.md").read_text()


def test_a_comparison_with_gold_uses_the_controls_in_either_order(tmp_path, capsys):
    def control(_, question):
        question["control"] = {key: question[key] for key in ("prediction", "em", "f1")}

    write_cell(tmp_path, score=90)
    write_cell(tmp_path, "repeat", score=10, edit=control)
    main([str(tmp_path), "--compare", "perturbation=gold", "perturbation=repeat"])
    assert "| +0.0 [" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--reference", "model=huge"], "fits no cell"),
        (["--compare", "model=big", "model=moved"], "cannot be paired"),
        (["--compare", "model=big", "k=4"], "fits 4 cells. Pick one of:\n  model=big"),
        (["--compare", "model=big", "modle=tiny"], "Did you mean 'model'?"),
        (["--compare", "model=big", "tiny"], "Pick a cell by its settings"),
        (["--compare", "model=big", "model=big"], "the same cell"),
        (["--measure", "ems"], "no measure 'ems'. Did you mean 'em'?"),
        (["--margin", "0"], "must be above 0"),
        (["no/such/folder"], "is not a folder"),
    ],
)
def test_a_mistake_gets_a_message(study, capsys, arguments, message):
    assert main([str(study), *arguments]) == 1
    assert message in capsys.readouterr().err


def test_a_folder_without_results_gets_a_message(tmp_path, capsys):
    assert main([str(tmp_path)]) == 1
    assert "no finished cell" in capsys.readouterr().err
