"""Records of earlier rules, marks with several causes, and a judge whose alias moves."""


import pytest

import icl
from icl.storage.holdings import find_records
from icl.storage.schema import RULES
from icl.tasks.reasoning import Reasoning
from tests.planted import run, write_doors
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
