import logging
import traceback

import pytest

from icl.backends.api.access import Access
from icl.backends.api.backend import OpenAIBackend
from icl.errors import ModelError, UserError
from tests.backends.api.asking import ask
from tests.server import Reply, error

KEY = "token-0123456789abcdef"


@pytest.fixture(autouse=True)
def exported_key(no_credentials, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)


def test_openais_credentials_do_not_go_to_another_server(server, backend, monkeypatch):
    for name in ("OPENAI_ADMIN_KEY", "OPENAI_ORG_ID", "OPENAI_PROJECT_ID"):
        monkeypatch.setenv(name, KEY)
    monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", f"Authorization: Bearer {KEY}")
    monkeypatch.setenv("OPENAI_BASE_URL", server.url)
    ask(backend(base_url=None))
    assert KEY not in str(server.calls[0])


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
