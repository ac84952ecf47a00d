"""What is out of date stays out of the tables, and what is current stays in them."""

import json

import pytest

import icl
from icl.cells.building import metrics_of
from icl.cells.job import metric_fingerprint
from icl.cells.judging import judge
from icl.cli.configuring.user_modules import importing_from
from icl.errors import UserError
from icl.storage.holdings import find_records
from icl.tasks.measure import Measure
from icl.tasks.short_answer import ShortAnswer
from tests.planted import ASKED, icl_study, planted_answer, run, write_doors
from tests.server import Server

pytestmark = pytest.mark.slow

PICK = ["pick=em", "k=1", "max_requests=30", "questions_per_seed=2"]


def judge_at(server, name):
    return ["judge=openai", f"judge.name={name}", f"judge.base_url={server.url}"]


def never(prediction, example):
    return 0.0


def always(prediction, example):
    return 1.0


def weight(prediction, example):
    return float(example.fields["weight"])


def test_a_later_round_leaves_alone_what_an_earlier_one_has_mended(tmp_path):
    grid = [*write_doors(tmp_path, 8), *PICK]
    run(tmp_path, *grid, f"+metrics.own={__name__}.never")
    run(tmp_path, *grid, f"+metrics.own={__name__}.always")
    found = {(r.change(), r.totals.further["own"]) for r in find_records(tmp_path / "study")}
    assert (found, ASKED) == ({(None, 100)}, [])


def test_another_judge_does_not_bring_back_what_is_out_of_date(tmp_path, monkeypatch):
    with Server(answer=lambda prompt: "yes") as server:
        grid = [*write_doors(tmp_path, 2), "k=1", *judge_at(server, "first")]
        run(tmp_path, *grid, "seeds=[0,1]")
        monkeypatch.setenv("PLANTED_WEIGHTS", "other")
        run(tmp_path, *grid, "seeds=0")
        assert icl_study("rescore", tmp_path / "study", *judge_at(server, "second")) == 0
    assert [record.change() for record in find_records(tmp_path / "study")] == [None, "model"]


def test_a_bug_in_a_judge_fails_its_cells_and_the_report_is_written(tmp_path, monkeypatch):
    monkeypatch.setattr(judge.Judge, "requests", lambda self, case: 1 / 0)
    with Server() as server, pytest.raises(UserError, match="judge stopped: ZeroDivisionError"):
        run(tmp_path, *write_doors(tmp_path, 2), "k=0", "seeds=0", *judge_at(server, "buggy"))
    assert (tmp_path / "study/report.html").exists()


def test_an_edit_of_a_column_that_only_a_metric_reads_is_noticed(tmp_path):
    for value in (0.25, 0.5):
        grid = [*write_doors(tmp_path, 1), "k=0", "seeds=0", f"+metrics.own={__name__}.weight"]
        row = json.loads((tmp_path / "eval.jsonl").read_text()) | {"weight": value}
        (tmp_path / "eval.jsonl").write_text(json.dumps(row))
        assert list(run(tmp_path, *grid, "cache_dir=null", table="results").own) == [100 * value]
    assert ASKED == []


HELPERS = """
def times(factor):
    return lambda prediction, example: factor
def wrapped(function):
    return lambda prediction, example: function(prediction, example)
LEVEL = {level}
"""
METRICS = {
    "lambda": "own = lambda prediction, example: {level}",
    "closure": "from helping import times\nown = times({level})",
    "decorated": "from helping import wrapped\n@wrapped\ndef own(p, e):\n    return {level}",
    "object": (
        "from dataclasses import dataclass\n@dataclass\nclass Own:\n    level: float\n"
        "    def __call__(self, p, e):\n        return self.level\nown = Own({level})"
    ),
    "late": "def own(prediction, example):\n    from kit import LEVEL\n    return LEVEL",
    "star": "from helping import *\ndef own(prediction, example):\n    return LEVEL",
    "fallback": (
        "try:\n    from .helping import LEVEL\nexcept ImportError:\n    from helping import LEVEL\n"
        "def own(prediction, example):\n    return LEVEL"
    ),
}


@pytest.mark.parametrize("source", METRICS.values(), ids=METRICS)
def test_an_edit_of_a_metric_is_noticed_however_it_is_defined(tmp_path, source):
    def fingerprint(level, more=""):
        for name in ("helping.py", "kit/inner.py"):
            (tmp_path / name).write_text(HELPERS.format(level=level))
        (tmp_path / "grading.py").write_text(source.format(level=level) + more)
        with importing_from([tmp_path]):
            return metric_fingerprint(metrics_of({"own": "grading.own"})["own"])

    (tmp_path / "kit").mkdir()
    (tmp_path / "kit/__init__.py").write_text("from .inner import LEVEL")
    assert fingerprint(0.25) == fingerprint(0.25, "\nUNUSED = 1") != fingerprint(0.5)


def test_a_new_measure_that_is_on_no_line_is_added_to_the_means(tmp_path, monkeypatch):
    grid = [*write_doors(tmp_path, 2), "k=0", "seeds=0"]
    run(tmp_path, *grid)
    usual, pooled = ShortAnswer.measures, Measure("half", "Half", pooled=lambda pairs: [0.5] * 2)
    monkeypatch.setattr(ShortAnswer, "measures", lambda *given: [*usual(*given), pooled])
    run(tmp_path, *grid)
    assert [r.totals.further.get("half") for r in find_records(tmp_path / "study")] == [50]


def test_a_model_whose_name_ends_as_a_replacements_does_keeps_its_records(tmp_path):
    run(tmp_path, *write_doors(tmp_path, 2), "k=0", "seeds=0", "model.name=tuned.new")
    assert list(icl.load(tmp_path / "study").summary.model) == ["tuned.new"]


def test_a_search_goes_on_where_its_server_has_moved(tmp_path):
    grid = [*write_doors(tmp_path, 8), *PICK]
    with Server(answer=planted_answer) as first, Server(answer=planted_answer) as second:
        for server in (first, second):
            run(tmp_path, *grid, *server.overrides())
    assert 0 < len(second.calls) <= 4


@pytest.mark.parametrize("is_namespace", [False, True])
def test_an_edited_helper_in_a_subpackage_reaches_its_importers(tmp_path, is_namespace):
    top = f"depot{is_namespace:d}"
    (tmp_path / top / "inner").mkdir(parents=True)
    for folder in () if is_namespace else (top, f"{top}/inner"):
        (tmp_path / folder / "__init__.py").touch()
    (tmp_path / top / "between.py").write_text("from .inner import helper\nLEVEL = helper.LEVEL")
    source = f"from {top} import between\ndef own(p, e):\n    return between.LEVEL"
    (tmp_path / f"{top}_user.py").write_text(source)
    for level in (0.25, 0.75):
        (tmp_path / top / "inner/helper.py").write_text(f"LEVEL = {level}")
        with importing_from([tmp_path]):
            assert metrics_of({"own": f"{top}_user.own"})["own"]("", None) == level
