"""The user's own text, looked for in every byte that W&B stores or is sent."""

import json
import re
import shutil
import subprocess

import pandas as pd
import pytest
from matplotlib.figure import Figure

from icl import report
from icl.cells.building import build
from icl.cli.configuring.composing import Composer, compose, hydra_session
from icl.cli.wandb import main
from icl.tracking.options import WandbOptions
from icl.tracking.privacy import Shown, has_own_text, how_much
from tests.scripted import launch, run
from tests.tracking.offline import read_runs
from tests.tracking.studies import SAMPLE, log_records, log_tables, make_record

pytestmark = pytest.mark.slow

OFFLINE = "wandb.mode=offline"
MIX = "icl.prompting.perturbations.composed.mix"
PRESET = {"_target_": "icl.data.hub.HubOrFolder", "name": "rajpurkar/squad", "data_dir": None}


def own_file(folder):
    rows = [
        {
            "id": f"zqxid{n}",
            "context": f"The zqxpassage{n} is long.",
            "question": f"Which zqxquestion{n}?",
            "answer": f"zqxanswer{n % 2}",
        }
        for n in range(40)
    ]
    (folder / "mine.jsonl").write_text("\n".join(map(json.dumps, rows)))
    return ["dataset=file", f"dataset.eval={folder}/mine.jsonl", "k=2", "seeds=0"]


def stored(folder):
    files = [path for path in folder.glob("wandb/**/*") if path.is_file()]
    assert files
    return b"".join(bytes(path.relative_to(folder)) + path.read_bytes() for path in files)


def sent(server):
    assert server.runs
    return b"".join(path.encode() + body for path, body in server.requests)


def leaks(data):
    """Each of the user's texts is "zqx" and one of these words."""
    kinds = rb"zqx(id|passage|question|answer|instruction|template|system|word|note)"
    return sorted({kind.decode() for kind in re.findall(kinds, data)})


def as_an_earlier_release_left_it(study):
    """It logged every text, and knew no `texts`."""
    for path in [*study.glob("cells/**/wandb.json"), study / "wandb/summary.json"]:
        path.write_text(
            json.dumps({k: v for k, v in json.loads(path.read_text()).items() if k != "texts"})
        )
    for path in study.glob("cells/**/cell.json"):
        about = json.loads(path.read_text())
        del about["config"]["wandb"]["texts"]
        path.write_text(json.dumps(about))


def test_the_command_sends_no_text_nor_its_command_line_console_or_git_diff(server, tmp_path):
    (tmp_path / "notes.txt").write_text("")
    git = "git init -q; git add notes.txt; git -c user.name=a -c user.email=a@b.c commit -qm one"
    subprocess.run(git, shell=True, check=True, cwd=tmp_path)
    (tmp_path / "notes.txt").write_text("zqxnote")
    (tmp_path / "config-defaults.yaml").write_text("mine:\n  value: zqxnote\n")  # wandb reads it
    grid = [*own_file(tmp_path), "prompt.instruction=zqxinstruction,null", "wandb.mode=online"]
    grid += ["prompt.template='zqxtemplate {context} {question} {answer}'"]
    done = launch(tmp_path, "-m", *grid, "prompt.system=zqxsystem", "model.trigger=sk-0123456789")
    assert done.returncode == 0, done.stderr
    assert "zqxinstruction" in done.stdout
    assert len(server.runs) == 3
    for data in (sent(server), stored(tmp_path / "study")):
        assert leaks(data) == [] and b"sk-0123456789" not in data


@pytest.mark.parametrize(
    "design",
    [
        [
            "task=choice",
            "dataset.labels=[zqxanswer0,zqxanswer1]",
            "task.method=generate",
            "seeds=0",
        ],
        ["questions_per_seed=8", "seeds=[0,1]"],
    ],
)
def test_own_data_gives_scores_alone_until_texts_are_asked_for(tmp_path, design):
    grid, study = [*own_file(tmp_path)[:-1], *design, OFFLINE], tmp_path / "study"
    results = run(tmp_path, *grid)
    assert leaks(stored(study)) == []
    (logged,) = read_runs(study, "cell")
    assert len(logged.table("predictions")) == results.n.sum()
    assert logged.config["prompt_template"].startswith("Context: {context}")

    run(tmp_path, *grid, "wandb.texts=true")
    assert {"id", "passage", "question", "answer"} <= set(leaks(stored(study)))
    assert len(read_runs(study)) == 2


def test_a_sample_keeps_its_questions_and_loses_only_what_may_repeat_own_wording(tmp_path):
    grid, study = ["k=1", "seeds=0", "limit=3", OFFLINE], tmp_path / "study"
    run(tmp_path, *grid, "report.figures=true")
    (cell,), (summary,) = read_runs(study, "cell"), read_runs(study, "summary")
    assert {"question", "answers", "prediction", "raw"} <= cell.table("predictions")[0].keys()
    assert cell.config["example_prompt"].startswith("Context:")
    assert any(key.startswith("figures/") for key in summary.summary)

    (tmp_path / "words.txt").write_text("zqxword\nzqxwords\n")
    words = ["perturbation=random_english", f"perturbation.words={tmp_path}/words.txt"]
    run(tmp_path, *grid, *words)
    run(tmp_path, *grid, "prompt.instruction=zqxinstruction", "report.figures=true")
    assert leaks(stored(study)) == []
    cells, (summary,) = read_runs(study, "cell"), read_runs(study, "summary")
    assert all(each.table("predictions")[0]["question"] for each in cells)
    assert not any(key.startswith("figures/") for key in summary.summary)  # they name the setting
    assert len({row["prompt.instruction"] for row in summary.table("summary")}) == 2


@pytest.mark.parametrize(
    ("source", "settings", "is_public"),
    [
        (SAMPLE, {}, True),
        (PRESET, {"dataset.labels": ["0=negative", "1=positive"]}, True),
        (PRESET, {"dataset.exclude": ["zqxid1"], "model.extra": {"effort": "low"}}, True),
        (PRESET | {"_target_": "icl.data.hub.Hub"}, {}, True),
        (PRESET | {"name": "my-lab/squad"}, {}, False),
        (PRESET | {"data_dir": "data"}, {}, False),
        (PRESET | {"_target_": "mine.Source"}, {}, False),
        (PRESET, {"dataset.labels": ["0=zqxanswer", "1=positive"]}, False),
        (PRESET, {"dataset.eval_answers": "mine.lst"}, False),
        (SAMPLE, {"dataset.no_answer": "zqxanswer"}, False),
        ({}, {}, False),
    ],
)
def test_data_is_public_only_as_it_is_shipped(tmp_path, source, settings, is_public):
    record = make_record(tmp_path, source=source, **settings)
    log_records(tmp_path, [record], WandbOptions(mode="offline"))
    assert (b"Which agent?" in stored(tmp_path), b"Bond" in stored(tmp_path)) == (is_public,) * 2
    assert leaks(stored(tmp_path)) == []


def test_a_preset_or_a_sample_is_public_as_its_option_sets_it_up(tmp_path):
    names = ["sst2", "xquad", "arc_easy", "sample_choice"]
    with hydra_session([]):
        specs = {name: Composer(compose).spec([f"dataset={name}"]) for name in names}
    for name, spec in specs.items():
        node = spec.config["dataset"]
        own = build("dataset", node).settings()
        settings = {f"dataset.{key}": value for key, value in own.items()}
        record = make_record(tmp_path, source=node, dataset=name, **settings)
        assert not has_own_text(record.about), name


def test_resuming_takes_the_text_out_of_an_earlier_releases_offline_runs(tmp_path):
    grid, study = [*own_file(tmp_path), OFFLINE], tmp_path / "study"
    run(tmp_path, *grid, "wandb.texts=true")
    as_an_earlier_release_left_it(study)
    ids = {each.id for each in read_runs(study)}
    run(tmp_path, *grid)
    assert leaks(stored(study)) == []
    runs = read_runs(study)
    assert sorted(each.id for each in runs) == sorted(ids)
    assert all(path.exists() for each in runs for path in each.staged)


def test_an_upload_of_an_earlier_release_sends_text_only_when_told(server, tmp_path, capsys):
    grid = [*own_file(tmp_path), "prompt.instruction=zqxinstruction,null", OFFLINE]
    run(tmp_path, *grid, "wandb.texts=true")
    as_an_earlier_release_left_it(study := tmp_path / "study")
    (study / "figures").mkdir(exist_ok=True)
    Figure(figsize=(1, 1)).savefig(study / "figures/scores-zqxnote.png")  # the user's own
    assert main(["upload", str(study)]) == 0
    assert leaks(sent(server)) == leaks(stored(study)) == []
    assert "add --texts" in capsys.readouterr().out

    server.requests.clear()
    assert main(["upload", str(study), "--texts"]) == 0
    assert {"question", "instruction"} <= set(leaks(sent(server)))
    assert len(server.runs) == 3
    assert "note" not in leaks(sent(server))
    server.requests.clear()
    assert main(["upload", str(study)]) == 0
    assert server.requests == []


def test_notes_that_may_name_a_label_stay_out_and_verdicts_go(tmp_path):
    make_record(tmp_path, source={})
    row = {"model": "org/gpt2", "difference": -3.0, "verdict": "hurts", "flags": ""}
    table = pd.DataFrame([row | {"note": "zqxanswer was not asked", "task.stop": ["zqxword"]}])
    log_tables(tmp_path, {"headlines": table}, WandbOptions(mode="offline"))
    assert leaks(stored(tmp_path)) == []
    (logged,) = read_runs(tmp_path)[0].table("headlines")
    assert logged["note"] == "see report.html" and logged["verdict"] == "hurts"
    assert row.items() <= logged.items()


@pytest.mark.parametrize(
    "config",
    [
        {"prompt": {"_target_": "mine.Format"}},
        {"perturbation": {"_target_": MIX, "parts": [{"name": "gold", "_target_": "mine.gold"}]}},
    ],
)
def test_own_code_that_words_a_prompt_keeps_prompts_out(tmp_path, config):
    about = make_record(tmp_path).about
    shipped = {"prompt": {"name": "default"}, "perturbation": {"_target_": MIX, "parts": []}}
    for own, shown in ((shipped, Shown.ALL), (config, Shown.QUESTIONS)):
        assert how_much(about.model_copy(update={"config": about.config | own}), False) is shown


def test_another_studys_rows_in_the_report_are_not_uploaded(server, tmp_path):
    study, other = tmp_path / "study", tmp_path / "other"
    run(tmp_path, "k=0", "seeds=0", "limit=2")
    shutil.rmtree(study / "manifest")  # the first release kept none
    run(other, "k=0", "seeds=0", "limit=2", "prompt.instruction=zqxinstruction")
    assert report.main([str(study), str(other / "study"), "--no-figures"]) == 0
    assert main(["upload", str(study)]) == 0
    assert leaks(sent(server)) == [] and len(server.runs) == 2


@pytest.mark.filterwarnings("ignore::DeprecationWarning:wandb_workspaces")
def test_a_view_names_only_the_figures_that_may_be_logged(server, tmp_path):
    pytest.importorskip("wandb_workspaces")
    grid = ["k=1", "seeds=0", "limit=2", "prompt.instruction=zqxinstruction,null"]
    run(tmp_path, *grid, "report.figures=true")
    assert main(["workspace", str(study := tmp_path / "study")]) == 0
    assert "zqx" not in json.dumps(server.views)
    assert main(["upload", str(study), "--texts"]) == main(["workspace", str(study)]) == 0
    assert "zqx" in json.dumps(server.views)
