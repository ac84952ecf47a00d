import shutil

import pytest

from tests.analysis.conftest import report  # noqa: F401
from tests.reporting.planted import write_quiz

QUIET = ["--disable-gpu", "--disable-quic", "--disable-background-networking"]
QUIET += ["--disable-component-update", "--disable-sync"]


@pytest.fixture(scope="module")
def browser():
    playwright = pytest.importorskip("playwright.sync_api", reason="playwright is not installed")
    if not (chromium := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("chromium is not on PATH")
    with playwright.sync_playwright() as driver:
        launched = driver.chromium.launch(executable_path=chromium, args=QUIET)
        yield launched.new_context(permissions=["clipboard-read", "clipboard-write"])


@pytest.fixture
def quiz(tmp_path, monkeypatch):
    """A working folder with the planted model's questions."""
    monkeypatch.chdir(tmp_path)
    write_quiz(tmp_path, 400)
    return tmp_path
