import shlex

import pytest

from icl.analysis.analysis import Analysis
from icl.analysis.loading import load_study
from icl.analysis.options import ReportOptions
from icl.reporting.text.findings import all_findings
from tests.analysis.synthetic import write_cell
from tests.reporting import planted


def step_of(built):
    return built.by_measure[0].next_step


def findings_of(folder, margin=2):
    options = ReportOptions(figures=False, margin=margin)
    return all_findings(Analysis(load_study([folder / "study"]), options), folder)[0]


def write_open_study(folder):
    write_cell(folder, k=0, score=10, n=50)
    for name, score in {"gold": 50, "permute": 50, "insert": 50, "mine": 5}.items():
        write_cell(folder, name, score=score, n=50)


def test_one_command_settles_all_open_verdicts_and_names_the_studys_own_folder(tmp_path):
    home = tmp_path / "it's $HOME" / "study"
    write_open_study(home)
    step = findings_of(home.parent).next_step
    assert shlex.split(step.command) == ["icl-study", "settle", str(home)]
    assert step.purpose.startswith("To settle 2 open verdicts (roughly ")


def test_the_command_names_a_measure_and_a_margin_that_are_not_the_studys(tmp_path, report):
    write_open_study(tmp_path)
    commands = [each.next_step.command for each in report(margin=1.5).by_measure]
    assert commands == [
        f"icl-study settle {tmp_path} report.margin=1.5",
        f"icl-study settle {tmp_path} settle=em report.margin=1.5",
    ]


def half_gain_and_half_lose(index, row):
    row["em"] = row["f1"] = float(index // 5 % 2 == bool(row["changed"]))


def test_a_small_pilot_is_not_told_that_the_whole_dataset_is_too_small(tmp_path, report):
    write_cell(tmp_path, k=0, score=0, n=30)
    for name in ("gold", "permute"):
        cell = {"questions_available": 400}
        write_cell(tmp_path, name, n=30, cell=cell, edit=half_gain_and_half_lose)
    _, line = (built := report()).by_measure[0].lines
    assert line.comparison in step_of(built).pursued
    assert "1 of them may stay open" in built.page.read_text()
    assert line.need.seeds * line.need.questions_per_seed >= 400
    assert "may stay open even on the whole dataset" in line.remarks


def test_a_dataset_that_is_too_small_gets_plain_words_and_no_command(tmp_path, report):
    write_cell(tmp_path, k=0, score=0, n=30)
    for name in ("gold", "permute"):
        cell = {"questions_available": 30}
        write_cell(tmp_path, name, n=30, cell=cell, edit=half_gain_and_half_lose)
    built = report()
    assert step_of(built) is None
    assert "There are too few questions to settle what is open." in built.findings
    assert (
        "30 questions are too few to settle it; the effect lies between −" in built.page.read_text()
    )


@pytest.mark.parametrize(("given", "missing"), [("gold", "k=0"), ("random_word", "gold and k=0")])
def test_missing_baselines_are_named_and_the_command_adds_them(quiz, capsys, given, missing):
    planted.run(f"perturbation={given}", "k=2", "limit=6")
    purpose, command = capsys.readouterr().out.splitlines()[-2:]
    assert purpose == f"To add the missing {missing} cells:"
    planted.run_here(command)
    findings = findings_of(quiz)
    assert {line.name for line in findings.lines if line.verdict} == {"gold", given}
    assert findings.next_step is None


def test_a_lone_cell_without_demonstrations_gets_words_and_no_command(quiz, capsys):
    planted.run("k=0", "limit=6")
    said = capsys.readouterr().out
    assert "For a verdict, add cells to compare with" in said
    assert "icl-study" not in said


def test_after_max_seeds_the_command_lifts_it_and_settles(quiz):
    planted.run("perturbation=permute", "k=2", "settle=f1", "max_seeds=3", "report.margin=12")
    command = findings_of(quiz, margin=12).next_step.command
    assert command == f"icl-study settle {quiz / 'study'} max_seeds=1000"
    planted.run_here(command)
    assert findings_of(quiz, margin=12).next_step is None


def test_the_command_settles_the_difference_between_two_models(quiz):
    def effect_of_permute():
        return next(x for x in findings_of(quiz, 15).lines if x.name == "effect of permute")

    planted.run("model=planted,touchy", "perturbation=gold,permute", "k=0,2", "limit=8", "seeds=0")
    assert effect_of_permute().verdict == "inconclusive"
    planted.run_here(findings_of(quiz, 15).next_step.command)
    assert effect_of_permute().meaning == "permute hurts more with touchy than with planted"
