"""Records of earlier rules, marks with several causes, and a judge whose alias moves."""

import json
import re

import pytest

import icl
from icl import Completion
from icl.errors import UserError
from icl.storage.holdings import find_records
from icl.storage.schema import RULES
from icl.tasks.reasoning import Reasoning
from icl.tasks.short_answer import ShortAnswer
from tests.planted import ASKED, icl_study, run, run_ruled, write_doors
from tests.server import Server

pytestmark = pytest.mark.slow


def never(prediction, example):
    return 0.0


def always(prediction, example):
    return 1.0


def weight(prediction, example):
    return example.fields.get("weight", 0.0)


def records(folder):
    return find_records(folder / "study")


def as_of_rules_1(folder):
    for record in records(folder):
        record.amend({"rules": 1})


def test_a_record_of_rules_1_that_stands_is_not_asked_again(tmp_path):
    """Its reply had more room, and stayed cut."""
    with Server(lambda prompt: " step" * 5000) as server:
        grid = [*write_doors(tmp_path, 1), *server.overrides("chat"), "task=reasoning", "k=0"]
        grid += ["seeds=0", "cache_dir=null"]
        run(tmp_path, *grid, f"+metrics.own={__name__}.never")
        as_of_rules_1(tmp_path)
        server.calls.clear()
        run(tmp_path, *grid)
        assert server.calls == []
    (record,) = records(tmp_path)
    assert (record.about.rules, list(record.about.metric_code)) == (RULES, ["own"])


def test_the_report_leaves_out_a_record_of_rules_1_whose_prompts_changed(tmp_path, monkeypatch):
    grid = [*write_doors(tmp_path, 2), "task=reasoning", "task.field=a", "k=0,1", "seeds=0"]
    with monkeypatch.context() as earlier:
        earlier.setattr(Reasoning, "shown_answer", lambda self, demo: f"It is {demo.answer}.")
        run(tmp_path, *grid)
    as_of_rules_1(tmp_path)
    assert list(icl.load(tmp_path / "study").summary.k) == [0]


@pytest.fixture
def sweep(tmp_path, monkeypatch):
    """Runs one seed without a report, and returns the marks by each record's perturbation."""
    monkeypatch.setattr("icl.sweep.run.finish", lambda *given: lambda name: None)
    data = write_doors(tmp_path, 1)

    def marks_after(*overrides, **metrics):
        own = (f"+metrics.{name}={__name__}.{each.__name__}" for name, each in metrics.items())
        run(tmp_path, *data, "seeds=0", "k=2", *overrides, *own)
        return {record.about.perturbation: record.change() for record in records(tmp_path)}

    return marks_after


def edit(path, **columns):
    path.write_text(json.dumps(json.loads(path.read_text()) | columns))


def test_undoing_a_second_change_leaves_the_first(sweep, monkeypatch):
    sweep("perturbation=gold,permute", own=never)
    assert sweep(own=always)["permute"] == "metric"
    with monkeypatch.context() as meanwhile:
        meanwhile.setenv("PLANTED_WEIGHTS", "other")
        assert sweep()["permute"] == "model"
    assert sweep()["permute"] == "metric"
    assert sweep(own=never)["permute"] is None


def test_an_edited_column_marks_cells_outside_the_grid_until_it_is_undone(sweep, tmp_path):
    edit(tmp_path / "eval.jsonl", weight=0.25)
    sweep("perturbation=gold,permute", own=weight)
    for value, mark in [(0.5, "metric"), (0.5, "metric"), (0.25, None)]:
        edit(tmp_path / "eval.jsonl", weight=value)
        assert sweep(own=weight) == {"gold": None, "permute": mark}


def test_a_metric_of_an_edited_column_goes_unless_it_is_worked_out_again(sweep, tmp_path, caplog):
    def scores():
        (record,) = records(tmp_path)
        assert set(record.predictions()[0].further) >= record.about.metrics
        return {k: v for k, v in record.totals.further.items() if k in ("one", "other")}

    edit(tmp_path / "eval.jsonl", weight=0.25)
    sweep(one=weight, other=weight)
    edit(tmp_path / "eval.jsonl", weight=0.5)
    assert (sweep(one=weight), scores(), ASKED) == ({"gold": None}, {"one": 50}, [])
    assert "The values of other are out of date" in caplog.text
    kept = (tmp_path / "study/superseded").rglob("metrics.json")
    assert 25 in [json.loads(path.read_text()).get("other") for path in kept]
    assert (sweep(other=weight), scores()) == ({"gold": None}, {"one": 50, "other": 50})


def test_a_cell_counts_again_once_its_stale_metric_is_given_up(tmp_path):
    grid = [*write_doors(tmp_path, 6), "seeds=0"]
    run(tmp_path, *grid, "k=0,2", f"+metrics.own={__name__}.never")
    run(tmp_path, *grid, "k=0", f"+metrics.own={__name__}.always")
    summary = run(tmp_path, *grid, "k=0,2", table="summary")
    assert (list(summary.k), list(summary.own.fillna(-1)), ASKED) == ([0, 2], [100, -1], [])


def test_an_older_record_learns_which_columns_its_metric_read(sweep, tmp_path):
    edit(tmp_path / "eval.jsonl", weight=0.25)
    sweep(own=weight)
    records(tmp_path)[0].amend({"columns_fingerprint": None})
    sweep(own=weight)
    edit(tmp_path / "eval.jsonl", weight=0.5)
    sweep(own=weight)
    assert records(tmp_path)[0].totals.further["own"] == 50


def test_rescore_keeps_the_mark_of_a_metric_that_it_cannot_import(sweep, tmp_path, monkeypatch):
    sweep("perturbation=gold,permute", own=never)
    sweep(own=always)
    with monkeypatch.context() as meanwhile:
        meanwhile.delitem(globals(), "always")
        icl_study("rescore", tmp_path / "study")
    assert [record.change() for record in records(tmp_path)] == [None, "metric"]


def test_rescoring_mends_is_cut_and_copied(tmp_path, monkeypatch):
    def rule(seen):
        shown = re.search(r"Answer: (.+)", seen.prompt)[1]
        return Completion(f" {shown}\n", "length")

    grid = [*write_doors(tmp_path, 1), "k=1", "seeds=0", "perturbation=random_string"]
    with monkeypatch.context() as earlier:
        earlier.setattr(ShortAnswer, "is_cut", lambda *given: True)
        earlier.setattr(ShortAnswer, "read", lambda *given: "misread")
        run_ruled(tmp_path, rule, *grid)
    assert (icl_study("rescore", tmp_path / "study"), ASKED) == (0, [])
    (record,) = records(tmp_path)
    (row,) = record.predictions()
    assert (row.is_cut, record.totals.cut, row.copied) == (False, 0, True)


@pytest.mark.parametrize("command", ["resume", "rescore"])
def test_verdicts_of_two_snapshots_are_never_compared(tmp_path, command):
    with Server(lambda prompt: "yes") as server:
        grid = [*write_doors(tmp_path, 1), "seeds=0", "judge=openai", "judge.name=kind"]
        grid.append(f"judge.base_url={server.url}")
        server.served_by = "kind-may"
        run_ruled(tmp_path, lambda seen: seen.reply(seen.k), *grid, "k=0")
        server.served_by, server.answer = "kind-june", lambda prompt: "no"
        with pytest.raises(UserError, match=r"snapshot.*icl-study resume"):
            run_ruled(tmp_path, lambda seen: seen.reply(seen.k), *grid, "k=0,1")
        assert list(icl.load(tmp_path / "study").summary.k) == [1]
        assert (icl_study(command, tmp_path / "study"), ASKED, len(server.calls)) == (0, [], 3)
    assert [record.totals.further["judged"] for record in records(tmp_path)] == [0, 0]
