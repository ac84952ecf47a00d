import pytest

from icl.errors import UserError
from icl.sweep import progress
from icl.sweep.board import Board, State, Status
from tests.scripted import run


@pytest.mark.parametrize(("second", "has_forecast"), [(1, False), (600, True)])
def test_a_log_counts_the_answers_of_all_running_cells(
    tmp_path, capsys, monkeypatch, second, has_forecast
):
    monkeypatch.setattr(progress, "_LINE_SECONDS", -1)
    board = Board(tmp_path)
    for job, done in enumerate([2, second]):
        board.post(job, Status(state=State.RUNNING, done=done))
    with progress.watching({0: ("gold", 1000), 1: ("permute", 1000)}, board):
        pass
    line = capsys.readouterr().err.splitlines()[-1]
    assert line.startswith(f"[0/2] {2 + second} of 2,000 answers")
    assert ("left" in line) == has_forecast


def test_progress_lines_and_failures_name_what_is_swept(tmp_path, capsys):
    with pytest.raises(UserError, match="gold k=1 prompt=short: "):
        grid = ["prompt=default,short", "k=1", "limit=2", "seeds=0"]
        run(tmp_path, *grid, "model.fault=failure", "model.trigger='Q:'")
    said = capsys.readouterr().err
    assert "scripted sample gold k=1 prompt=default: finished" in said
    assert "scripted sample gold k=1 prompt=short: failed" in said
