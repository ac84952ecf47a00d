"""Studies and caches, when the server behind them changes."""

import pytest

import icl
from icl.backends.api import session
from icl.errors import UserError
from tests.planted import icl_study
from tests.scripted import run
from tests.server import Server
from tests.standins import LlamaCpp, Vllm


@pytest.fixture
def sweep(tmp_path, monkeypatch):
    monkeypatch.setattr(session, "FIRST_WAIT", 0.0001)

    def predictions(server, *overrides, study="first"):
        server.calls.clear()
        own = ("limit=4", "seeds=0", f"output_dir={tmp_path / study}", *overrides)
        run(tmp_path, *server.overrides(), *own)
        return None if "dry_run=true" in own else icl.load(tmp_path / study).predictions

    return predictions


def test_a_swapped_model_joins_neither_the_study_nor_its_cache(sweep):
    with LlamaCpp() as server:
        assert set(sweep(server).prediction) == {"Paris"}
        server.size, server.answer = 2000, lambda prompt: " Rome"
        for grid in ((), ("perturbation=permute",)):
            with pytest.raises(UserError, match=r"came from toy \[250 .* serves toy \[500 "):
                sweep(server, *grid)
            assert server.calls == []
        assert set(sweep(server, study="second").prediction) == {"Rome"}


def test_a_finished_study_a_cache_and_a_dry_run_need_no_server(sweep):
    with LlamaCpp() as server:
        sweep(server, "dry_run=true")
        assert server.looks == server.calls == []
        sweep(server)
    for study in ("first", "second"):
        assert set(sweep(server, study=study).prediction) == {"Paris"}


def test_answers_that_know_only_the_models_name_are_not_asked_again(sweep):
    with LlamaCpp() as server:
        server.pages = dict  # so that `served_by` is the bare name, as in the first release
        sweep(server)
        del server.pages
        for study in ("first", "second"):
            assert len(sweep(server, study=study)) == 4 and server.calls == []


def test_log_probabilities_come_through_echo_or_are_refused_at_the_start(sweep):
    with Vllm() as server:
        server.logprob = lambda before, token: -1
        rows = sweep(server, "logprob=true")
        assert list(rows.logprob) == [-len(answers[0].split()) for answers in rows.answers]
    with Server() as server, pytest.raises(UserError, match="logprob=false"):
        sweep(server, "logprob=true", study="second")
    assert len(server.calls) == 1


def methods(study):
    return set(icl.load(study).results.method)


@pytest.mark.parametrize("kind", [LlamaCpp, Server])
def test_a_choice_is_written_where_the_server_has_no_echo(sweep, tmp_path, caplog, kind):
    grid = ("dataset=sample_choice", "k=0,2", "task.pattern='It is (.*)'")
    with kind(answer=lambda prompt: " It is Positive.") as server:
        assert set(sweep(server, *grid).prediction) == {"positive"}
        assert "gives no likelihoods" in caplog.text
        with pytest.raises(UserError, match=r"task\.method=generate"):
            sweep(server, *grid, "task.method=calibrated", study="second")
    assert len(sweep(server, *grid)) == 8  # the server has gone, and the cells are the same
    assert icl_study("status", tmp_path / "first") == 0
    assert methods(tmp_path / "first") == {"generate"}


def test_a_written_choice_does_not_keep_a_server_from_giving_likelihoods(sweep, tmp_path):
    with Vllm() as server:
        sweep(server, "dataset=sample_choice", "task.method=generate")
        sweep(server, "dataset=sample_choice")
    assert methods(tmp_path / "first") == {"generate", "direct"}
