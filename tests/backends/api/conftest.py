from functools import partial

import pytest

from icl.backends.api import session
from tests.backends.api.asking import at
from tests.server import Server


@pytest.fixture(autouse=True)
def short_waits(monkeypatch):
    monkeypatch.setattr(session, "FIRST_WAIT", 0.0001)


@pytest.fixture
def server():
    with Server(answer=lambda prompt: f" {prompt.upper()}") as running:
        yield running


@pytest.fixture
def backend(server):
    return partial(at, server)
