"""W&B shows what the study believes: sweeps with the real client, against the stand-in server."""

import json
import shutil

import pytest
import wandb

from icl.cli import study as icl_study
from icl.cli.wandb import main
from icl.storage.holdings import find_records
from icl.storage.records import set_aside
from tests.replying import replies
from tests.scripted import run
from tests.search.router import files, route
from tests.tracking.offline import read_runs

pytestmark = pytest.mark.slow

ONLINE, OFFLINE = "wandb.mode=auto", "wandb.mode=offline"
SMALL = ("seeds=0", "limit=4")
MINE = ("perturbation=random_answer", "perturbation._target_=edited.change")


def write_perturbation(folder, answer):
    (folder / "edited.py").write_text(
        "from dataclasses import replace\nfrom icl import perturbation\n\n"
        '@perturbation(changes=["answer"], breaks=[])\ndef change(demo, scene):\n'
        f"    return replace(demo, answer={answer!r})\n"
    )


def upload(folder):
    assert main(["upload", str(folder / "study")]) == 0


def marks(runs):
    return sorted((each.config["k"], each.config.get("superseded") or "") for each in runs)


def cell_runs(server):
    return [each for each in server.shown() if "k" in each.config]


@pytest.mark.parametrize("mode", [ONLINE, OFFLINE])
def test_the_runs_of_an_edited_perturbation_are_marked_and_none_is_deleted(server, tmp_path, mode):
    write_perturbation(tmp_path, "one")
    run(tmp_path, *MINE, *SMALL, "k=1,2", ONLINE)
    write_perturbation(tmp_path, "another")
    run(tmp_path, *MINE, *SMALL, "k=2", mode)
    if mode == OFFLINE:
        assert marks(cell_runs(server)) == [(1, ""), (2, "")]
        upload(tmp_path)
    (new,), (summary,) = server.shown("cell"), server.shown("summary")
    old = server.shown("superseded")
    assert sorted(each.config.get("k", 0) for each in old) == [0, 1, 2]  # 0 is the old summary
    assert [row["k"] for row in summary.table("summary")] == [new.config["k"]] == [2]
    for each in old:
        assert {each.config[key] for key in ("study", "view", "curve", "cell")} == {"superseded"}
        assert each.fields["displayName"].startswith("superseded: ") and each.config["superseded"]

    server.requests.clear()
    upload(tmp_path)
    assert server.requests == []


def test_a_run_is_marked_before_its_replacement_comes_and_counts_again_if_the_edit_is_undone(
    server, tmp_path
):
    grid = (*MINE, *SMALL, "k=1", ONLINE, "wandb.tags=[a]", "wandb.notes=why")
    write_perturbation(tmp_path, "one")
    run(tmp_path, *grid)
    (logged,) = server.shown("cell")
    before, config = dict(logged.fields), logged.config
    write_perturbation(tmp_path, "another")
    with pytest.raises(KeyboardInterrupt):
        run(tmp_path, *grid, "model.fault=interrupt")
    assert logged.config["superseded"] == "out of date"
    write_perturbation(tmp_path, "one")
    run(tmp_path, *grid)
    assert (logged.config | {"_wandb": 0}) == config | {"superseded": None, "_wandb": 0}
    for key in ("displayName", "groupName", "jobType", "tags", "notes"):
        assert logged.fields[key] == before[key]
    assert len(server.runs) == 2


def test_a_pilot_is_marked_offline_and_at_upload(server, tmp_path):
    run(tmp_path, "k=1", "seeds=0", "limit=2", OFFLINE)
    run(tmp_path, "k=1", "seeds=0", "limit=4", OFFLINE)
    offline = [each for each in read_runs(tmp_path / "study") if "k" in each.config]
    assert server.requests == []
    upload(tmp_path)
    for runs in (offline, cell_runs(server)):
        assert {r.config["limit"]: r.config.get("superseded") for r in runs} == {
            2: "pilot",
            4: None,
        }


def test_records_that_left_their_place_are_marked_and_a_deleted_run_is_let_go(
    server, tmp_path, caplog
):
    run(tmp_path, "k=1", "seeds=[0,1]", "limit=4", ONLINE)
    run(tmp_path, "k=2", "seeds=[0,1]", "limit=4", "questions_per_seed=2", ONLINE)
    del server.runs["icl", server.shown("cell")[0].id]
    for record in find_records(tmp_path / "study"):
        set_aside(record.folder)
    run(tmp_path, "k=0", *SMALL, ONLINE)
    assert marks(cell_runs(server)) == [(0, ""), (1, "replaced"), (2, "replaced")]
    assert "taken as deleted" in caplog.text and "Logging offline" not in caplog.text


def test_a_mark_that_the_server_refused_is_sent_by_the_next_upload(server, tmp_path, capsys):
    run(tmp_path, "k=1", "seeds=0", "limit=2", ONLINE)
    server.fault, server.fault_on = 403, b"superseded"
    run(tmp_path, "k=1", "seeds=0", "limit=4", ONLINE)
    assert "W&B still shows results that have changed" in capsys.readouterr().err
    server.fault = None
    wandb.teardown()  # as the end of the command does
    upload(tmp_path)
    assert marks(cell_runs(server)) == [(1, ""), (1, "pilot")]
    assert len(server.shown("summary")) == 1


def test_each_run_has_its_cells_verdicts_as_they_change_and_the_summary_has_the_variants(
    server, tmp_path
):
    def agrees_with(table):
        rows = {row["cell_id"]: row for row in json.loads(table.to_json(orient="records"))}
        names = [f"f1_vs_no_demos{part}" for part in ("", "_low", "_high", "_verdict")]
        for each in server.shown("cell"):
            row = rows[each.config["cell_id"]]
            assert [each.summary.get(name) for name in names] == [
                None if row[name] == "" else row[name] for name in names
            ]

    grid = ("limit=30", ONLINE)
    agrees_with(run(tmp_path, *grid, "k=0,1", "seeds=0", table="summary"))
    agrees_with(
        run(tmp_path, *grid, "k=1", "seeds=[0,1]", "selection=random,bm25", table="summary")
    )
    first = next(each for each in server.shown("cell") if each.config["k"])
    assert first.summary["f1_vs_no_demos_verdict"] and first.table("predictions")
    between = server.shown("summary")[0].table("between")
    assert ("bm25", "random") in {(row["variant"], row["reference"]) for row in between}

    shutil.rmtree(next(tmp_path.glob("study/cells/*/*/no_demos*")))
    upload(tmp_path)  # it finds the report behind the records
    assert first.summary.get("f1_vs_no_demos_verdict") is None
    assert len(server.shown("summary")[0].table("summary")) == 2


def test_rescoring_replaces_the_runs_that_it_outdates(server, tmp_path):
    (tmp_path / "own_metric.py").write_text("def half(prediction, example):\n    return 0.5\n")
    run(tmp_path, "k=1", *SMALL, ONLINE)
    assert icl_study.main(["rescore", "study", "+metrics.half=own_metric.half"]) == 0
    assert marks(cell_runs(server)) == [(1, ""), (1, "replaced")]
    assert server.shown("cell")[0].summary["half"] == 50


@pytest.mark.filterwarnings("ignore::DeprecationWarning:wandb_workspaces")
def test_the_saved_views_show_the_findings_and_no_marked_run(server, tmp_path):
    pytest.importorskip("wandb_workspaces")
    run(tmp_path, "k=0", "seeds=0", "limit=2", OFFLINE)
    run(tmp_path, "k=0,1", *SMALL, OFFLINE)
    assert main(["workspace", "study"]) == 0
    runs, shown = read_runs(tmp_path / "study"), []
    for view in server.views:
        (rule,) = json.loads(view["spec"])["section"]["runSets"][0]["filters"]["filters"]
        shown.append([each.job_type for each in runs if each.config["view"] == rule["value"]])
    assert (shown, len(runs)) == ([["summary"], ["cell", "cell"]], 4)
    assert '"headlines"' in server.views[0]["spec"] and "f1_vs_gold" in server.views[1]["spec"]


@pytest.mark.parametrize("texts", [False, True])
def test_a_search_is_one_run_with_its_result_and_the_prompt_only_if_asked(
    server, tmp_path, monkeypatch, texts
):
    replies(monkeypatch, route)
    run(tmp_path, *files(tmp_path, size=200), "trim=em", ONLINE, f"wandb.texts={texts}")
    (summary,) = server.shown()
    assert "confirmed" in summary.summary.values()
    assert [row["kept"] for row in summary.table("parts")].count(False) == 4
    sent = b"".join([*server.files.values(), *(body for _, body in server.requests)])
    assert (b"Refunds go to billing" in sent) == texts


def test_a_runs_name_shows_what_is_swept_and_no_own_text(server, tmp_path):
    run(tmp_path, *SMALL, "k=1", "prompt=default,short", "prompt.instruction=Hush,Shush", ONLINE)
    names = {each.fields["displayName"] for each in server.shown("cell")}
    assert len(names) == 4 and sum(" prompt=short " in name for name in names) == 2
    assert not any("ush" in name for name in names)


def test_agreement_is_a_finding_of_a_cells_one_run_whichever_command_logs(server, tmp_path):
    def logged():
        names = "agreement", "agreement_vs_no_demos"
        return {(each.config["k"], *map(each.summary.get, names)) for each in cell_runs(server)}

    believed = {(0, 0, None), (1, 100, 100), (1, 100, None)}  # the last is the second asking
    run(tmp_path, "k=0,1", *SMALL, "report.measure=agreement", ONLINE)
    assert (logged(), server.shown("superseded")) == (believed, [])
    assert icl_study.main(["rescore", "study"]) == 0
    assert (logged(), server.shown("superseded")) == (believed, [])
    (tmp_path / "study/results.csv").unlink()  # so the upload writes the report again
    upload(tmp_path)
    assert (logged(), server.shown("superseded")) == (believed, [])
    assert (tmp_path / "study/tables/main.md").read_text().startswith("Mean agreement by")
