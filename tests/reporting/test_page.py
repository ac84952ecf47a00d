"""The page, in a real browser."""

import shutil

import pytest

from icl.analysis.loading import load_study
from icl.analysis.options import ReportOptions
from icl.reporting.build import write_report
from tests.analysis.synthetic import write_cell

SCRIPT = "</script><script>window.ran = true</script><img src=x onerror='window.ran = true'>"
QUIET = ["--disable-gpu", "--disable-quic", "--disable-background-networking"]
QUIET += ["--disable-component-update", "--disable-sync"]


@pytest.fixture(scope="module")
def opened(tmp_path_factory):
    """The open page, with what it logged and what it requested."""
    playwright = pytest.importorskip("playwright.sync_api", reason="playwright is not installed")
    if not (chromium := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("chromium is not on PATH")

    def predict(index, question):
        if index == 3:
            question |= {"prediction": SCRIPT, "em": 0.0, "question": "Half a pair: \ud83d?"}

    folder = tmp_path_factory.mktemp("study")
    example = {"id": "q0", "gold_prompt": "Answer: Ada", "prompt": f"Answer: {SCRIPT}"}
    write_cell(folder, k=0, score=10)
    write_cell(folder, score=60)
    hostile = {"example": example, "overrides": [SCRIPT]}
    write_cell(folder, "<i>mine</i>", score=40, edit=predict, cell=hostile)
    report = write_report(
        load_study([folder]), folder, ReportOptions(), failures=[f"insert k=4: {SCRIPT}"]
    )
    with playwright.sync_playwright() as driver:
        page = driver.chromium.launch(executable_path=chromium, args=QUIET).new_page()
        logged, requested = [], []
        page.on("console", lambda message: logged.append(message.text))
        page.on("pageerror", lambda error: logged.append(str(error)))
        page.on("request", lambda request: requested.append(request.url))
        page.goto(report.page.as_uri())
        yield page, logged, requested


def test_the_page_loads_with_no_error_and_no_request(opened):
    page, logged, requested = opened
    assert logged == []
    assert [url for url in requested if not url.startswith("data:")] == [page.url]
    widths = page.evaluate("[...document.images].map(image => image.naturalWidth)")
    assert len(widths) == 2
    assert min(widths) > 500


def test_findings_come_first_and_fit_a_narrow_window(opened):
    page = opened[0]
    assert page.locator("h2").first.inner_text() == "Findings"
    assert "gold helps EM" in page.locator("#findings ~ ul").first.inner_text()
    for width in (400, 1280):
        page.set_viewport_size({"width": width, "height": 800})
        assert page.evaluate("document.documentElement.scrollWidth") <= width


def test_markup_from_a_model_or_a_user_stays_text(opened):
    page = opened[0]
    page.fill("#text", "window.ran")
    assert page.locator("#flips td").last.inner_text() == SCRIPT
    assert page.locator("pre ins").text_content().strip() == SCRIPT
    assert f"insert k=4: {SCRIPT}" in page.locator(".alert").inner_text()
    assert page.locator("i").count() == 0
    assert page.evaluate("window.ran") is None


def test_flips_can_be_filtered_by_cell_and_by_direction(opened):
    page = opened[0]
    page.fill("#text", "")
    page.select_option("#cell", index=2)
    page.select_option("#change", "lost")
    page.click("#more")
    lost = page.locator("#flips td:nth-child(2)").all_inner_texts()
    assert set(lost) == {"lost"}
    assert f"({len(lost)} lost," in page.locator("#cell option:checked").inner_text()
