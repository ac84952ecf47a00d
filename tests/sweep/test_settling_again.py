"""Settling in a study that an earlier sweep has settled in part."""

import shlex

import pytest

from icl.analysis.analysis import Analysis
from icl.analysis.loading import load_study
from icl.analysis.options import ReportOptions
from icl.reporting.text.findings import all_findings
from tests.planted import headline, icl_study, run, write_doors
from tests.scripted import ASKED

pytestmark = pytest.mark.slow


def test_a_k_that_only_a_pilot_has_is_settled_too(tmp_path):
    grid = [*write_doors(tmp_path, 200), "model.gain=0.01", "settle=em"]
    run(tmp_path, *grid, "k=1", "limit=20", "max_seeds=2")
    assert headline(run(tmp_path, *grid, "k=2", "max_seeds=4"), "gold").seeds == 4


def test_after_max_requests_the_offered_command_goes_on(tmp_path):
    grid = [*write_doors(tmp_path, 500), "k=1", "model.gain=0.01", "questions_per_seed=1"]
    found = run(tmp_path, *grid, "settle=em", "max_requests=40")
    assert headline(found, "gold").stopped == "max_requests"
    analysis = Analysis(load_study([tmp_path / "study"]), ReportOptions())
    command = all_findings(analysis, tmp_path)[0].next_step.command
    assert (icl_study(*shlex.split(command)[1:], "max_seeds=21"), len(ASKED)) == (0, 2)
