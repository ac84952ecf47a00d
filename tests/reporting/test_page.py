"""The page, in a real browser."""

import contextlib
import json
import re
import shutil
import subprocess

import pytest

from icl.analysis.loading import load_study
from icl.analysis.options import ReportOptions
from icl.reporting.build import write_report
from tests.analysis.synthetic import write_cell
from tests.reporting import planted

pytestmark = pytest.mark.slow

SCRIPT = "</script><script>window.ran = true</script><img src=x onerror='window.ran = true'>"
PILOT = ["perturbation=gold,random_word,repeat", "k=0,2", "limit=20", "model.window=90"]


@pytest.fixture(scope="module")
def hostile(tmp_path_factory):
    """Two models and four measures, with markup wherever a user or a model can put it."""

    def predict(index, question):
        question["my_own_metric"] = question["f1"]
        if index == 3:
            question |= {"prediction": SCRIPT, "question": "Half a pair: \ud83d?"}
            question |= {"em": 0.0, "f1": 0.0}

    folder = tmp_path_factory.mktemp("study")
    example = {"id": "q0", "gold_prompt": "Answer: Ada", "prompt": f"Answer: {SCRIPT}"}
    for model in ("tiny", "a-model-with-a-long-name-135M-Instruct"):
        usual = {"settings": {"model": model}, "n": 100}
        write_cell(folder, k=0, score=10, **usual)
        write_cell(folder, score=60, **usual)
        usual |= {"cell": {"example": example, "overrides": [SCRIPT]}, "edit": predict}
        write_cell(folder, "<i>mine</i>", score=30, **usual)
    options = ReportOptions(figures=False)
    return write_report(load_study([folder]), folder, options, [f"insert k=4: {SCRIPT}"])


@pytest.fixture(scope="module")
def pilot(tmp_path_factory):
    """A real study that leaves a verdict open, in a folder whose name needs quoting."""
    folder = tmp_path_factory.mktemp("it's (a) pilot")
    planted.write_quiz(folder, 400)
    with contextlib.chdir(folder):
        planted.run(*PILOT, "report.margin=12", "report.figures=true")
        planted.run(*PILOT, "output_dir=dry", "dry_run=true")
    return folder


@pytest.fixture
def visit(browser):
    """Opens a report, which must log nothing and ask for nothing."""
    page, faults = browser.new_page(), []
    page.set_default_timeout(60_000)
    page.on("console", lambda message: faults.append(message.text))
    page.on("pageerror", lambda error: faults.append(str(error)))
    page.on("request", lambda r: re.match(r"data:|.*report\.html", r.url) or faults.append(r.url))

    def go(path):
        page.goto(path.as_uri())
        return page

    yield go
    page.close()
    assert faults == []


def copied(page, button):
    button.press("Enter")
    page.wait_for_function("() => document.getElementById('said').textContent")
    page.evaluate("document.getElementById('said').textContent = ''")
    return page.evaluate("navigator.clipboard.readText()")


def test_the_first_screen_of_a_phone_says_what_was_found(visit, pilot):
    page = visit(pilot / "study/report.html")
    page.set_viewport_size({"width": 390, "height": 844})
    summary = page.locator(".findings:visible .summary")
    assert summary.inner_text().startswith("Gold demonstrations help by ")
    assert "repeat" in summary.inner_text()
    first = page.locator(".line").first
    assert first.bounding_box()["y"] < 700
    assert "3 seeds, 20 questions" in first.inner_text()
    assert min(page.evaluate("[...document.images].map(image => image.naturalWidth)")) > 200


def test_every_verdict_is_in_sight_on_a_narrow_phone(visit, hostile):
    page = visit(hostile.page)
    page.set_viewport_size({"width": 320, "height": 844})
    page.evaluate("document.querySelectorAll('details').forEach(each => each.open = true)")
    page.wait_for_selector("#between + details .stacked")
    edges = page.locator("b:visible").evaluate_all(
        """all => all.map(b => {
            const box = b.getBoundingClientRect(), name = b.closest(".line")?.firstElementChild;
            return [box.left - (name?.getBoundingClientRect().right ?? 0), 320 - box.right];
        })"""
    )
    assert len(edges) > 50
    assert min(map(min, edges)) >= 0
    assert page.evaluate("document.documentElement.scrollWidth") <= 320


def printed_pages(page, folder):
    if not shutil.which("pdftotext"):
        pytest.skip("pdftotext (poppler) is not installed")
    page.pdf(path=folder / "page.pdf", format="A4")
    command = ["pdftotext", "-raw", folder / "page.pdf", "-"]
    text = subprocess.run(command, capture_output=True, text=True).stdout
    return ["".join(each.split()) for each in text.split("\f")[:-1]]


def test_a_small_study_prints_on_a_few_pages(visit, pilot, tmp_path):
    pages = printed_pages(visit(pilot / "study/report.html"), tmp_path)
    assert len(pages) <= 4
    for text in ("Golddemonstrationshelp", "MeanF1byperturbation", "icl-studyresume"):
        assert text in "".join(pages)


def test_unfolded_tables_are_printed_with_every_column(visit, hostile, tmp_path):
    page = visit(hostile.page)
    page.click("#unfold")
    shown = page.locator("table:visible").locator("td, thead th")
    entries = shown.evaluate_all("all => all.map(each => each.textContent)")
    printed = "".join(printed_pages(page, tmp_path))
    assert len(entries) > 300
    assert [text for text in entries if "".join(text.split()) not in printed] == []


def test_the_measure_switch_changes_the_flips_the_seeds_and_the_main_table(visit, tmp_path, report):
    def half_right(index, row):
        row |= {"em": 0.0, "f1": 0.25 if row["changed"] and index < 4 else 0.5}

    for name in ("gold", "permute", "insert"):
        write_cell(tmp_path, name, n=10, seeds=[0, 1], edit=half_right)
    page = visit(report().page)
    for label, lost, score, lowest in (("F1", 8, "40.0", "−10.0"), ("EM", 0, "0.0", "+0.0")):
        page.get_by_label(label, exact=True).check()
        option = page.locator("#cell option", has_text="permute").inner_text()
        assert option.endswith(f"({lost} answers lost {label}, 0 gained)")
        assert f"Questions whose {label} changed" in page.locator(".counted:visible").inner_text()
        assert page.locator("#flips > li").count() == lost
        assert f"Lowest: {lowest} at seed 0" in page.locator(".by-seed:visible").inner_text()
        assert f"permute\t{score}" in page.locator(".main:visible").inner_text()
        if lost:
            assert "8 of 8 entries: 4 questions" in page.locator("#count").inner_text()


def test_a_list_that_is_cut_short_says_how_many_losses_and_gains_it_holds(visit, tmp_path, report):
    def change(index, row):
        row["em"] = float((index < 20) == bool(row["changed"]))

    for name in ("gold", "permute"):
        write_cell(tmp_path, name, n=100, seeds=[0], edit=change, measures=["em"])
    assert "40 of 80 losses, 10 of 20 gains" in visit(report().page).locator("#count").inner_text()


def test_two_prompts_without_demonstrations_show_their_flips_side_by_side(visit, quiz):
    planted.run("prompt=default,instruction", "k=0", "limit=40", "model.noise=60")
    page = visit(quiz / "study/report.html")
    assert "gold" not in page.locator("#why").inner_text().lower()
    assert "instruction against default" in page.locator("#cell").text_content()
    for part in ("#flips summary", "#flips .prompts summary"):
        page.locator(part).first.click()
    assert page.locator("#flips ins").first.inner_text().strip()
    assert page.locator("#flips .side strong").all_inner_texts() == ["default", "instruction"]

    page.emulate_media(forced_colors="active")
    colours = "each => [each, each.parentNode].map(x => getComputedStyle(x).backgroundColor)"
    marked, plain = page.locator("#flips ins").first.evaluate(colours)
    assert marked != plain


@pytest.mark.parametrize("is_copied_the_old_way", [True, False])
def test_a_refused_clipboard_is_never_silent(visit, pilot, is_copied_the_old_way):
    page = visit(pilot / "study/report.html")
    page.evaluate("() => { navigator.clipboard.writeText = () => Promise.reject(new Error()) }")
    button, command = page.locator("#reproduce button"), page.inner_text("#reproduce code")
    if is_copied_the_old_way:
        assert copied(page, button) == command
        return
    page.evaluate("() => { document.execCommand = () => false }")
    button.click()
    area = page.locator("dialog[open] textarea")
    assert area.evaluate("x => x.value.slice(x.selectionStart, x.selectionEnd)") == command
    assert "Copied" not in button.inner_text()


def test_markup_from_a_model_or_a_user_stays_text(visit, hostile):
    page = visit(hostile.page)
    page.fill("#text", "window.ran")
    assert page.locator("#flips summary q").nth(1).text_content() == SCRIPT
    page.locator("#prompts ~ details", has_text="mine").first.locator("summary").click()
    assert page.locator("pre ins").text_content() == SCRIPT
    assert f"insert k=4: {SCRIPT}" in page.locator(".alert").inner_text()
    assert page.locator("i").count() == 0
    assert page.evaluate("window.ran") is None


def test_back_and_a_reload_restore_the_measure_and_the_filters(visit, hostile):
    def state():
        controls = [page.input_value(f"#{name}") for name in ("cell", "change", "text")]
        measure = page.locator("#measures :checked").input_value()
        assert page.locator(".findings:visible").get_attribute("data-measure") == measure
        return measure, controls, page.locator("#flips").text_content()

    page = visit(hostile.page)
    states = [state()]
    for step in (
        lambda: page.locator("#measures :checked").press("ArrowRight"),
        lambda: page.select_option("#cell", index=2),
        lambda: page.select_option("#change", "lost"),
        lambda: page.locator("#text").press_sequentially("number 1"),
    ):
        step()
        assert state() not in states
        states.append(state())
    assert set(page.locator("#flips b").evaluate_all("all => all.map(b => b.className)")) == {
        "hurts"
    }
    page.click("nav >> text=Method")
    page.reload()
    page.go_back()
    while states:
        assert state() == states.pop()
        if states:
            page.go_back()


def test_a_copied_prompt_is_the_dry_runs_byte_for_byte(visit, pilot):
    def dry(perturbation, seed, question):
        (path,) = (pilot / "dry").rglob(f"{perturbation}-k*/seed{seed}/prompts.jsonl")
        rows = map(json.loads, path.read_text().splitlines())
        return next(row for row in rows if row["prompt"].endswith(f"{question}\nAnswer:"))

    page = visit(pilot / "study/report.html")
    for name, baseline in {"gold": "no_demos", "random_word": "gold", "repeat": None}.items():
        option = page.locator("#cell option", has_text=f", {name} k=")
        page.select_option("#cell", option.get_attribute("value"))
        flip = page.locator("#flips > li").last
        flip.locator("summary").first.press("Enter")
        question = re.search(r"What comes after \d+\?", flip.inner_text())[0]
        outcome = flip.locator(".prompts").last
        outcome.locator("summary").press("Enter")
        seed = re.match(r"Seed (\d+)", outcome.inner_text())[1]
        own = dry(name, seed, question)
        before = dry(baseline, seed, question)["prompt"] if baseline else own["control_prompt"]
        sides = [copied(page, outcome.locator("button").nth(side)) for side in (0, 1)]
        assert sides == [before, own["prompt"]]


def test_tables_and_figures_can_be_taken_from_the_page(visit, pilot):
    page, study = visit(pilot / "study/report.html"), pilot / "study"
    main = page.locator("[data-name=main]")
    assert copied(page, main.get_by_text("Copy LaTeX")) == (study / "tables/main.tex").read_text()
    for link in page.locator(".picture:visible").first.locator("a").all():
        with page.expect_download() as started:
            link.press("Enter")
        file = started.value
        assert (
            file.path().read_bytes() == (study / "figures" / file.suggested_filename).read_bytes()
        )
    page.click("#unfold")
    for name in ("tables/main.csv", "summary.csv", "tables/headlines.csv"):
        with page.expect_download() as started:
            page.get_by_text(f"Download {(study / name).name}").first.click()
        assert started.value.suggested_filename == (study / name).name
        assert started.value.path().read_bytes() == (study / name).read_bytes()


def test_every_control_is_reached_by_the_tab_key(visit, pilot):
    page = visit(pilot / "study/report.html")
    controls = page.locator("a, button, summary, select, input:not([type=radio]:not(:checked))")
    page.evaluate("addEventListener('focusin', event => event.target.dataset.reached = '')")
    for _ in range(shown := controls.locator("visible=true").count()):
        page.keyboard.press("Tab")
    assert page.locator("[data-reached]").count() == shown > 30


def test_the_command_under_reproduce_runs_as_printed(visit, pilot):
    page = visit(pilot / "study/report.html")
    resume = copied(page, page.locator("#reproduce button"))
    assert " ".join(PILOT) in page.locator("#reproduce").text_content()
    before = (pilot / "study/summary.csv").read_text()
    said = planted.run_in_shell(f"{resume} report.figures=false", pilot)
    assert "4 finished, 0 to run" in said
    assert (pilot / "study/summary.csv").read_text() == before


def test_a_rationale_is_shown_under_its_prompt(visit, tmp_path, report):
    steps = "First a long way round,\nand then the long way back.\nSo"

    def reason(index, row):
        row |= dict.fromkeys(("em", "f1"), float(not row["changed"]))
        row["raw"] = f"{steps} {row['changed']}."

    for name in ("gold", "permute"):
        write_cell(tmp_path, name, n=10, edit=reason)
    page = visit(report().page)
    for part in ("#flips summary", "#flips .prompts summary"):
        page.locator(part).first.click()
    page.wait_for_selector(".reply")
    replies = page.locator(".reply").all_inner_texts()
    assert replies == [f"Reply: {steps} {changed}." for changed in (0, 4)]


def test_a_copied_command_runs_as_it_stands_and_settles_its_comparison(visit, pilot):
    """It comes last, as it changes the study."""
    page = visit(pilot / "study/report.html")
    line = page.locator(".findings:visible article > .lines > .line", has_text="repeat")
    assert line.locator(".verdict").inner_text() == "inconclusive"
    command = copied(page, page.locator(".next:visible button"))

    planted.run_in_shell(command, pilot)
    page.reload()
    assert line.locator(".verdict").all_inner_texts() == ["equivalent"]
    assert page.locator(".findings:visible article").count() == 1  # with what the pilot had shown
    assert "the intervals allow for that stopping" in page.locator("#findings").inner_text()
