import shlex
import subprocess
from itertools import product

import pytest
from hydra.core.override_parser.overrides_parser import OverridesParser
from hypothesis import given, settings
from hypothesis import strategies as st
from omegaconf import OmegaConf

from icl.analysis.analysis import Analysis
from icl.analysis.loading import load_study
from icl.analysis.options import ReportOptions
from icl.reporting.commands import Command, hydra_value, merged, shell_word, sweep_commands
from icl.reporting.text.findings import all_findings
from tests.analysis.synthetic import write_cell
from tests.reporting import planted

TEXT = st.lists(st.sampled_from([*"a1 '\"\\$`!{}(),=é/\n*", "${x}", "null", "true"])).map("".join)


def step_of(built):
    return built.by_measure[0].next_step


@settings(derandomize=True, max_examples=20, deadline=None)
@given(st.lists(TEXT, min_size=10, max_size=10))
def test_a_shell_reads_each_word_back_as_it_was(texts):
    script = f"printf '%s\\0' {' '.join(map(shell_word, texts))}"
    done = subprocess.run(["bash", "-c", script], capture_output=True, encoding="utf-8")
    assert done.stdout.split("\0")[:-1] == texts


@settings(derandomize=True, max_examples=100, deadline=None)
@given(TEXT)
def test_hydra_reads_each_value_back_as_it_was(text):
    value = OverridesParser.create().parse_override(f"key={hydra_value(text)}").value()
    assert OmegaConf.create({"key": value}).key == text


def test_jobs_join_into_grids_that_hold_no_other_job():
    jobs = [("a", "gold", 1), ("a", "gold", 2), ("a", "mix", 1), ("a", "mix", 2), ("b", "mix", 2)]
    commands = (Command({}).with_values(model=[m], perturbation=[p], k=[k]) for m, p, k in jobs)
    assert list(map(str, merged(commands))) == [
        "icl -m model=a perturbation=gold,mix k=1,2",
        "icl model=b perturbation=mix k=2",
    ]


def test_a_study_without_a_manifest_gets_the_grid_that_a_person_would_type(tmp_path):
    for k in (2, 4):
        own = ["++prompt.separator=' '", f"k='{k}'", "_launcher=joblib", "seeds=[1, 2]"]
        write_cell(tmp_path, k=k, n=5, cell={"overrides": own})
    (command,) = sweep_commands(load_study([tmp_path]))
    assert str(command) == "icl -m \"prompt.separator=' '\" k=2,4 'seeds=[0,1,2]'"


def test_a_sweep_is_repeated_with_its_config_dir(quiz):
    planted.run("k=0,2", "limit=3", "seeds=0")
    (command,) = sweep_commands(load_study([quiz / "study"]))
    assert shlex.split(str(command))[:4] == ["icl", "-m", "--config-dir", str(planted.CONF)]
    assert " k=0,2 limit=3 seeds=0" in str(command)
    assert command.working_dir == str(quiz)


def test_one_command_settles_all_open_verdicts_and_no_others(tmp_path, report):
    for dataset in ("a", "b"):
        for k in (1, 4):
            for name, score in {"gold": 50, "permute": 50, "insert": 50, "mine": 5}.items():
                write_cell(tmp_path, name, k, score, n=50, settings={"dataset": dataset})
    step = step_of(report(measure="em", margin=1.5))
    assert step.verdicts == 4
    grid = "dataset=a,b perturbation=permute,insert k=0,1,4"
    assert str(step) == f"icl -m {grid} output_dir={tmp_path} report.margin=1.5 settle=em"


@pytest.mark.parametrize(
    ("overrides", "config", "words"),
    [
        (["experiment=rationales"], {"limit": 200}, "limit=null perturbation=permute k=0,4"),
        (["experiment=demo"], {"limit": 30, "max_seeds": 40}, "limit=null max_seeds=1000"),
        (["limit=30", "max_seeds=20"], {"limit": 30}, "icl -m output_dir="),
        ([], {"metrics": {"f1": {"_target_": "a.b", "n": 2}}}, "++metrics.f1={_target_:a.b,n:2}"),
    ],
)
def test_a_settling_command_undoes_or_adds_what_the_job_did_not_say(
    tmp_path, report, overrides, config, words
):
    for name in ("gold", "permute"):
        write_cell(tmp_path, name, n=30, cell={"overrides": overrides, "config": config})
    assert words in str(step_of(report()))


def half_gain_and_half_lose(index, row):
    row["em"] = row["f1"] = float(index // 5 % 2 == bool(row["changed"]))


def test_a_small_pilot_is_not_told_that_the_whole_dataset_is_too_small(tmp_path, report):
    for name in ("gold", "permute"):
        cell = {"questions_available": 400}
        write_cell(tmp_path, name, n=30, cell=cell, edit=half_gain_and_half_lose)
    (line,) = (built := report()).by_measure[0].lines
    assert line.commands
    assert "1 of them may stay open" in built.page.read_text()
    assert line.need.seeds * line.need.questions_per_seed >= 400
    assert "the cost is a guess" in line.remarks


def test_a_dataset_that_is_too_small_gets_plain_words_and_no_command(tmp_path, report):
    for name in ("gold", "permute"):
        cell = {"questions_available": 30}
        write_cell(tmp_path, name, n=30, cell=cell, edit=half_gain_and_half_lose)
    built = report()
    assert step_of(built) is None
    assert "There are too few questions to settle what is open." in built.findings
    assert (
        "30 questions are too few to settle it; the effect lies between −" in built.page.read_text()
    )


def test_a_study_without_a_verdict_ends_with_the_grid_that_gives_one(quiz, capsys):
    planted.run("k=2", "limit=6")
    planted.run_here(capsys.readouterr().out.splitlines()[-1:])
    assert [line.name for line in findings_of(quiz).lines if line.verdict] == ["gold", "permute"]


def findings_of(folder, margin=15):
    options = ReportOptions(figures=False, margin=margin)
    return all_findings(Analysis(load_study([folder / "study"]), options))[0]


def effect_of_permute(folder):
    (line,) = (line for line in findings_of(folder).lines if line.name == "effect of permute")
    return line


@pytest.mark.parametrize(
    ("sweeps", "in_one_grid"),
    [
        ([["model=planted,touchy"]], True),
        ([["model=planted", "model.noise=5"], ["model=touchy"]], False),  # no one grid holds both
    ],
)
def test_the_command_for_two_models_settles_their_difference(quiz, sweeps, in_one_grid):
    for sweep in sweeps:
        planted.run(*sweep, "perturbation=gold,permute", "k=2", "limit=8", "seeds=0")
    line = effect_of_permute(quiz)
    assert line.verdict == "inconclusive"
    assert ("settle_also=[models]" in str(line.commands[0])) == in_one_grid
    planted.run_here(line.commands)
    assert effect_of_permute(quiz).meaning == "permute hurts more with touchy than with planted"


def test_every_open_verdict_has_a_command_or_says_why_not(tmp_path, report):
    for model, k in product(("a", "b"), (0, 1, 4)):
        for name, score in {"gold": 50, "permute": 45, "mine": 30}.items():
            settings = {"settings": {"model": model}, "cell": {"questions_available": 600}}
            write_cell(tmp_path, name, k, score if k else 30, n=40, **settings)
    sections = [s for each in report().by_measure for s in (*each.panels, *each.between)]
    lines = [line for s in sections for own in (s.lines, *s.more.values()) for line in own]
    still_open = [line for line in lines if line.verdict == "inconclusive"]
    assert {x.comparison.baseline for x in still_open} == {"gold", "no_demos", "smaller_k", None}
    for line in still_open:
        assert (line.commands and line.need) or "the effect lies between" in line.remarks


def test_a_perturbation_is_settled_against_no_demonstrations_too(quiz):
    def line():
        (lines,) = findings_of(quiz, margin=6).panels[0].more.values()
        return lines[0]

    planted.run("perturbation=gold,random_word", "k=0,2", "limit=30")
    assert (line().verdict, line().against) == ("inconclusive", "against no demonstrations")
    planted.run_here(line().commands)
    assert line().verdict == "helps"


def test_settling_one_model_takes_along_the_model_that_it_was_shown_to_differ_from(
    tmp_path, report
):
    for model, score in {"a": 50, "b": 5}.items():
        write_cell(tmp_path, score=50, n=100, settings={"model": model})
        write_cell(tmp_path, "permute", score=score, n=100, settings={"model": model})
    (command,) = step_of(report()).commands
    assert str(command).startswith("icl -m model=a,b perturbation=permute k=0,4 ")
