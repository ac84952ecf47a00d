import logging
import traceback

import pytest

from icl.backends.api.access import Access
from icl.backends.api.backend import OpenAIBackend
from icl.credentials import hidden
from icl.errors import ModelError, UserError
from tests.backends.api.asking import ask
from tests.server import Reply, Server, error

KEY = "token-0123456789abcdef"
OTHER = "Zq81xw7Lm20pVe5r"


@pytest.fixture(autouse=True)
def exported_key(no_credentials, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)


def test_openais_credentials_do_not_go_to_another_server(server, backend, monkeypatch):
    for name in ("OPENAI_ADMIN_KEY", "OPENAI_ORG_ID", "OPENAI_PROJECT_ID"):
        monkeypatch.setenv(name, KEY)
    monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", f"authorization: {KEY}\n X-Gate : {KEY}")
    monkeypatch.setenv("OPENAI_BASE_URL", server.url)
    monkeypatch.setenv("MY_KEY", "mine-0123456789")
    ask(backend(base_url=None))
    ask(backend(api_key_env="MY_KEY", extra={"extra_headers": {"x-gate": "open"}}))
    assert KEY not in str(server.calls)
    sent = server.calls[1].headers
    assert (sent["authorization"], sent["x-gate"]) == ("Bearer mine-0123456789", "open")


def test_openais_custom_headers_go_where_its_key_does(server, backend, monkeypatch):
    monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", f"X-Gate: {OTHER}")
    server.fault = lambda call: error(401, f"Bad {call.headers['x-gate']}")
    with pytest.raises(ModelError, match=r"Bad \[key\]"):
        ask(backend(api_key_env="OPENAI_API_KEY"))
    assert server.calls[0].headers["x-gate"] == OTHER


def test_a_redirect_is_followed_only_on_the_same_server(server, backend):
    model = backend(extra={"extra_headers": {"X-Api-Key": OTHER}})
    moved = Reply("", 307, {"Location": f"{server.url}/completions"})
    server.fault = lambda call: None if call.number else moved
    assert ask(model).text == " HELLO"
    with Server() as other:
        away = Reply("", 307, {"Location": f"{other.url}/completions"})
        server.fault, server.page = lambda call: away, lambda path: away
        with pytest.raises(ModelError, match=rf"redirects to .*:{other.server_port}.*base_url"):
            ask(model)
    assert other.calls == other.looks == []


def test_extra_headers_and_an_extra_query_are_sent_as_such(server, backend):
    headers = {"Authorization": f"Bearer {KEY}", "X-Tries": 3, "X-Not": None}
    ask(backend(extra={"extra_headers": headers, "extra_query": {"api-version": "2024-10-21"}}))
    [call] = server.calls
    assert (call.headers["authorization"], call.headers["x-tries"]) == (f"Bearer {KEY}", "3")
    assert call.path == "/v1/completions?api-version=2024-10-21"
    assert "extra_" not in str(call.body) and "x-not" not in call.headers


@pytest.mark.parametrize(
    ("extra", "advice"),
    [
        ({"extra_body": {"top_k": 1}}, r"Write \+model\.extra\.top_k "),
        ({"extra_body": {"api_key": OTHER}}, "model.api_key_env"),
        ({"headers": {"Authorization": f"Bearer {OTHER}"}}, "extra_headers.NAME"),
        ({"metadata": [{"password": OTHER}]}, "sent in the body"),
        ({"extra_headers": f"X-Api-Key: {OTHER}"}, "extra_headers.NAME=VALUE"),
        ({"extra_headers": {"X-Api-Key": f"{OTHER}\né"}}, "only ASCII"),
    ],
)
def test_what_cannot_be_sent_as_meant_is_refused_unsent(server, backend, extra, advice):
    model = backend(extra=extra)
    for attempt in (model.check, lambda: ask(model)):
        with pytest.raises(UserError, match=advice) as raised:
            attempt()
        assert OTHER not in str(raised.value)
    assert server.calls == server.looks == []


def test_parameters_that_only_look_odd_go_in_the_body(server, backend):
    extra = {"extra_body": {"google": {"thinking_config": {}}}, "prompt_cache_key": "study-2026-12"}
    ask(backend(extra=extra))
    assert server.calls[0].body.items() >= extra.items()


@pytest.mark.parametrize("status", [200, 401, 402, 404, 500])
@pytest.mark.parametrize("place", ["path", "extra_headers", "extra_query"])
def test_a_key_anywhere_in_the_settings_reaches_no_message(server, backend, place, status, caplog):
    def echo(call):
        said = f"{call.path} {call.headers.get('api-key')}"
        return Reply({"model": said, "choices": [{"text": "Paris"}]}, status)

    caplog.set_level(logging.DEBUG)
    server.fault = echo
    if place == "path":
        model = backend(base_url=server.url.replace("/v1", f"/{OTHER}/v1"), retries=5)
    else:
        model = backend(extra={place: {"api-key": f"{OTHER}+/="}}, retries=5)
    try:
        shown = str(ask(model))
    except UserError as raised:
        shown = "".join(traceback.format_exception(raised))
    assert "[key]" in shown and OTHER in str(server.calls[0])
    assert OTHER not in shown + caplog.text + model.describe_access()


def test_a_stored_address_with_a_placeholder_is_the_same_address(backend):
    model = backend(base_url=f"http://127.0.0.1/{OTHER}/v1")
    assert OTHER not in str(stored := hidden(model.identity()))
    assert not model.has_moved_from(stored)
    assert model.has_moved_from(hidden(backend().identity()))


def test_access_is_described_by_the_names_of_variables(server, backend, monkeypatch):
    monkeypatch.setenv("GATE_KEY", OTHER)
    assert backend().describe_access() == f"toy: {server.url} gets no key."
    gated = backend(api_key_env="UNSET_KEY", extra={"extra_headers": {"X-Gate": OTHER}})
    assert gated.describe_access().endswith(
        "gets the key in UNSET_KEY, the key in GATE_KEY through model.extra.extra_headers."
    )
    monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", "X-Gate: open")
    assert OpenAIBackend(name="m").describe_access() == (
        "m: https://api.openai.com/v1 gets the key in OPENAI_API_KEY, "
        "the headers in OPENAI_CUSTOM_HEADERS."
    )


def test_a_named_key_is_sent(server, backend):
    ask(backend(api_key_env="OPENAI_API_KEY"))
    assert server.calls[0].headers["authorization"] == f"Bearer {KEY}"


@pytest.mark.parametrize(
    ("url", "key"),
    [
        ("https://api.openai.com/v1", KEY),
        ("https://eu.api.openai.com/v1", KEY),
        ("http://api.openai.com/v1", None),
        ("https://api.openai.com.example/v1", None),
        ("https://127.0.0.1/api.openai.com", None),
    ],
)
def test_the_default_key_belongs_to_openais_own_addresses(url, key):
    assert Access(url, None).key() == key


@pytest.mark.parametrize("value", ["", "two words", "clé-0123456789"])
def test_a_missing_or_mangled_key_is_found_by_check(monkeypatch, value):
    monkeypatch.setenv("OPENAI_API_KEY", value)
    backend = OpenAIBackend(name="m")
    with pytest.raises(ModelError, match="OPENAI_API_KEY"):
        backend.check()


@pytest.mark.parametrize(
    "settings",
    [
        {"base_url": "http://me:hunter2@127.0.0.1/v1"},
        {"base_url": "me:hunter2@127.0.0.1"},
        {"base_url": "http://127.0.0.1/v1?key=hunter2"},
        {"base_url": f"http://127.0.0.1/{KEY}/v1"},
        {"api_key_env": "gsk_hunter2"},
        {"api_key_env": KEY},
        {"label": KEY},
        {"extra": {"nested": [KEY]}},
        {"extra": {"api_key": "hunter2"}},
    ],
)
def test_a_secret_in_a_setting_is_refused_and_not_repeated(backend, settings):
    with pytest.raises(UserError, match="environment variable") as raised:
        backend(**settings)
    assert "hunter2" not in str(raised.value) and KEY not in str(raised.value)


@pytest.mark.parametrize("status", [200, 400, 401, 402, 404, 413, 500])
def test_a_key_that_the_server_echoes_reaches_no_error_or_log(server, backend, status, caplog):
    caplog.set_level(logging.DEBUG)
    server.fault = lambda call: Reply(f"Got {call.headers['authorization']}", status)
    try:
        shown = ask(backend(api_key_env="OPENAI_API_KEY", retries=0)).reason
    except UserError as raised:
        shown = "".join(traceback.format_exception(raised))
    assert "Got Bearer [key]" in shown
    assert KEY not in shown + caplog.text


def test_a_partly_masked_key_is_hidden_too(server, backend):
    server.fault = lambda call: error(401, "Incorrect API key provided: sk-proj-ab******wxyz.")
    with pytest.raises(ModelError, match=r"model.api_key_env.*provided: \[key\]\."):
        ask(backend())
