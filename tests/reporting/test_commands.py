import shlex
import subprocess

import pytest
from hydra.core.override_parser.overrides_parser import OverridesParser
from hypothesis import given, settings
from hypothesis import strategies as st
from omegaconf import OmegaConf

import icl
from icl.analysis.loading import load_study
from icl.analysis.options import ReportOptions
from icl.reporting.build import write_report
from icl.reporting.commands import Command, hydra_value, merged, shell_word, sweep_commands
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
    for model in ("a", "b"):
        for k in (1, 4):
            for name, score in {"gold": 50, "permute": 50, "insert": 50, "mine": 5}.items():
                write_cell(tmp_path, name, k, score, n=50, settings={"model": model})
    step = step_of(report(measure="em", margin=1.5))
    assert step.verdicts == 4
    grid = "model=a,b perturbation=permute,insert k=1,4"
    assert str(step) == f"icl -m {grid} output_dir={tmp_path} report.margin=1.5 settle=em"


@pytest.mark.parametrize(
    ("overrides", "config", "words"),
    [
        (["experiment=rationales"], {"limit": 200}, "limit=null seeds=null"),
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


def test_a_dataset_that_is_too_small_gets_plain_words_and_no_command(tmp_path, report):
    def half_gain_and_half_lose(index, row):
        row["em"] = row["f1"] = float(index // 5 % 2 == bool(row["changed"]))

    for name in ("gold", "permute"):
        cell = {"questions_available": 30}
        write_cell(tmp_path, name, n=30, cell=cell, edit=half_gain_and_half_lose)
    built = report()
    assert step_of(built) is None
    assert "There are too few questions to settle what is open." in built.findings
    assert "30 questions are too few to settle it: it lies between −" in built.page.read_text()


def test_the_command_for_two_models_settles_their_difference(quiz):
    planted.run("model=planted,touchy", "perturbation=gold,permute", "k=2", "limit=8", "seeds=0")
    options = ReportOptions(figures=False, margin=15)

    def line():
        built = write_report(load_study([quiz / "study"]), quiz / "study", options)
        return next(
            x for x in built.by_measure[0].between[0].lines if x.comparison.baseline == "gold"
        )

    assert line().verdict == "inconclusive"
    words = shlex.split(str(line().command))
    assert {"model=planted,touchy", "settle_also=[models]"} <= set(words)
    icl.run(*words[4:], config_dir=words[3])
    assert line().name == "permute hurts more with touchy than with planted"
