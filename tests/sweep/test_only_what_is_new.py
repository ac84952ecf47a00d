"""A look, a resume and a report work only on what is new, and yet never go stale."""

import json
import os
import shutil
import subprocess
import sys
from collections import Counter
from contextlib import contextmanager
from dataclasses import replace

import pytest

from icl.storage import index
from tests import scripted
from tests.planted import icl_study, run, write_doors
from tests.scripted import ASKED, environment, launch
from tests.tracking.offline import read_runs

pytestmark = pytest.mark.slow

GRID = ["perturbation=gold,permute", "k=2", "seeds=[0,1]"]
SETTLING = ["perturbation=random_answer,insert", "k=2", "settle=em", "max_seeds=40"]
_WATCHERS = []


def _note_reading(event, arguments):
    if _WATCHERS and event == "open" and "r" in (arguments[1] or ""):
        _WATCHERS[0][str(arguments[0])] += 1


sys.addaudithook(_note_reading)


@contextmanager
def files_read():
    """How often this process opens each file to read it."""
    _WATCHERS.append(Counter())
    try:
        yield _WATCHERS[0]
    finally:
        _WATCHERS.clear()


def named(read, name):
    return {path: times for path, times in read.items() if path.endswith(name)}


def imported(errors):
    lines = (line for line in errors.splitlines() if line.startswith("import time:"))
    return {line.rpartition("|")[2].strip() for line in lines}


def rewrite(path, old, new):
    """In place, with the file's time put back."""
    before, text = path.stat(), path.read_text()
    assert old in text
    path.write_text(text.replace(old, new, 1))
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


def test_a_resume_reads_no_line_and_ends_with_the_same_screen(tmp_path, capsys):
    run(tmp_path, *write_doors(tmp_path), *GRID, "wandb.mode=offline", "report.details=true")
    first, page = capsys.readouterr().out, (tmp_path / "study/report.html").stat()
    with files_read() as read:
        assert icl_study("resume", tmp_path / "study") == 0
    assert not named(read, "predictions.jsonl")
    assert list(named(read, "cell.json").values()) == [1] * 4
    assert (tmp_path / "study/report.html").stat().st_mtime_ns == page.st_mtime_ns
    again = capsys.readouterr()
    assert "verdict" in first and "W&B runs are offline" in again.err
    assert again.out.partition("tokens computed")[2] == first.partition("tokens computed")[2]


def test_settling_reads_each_record_once_and_a_resume_replays_no_look(tmp_path):
    study = tmp_path / "study"
    with files_read() as read:
        run(tmp_path, *write_doors(tmp_path, 600, per_passage=2), *SETTLING, "model.noise=1")
    assert list(study.glob("cells/*/*/insert*/seed39")), "it took three looks"
    assert set(named(read, "cell.json").values()) == {1}
    # The page reads some lines a second time, for its examples.
    assert min(named(read, "seed7/predictions.jsonl").values()) <= 2
    (before,) = (json.loads(path.read_text())["cells"] for path in study.glob("manifest/*"))
    with files_read() as read:
        assert icl_study("resume", study) == 0
    assert not named(read, "predictions.jsonl")
    assert [json.loads(path.read_text())["cells"] for path in study.glob("manifest/*")] == [before]

    page = (study / "report.html").read_bytes()
    shutil.rmtree(study / index.INDEX)
    assert icl_study("resume", study) == 0
    assert (study / "report.html").read_bytes() == page
    shutil.rmtree(lost := next(study.glob("cells/*/*/insert*/seed30")))
    assert icl_study("resume", study) == 0
    assert (lost / "metrics.json").exists()


def _swap_seeds(study, record):
    shutil.copyfile(record.with_name("seed1") / "predictions.jsonl", record / "predictions.jsonl")


def _cut(path):
    path.write_bytes(path.read_bytes()[:200])


EDITS = {
    "score": lambda _, r: rewrite(r / "predictions.jsonl", '"em": 0.0', '"em": 1.0'),
    "mean": lambda _, r: rewrite(r / "metrics.json", '"unanswered": 0', '"unanswered": 1'),
    "prompts": lambda _, r: rewrite(
        r / "cell.json", '"prompts_fingerprint": "', '"prompts_fingerprint": "0'
    ),
    "cut lines": lambda _, r: _cut(r / "predictions.jsonl"),
    "cut cell": lambda _, r: _cut(r / "cell.json"),
    "other lines": _swap_seeds,
    "no record": lambda _, r: shutil.rmtree(r),
    "no parts": lambda _, r: (r / "prompt_parts.json.gz").unlink(),
    "copy": lambda s, r: shutil.copytree(r, s / "kept", dirs_exist_ok=True),
    "no table": lambda s, _: (s / "summary.csv").unlink(),
    "table": lambda s, _: rewrite(s / "results.csv", "permute", "PERMUTE"),
    "manifest": lambda s, _: (s / "manifest/other.json").write_text("{"),
    "torn index": lambda s, _: [_cut(p) for p in (s / index.INDEX).rglob("*") if p.is_file()],
}
OPTIONS = ["report.margin=9", "report.details=true", "seeds=[0,1,2]", "model.gain=0.1"]


def outcome(folder, capsys, keeps_index):
    """What each command says, and what the report holds after it."""
    shutil.rmtree(folder, ignore_errors=True)
    study, seen, trusting = folder / "study", [], ["--config-dir", scripted.CONF]
    run(folder, *write_doors(folder, 30), *GRID, "study=doors")
    record = next(study.glob("cells/*/*/permute*/seed0"))
    for step in (*EDITS, *OPTIONS):
        if step in EDITS:
            EDITS[step](study, record)
        for command in ("status", "resume"):
            if not keeps_index:
                shutil.rmtree(study / index.INDEX, ignore_errors=True)
            capsys.readouterr()
            typed = [step] if step in OPTIONS and command == "resume" else []
            status, said = icl_study(command, study, *typed, *trusting), capsys.readouterr()
            warnings = [line for line in said.err.splitlines() if line.startswith("Warning")]
            seen.append((status, said.out, warnings))
        seen.append(
            [(study / name).read_text() for name in ("tables/headlines.csv", "tables/flips.csv")]
        )
        seen.append("PERMUTE" in (study / "results.csv").read_text())
        seen.append((study / "summary.csv").exists())
    return seen


def test_with_or_without_the_index_every_change_has_the_same_outcome(tmp_path, capsys):
    both = [outcome(tmp_path / "here", capsys, keeps) for keeps in (True, False)]
    for ours, theirs in zip(*both, strict=True):
        assert ours == theirs


def test_other_code_or_a_copy_checks_all_again_and_then_no_more(tmp_path, monkeypatch):
    def lines_read(study):
        with files_read() as read:
            assert icl_study("resume", study) == 0
        assert ASKED == []
        return len(named(read, "predictions.jsonl"))

    run(tmp_path, *write_doors(tmp_path), *GRID)
    copy = shutil.copytree(tmp_path / "study", tmp_path / "copy")
    assert [lines_read(copy), lines_read(copy)] == [4, 0]
    monkeypatch.setattr(index, "CODE", "edited")
    assert [lines_read(copy), lines_read(copy)] == [4, 0]


def test_an_edit_of_any_file_of_icl_changes_the_code_that_the_index_is_tied_to(tmp_path):
    def code():
        command = [sys.executable, "-c", "from icl.storage import index; print(index.CODE)"]
        return subprocess.check_output(command, cwd=tmp_path, env=environment())

    compiled = shutil.ignore_patterns("__pycache__")
    shutil.copytree(scripted.ROOT / "icl", tmp_path / "icl", ignore=compiled)
    before = code()
    assert code() == before
    rewrite(tmp_path / "icl/reporting/page/style.css", "px", "pt")
    assert code() != before


def from_a_variable(demo, scene):
    return replace(demo, answer=os.environ["FALSE_ANSWER"])


def test_the_prompts_of_a_users_perturbation_are_always_built_again(tmp_path, monkeypatch):
    own = f"perturbation._target_={__name__}.from_a_variable"
    for answer, asked in (("one", 20), ("one", 0), ("two", 20)):
        monkeypatch.setenv("FALSE_ANSWER", answer)
        run(tmp_path, *write_doors(tmp_path, 20), "perturbation=random_answer", own, "seeds=0")
        assert len(ASKED) == asked


def test_a_study_whose_index_cannot_be_written_works_all_the_same(tmp_path):
    (tmp_path / "study").mkdir()
    (tmp_path / "study" / index.INDEX).write_text("in the way")
    assert len(run(tmp_path, *write_doors(tmp_path), *GRID, table="results")) == 4
    assert (icl_study("resume", tmp_path / "study"), ASKED) == (0, [])


def test_a_lost_receipt_is_logged_again_although_the_report_stands(tmp_path):
    study = tmp_path / "study"
    run(tmp_path, *write_doors(tmp_path), *GRID)
    assert icl_study("resume", study, "wandb.mode=offline") == 0
    assert len(read_runs(study, "cell")) == 4
    (receipt := next(study.glob("cells/*/*/*/seed0/wandb.json"))).unlink()
    assert icl_study("resume", study) == 0
    assert receipt.exists()


def test_only_what_is_needed_is_imported_and_only_changed_figures_are_drawn(tmp_path):
    grid = [*GRID, "limit=8", "report.figures=true"]

    def imports(*more, mode="auto"):
        typed = ["-m", *grid, f"wandb.mode={mode}", *more]
        done = launch(tmp_path, *typed, PYTHONPROFILEIMPORTTIME="1")
        assert done.returncode == (2 if "settle=f2" in more else 0), done.stderr[-2000:]
        return imported(done.stderr) & slow

    def figures():
        return {path.name: path.read_bytes() for path in study.glob("figures/*")}

    slow, study = (
        {"matplotlib", "pandas", "wandb", "scipy.special._basic", "bs4"},
        tmp_path / "study",
    )
    assert (
        imports("settle=f2", "seeds=null") == imports("dry_run=true", "perturbation=gold") == set()
    )
    assert imports() == slow - {"bs4"}
    assert imports() == set()
    status = [sys.executable, "-X", "importtime", "-m", "icl.study", "status", str(study)]
    status += ["--config-dir", str(scripted.CONF)]
    done = subprocess.run(status, env=environment(), capture_output=True, text=True, check=True)
    assert not imported(done.stderr) & slow

    drawn = figures()
    (study / "report.html").unlink()
    assert imports() == {"pandas", "scipy.special._basic"}
    # What is drawn needs neither W&B nor a new process, until matplotlib has to read its settings.
    next(study.glob("figures/*.svg")).write_text("<svg/>")
    scripted.run(tmp_path, *grid)
    assert figures() == drawn
    scripted.run(tmp_path, *grid, "report.margin=9")
    changed = {name.partition("-")[0] for name, data in figures().items() if data != drawn[name]}
    assert changed == {"differences"}
    drawn = figures()
    (tmp_path / "matplotlibrc").write_text("axes.facecolor: red\n")
    imports("report.margin=9", mode="disabled")
    assert all(data != drawn[name] for name, data in figures().items())


@pytest.mark.parametrize("place", ["nowhere", "WANDB_API_KEY", "NETRC", "WANDB_CONFIG_DIR"])
def test_wandb_is_left_unimported_only_where_it_would_find_no_key(tmp_path, place):
    key = "a" * 40
    (tmp_path / "netrc").write_text(f"machine api.wandb.ai login user password {key}\n")
    (tmp_path / "settings").write_text(f"[default]\napi_key = {key}\n")
    values = {"WANDB_API_KEY": key, "NETRC": tmp_path / "netrc", "WANDB_CONFIG_DIR": tmp_path}
    variables = environment() | {"WANDB_CONFIG_DIR": "none", place: str(values.get(place))}
    code = "from icl.tracking import client; print(client.may_have_key(), client.has_key())"
    said = subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path, env=variables)
    assert said.decode().split() == [str(place != "nowhere")] * 2


def test_a_word_list_that_is_edited_while_the_model_answers_is_noticed(tmp_path, monkeypatch):
    words, answer = tmp_path / "words.txt", scripted.Scripted.complete
    words.write_text("apple pear")

    def editing(self, requests):
        words.write_text("granite basalt")
        return answer(self, requests)

    monkeypatch.setattr(scripted.Scripted, "complete", editing)
    cell = ["perturbation=random_english", f"perturbation.words={words}", "limit=2", "seeds=0"]
    for fruit_is_shown in (True, False):
        scripted.run(tmp_path, *cell)
        assert ("apple" in ASKED[0] or "pear" in ASKED[0]) == fruit_is_shown


def test_a_repeat_from_python_returns_the_table_and_leaves_the_report(tmp_path):
    first = scripted.run(tmp_path, "study=s", "limit=4", *GRID)
    written = (tmp_path / "study/report.html").stat().st_mtime_ns
    assert scripted.run(tmp_path, "study=s", "limit=4", *GRID).equals(first)
    assert (tmp_path / "study/report.html").stat().st_mtime_ns == written
