"""Each form in Hydra 1.3's pages on the override grammar and the command line, and what it does.

The command runs in this process. Where a row is only about composing, the jobs are not run.
"""

import logging
import os
import shlex
import sys
from functools import reduce
from pathlib import Path

import pytest
import yaml

import icl
from icl.cells.building import settings_of
from icl.cli.configuring import app
from icl.storage.holdings import find_records
from icl.sweep.rounds import Tally
from icl.sweep.strategies import strategy_for
from tests.options import options_of
from tests.planted import icl_study
from tests.scripted import CONF, ROOT, run

pytestmark = pytest.mark.slow

SMALL = f"-cd {CONF} model=scripted limit=2 seeds=0 wandb.mode=disabled report.figures=false"
CALLBACK = """
from hydra.experimental.callback import Callback

class Log(Callback):
    def on_job_end(self, config, **more):
        with open(config.hydra.runtime.cwd + "/ended", "a") as file:
            file.write(".")
"""
OWN = {
    "mine/experiment/globbed.yaml": "# @package _global_\nhydra:\n  mode: MULTIRUN\n  sweeper:\n"
    "    params:\n      perturbation: glob(random_w*)\n      k: glob(1*)\n"
    "  sweep: {dir: scratch}\n",
    "mine/experiment/placed.yaml": "# @package _global_\nhydra: {run: {dir: 'scratch/${k}'}}\n",
    "mine/prompt/quiz.yaml": "defaults: [default, _self_]\ninstruction: A quiz.\n",
    "mine/site/small.yaml": "# @package _global_\nlimit: 3\n",
    "mine/own_hooks.py": CALLBACK,
}
HOOK = "-cd mine +hydra.callbacks.log._target_=own_hooks.Log"

# What is typed, a setting, and its values over the jobs. Composing is slow, so the forms of one
# list are typed together.
WORKS = {
    "changing a value": [
        ("questions_per_seed=5 questions_per_seed=7", "questions_per_seed", [7]),
        ("+limit=1_000", "limit", [1000]),
        ("++max_seeds=7", "max_seeds", [7]),
        ("+metrics.has=examples.contains.contains", "metrics.has", ["examples.contains.contains"]),
        ("seeds=[1,2] seeds.0=5", "seeds", [[5, 2]]),
        ("logprob=TrUe", "logprob", [True]),
        ("cache_dir=NULL", "cache_dir", [None]),
        ("'report={margin:5}'", "report.margin", [5]),
        ("'study=two words'", "study", ["two words"]),
        ("\"model.label='a,b (c)'\"", "model.label", ["a,b (c)"]),
        (r"'dataset.label=a\[b\,c'", "dataset.label", ["a[b,c"]),
    ],
    "interpolations and functions": [
        ("k=3 'limit=${k}'", "limit", [3]),
        ("'study=${oc.env:NO_SUCH_VARIABLE,other}'", "study", ["other"]),
        ("'max_seeds=int(3.14)'", "max_seeds", [3]),
        ("'seeds=sort([3,1,2])'", "seeds", [[1, 2, 3]]),
        ("--run --config-name config hydra.run.dir=runs/b", "output_dir", ["runs/b"]),
    ],
    "deleting": [
        ("limit=5 ~limit=5", "limit", [None]),
        ("max_seeds=7 ~max_seeds", "max_seeds", [1000]),
        ("~cache_dir", "cache_dir", [None]),
        ("+metrics.has=a.b ~metrics.has", "metrics", [{}]),
        ("~experiment", "k", [4]),
    ],
    "an experiment": [
        ("-m +experiment=mixtures dataset=nq", "k", [0, 4]),
        ("~limit", "limit", [None]),
        ("perturbation=repeat ~perturbation.rate ~perturbation.times", "perturbation.rate", [None]),
    ],
    "the defaults list": [
        ("+perturbation=permute", "perturbation.name", ["permute"]),
        ("++k=3", "k", [3]),
        ("-cd mine +site=small", "limit", [3]),
        (f"-cd {CONF} model=scripted", "model.name", ["scripted"]),
        ("prompt=quiz", "prompt.name", ["quiz"]),
        ("experiment=placed", "output_dir", ["scratch/3"]),
    ],
    "lists and ranges": [
        ("k=3,5 --multirun", "k", [3, 5]),
        ("'seeds=[0,1],[2]'", "seeds", [[0, 1], [2]]),
        ("'limit=choice(3,5)'", "limit", [3, 5]),
        ("'perturbation.rate=range(0,1,0.5)'", "perturbation.rate", [0, 0.5]),
        ("hydra.run.dir=runs/b hydra.sweep.dir=runs/a", "output_dir", ["runs/a"]),
    ],
    "functions of sweeps": [
        ("hydra.mode=MULTIRUN 'k=int(range(1.0,3.0))'", "k", [1, 2]),
        ("'limit=tag(few,choice(3,5))'", "limit", [3, 5]),
        ("'questions_per_seed=sort(3,7,reverse=true)'", "questions_per_seed", [7, 3]),
        ("'seeds=shuffle(3,5)'", "seeds", {3, 5}),
        ("study=s 'hydra.run.dir=runs/${study}'", "output_dir", ["runs/s"]),
    ],
    "globs": [
        ("-m 'k=glob(*)'", "k", [0, 1, 2, 4, 8, 16]),
        ("'selection=glob(*,exclude=[b*,e*,p*])'", "selection.name", ["random"]),
        ("'dataset=glob([file,nq])'", "dataset.label", ["nq"]),
        ("'hydra.searchpath=[file://mine]' 'prompt=glob(qui*)'", "prompt.name", ["quiz"]),
    ],
    "globs in an experiment": [
        ("-cd mine experiment=globbed", "perturbation.name", ["random_word"]),
        ("output_dir=here", "output_dir", ["here"]),
    ],
}

# What is typed, and what the one line of its refusal says.
REFUSED = [
    ("limit", "Write key=value"),
    ("limt=3", "Did you mean 'limit'"),
    ("limit=", "limit cannot be ''"),
    ("+max_seeds=7", "without the +"),
    ("+limt=7", "Did you mean 'limit'"),
    ("limit=5 ~limit=6", "write ~limit alone"),
    ("~limt", "Leave ~limt out"),
    ("~perturbation", "Write perturbation=NAME"),
    ("~k=4", "Write k=0"),
    ("~wandb", "Write wandb.mode=disabled"),
    ("+model@other=gpt2", "Write model=NAME"),
    ("'model=[gpt2,gpt2_large]'", "write -m model=A,B"),
    ("'model={dtype:float32}'", "write model.KEY=VALUE"),
    ("'study=a[b'", "two pairs of quotes"),
    ("'limit=int(many)'", "cannot work out the value of limit"),
    ("k=1,2", "add -m"),
    ("'limit=range(1,3)'", "add -m"),
    ("'prompt=glob(*)'", "add -m"),
    ("-m 'limit=interval(1,5)'", "limit=range(A,B,STEP)"),
    ("-m 'limit=glob(*)'", "Write limit=A,B"),
    ("-m 'task=glob(x*)'", "Available: choice"),
    ("-m 'experiment=glob(*)'", "one after the other"),
    ("-m hydra.job.name=a,b", "Give hydra.job.name one value"),
    ("-m hydra/sweeper=basic", "leave hydra/sweeper out"),
    ("hydra.run.dir=a output_dir=b", "Give only output_dir"),
    ("'hydra.job.env_copy=[NO_SUCH_VARIABLE]'", "Export it first"),
    ("'hydra.job.env_copy=[LAB_KEY]'", "Leave hydra.job.env_copy out"),
    ("+hydra.callbacks.log._target_=no.Where", "Put its module in the --config-dir"),
    ("--limit=5", "Write a setting as key=value"),
    ("--cfg", "--hydra-help lists the flags"),
    ("--resolve", "Add --cfg job"),
    ("-r -m", "either --run or --multirun"),
    ("--config-dir nowhere", "is not a folder"),
    ("--config-path mine", "write --config-dir DIR"),
    ("--config-name mine", "experiment=NAME"),
    ("--experimental-rerun config.pickle", "icl-study rerun"),
    ("-sc install=csh", "install=bash"),
]

# What is typed, and a part of what is printed. Nothing runs.
SHOWN = [
    ("-m experiment=paper -c job -p dataset.label", "squad"),
    ("study=s --cfg job --resolve", "output_dir: outputs/s\n"),
    ("--cfg hydra", "sweeper:"),
    ("-m --info defaults k=1,2", "Defaults List"),
    ("-m k=1,2 --help", "== Examples =="),
    ("k=3 --hydra-help", "--multirun"),
    ("--version", "Hydra 1."),
    ("-sc install=bash", "complete -o"),
]

# A line up to the Tab, and what is offered.
COMPLETED = [
    ("icl k=4 mod", "model. model="),
    ("icl k=3 -m perturbation=gold,permute +experiment=demo lim", "limit="),
    ("python launch.py --config-dir mine prompt=qui", "prompt=quiz"),
    ("icl 'study=a b' model=hf model.dt", "model.dtype="),
    ("icl --cf", ""),
    ("icl k.x", ""),
]


@pytest.fixture
def type_in(tmp_path, monkeypatch):
    """The `icl` command, which returns its exit status."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "argv", ["icl"])
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.setenv("HYDRA_FULL_ERROR", "0")
    monkeypatch.setenv("LAB_KEY", "q7Zr41mXw09bLk3D")
    for name, content in OWN.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(content)

    def type_in(line):
        os.environ["HYDRA_FULL_ERROR"] = "0"  # the command sets it, and reads it the next time
        try:
            return app.run_hydra(shlex.split(line)) or 0
        except SystemExit as exit:
            return exit.code

    monkeypatch.setattr(logging.root, "handlers", list(logging.root.handlers))
    level = logging.root.level
    yield type_in
    logging.root.setLevel(level)


@pytest.fixture
def jobs(monkeypatch):
    """The configuration of each job, which is checked and not run."""
    found = []

    def check(sweep):
        for spec in sweep.grid.specs:
            strategy_for(settings_of(spec))
            found.append(spec.config)
        return Tally(), None

    monkeypatch.setattr(app, "run_sweep", check)
    return found


@pytest.mark.parametrize("rows", WORKS.values(), ids=WORKS)
def test_forms_that_work(type_in, jobs, rows):
    assert type_in(" ".join(line for line, _, _ in rows)) == 0
    for line, key, expected in rows:
        values = [reduce(dict.get, key.split("."), job) for job in jobs]
        distinct = [value for place, value in enumerate(values) if value not in values[:place]]
        assert type(expected)(distinct) == expected, line


@pytest.mark.parametrize(("line", "advice"), REFUSED)
def test_a_form_that_is_refused_in_one_line(type_in, jobs, capsys, line, advice):
    assert (type_in(line), jobs) == (2, [])
    (said,) = (each for each in capsys.readouterr().err.splitlines() if "Checking" not in each)
    assert advice in said


@pytest.mark.parametrize(("line", "shown"), SHOWN)
def test_a_flag_that_shows_something(type_in, jobs, capsys, line, shown):
    assert (type_in(line), jobs) == (0, [])
    assert shown in capsys.readouterr().out


@pytest.mark.parametrize(("line", "offered"), COMPLETED)
def test_the_shell_completes_a_line(type_in, monkeypatch, capsys, line, offered):
    monkeypatch.setenv("COMP_LINE", line)
    assert type_in("-sc query=bash") == 0
    assert tuple(map(str.strip, capsys.readouterr())) == (offered, "")


def test_a_grid_shows_its_first_job_and_a_glob_names_what_it_leaves_out(type_in, capsys, caplog):
    assert type_in("-m 'perturbation=glob(*)' 'dataset=glob([nq,file])' k=3,5 --cfg job") == 0
    shown = capsys.readouterr()
    assert yaml.safe_load(shown.out)["k"] == 3
    assert f"the first of {2 * len(options_of('perturbation'))} jobs" in shown.err
    assert "leaves out dataset=file, which needs dataset.eval" in caplog.text


def test_results_go_to_hydras_folder_and_a_callback_of_the_users_is_called(type_in):
    assert type_in(f"{SMALL} {HOOK} cache_dir=null hydra.run.dir=runs/a") == 0
    assert len(find_records(Path("runs/a"))) == 1 and not Path("outputs").exists()
    Path("runs").rename("moved")
    assert icl_study("resume", "moved/a", "seeds=1") == 0
    assert Path("ended").read_text() == ".." and not Path("runs").exists()


def test_a_worker_in_another_process_finds_the_callback(type_in, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(ROOT))
    assert type_in(f"-m {SMALL} {HOOK} +hydra/launcher=submitit_local hydra.sweep.dir=a") == 0
    assert (Path("ended").read_text(), len(find_records(Path("a")))) == (".", 1)


def test_hydras_disabled_logging_does_not_silence_a_warning(type_in, jobs, capsys):
    assert type_in("-m hydra/hydra_logging=disabled 'model=glob([hf,gpt2])'") == 0
    assert "leaves out model=hf" in capsys.readouterr().err


def test_python_and_icl_study_take_the_same_forms(tmp_path):
    run(tmp_path, "+perturbation=glob(gol*)", "limit=2", "seeds=0")
    assert icl_study("resume", tmp_path / "study", "~limit", "k=glob(2*)") == 0
    assert sorted(icl.load(tmp_path / "study").summary.k) == [2, 4]
