import os

import pytest
from hypothesis import given
from hypothesis import strategies as st

from icl import UserError
from icl.cli.configuring.overrides import without_keys
from icl.credentials import hidden, hidden_in, revealed

KEY = "q7Zr41mXw09bLk3D"


@pytest.mark.parametrize(
    "model",
    [
        {"api_key": KEY},
        {"auth": {"password": KEY}},
        {"token": KEY},
        {"extra": {"extra_headers": {"Authorization": f"Bearer {KEY}"}}},
        {"extra": {"extra_headers": {"Ocp-Apim-Subscription-Key": KEY}}},
        {"extra": {"extra_headers": {"X-Whatever": KEY}}},
        {"extra": {"extra_query": {"code": KEY}}},
        {"url": f"https://gate.example/v1?code={KEY}"},
        {"routes": [{"deep": [{"accessToken": KEY}]}]},
        {"base_url": f"https://gate.example/{KEY}/v1"},
        {"url": f"https://gate.example/v1?model=a&key={KEY}"},
        {"proxy": f"http://me:{KEY}@gate.example"},
        {"anything": f"sk-{KEY}"},
    ],
)
def test_a_key_is_hidden_at_any_depth_and_found_again(model):
    stored = hidden({"model": model})
    assert KEY not in repr(stored) and KEY not in hidden_in(f"refused: {model}")
    assert (hidden(stored), revealed(stored)) == (stored, {"model": model})


@pytest.mark.parametrize(
    "config",
    [
        {"model": {"api_key_env": "MY_PROVIDER_KEY_2", "api_key": "EMPTY"}},
        {"model": {"api_key": "${oc.env:MY_PROVIDER_KEY}"}},
        {"model": {"tokenizer": "HuggingFaceTB/SmolLM2-135M", "pad_token": "<|endoftext|>"}},
        {"model": {"base_url": "https://generativelanguage.googleapis.com/v1beta/openai"}},
        {"model": {"base_url": "https://x.example/openai/deployments/gpt-4o-mini-2024-07-18"}},
        {"model": {"extra": {"extra_query": {"api-version": "2024-08-01-preview"}}}},
        {"perturbation": {"token": "[MASKED]", "key": "passage_length"}},
        {"dataset": {"labels": {"password": "password reset"}}},
    ],
)
def test_what_only_sounds_like_a_key_stays(config):
    assert hidden(config) == config


def test_a_key_of_digits_is_hidden_though_it_was_read_as_a_number():
    headers = {"api-key": 123456789012, "X-Budget": 987654321098}
    stored = hidden(headers, "model.extra.extra_headers")
    assert "123456789012" not in repr(stored)
    assert revealed(stored) == {"api-key": "123456789012", "X-Budget": 987654321098}
    (typed,) = without_keys(["+model.extra.extra_headers.api-key=123456789012"])
    assert typed == f"+model.extra.extra_headers.api-key={stored['api-key']}"


@pytest.mark.parametrize("name", ["extra_query.key", "extra_headers.X-Token", "pin"])
def test_digits_that_a_key_variable_holds_are_hidden_under_any_name(monkeypatch, name):
    monkeypatch.setenv("MY_KEY", "839201748392017")
    assert revealed(stored := hidden(839201748392017, f"model.extra.{name}")) == "839201748392017"
    assert without_keys([f"+model.extra.{name}=839201748392017"]) == [
        f"+model.extra.{name}={stored}"
    ]
    assert stored.startswith("hidden-key-")


def test_a_key_from_the_environment_is_hidden_under_any_name(monkeypatch):
    monkeypatch.setenv("MY_KEY", "correct-horse")
    assert "horse" not in repr(hidden({"model": {"greeting": "hello correct-horse"}}))


def test_a_key_that_is_not_at_hand_is_asked_for(monkeypatch):
    stored = hidden({"model": {"api_key": "forgotten-1234"}})
    for name in [name for name, value in os.environ.items() if value == "forgotten-1234"]:
        monkeypatch.delenv(name)
    with pytest.raises(UserError, match=r"model\.api_key held a key"):
        revealed(stored)


@given(st.lists(st.from_regex(r"Q[a-z0-9]{9,20}", fullmatch=True), min_size=2, unique=True))
def test_settings_that_differ_in_a_key_still_differ(keys):
    assert len({hidden({"api_key": key})["api_key"] for key in keys}) == len(keys)


@pytest.mark.parametrize(
    ("name", "value", "is_key"),
    [
        ("SORT_KEY", "completions", False),
        ("BASIC_AUTH", "DISABLED", False),
        ("GROUP_KEY", "random_label", False),
        ("MY_KEY", "q7Zr41mXw09b", True),
        ("MY_TOKEN", "qZrmXwbLkDa", True),
        ("MY_API_KEY", "opensesame", True),
    ],
)
def test_a_plain_word_is_a_key_only_under_a_sure_name(monkeypatch, name, value, is_key):
    monkeypatch.setenv(name, value)
    assert (value not in hidden_in(f"model.api={value}")) == is_key
