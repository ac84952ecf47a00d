import re

import pytest

from icl.errors import UserError
from icl.sweep import progress, terminal
from tests.scripted import run


@pytest.mark.parametrize(("more", "whole"), [("limit=40", "sweep"), ("settle=f1", "round")])
def test_a_log_counts_the_answers_and_says_what_the_time_left_is_of(
    tmp_path, capsys, monkeypatch, more, whole
):
    monkeypatch.setattr(terminal, "LINE_SECONDS", -1)
    monkeypatch.setattr(progress, "_POLL_SECONDS", 0.02)
    run(tmp_path, "k=1,2", "model.delay=0.002", "max_seeds=4", more)
    said = capsys.readouterr().err
    assert re.search(r"\[\d/\d\] \d+ of \d+ answers", said)
    assert set(re.findall(r"\((\w+): about 0:00:\d\d left\)", said)) == {whole}


def test_progress_lines_and_failures_name_what_is_swept(tmp_path, capsys):
    with pytest.raises(UserError, match="gold k=1 prompt=short: "):
        grid = ["prompt=default,short", "k=1", "limit=2", "seeds=0"]
        run(tmp_path, *grid, "model.fault=failure", "model.trigger='Q:'")
    said = capsys.readouterr().err
    assert "scripted sample gold k=1 prompt=default: finished" in said
    assert "scripted sample gold k=1 prompt=short: failed" in said
