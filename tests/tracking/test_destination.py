"""A study keeps where it logs, and W&B's own variables are obeyed or named."""

import json
import subprocess
import sys

import pytest

from icl import UserError
from icl.cli import study as icl_study
from icl.cli.wandb import main
from icl.tracking import client, destination
from icl.tracking.options import WandbOptions
from icl.tracking.runs import where_it_logs
from tests.scripted import run
from tests.tracking.server import KEY
from tests.tracking.studies import log_records, make_record

SMALL = ("seeds=0", "limit=2")
GIVEN = ("wandb.project=paper", "wandb.entity=lab", "wandb.tags=[a,b]", "wandb.notes='first, try'")


def place(each):
    return each.project, *(each.fields.get(key) or None for key in ("entity", "tags", "notes"))


@pytest.mark.slow
def test_a_study_keeps_its_destination_until_it_is_given_anew(
    server, tmp_path, monkeypatch, capsys
):
    run(tmp_path, *SMALL, "k=1", *GIVEN)  # with W&B disabled
    monkeypatch.setenv("WANDB_PROJECT", "usual")
    run(tmp_path, *SMALL, "k=2", "wandb.mode=auto")
    assert "WANDB_PROJECT is overruled: the study's wandb.project" in capsys.readouterr().err
    assert main(["upload", "study"]) == 0
    assert list(map(place, server.shown())) == [("paper", "lab", ["a", "b"], "first, try")] * 3

    run(tmp_path, *SMALL, "k=3", "wandb.project=next", "wandb.tags=[]", "wandb.notes=null")
    assert destination.kept_by(tmp_path / "study") == {"project": "next", "entity": "lab"}
    assert main(["upload", "study", "--project", "last"]) == 0
    assert icl_study.main(["resume", "study"]) == 0  # its grids were given other projects
    assert destination.kept_by(tmp_path / "study") == {"project": "last", "entity": "lab"}


def test_an_earlier_releases_study_goes_where_it_was_last_told_to(server, tmp_path):
    make_record(tmp_path, wandb={"project": "paper", "entity": "lab", "tags": ["a"]})
    make_record(tmp_path, seed=1, wandb={"project": "icl", "entity": None, "tags": []})
    assert main(["upload", str(tmp_path)]) == 0
    assert list(map(place, server.shown())) == [("paper", "lab", ["a"], None)] * 2


def test_a_new_study_takes_its_destination_from_the_variables_and_names_those_it_overrules(
    server, tmp_path, monkeypatch, capsys
):
    obeyed = {"PROJECT": "p", "ENTITY": "e", "TAGS": "a, b", "NOTES": f"with {KEY}"}
    overruled = {"NAME": "theirs", "RUN_GROUP": "theirs", "JOB_TYPE": "theirs", "RUN_ID": "theirs"}
    overruled |= {"RESUME": "must", "SAVE_CODE": "true"}
    for name, value in (obeyed | overruled | {"CONSOLE": "off"}).items():
        monkeypatch.setenv(f"WANDB_{name}", value)
    run(tmp_path, *SMALL, "k=0,1", "wandb.mode=auto")
    said = capsys.readouterr().err
    assert {name for name in (*obeyed, *overruled, "CONSOLE") if f"WANDB_{name}" in said} == {
        *overruled
    }
    assert [place(each)[:3] for each in server.shown()] == [("p", "e", ["a", "b"])] * 3
    assert server.shown()[0].fields["notes"].startswith("with ")
    sent = json.dumps(list(server.runs.values()))
    kept = "".join(path.read_text() for path in tmp_path.glob("study/**/*.json"))
    assert "theirs" not in sent and KEY not in sent + kept


def test_a_variable_that_wandb_would_refuse_is_named(tmp_path, monkeypatch):
    monkeypatch.setenv("WANDB_PROJECT", "a/b")
    with pytest.raises(UserError, match="WANDB_PROJECT"):
        destination.completed({}, {})


def test_a_mode_that_cannot_be_obeyed_is_named(tmp_path, monkeypatch):
    monkeypatch.setenv("WANDB_MODE", "online")
    assert "WANDB_MODE is overruled" in where_it_logs(WandbOptions(), tmp_path)  # there is no key
    monkeypatch.setenv("WANDB_MODE", "dryrun")
    assert "overruled" not in where_it_logs(WandbOptions(), tmp_path)


def test_the_variable_for_a_time_out_is_obeyed(server, tmp_path, monkeypatch, caplog):
    monkeypatch.setattr(client, "START_SECONDS", 600.0)
    monkeypatch.setenv("WANDB_INIT_TIMEOUT", "0.2")
    server.fault, server.fault_on = "hang", b"UpsertBucket"
    log_records(tmp_path, [make_record(tmp_path)], WandbOptions())
    assert "Logging offline" in caplog.text and "Timed out" in caplog.text


@pytest.mark.slow
def test_after_the_command_wandb_offline_nothing_is_sent(server, tmp_path):
    subprocess.run([sys.executable, "-m", "wandb", "offline"], check=True, capture_output=True)
    log_records(tmp_path, [make_record(tmp_path)], WandbOptions())
    assert server.requests == [] and list(tmp_path.glob("wandb/offline-run-*"))
