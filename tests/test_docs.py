"""The manual's commands and links. A command runs if it needs only the bundled sample."""

import re
import shlex
import shutil
from dataclasses import fields

import pytest

import icl
from icl import report, study
from icl.cells.building import settings_of
from icl.cli import notebook
from icl.sweep.rounds import Tally
from tests.options import options_of
from tests.planted import headline
from tests.scripted import CONF, ROOT, run

pytestmark = pytest.mark.slow

PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted((ROOT / "docs").rglob("*.md"))]
NEEDS_MORE = re.compile(r"\b(model|dataset|data_dir|experiment|logprob)\b")


def commands(program, pages=PAGES):
    blocks = (re.findall(r"```sh\n(.*?)```", page.read_text(), re.S) for page in pages)
    text = "".join(block for found in blocks for block in found).replace("\\\n", "")
    lines = (shlex.split(line, comments=True) for line in text.splitlines())
    return list(dict.fromkeys(shlex.join(words[1:]) for words in lines if words[:1] == [program]))


@pytest.fixture
def own_folder(tmp_path, monkeypatch):
    """A user's folder, with the files that the manual tells them to write."""
    monkeypatch.chdir(tmp_path)
    manual = (ROOT / "docs/extending.md").read_text()
    for name, content in re.findall(r"`(mine/[\w/.]+)`:\n\n```\w+\n(.*?)```", manual, re.S):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(content)
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    for folder in ("mine", "examples", "plain"):
        shutil.copytree(CONF, tmp_path / folder, dirs_exist_ok=True)
    return tmp_path


@pytest.mark.parametrize("command", commands("icl"))
def test_a_sweep_of_the_manual_runs_or_composes(command, own_folder, monkeypatch):
    monkeypatch.setenv("MY_KEY", "q7Zr41mXw09bLk3D")
    config_dir = re.search(r"--config-dir (\S+)|$", command)[1] or "plain"
    overrides = [word for word in shlex.split(command) if "=" in word]
    if launcher := [word for word in overrides if word.startswith("hydra")]:
        monkeypatch.setattr(notebook, "require", lambda holds, message: None)
        overrides.append("_" + launcher[0].removeprefix("hydra/"))
    if launcher or NEEDS_MORE.search(command):
        composed = []
        monkeypatch.setattr(
            notebook,
            "run_sweep",
            lambda sweep: composed.extend(map(settings_of, sweep.grid.specs)) or (Tally(), None),
        )
        small = ["k=0,1", "perturbation=gold"] if "experiment=" in command else []
        icl.run(*overrides, *small, config_dir=config_dir)
        assert composed
    else:
        small = ["model=scripted", "limit=3", "wandb.mode=disabled", "report.figures=false"]
        summary = icl.run(*overrides, *small, config_dir=config_dir)
        assert any(own_folder.rglob("prompts.jsonl")) if "dry_run=true" in command else len(summary)


@pytest.mark.parametrize("command", commands("icl-report"))
def test_a_report_command_of_the_manual_runs(command, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, prompt in (("mine", "default"), ("other", "short")):
        grid = (f"prompt={prompt}", "model.name=gpt2,gpt2-large", "limit=6")
        run(tmp_path, *grid, f"output_dir=outputs/{name}")
    assert report.main([*shlex.split(command), "--no-figures"]) == 0


@pytest.mark.parametrize("command", [c for c in commands("icl-study") if "outputs/mine" in c])
def test_a_study_command_of_the_manual_runs(command, own_folder):
    run(own_folder, "perturbation=gold,permute", "limit=6", "output_dir=outputs/mine")
    assert study.main(shlex.split(command)) == 0


def test_the_tutorial_leads_from_a_file_to_settled_verdicts_and_a_table(own_folder):
    """A model with planted effects stands in for the real one."""
    rows = (f"What opens door {number}?,c{number}\n" for number in range(1000))
    (own_folder / "quiz.csv").write_text("question,answer\n" + "".join(rows))
    for command in commands("icl", [ROOT / "docs/tutorial.md"]):
        overrides = re.sub(r"\bmodel=\w+", "model=planted", command).removeprefix("-m ").split()
        icl.run(*overrides, "wandb.mode=disabled", "report.figures=false", config_dir="plain")
    headlines = icl.load("outputs/quiz").headlines
    verdicts = [headline(headlines, name, "f1").verdict for name in ("gold", "permute")]
    assert verdicts == ["helps", "hurts"]
    assert r"\toprule" in (own_folder / "outputs/quiz/tables/main.tex").read_text()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_link_leads_to_a_file_and_a_heading(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]


@pytest.mark.parametrize(
    ("group", "page"),
    [
        ("perturbation", "perturbations"),
        ("prompt", "prompts"),
        ("selection", "prompts"),
        ("dataset", "data"),
        ("experiment", "sweeps"),
    ],
)
def test_every_option_is_in_the_manual(group, page):
    text = (ROOT / f"docs/{page}.md").read_text()
    assert [name for name in options_of(group) if f"`{name}`" not in text] == []


@pytest.mark.parametrize("name", icl.__all__)
def test_every_public_name_is_in_the_manual_with_its_fields(name):
    table = (ROOT / "docs/extending.md").read_text().partition("## The public API")[2]
    (described,) = re.findall(rf"^\|[^|\n]*`{name}`[^|\n]*\|(.*)\|", table, re.M)
    if listed := re.findall(r"`(\w+)`", described):
        assert set(listed) == {each.name for each in fields(getattr(icl, name))}
