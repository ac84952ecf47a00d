"""A study holds its cells as data: workers, resume and settle load them, and compose nothing."""

import json
import shutil
import signal
import subprocess
import sys

import pytest

import icl
from icl.cells.job import Assignment
from icl.storage.manifest import read_grids
from icl.sweep import rounds
from icl.sweep.board import Board, State
from icl.sweep.strategies.strategy import Round, Strategy
from tests.planted import headline, icl_study, run, run_until_killed, write_doors
from tests.scripted import ASKED, CONF, environment, launch

pytestmark = pytest.mark.slow

WORK = (
    "import sys, pathlib; from icl.sweep.board import Board;"
    "from icl.sweep.worker import run_order; run_order(Board(pathlib.Path(sys.argv[1])), 0)"
)


@pytest.fixture
def queued(tmp_path, monkeypatch):
    """The board of a sweep that was interrupted while its one job waited in a queue."""

    def submit(self, assignments, board, tracker):
        board.give_order(0, assignments[0])
        signal.raise_signal(signal.SIGINT)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(rounds.InThisProcess, "launch", submit)
        run(tmp_path, *write_doors(tmp_path, 5), "seeds=0")
    return Board(*tmp_path.glob("study/.board-*"))


def test_a_worker_that_starts_after_its_parent_has_gone_finishes_its_cell(tmp_path, queued):
    subprocess.run([sys.executable, "-c", WORK, queued.folder], env=environment(), check=True)
    assert queued.status(0).state is State.FINISHED
    assert (icl_study("resume", tmp_path / "study"), ASKED) == (0, [])


def test_a_worker_that_arrives_at_another_cell_says_so_and_runs_nothing(tmp_path, queued):
    path = queued.folder / "order-0.json"
    order = json.loads(path.read_text())
    order["spec"]["config"]["model"]["noise"] = 0.5
    path.write_text(json.dumps(order))
    subprocess.run([sys.executable, "-c", WORK, queued.folder], env=environment(), check=True)
    assert "another cell, with model.noise=0.5" in queued.status(0).error
    assert not list(tmp_path.rglob("metrics.json"))


def test_a_worker_takes_the_dtype_that_the_plan_chose(tmp_path, monkeypatch):
    orders = []

    def submit(self, assignments, board, tracker):
        board.give_order(0, assignments[0])
        orders.append(board.order(0))

    monkeypatch.setattr(rounds.InThisProcess, "launch", submit)
    monkeypatch.setattr("tests.scripted.Scripted.settings", lambda self: {"revision": "chosen"})
    with pytest.raises(icl.UserError):
        run(tmp_path, "model=scripted", "model.revision=auto", "limit=1")
    assert orders[0].spec.config["model"]["revision"] == "chosen"


def test_the_baselines_of_an_experiment_with_a_perturbations_setting_run_on_workers(tmp_path):
    (tmp_path / "own/experiment").mkdir(parents=True)
    shutil.copytree(CONF, tmp_path / "own", dirs_exist_ok=True)
    (tmp_path / "own/experiment/twice.yaml").write_text(
        "# @package _global_\ndefaults:\n  - override /perturbation: repeat\n"
        "perturbation:\n  times: 2\nsettle: em\nmax_seeds: 2\n"
    )
    grid = [*write_doors(tmp_path, 20, 2), "model=planted", "experiment=twice", "k=1"]
    done = launch(tmp_path, "-m", "--config-dir=own", *grid, "hydra/launcher=submitit_local")
    assert done.returncode == 0, done.stderr
    assert set(icl.load(tmp_path / "study").summary.perturbation) == {"no_demos", "gold", "repeat"}


def test_resume_runs_what_was_asked_though_the_yaml_is_gone(tmp_path, monkeypatch):
    shutil.copytree(CONF, tmp_path / "conf")
    monkeypatch.setattr("tests.scripted.CONF", tmp_path / "conf")
    run_until_killed(tmp_path, 5, *write_doors(tmp_path, 5), "k=1,2", "seeds=0")
    shutil.rmtree(tmp_path / "conf")
    assert (icl_study("resume", tmp_path / "study", "cache_dir=null"), len(ASKED)) == (0, 5)
    (grid,) = read_grids(tmp_path / "study")
    assert [(spec.config["k"], spec.config["model"]["gain"]) for spec in grid.specs] == [
        (1, 0.4),
        (2, 0.4),
    ]


@pytest.mark.parametrize("limit", ["limit=null", "limit=32"])
def test_a_file_that_has_grown_is_resumed_with_its_cost_said_first(tmp_path, capsys, limit):
    def write(rows):
        lines = (f"What opens door {number}?,c{number}\n" for number in range(rows))
        (tmp_path / "quiz.csv").write_text("question,answer\n" + "".join(lines))

    write(40)
    run(tmp_path, "dataset=file", f"dataset.eval={tmp_path}/quiz.csv", "k=0,2", "seeds=0", limit)
    write(50)
    capsys.readouterr()
    assert icl_study("resume", tmp_path / "study") == 0
    first = capsys.readouterr().err.partition("finished\n")[0]
    assert f"so {len(ASKED)} of " in first and "dataset.train" in first
    assert icl_study("status", tmp_path / "study") == 0


def test_resume_counts_the_cells_of_the_round_that_it_runs(tmp_path, capsys):
    grid = [*write_doors(tmp_path, 400), "k=2", "settle=em", "model.gain=0.03"]
    run_until_killed(tmp_path, 410, *grid)
    capsys.readouterr()
    icl_study("resume", tmp_path / "study", "max_seeds=28")
    said = capsys.readouterr().err
    assert ASKED and "to run" in said and " 0 to run" not in said


def test_settle_pursues_what_is_open_across_grids_and_then_has_nothing_to_do(tmp_path, capsys):
    data = [*write_doors(tmp_path, 400), "limit=4", "seeds=[0,1]", "k=2"]
    run(tmp_path, *data)
    assert headline(run(tmp_path, *data, "perturbation=permute"), "permute").verdict != "hurts"
    assert icl_study("settle", tmp_path / "study") == 0
    found = icl.load(tmp_path / "study").headlines
    assert [headline(found, name, "f1").verdict for name in ("gold", "permute")] == [
        "helps",
        "hurts",
    ]
    for command in ("settle", "resume", "status"):
        assert (icl_study(command, tmp_path / "study"), ASKED) == (0, [])


class Climb(Strategy):
    """Adds a cell with one more demonstration for as long as the last one scored below 50."""

    key = "climb"

    def next_round(self, so_far):
        if not so_far.asked:
            return Round(so_far.typed)
        job, seeds = so_far.asked[-1]
        (last,) = (cell for cell in so_far.results().cells if cell.about.cell_id == job.cell.id)
        more = (
            [Assignment(job.at_k(last.k + 1), seeds)] if last.totals[0].further["em"] < 50 else []
        )
        return Round([*so_far.asked, *more])


def test_a_strategy_may_add_cells_and_a_resume_replays_it(tmp_path):
    run_until_killed(tmp_path, 70, *write_doors(tmp_path, 60), "k=0", "seeds=0", "+climb=true")
    assert (icl_study("resume", tmp_path / "study"), len(ASKED)) == (0, 50)
    assert icl.load(tmp_path / "study").summary.k.tolist() == [0, 1]
