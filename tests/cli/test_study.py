"""icl-study and icl.load: a study knows what it lacks, and never loses what it has."""

import json
import random
import shutil
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import pytest
from hypothesis import HealthCheck, Phase, example, given, settings
from hypothesis import strategies as st

import icl
from icl import UserError, report
from icl.cli.configuring.stored_grids import StoredGrids
from icl.storage import index, records
from icl.storage.manifest import read_grids
from icl.tasks import task
from tests.planted import (
    FUSE,
    Killed,
    icl_study,
    planted_answer,
    run,
    run_until_killed,
    tables,
    write_doors,
)
from tests.released import parrot
from tests.released.test_identities import HERE as RELEASED
from tests.scripted import ASKED, CONF, ROOT, environment
from tests.server import Server

pytestmark = pytest.mark.slow

GRID = ["perturbation=gold,permute", "k=0,2"]
CONTAINS = ["+metrics.has=contains.contains", "--config-dir", ROOT / "examples"]


def test_a_killed_study_says_what_it_lacks_and_resumes_after_a_move(tmp_path, monkeypatch, capsys):
    shutil.copytree(CONF, tmp_path / "old/conf")
    monkeypatch.chdir(tmp_path / "old")
    grid = [*write_doors(Path("data"), 20), *GRID]
    run(tmp_path / "clean", *grid)
    monkeypatch.setattr("tests.scripted.CONF", "conf")
    run_until_killed(Path("outputs"), 100, *grid)
    assert report.main(["outputs/study", "--no-figures"]) == 0
    for shown in (capsys.readouterr().err, Path("outputs/study/report.html").read_text()):
        assert "permute k=2" in shown and "icl-study resume" in shown

    monkeypatch.chdir(tmp_path)
    (tmp_path / "old").rename(tmp_path / "new")
    assert icl_study("status", "new/outputs/study") == 1
    assert "2 finished, 1 missing" in capsys.readouterr().out
    assert (icl_study("resume", "new/outputs/study"), len(ASKED)) == (0, 40)
    assert tables(tmp_path / "new/outputs/study") == tables(tmp_path / "clean/study")
    assert icl_study("status", "new/outputs/study") == 0


def test_moved_or_renamed_data_continues_the_study(tmp_path):
    before = run(tmp_path, *write_doors(tmp_path / "a", 10), *GRID, table="summary")
    (tmp_path / "a").rename(tmp_path / "b")
    (tmp_path / "b/eval.jsonl").rename(tmp_path / "b/test.jsonl")
    moved = [
        "dataset=file",
        f"dataset.train={tmp_path}/b/train.jsonl",
        f"dataset.eval={tmp_path}/b/test.jsonl",
    ]
    after = run(tmp_path, *moved, "k=2,3", "cache_dir=null", table="summary")
    assert (len(ASKED), len(after)) == (30, 4) and set(before.cell_id) < set(after.cell_id)
    shutil.rmtree(next(tmp_path.glob("study/cells/*/*/permute*")))
    assert icl_study("resume", tmp_path / "study") == 0  # the first grid follows the data
    assert len(icl.load(tmp_path / "study").summary) == 4


@pytest.mark.parametrize(("is_same", "cells"), [(True, 2), (False, 3)])
def test_a_server_at_a_new_address_continues_if_it_repeats_itself(tmp_path, capsys, is_same, cells):
    data = [*write_doors(tmp_path, 10), "seeds=0"]

    def ask(server, *overrides):
        return run(tmp_path, *data, *server.overrides(), *overrides, table="summary")

    with Server(planted_answer) as old, Server(planted_answer if is_same else str.upper) as new:
        ask(old, "k=1")
        assert len(ask(new, "k=1,2")) == cells
        assert len(new.calls) == (4 + 10 if is_same else 4 + 20)
        assert ("has moved" in capsys.readouterr().err) == is_same
        ask(new, "k=1,2")
        assert len(new.calls) == (4 + 10 if is_same else 4 + 20)


def test_two_addresses_in_one_grid_are_two_cells(tmp_path):
    with Server(planted_answer) as one, Server(planted_answer) as two:
        grid = [*write_doors(tmp_path, 3), "seeds=0", *one.overrides()]
        run(tmp_path, *grid)
        both = run(tmp_path, *grid, f"model.base_url='{one.url}','{two.url}'", table="summary")
    assert (len(both), len(two.calls)) == (2, 3)


def test_changed_weights_destroy_nothing_and_count_again_once_restored(tmp_path, monkeypatch):
    grid = [*write_doors(tmp_path, 10), *GRID, "cache_dir=null"]
    run(tmp_path, *grid)
    before = tables(tmp_path / "study")
    monkeypatch.setenv("PLANTED_WEIGHTS", "half copied")
    run_until_killed(tmp_path, 0, *grid)
    monkeypatch.delenv("PLANTED_WEIGHTS")
    run(tmp_path, *grid)
    assert (ASKED, tables(tmp_path / "study")) == ([], before)


def rewrite(path, change):
    path.write_text("".join(change(path.read_text().splitlines(keepends=True))))


DAMAGE = {
    "cut": lambda f: rewrite(f / "predictions.jsonl", lambda lines: lines[:-1]),
    "garbled": lambda f: rewrite(f / "predictions.jsonl", lambda lines: ["{\n", *lines[1:]]),
    "twice": lambda f: rewrite(f / "predictions.jsonl", lambda lines: [lines[1], *lines[1:]]),
    "no score": lambda f: rewrite(
        f / "predictions.jsonl", lambda lines: [lines[0].replace('"em"', '"e"'), *lines[1:]]
    ),
    "no cell.json": lambda f: (f / "cell.json").unlink(),
    "empty metrics": lambda f: (f / "metrics.json").write_text("{}"),
}  # fmt: skip


def test_damaged_records_are_named_the_rest_reported_and_resume_repairs_them(tmp_path, capsys):
    study = tmp_path / "study"
    run(tmp_path, *write_doors(tmp_path, 20), *GRID)
    whole, folders = tables(study), sorted(study.glob("cells/*/*/*/seed*"))
    rewrite(folders[-1] / "predictions.jsonl", lambda lines: random.Random(0).sample(lines, 20))
    assert (report.main([str(study), "--no-figures"]), tables(study)) == (0, whole)

    for damage, folder in zip(DAMAGE.values(), folders, strict=False):
        damage(folder)
    assert report.main([str(study), "--no-figures"]) == 0
    said = capsys.readouterr().err
    assert [f"{folder} is damaged" in said for folder in folders] == [True] * 6 + [False] * 3
    assert (len(icl.load(study).results), icl_study("status", study)) == (3, 1)
    assert (icl_study("resume", study), tables(study)) == (0, whole)


def test_rescore_adds_a_metric_without_the_model_and_keeps_the_cost(tmp_path):
    study = tmp_path / "study"
    run_until_killed(tmp_path, 70, *write_doors(tmp_path, 10), "k=1,2,3", "cache_dir=null")
    before = icl.load(study).results
    shutil.move(tmp_path / "eval.jsonl", tmp_path / "away")
    assert (icl_study("rescore", study, *CONTAINS), ASKED) == (0, [])
    after = icl.load(study).results
    assert after.has.equals(before.em) and after[list(before)].equals(before)
    shutil.move(tmp_path / "away", tmp_path / "eval.jsonl")
    assert (icl_study("resume", study), len(ASKED)) == (0, 20)
    assert icl.load(study).results.has.notna().all()


@pytest.mark.parametrize("command", ["rescore", "resume"])
def test_a_corrected_extraction_is_applied_to_the_stored_replies(tmp_path, monkeypatch, command):
    with monkeypatch.context() as faulty:
        faulty.setattr(task, "extract_prediction", lambda text, *_, **__: "lost")
        faulty.setattr(index, "CODE", "that of the faulty version")
        assert (
            run(tmp_path, *write_doors(tmp_path, 10), "cache_dir=null", table="summary").em[0] == 0
        )
    assert icl_study("status", tmp_path / "study") == 1
    assert (icl_study(command, tmp_path / "study"), ASKED) == (0, [])
    assert icl.load(tmp_path / "study").summary.em[0] > 30


def test_a_kill_while_a_record_is_replaced_leaves_it_whole(tmp_path, monkeypatch):
    def killed(folder):
        raise Killed

    run(tmp_path, *write_doors(tmp_path, 10), "seeds=0")
    with monkeypatch.context() as patch, pytest.raises(Killed):
        patch.setattr(records, "finish_replacing", killed)
        icl_study("rescore", tmp_path / "study", *CONTAINS)
    assert icl.load(tmp_path / "study").results.has.notna().tolist() == [True]


def test_a_released_study_has_a_status_resumes_rescores_and_loads(tmp_path, capsys):
    study, options = tmp_path / "study", ["--config-dir", RELEASED / "conf", "cache_dir=null"]
    shutil.copytree(RELEASED / "study", study)
    before = icl.load(study)
    assert (len(before.summary), len(before.results), len(before.predictions)) == (7, 14, 56)
    assert icl_study("status", study, *options) == 0
    shutil.rmtree(next(study.glob("cells/*/sample/repeat*/seed1")))
    assert icl_study("status", study, *options) == 1
    assert "6 finished, 1 missing" in capsys.readouterr().out
    assert icl_study("rescore", study, *CONTAINS) == 0
    parrot.ASKED.clear()
    assert icl_study("resume", study, *options) == 0
    assert 4 <= len(parrot.ASKED) <= 8  # the lost seed's questions, and their controls
    after = icl.load(study).results
    same = ["cell_id", "seed", "em", "f1", "logprob"]
    assert after[same].equals(before.results[same]) and after.has.notna().sum() >= 13


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("resume {study} model.nois=1", "Did you mean 'model.noise'"),
        ("resume {study} output_dir=x", "takes no output_dir"),
        ("rescore {study} k=2", "only metrics"),
        ("rescore {study} +metrics.em=math.pow", "metrics.em"),
        ("rescore {study} +metrics.x=no.where", "cannot be imported"),
        ("status {study}/nowhere", "is not a folder"),
        ("status {study}/manifest", "holds no study"),
    ],
)
def test_a_mistake_gets_a_message(small_study, capsys, arguments, message):
    assert icl_study(*arguments.format(study=small_study).split()) == 2
    assert message in capsys.readouterr().err


@pytest.fixture(scope="module")
def small_study(tmp_path_factory):
    folder = tmp_path_factory.mktemp("small")
    run(folder, *write_doors(folder, 4), *GRID)
    return folder / "study"


def test_a_manifest_from_a_newer_version_is_refused(small_study, tmp_path):
    shutil.copytree(small_study, tmp_path / "study")
    (path,) = tmp_path.glob("study/manifest/*.json")
    path.write_text(json.dumps(json.loads(path.read_text()) | {"format_version": 3}))
    with pytest.raises(UserError, match="newer version"):
        icl.load(tmp_path / "study")


def test_all_public_names_import_and_loading_needs_no_torch(small_study):
    code = f"from icl import *; import sys; print(len(load({str(small_study)!r}).predictions), "
    code += "'torch' in sys.modules, Backend.__name__)"
    done = subprocess.run(
        [sys.executable, "-c", code], env=environment(), capture_output=True, text=True
    )
    assert done.stdout.split() == ["36", "False", "Backend"], done.stderr


def test_a_full_disk_is_no_mistake_and_names_its_path(small_study, tmp_path, monkeypatch, capsys):
    shutil.copytree(small_study, tmp_path / "study")
    real = Path.open

    def opened(path, mode="r", *more, **named):
        is_full = "results.csv" in path.name and "w" in mode
        return real(Path("/dev/full") if is_full else path, mode, *more, **named)

    monkeypatch.setattr(Path, "open", opened)
    assert icl_study("resume", tmp_path / "study") == 1
    assert f"No space left on device: {tmp_path}/study/results.csv" in capsys.readouterr().err


GRIDS = [("k=0,2",), ("perturbation=permute", "k=2,3"), ("k=3", "seeds=[2,3]")]
STEPS = st.one_of(
    st.tuples(st.just("run"), st.sampled_from(GRIDS), st.none() | st.integers(0, 25)),
    st.tuples(st.sampled_from(["move", "copy", "backup", "edit data", "edit model"])),
)


@settings(
    max_examples=3,
    phases=[Phase.explicit, Phase.generate],  # shrinking would run sweeps for minutes
    suppress_health_check=[HealthCheck.function_scoped_fixture],
)
@example([("edit data",), ("move",), ("run", GRIDS[2], 12), ("backup",), ("edit model",)])
@given(st.lists(STEPS, min_size=4, max_size=6))
def test_any_life_of_a_study_ends_as_a_clean_run_and_loses_nothing(
    tmp_path_factory, monkeypatch, steps
):
    root, asked, finished = tmp_path_factory.mktemp("life"), [], set()
    home = root / "0"
    monkeypatch.setenv("PLANTED_WEIGHTS", "0")
    write_doors(home / "data", 6)
    data = ["dataset=file", "dataset.train=data/train.jsonl", "dataset.eval=data/eval.jsonl"]

    def records_on_disk():
        found = (
            path
            for part in ("cells", "superseded")
            for path in (home / "study" / part).rglob("metrics.json")
        )
        return {
            path.read_text() + path.with_name("predictions.jsonl").read_text() for path in found
        }

    for number, (kind, *details) in enumerate([("run", GRIDS[0], 9), *steps], start=1):
        monkeypatch.chdir(home)
        if kind == "run":
            asked.append(details[0])
            FUSE[:] = [] if details[1] is None else [details[1]]
            with suppress(Killed):
                run(Path(), *data, *details[0])
            FUSE.clear()
        elif kind in ("move", "copy"):
            monkeypatch.chdir(root)
            home = Path(
                {"move": shutil.move, "copy": shutil.copytree}[kind](home, root / str(number))
            )
        elif kind == "backup":
            shutil.copytree(home / "study/cells", home / f"study/backup{number}")
        elif kind == "edit data":
            write_doors(home / "data", 6 + number, first=number)
        else:
            monkeypatch.setenv("PLANTED_WEIGHTS", str(number))
        finished |= records_on_disk()

    monkeypatch.chdir(root)
    assert icl_study("resume", home / "study") == 0
    assert finished <= records_on_disk()
    monkeypatch.chdir(home)
    for grid in dict.fromkeys(asked):
        run(root / "clean", *data, *grid)
    assert tables(home / "study") == tables(root / "clean/study")


def test_a_leading_measure_that_no_cell_has_yet_stops_no_report(tmp_path):
    run(tmp_path, *write_doors(tmp_path, 2), "k=0", "seeds=0")
    (path,) = tmp_path.glob("study/manifest/*.json")
    grid = json.loads(path.read_text())
    grid["report"]["measure"] = "judged"  # as after Ctrl-C, before the judge's turn
    path.write_text(json.dumps(grid))
    assert report.main([str(tmp_path / "study"), "--no-figures"]) == 0
    assert icl_study("rerun", tmp_path / "study", f"output_dir={tmp_path / 'new'}") == 0
    assert icl_study("rescore", tmp_path / "study") == 0


def test_resuming_with_a_further_asking_keeps_the_grid_that_it_was_put_on(tmp_path):
    run_until_killed(tmp_path, 3, *write_doors(tmp_path, 2), "k=1,2", "seeds=0")
    assert icl_study("resume", tmp_path / "study", "asking=1") == 0
    assert icl_study("status", tmp_path / "study") == 1  # the first asking at k=2 is still due


def test_a_typed_null_makes_a_resumed_study_forget_its_destination(tmp_path):
    run(tmp_path, *write_doors(tmp_path, 2), "k=0", "wandb.project=paper", "wandb.entity=lab")
    assert icl_study("resume", tmp_path / "study", "wandb.entity=null") == 0
    assert json.loads((tmp_path / "study/wandb.json").read_text()) == {"project": "paper"}


def test_settle_keeps_a_later_cap_when_an_override_is_composed(tmp_path):
    study = tmp_path / "study"
    run(tmp_path, *write_doors(tmp_path, 400), "k=2", "limit=2", "model.price_in=1")
    assert icl_study("resume", study, "max_cost=1e-6", "max_requests=900") == 0
    assert icl_study("rescore", study, *CONTAINS) == 0
    icl_study("settle", study, "task.budget=8")
    assert len(ASKED) == 0
    assert icl_study("settle", study, "task.budget=8", "max_cost=1e9", "max_seeds=4") == 0
    config = read_grids(study)[-1].specs[0].config
    assert ASKED and (config["task"]["budget"], config["max_cost"]) == (8, 1e9)
    assert (config["max_requests"], list(config["metrics"])) == (900, ["has"])


def test_resuming_from_elsewhere_makes_only_paths_absolute(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    run(tmp_path, *write_doors(tmp_path, 2), "k=0", "seeds=0")
    write_doors(here := tmp_path / "elsewhere", 2)
    monkeypatch.chdir(here)
    (here / "icl").mkdir()
    (here / "answer").mkdir()
    typed = ["wandb.notes=icl", "dataset.answer_column=answer"]
    typed += ["dataset.eval=eval.jsonl", "+perturbation.own=train.jsonl"]
    ((_, grid),), _ = StoredGrids(tmp_path / "study", typed).loaded()
    config = grid.specs[0].config
    assert (config["wandb"]["notes"], config["dataset"]["answer_column"]) == ("icl", "answer")
    assert config["dataset"]["eval"] == str(here / "eval.jsonl")
    assert config["perturbation"]["own"] == str(here / "train.jsonl")
