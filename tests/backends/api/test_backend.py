import json
import subprocess
import sys

import pytest

from icl.backends.api.backend import OpenAIBackend
from icl.backends.api.servers import identify
from icl.errors import UserError
from icl.types import Completion, Request
from tests.backends.api.asking import CHAT, NEUTRAL, ask, questions


def test_a_completion_is_greedy_and_keeps_the_usage_and_the_reported_name(server, backend):
    server.served_by = "toy-0613"
    assert ask(backend()) == Completion(" HELLO", "stop", None, 1, 1, 2, "toy-0613")
    assert server.calls[0].body == {
        "model": "toy",
        "prompt": "hello",
        "temperature": 0,
        **NEUTRAL,
        "max_tokens": 32,
        "stop": ["\n"],
    }


def test_chat_sends_the_messages_and_no_stop(server, backend):
    server.answer = lambda prompt: "\n\nParis"
    assert ask(backend(api="chat")).text == "\n\nParis"
    assert server.calls[0].body == {
        "model": "toy",
        "messages": [
            {"role": "system", "content": "Be brief."},
            {"role": "user", "content": "hello"},
        ],
        "temperature": 0,
        **NEUTRAL,
        "max_completion_tokens": 32,
    }


def test_extra_parameters_pass_through_and_null_leaves_one_out(server, backend):
    ask(backend(extra={"options": {"think": False}, "temperature": None}))
    assert server.calls[0].body["options"] == {"think": False}
    assert "temperature" not in server.calls[0].body


def test_openai_is_not_asked_what_it_is_and_gets_no_reasoning_and_no_penalties(
    server, backend, monkeypatch
):
    host = identify(OpenAIBackend(name="m").access, "m", get=pytest.fail)
    monkeypatch.setattr("icl.backends.api.backend.identify", lambda *_: host)
    ask(backend(api="chat"))
    body = server.calls[0].body
    assert body["reasoning_effort"] == "none" and not body.keys() & NEUTRAL


def test_at_most_four_stop_strings_are_sent(server, backend):
    ask(backend(), Request("hello", stop=tuple("abcde")))
    assert server.calls[0].body["stop"] == list("abcd")


def test_prompts_with_a_common_beginning_are_sent_together(server, backend):
    list(backend(concurrency=1).complete([Request(p) for p in ("b 1", "a 2", "b 2", "a 1")]))
    assert [call.prompt for call in server.calls] == ["a 1", "a 2", "b 1", "b 2"]


def test_the_server_from_the_environment_is_recorded_and_asked(server, backend, monkeypatch):
    monkeypatch.setenv("OPENAI_BASE_URL", server.url + "/")
    implicit = backend(base_url=None)
    assert implicit.settings() == backend().settings()
    assert json.loads(json.dumps(implicit.identity()))["base_url"] == server.url
    assert ask(implicit).text == " HELLO"


@pytest.mark.parametrize(
    ("change", "in_cell", "in_cache_key"),
    [
        ({"name": "other"}, True, True),
        ({"base_url": "http://127.0.0.1/v2"}, True, True),
        ({"revision": 2}, True, True),
        ({"api": "chat"}, True, True),
        ({"extra": {"seed": 1}}, True, True),
        ({"max_new_tokens": 8}, True, True),
        ({"window": 100, "tokenizer": "some/name"}, True, False),
        ({"concurrency": 1, "timeout": 1, "retries": 1, "api_key_env": "MY_KEY"}, False, False),
        ({"price_in": 1, "price_out": 1, "label": "Toy"}, False, False),
    ],
)
def test_only_what_can_change_an_answer_is_in_the_cache_key(backend, change, in_cell, in_cache_key):
    assert (backend(**change).settings() != backend().settings()) == in_cell
    assert (backend(**change).identity() != backend().identity()) == in_cache_key


@pytest.mark.parametrize(
    ("settings", "named"),
    [
        ({"concurrency": 0}, "model.concurrency"),
        ({"timeout": 0}, "model.timeout"),
        ({"retries": -1}, "model.retries"),
        ({"window": 32}, "model.window"),
        ({"price_in": 1}, "model.price_out"),
        ({"price_in": -1, "price_out": 1}, "model.price_in"),
        ({"extra": {"max_tokens": 999}}, "model.max_new_tokens"),
        ({"base_url": "127.0.0.1:8000"}, "model.base_url"),
    ],
)
def test_a_bad_setting_is_named(backend, settings, named):
    with pytest.raises(UserError, match=named):
        backend(**settings)


def test_prices_are_per_million_tokens(backend):
    assert backend(price_in=2, price_out=10).price(500_000, 100_000) == 2
    assert backend().price(1, 1) is None


def test_a_window_without_a_tokenizer_says_once_that_counts_are_estimates(backend, caplog):
    estimated = backend(name="estimated", window=100)
    assert [estimated.context_window() for _ in range(2)] == [100, 100]
    assert caplog.text.count("model.tokenizer") == 1


def test_planning_calls_no_server_and_does_not_import_the_client(server, backend):
    backend().check()
    assert backend().identity() and backend().gives_logprob()
    backend().window_needed(questions(3))
    assert list(backend().complete([])) == server.calls == server.looks == []
    code = "import sys, icl.backends.api.backend; sys.exit('openai' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_reading_a_study_needs_no_key_and_sends_nothing(server, backend):
    model = backend(api_key_env="UNSET_KEY", window=100, price_in=1, price_out=1)
    assert model.is_same_model(model.identity()) and not model.has_moved_from(model.identity())
    assert model.settings() and model.context_window() and model.describe_access()
    assert model.prompt_tokens([CHAT]) < model.window_needed([CHAT])
    assert server.calls == server.looks == []


def test_a_server_has_moved_if_only_its_address_differs(backend):
    stored = json.loads(json.dumps(backend(base_url="http://127.0.0.1/old").identity()))
    assert backend().has_moved_from(stored)
    assert not backend().has_moved_from(backend().identity())
    assert not backend(revision=2).has_moved_from(stored)
    assert not backend(name="other").has_moved_from(stored)


@pytest.mark.parametrize(
    ("cached", "holds"),
    [
        (Completion("Ansa\n"), True),
        (Completion("[THINK]North.\n", "reasoning"), True),
        (Completion("The answer is:\n", "length"), True),
        (Completion("[THINK]North.\nSo"), False),
        (Completion("The answer is:\n"), False),
    ],
)
def test_a_cached_reply_that_was_stopped_before_its_answer_is_not_reused(backend, cached, holds):
    assert backend().can_reuse(CHAT, cached, backend().identity()) == holds
