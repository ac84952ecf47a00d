"""The time left, in simulated rounds whose true length is known."""

import pytest

from icl.storage.speeds import note_speeds, read_speeds
from icl.sweep import forecast as forecasting
from icl.sweep.board import State, Status
from icl.sweep.forecast import Forecast
from tests.scripted import Scripted, run


@pytest.fixture(autouse=True)
def effort_in_tokens(monkeypatch):
    monkeypatch.setattr(Scripted, "effort", lambda self, requests, read, written: read + written)


def planned(folder, monkeypatch, *overrides):
    """The round's forecast as it began, and the lengths of its prompts by job."""
    found = []

    def stop(assignments):
        found.extend([Forecast.of(assignments), assignments])
        raise KeyboardInterrupt

    with monkeypatch.context() as patched, pytest.raises(KeyboardInterrupt):
        patched.setattr("icl.sweep.rounds.Forecast", type("Stopping", (), {"of": stop}))
        run(folder, "dataset=sample_large", "seeds=0", *overrides)
    forecast, assignments = found
    lengths = {
        number: [len(prompt.request.prompt.split()) for lot in job.prompts(0) for prompt in lot]
        for number, (job, _) in assignments.items()
    }
    return forecast, lengths


def ratios(forecast, lengths, written=2, cached=0, loading=0):
    """The forecast over the truth, from a fifth of the way on. A token takes 0.01 s."""
    left = total = (
        sum(length + written for own in lengths.values() for length in own[cached:]) / 100
    )
    forecast.update({0: Status(state=State.RUNNING, is_loading=True)}, loading)
    for number, own in lengths.items():
        for asked, length in enumerate(own[cached:], start=1):
            state = State.FINISHED if cached + asked == len(own) else State.RUNNING
            counts = {"done": cached + asked, "requests": asked, "written": asked * written}
            forecast.update({number: Status(state=state, **counts)}, (length + written) / 100)
            left -= (length + written) / 100
            if 0.02 < left / total < 0.8:
                yield forecast.progress()[1] / left


@pytest.mark.parametrize("world", [{}, {"written": 32}, {"loading": 3000}], ids=str)
def test_long_prompts_that_come_last_are_foreseen(tmp_path, monkeypatch, world):
    found = list(ratios(*planned(tmp_path, monkeypatch, "k=0,1,16"), **world))
    assert 0.8 < min(found) <= max(found) < 1.25


def test_cached_answers_are_not_taken_for_speed(tmp_path, monkeypatch):
    run(tmp_path, "dataset=sample_large", "seeds=0", "k=1,4", "limit=200")
    found = list(ratios(*planned(tmp_path, monkeypatch, "k=1,4"), cached=200))
    assert 0.7 < min(found) <= max(found) < 1.4


def test_a_dry_run_uses_the_pace_that_the_model_has_shown(tmp_path, monkeypatch, capsys):
    def rough_time():
        capsys.readouterr()
        run(tmp_path, "dataset=sample_large", "seeds=0", "k=4", "dry_run=cost")
        row = next(x for x in capsys.readouterr().out.splitlines() if x.startswith("scripted"))
        return row.split()[-1]

    assert ":" not in rough_time()
    forecast, lengths = planned(tmp_path, monkeypatch, "k=4")
    list(ratios(forecast, lengths))
    forecast.keep_speeds()
    _, minutes, seconds = map(int, rough_time().split(":"))
    truth = sum(length + 2 for length in lengths[0]) / 100
    assert 60 * minutes + seconds == pytest.approx(truth, rel=0.1)


def test_a_short_run_leaves_no_pace(tmp_path, monkeypatch):
    monkeypatch.setattr(forecasting, "_TELLING_SECONDS", 1e6)
    run(tmp_path, "limit=2")
    assert not read_speeds(tmp_path / "cache")


@pytest.mark.parametrize("text", ["", "[1]", '{"a": -1}', '{"a": NaN}', '{"a": "x"}'])
def test_damaged_speeds_are_replaced(tmp_path, text):
    (tmp_path / "speeds-v1.json").write_text(text)
    note_speeds(tmp_path, {"b": 2.0})
    assert read_speeds(tmp_path) == {"b": 2.0}


def test_work_on_answers_that_are_not_finished_counts(tmp_path, monkeypatch):
    """A local model reads thousands of tokens ahead of the first answer that it finishes."""
    forecast, lengths = planned(tmp_path, monkeypatch, "k=4")
    total = sum(length + 8 for length in lengths[0])
    counts = {"done": 1, "requests": 1, "written": 8, "under_way": total / 4}
    forecast.update({0: Status(state=State.RUNNING, **counts)}, 10)
    assert forecast.progress()[1] == pytest.approx(30, rel=0.1)
