import pytest

from icl.backends.api import faults, session
from icl.backends.api.backend import OpenAIBackend
from tests.server import Server


@pytest.fixture
def server(monkeypatch):
    monkeypatch.setattr(faults, "FIRST_WAIT", 0.0001)
    session._rejected.clear()  # a later server may get the same port
    with Server(answer=lambda prompt: f" {prompt.upper()}") as running:
        yield running


@pytest.fixture
def backend(server):
    defaults = {"name": "toy", "api": "completions", "base_url": server.url}
    return lambda **settings: OpenAIBackend(**defaults | settings)
