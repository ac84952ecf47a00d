"""Studies and caches, when the server behind them changes."""

import pytest

import icl
from icl.backends.api import session
from icl.errors import UserError
from tests.planted import icl_study
from tests.scripted import run
from tests.server import Server, choice
from tests.standins import LlamaCpp, OpenRouter, Vllm

pytestmark = pytest.mark.slow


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


def test_thinking_that_a_template_opened_is_given_room_and_scored_by_its_answer(sweep):
    with Server(answer=lambda prompt: "Okay, so.\n" + "hm " * 100 + "</think>\nParis") as server:
        assert set(sweep(server, "model.api=chat").prediction) == {"Paris"}
        assert len(server.calls) == 2 * 4
        assert set(sweep(server, "model.api=chat", study="second").prediction) == {"Paris"}
        assert server.calls == []


def test_a_model_that_only_reasons_stops_all_its_cells_after_a_few_requests(sweep):
    thinking = choice("length", message={"content": None, "reasoning": "Hm"})
    with Server(fault=lambda call: thinking) as server:
        with pytest.raises(UserError, match=r"\+model\.extra\.reasoning_effort=none"):
            sweep(server, "model.api=chat", "limit=100", "k=1,2")
        assert len(server.calls) == 16


def test_reasoning_that_is_billed_beyond_the_limit_stops_at_the_cap(sweep):
    usage = {"completion_tokens": 1000, "completion_tokens_details": {"reasoning_tokens": 998}}
    prices = ("model.price_in=0", "model.price_out=10")  # so that a reply costs 0.01
    with Server(fault=lambda call: choice(usage=usage, text=" Paris")) as server:
        with pytest.raises(UserError, match=r"max_cost=0\.15 is used up"):
            sweep(server, *prices, "limit=100", "max_cost=0.15")
        assert len(server.calls) == 15


def test_a_study_on_openrouter_has_one_provider_in_all_its_commands(sweep, tmp_path):
    with OpenRouter() as server:
        sweep(server, "k=1")
        server.providers = dict(reversed(server.providers.items()))  # the other is now cheaper
        sweep(server, "k=2", "perturbation=gold,permute")
    results = icl.load(tmp_path / "first").results
    assert len(results) == 3 and set(results.served_by) == {"toy [Thrifty]"}
