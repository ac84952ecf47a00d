"""What a study goes through in its life must not give a wrong verdict."""

import shutil
import sys

import pandas as pd
import pytest

import icl
from icl import report
from tests.planted import headline, icl_study, run, write_doors
from tests.scripted import ASKED, CONF

pytestmark = pytest.mark.slow

PERTURBATION = """
from dataclasses import replace
from icl import perturbation

@perturbation(changes=["answer", "question"], breaks=[])
def mine(demo, scene):
    return replace(demo, {change})
"""
HARMLESS, HARMFUL = "question='So: ' + demo.question", "answer='No! ' + demo.question[:1]"


def write_perturbation(folder, change):
    shutil.copytree(CONF, folder, dirs_exist_ok=True)
    (folder / "perturbation").mkdir(exist_ok=True)
    (folder / "perturbation/mine.yaml").write_text("_target_: my_code.mine\n")
    (folder / "my_code.py").write_text(PERTURBATION.format(change=change))


def run_mine(folder, *overrides):
    ASKED.clear()
    usual = [f"output_dir={folder}/study", "cache_dir=null", "wandb.mode=disabled"]
    usual += ["model=planted", "report.figures=false", "perturbation=gold,mine"]
    return icl.run(*usual, *overrides, config_dir=folder / "mine", table="headlines")


def test_prompts_on_which_a_perturbation_could_not_act_are_no_evidence(tmp_path):
    # Only one question in forty leaves room for two demonstrations, which permute needs.
    data = write_doors(tmp_path, 1600, 1, padding=lambda n: 0 if n % 40 == 0 or n > 9999 else 12)
    found = run(
        tmp_path, *data, "perturbation=gold,permute", "k=0,2", "model.window=86", "model.loss=0.5"
    )
    row = headline(found, "permute")
    assert (row.verdict, row.questions) == ("hurts", 40)
    assert row.low < -50 < row.high and "120 of 4,800" in row.note


@pytest.mark.parametrize("setting", ["perturbation.derange=false", "perturbation.rate=0.2"])
def test_prompts_that_are_left_alone_by_design_still_count(tmp_path, setting):
    data = write_doors(tmp_path, 40, 1, padding=lambda n: 12 if n % 2 and n < 9999 else 0)
    k = ["k=2"] if "derange" in setting else ["k=3", "model.window=100"]
    grid = [*data, *k, "selection=per_query"]
    run(tmp_path, *grid)
    found = run(tmp_path, *grid, "perturbation=permute", setting)
    lines = icl.load(tmp_path / "study").predictions.groupby("perturbation").get_group("permute")
    gold = icl.load(tmp_path / "study").summary.em[0]
    assert 0 < (lines.changed == 0).sum() < len(lines)
    assert headline(found, "permute").difference == pytest.approx(100 * lines.em.mean() - gold)


def test_cells_of_edited_code_are_left_out_named_and_kept_until_resumed(tmp_path, capsys):
    data, study = write_doors(tmp_path, 100), tmp_path / "study"
    write_perturbation(tmp_path / "mine", HARMLESS)
    assert abs(headline(run_mine(tmp_path, *data, "k=1,2"), "mine").difference) < 5
    write_perturbation(tmp_path / "mine", HARMFUL)
    assert icl_study("status", study, "--config-dir", tmp_path / "mine") == 1
    assert "2 out of date" in capsys.readouterr().out

    row = headline(run_mine(tmp_path, *data, "k=2"), "mine")
    assert (row.k, row.verdict) == ("2", "hurts")
    assert "mine k=1 is out of date" in capsys.readouterr().err
    assert report.main([str(study), "--no-figures"]) == 0
    assert "mine k=1 is out of date" in (study / "report.html").read_text()
    assert len(list(study.glob("superseded/**/metrics.json"))) == 3

    assert (icl_study("resume", study), len(ASKED)) == (0, 300)
    assert headline(icl.load(study).headlines, "mine").k == "1 2"
    assert icl_study("status", study) == 0


def test_a_module_of_the_same_name_in_another_folder_is_not_mistaken_for_it(tmp_path):
    for name, change in (("a", HARMLESS), ("b", HARMFUL)):
        write_perturbation(tmp_path / name / "mine", change)
        run_mine(tmp_path / name, *write_doors(tmp_path, 2), "k=1")
    assert "No!" in ASKED[-1] and str(tmp_path / "b/mine") not in sys.path


def test_an_edited_word_list_is_read_again(tmp_path):
    grid = [
        *write_doors(tmp_path, 2),
        "perturbation=random_word",
        f"perturbation.words={tmp_path}/w",
    ]
    for word in ("zebra", "tiger"):
        (tmp_path / "w").write_text(word)
        run(tmp_path, *grid)
        assert ASKED and all(f"Answer: {word}" in prompt for prompt in ASKED)


@pytest.mark.parametrize("backup", ["backup", "cells/planted.bak", "old/cells"])
def test_a_backup_inside_the_study_does_not_count(tmp_path, capsys, backup):
    study = tmp_path / "study"
    run(tmp_path, *write_doors(tmp_path, 10))
    shutil.copytree(study / ("cells/planted" if "bak" in backup else "cells"), study / backup)
    results = run(tmp_path, *write_doors(tmp_path, 20), table="results")
    assert results.n.tolist() == [20] * 3
    assert backup in capsys.readouterr().err


def test_a_larger_limit_supersedes_its_pilot(tmp_path):
    grid = [*write_doors(tmp_path, 200), "perturbation=gold,permute", "k=0,2"]
    clean = run(tmp_path / "clean", *grid, "limit=100")
    run(tmp_path, *grid, "limit=20")
    found = run(tmp_path, *grid, "limit=100")
    assert len(ASKED) == 80 * 7
    same = ["perturbation", "difference", "low", "verdict", "p"]
    pd.testing.assert_frame_equal(found[same], clean[same])
    summary = pd.read_csv(tmp_path / "study/summary.csv", keep_default_na=False)
    assert summary[summary["flags"].str.contains("pilot")].limit.tolist() == [20] * 3


def test_a_perturbation_that_only_the_pilot_has_keeps_its_verdict(tmp_path):
    data = write_doors(tmp_path, 200)
    run(tmp_path, *data, "perturbation=gold,permute", "limit=100")
    assert headline(run(tmp_path, *data), "permute").questions == 100


def test_a_thin_cell_is_left_out_of_the_headline_and_named(tmp_path):
    grid = [*write_doors(tmp_path, 30), "perturbation=gold,permute"]
    before = headline(run(tmp_path, *grid, "k=2,3", "seeds=[0,1,2,3,4]"), "permute")
    after = headline(run(tmp_path, *grid, "k=4", "seeds=0"), "permute")
    assert (after.seeds, after.k, after.low) == (5, "2 3", pytest.approx(before.low))
    assert "k=4" in after.note


def test_no_interval_leaves_the_possible_range(tmp_path):
    grid = [*write_doors(tmp_path, 6), "perturbation=gold,permute", "model.loss=9", "model.noise=0"]
    summary = run(tmp_path, *grid, "model.gain=1", "k=2", table="summary").set_index("perturbation")
    assert (summary.em_high.gold, summary.em_low.permute) == (100, 0)
    assert summary.em_vs_gold.permute == summary.em_vs_gold_low.permute == -100


@pytest.mark.parametrize(("loss", "verdict"), [(0.0, "higher"), (0.2, "equivalent")])
def test_a_difference_of_differences_is_found_where_there_is_one(tmp_path, capsys, loss, verdict):
    grid = [*write_doors(tmp_path, 500), "perturbation=gold,permute", "k=2", "report.margin=4"]
    run(tmp_path, *grid, "+model.label=a", "model.loss=0.2")
    run(tmp_path, *grid, "+model.label=b", f"model.loss={loss}", "model.noise=0.06")
    between = pd.read_csv(tmp_path / "study/tables/between.csv")
    (row,) = between.query("measure == 'em' and baseline == 'gold'").itertuples()
    assert row.verdict == verdict and row.low < 20 - 100 * loss < row.high

    cells = [f"model={name} perturbation=permute" for name in "ba"]
    assert report.main([str(tmp_path / "study"), "--compare", *cells]) == 0
    assert verdict in capsys.readouterr().out.split("| EM")[1]
