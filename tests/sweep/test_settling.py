"""Blocks and settling, on a model with planted effects."""

from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st

import icl
from icl import Example, UserError
from icl.analysis.analysis import Analysis
from icl.analysis.loading import load_study
from icl.analysis.options import ReportOptions
from icl.cells.job import split_into_blocks
from tests.options import settings_of
from tests.planted import headline, icl_study, run, run_until_killed, tables, write_doors
from tests.scripted import ASKED, launch
from tests.tracking.offline import read_runs

pytestmark = pytest.mark.slow

# `insert` changes the prompts and nothing else, so it is the null effect.
GRID = ["perturbation=random_answer,insert", "k=2", "settle=em", "report.margin=4"]


def analysis_of(folder, **options):
    return Analysis(load_study([folder / "study"]), ReportOptions(**options))


def between(folder, **options):
    """The differences in score between the variants, in the settled measure."""
    found = analysis_of(folder, **options).between_variants
    return [each for each in found if each.baseline is None and each.measure.name == "em"]


@given(
    st.lists(st.integers(1, 14), min_size=1, max_size=30), st.integers(1, 12), st.integers(1, 99)
)
def test_blocks_are_whole_passages_in_order_whatever_the_limit(passages, size, limit):
    questions = [
        Example(f"{p}-{i}", "", (), f"p{p}") for p, n in enumerate(passages) for i in range(n)
    ]
    blocks, pilot = split_into_blocks(questions, size), split_into_blocks(questions[:limit], size)
    assert [question for block in blocks for question in block] == questions
    assert sum(len({question.context for question in block}) for block in blocks) == len(passages)
    assert pilot[:-1] == blocks[: len(pilot) - 1]
    assert len(blocks) <= -(-len(questions) // size)


def test_blocks_cover_the_questions_once_and_pair_every_cell(tmp_path):
    data = write_doors(tmp_path, 120, per_passage=4)
    run(tmp_path, *data, "perturbation=gold,permute", "k=0,2,3", "questions_per_seed=10")
    assert len(ASKED) == 5 * 120
    lines = icl.load(tmp_path / "study").predictions
    asked = lines.groupby(["perturbation", "k"]).apply(
        lambda own: tuple(zip(own.seed, own.id, strict=True))
    )
    assert (len(asked), asked.nunique(), lines.seed.nunique(), lines.id.nunique()) == (
        5,
        1,
        12,
        120,
    )


@pytest.mark.parametrize(
    ("overrides", "seeds"),
    [
        ("limit=10", (0, 1, 2, 3, 4)),
        ("settle=accuracy", None),
        ("questions_per_seed=10", None),
        ("questions_per_seed=null", (0, 1, 2, 3, 4)),
        ("questions_per_seed=10 seeds=7", (7,)),
    ],
)
def test_blocks_set_an_experiments_seeds_aside(overrides, seeds):
    assert settings_of("experiment=min2022", *overrides.split()).seeds == seeds


def test_blocks_start_over_and_no_demos_answers_each_question_once(tmp_path):
    seeds = f"seeds={list(range(9))}".replace(" ", "")
    found = run(
        tmp_path,
        *write_doors(tmp_path, 30),
        "k=0,2",
        "questions_per_seed=10",
        seeds,
        "cache_dir=null",
    )
    assert Counter(prompt.count("door") for prompt in ASKED) == {1: 30, 3: 90}
    assert (headline(found, "gold").seeds, headline(found, "gold").questions) == (9, 30)


@pytest.fixture(scope="module")
def settled(tmp_path_factory):
    folder = tmp_path_factory.mktemp("settled")
    data = write_doors(folder, 3000, per_passage=5)
    return folder, data, run(folder, *data, *GRID)


def test_each_comparison_stops_when_it_is_decided(settled):
    rows = [headline(settled[2], name) for name in ("gold", "random_answer", "insert")]
    assert [(row.verdict, row.stopped) for row in rows] == [
        ("helps", "settled"),
        ("hurts", "settled"),
        ("equivalent", "settled"),
    ]
    assert rows[0].seeds == rows[1].seeds == 20 < rows[2].seeds
    assert rows[1].low < -30 < rows[1].high
    assert icl_study("status", settled[0] / "study") == 0


def test_a_kill_and_a_resume_end_as_one_long_run(tmp_path, settled, capsys):
    folder, data, _ = settled
    run_until_killed(tmp_path, 900, *data, *GRID)
    assert "open      planted on eval.jsonl" in capsys.readouterr().err
    assert icl_study("status", tmp_path / "study") == 1
    assert icl_study("resume", tmp_path / "study") == 0
    assert tables(tmp_path / "study") == tables(folder / "study")


@pytest.mark.parametrize(
    ("cap", "stopped"), [("max_seeds=25", "max_seeds"), ("max_cost=50", "max_cost")]
)
def test_giving_up_is_a_result_and_a_raised_cap_goes_on_from_it(tmp_path, settled, cap, stopped):
    folder, data, _ = settled
    for _ in range(2):
        row = headline(run(tmp_path, *data, *GRID, cap, "model.price_in=0.001"), "insert")
        assert (row.verdict, row.stopped) == ("inconclusive", stopped)
        assert sum(len(prompt.split()) for prompt in ASKED) <= 50_000 or stopped == "max_seeds"
    assert ASKED == [] and "seeds" in row.note
    assert icl_study("resume", tmp_path / "study", "max_seeds=1000", "max_cost=null") == 0
    assert tables(tmp_path / "study") == tables(folder / "study")


@pytest.mark.parametrize("launcher", ["joblib", "submitit_local"])
def test_rounds_go_through_hydras_launchers(tmp_path, settled, launcher):
    _, data, _ = settled
    grid = [*data, "model=planted", "perturbation=insert", "k=2", "settle=em", "max_seeds=22"]
    done = launch(tmp_path, "-m", *grid, f"hydra/launcher={launcher}")
    assert done.returncode == 0, done.stderr
    run(tmp_path / "here", *grid)
    assert tables(tmp_path / "study") == tables(tmp_path / "here/study")
    assert icl.load(tmp_path / "study").summary.seeds.tolist() == [20, 22, 22]


def test_a_dataset_that_is_too_small_is_said_to_be(tmp_path):
    row = headline(run(tmp_path, *write_doors(tmp_path, 20, per_passage=2), *GRID[:3]), "insert")
    assert (row.verdict, row.stopped, row.questions) == ("inconclusive", "data", 20)
    assert row.seeds <= 40 and "20 questions" in row.note
    assert analysis_of(tmp_path).open_comparisons == []


def test_a_few_blocks_do_not_show_that_a_large_dataset_is_too_small(tmp_path):
    grid = [*write_doors(tmp_path, 1000, per_passage=5), *GRID[:3], "model.noise=0", "max_seeds=4"]
    row = headline(run(tmp_path, *grid), "insert")
    assert (row.verdict, row.stopped) == ("inconclusive", "max_seeds")
    assert "may need" in row.note and "too few" not in row.note
    assert "insert" in {each.perturbation for each in analysis_of(tmp_path).open_comparisons}


def test_fixed_demonstrations_pay_for_no_unseen_draws(tmp_path):
    grid = ["selection=fixed", "selection.ids=[q90000,q90001]", "k=2", "model.noise=0"]
    grid += ["model.loss=0.3,0.31", "perturbation=gold,random_answer", "settle_also=[models]"]
    run(tmp_path, *write_doors(tmp_path, 560), *grid, "settle=em", "max_seeds=40")
    (gold,) = (each.headline for each in between(tmp_path) if each.perturbation == "gold")
    assert (gold.verdict, gold.estimate.seeds, gold.estimate.questions) == ("equivalent", 1, 400)
    drawn = {cell.perturbation for cell in analysis_of(tmp_path).study.cells if cell.is_drawn}
    assert drawn == {"random_answer"}


@pytest.mark.parametrize(
    ("questions", "noise", "verdict", "asked"),
    [(1000, 0.0001, "equivalent", 280), (250, 0.1, "inconclusive", 250)],
)
def test_variants_without_demonstrations_settle_until_the_questions_run_out(
    tmp_path, questions, noise, verdict, asked
):
    grid = [*write_doors(tmp_path, questions), "k=0", f"model.noise=0,{noise}", "settle=em"]
    run(tmp_path, *grid)
    (found,) = between(tmp_path)
    assert (found.headline.verdict, found.headline.estimate.questions) == (verdict, asked)
    assert analysis_of(tmp_path).open_comparisons == []


def test_the_reference_is_the_variant_typed_first_also_after_settling(tmp_path):
    grid = [*write_doors(tmp_path, 20), "k=0"]
    run(tmp_path, *grid, "model.gain=0.3,0.5,0.1,0.2,0.4", "limit=10")
    assert [each.reference for each in between(tmp_path)] == ["planted gain=0.3"] * 4
    run(tmp_path, *grid, "model.gain=0.1,0.2,0.3,0.4,0.5", "settle=em")
    assert [each.reference for each in between(tmp_path)] == ["planted gain=0.3"] * 4
    named = between(tmp_path, reference="model.gain=0.5")
    assert [each.reference for each in named] == ["planted gain=0.5"] * 4


def test_the_effect_of_k_and_of_the_model_are_pursued_on_request(tmp_path, settled):
    grid = [*settled[1], "perturbation=random_answer", "settle=em", "max_seeds=28"]
    for also, axis in (("k", "k=2,3"), ("variants", "model.loss=0.3,0.31")):
        assert set(run(tmp_path / also, *grid, axis, table="summary").seeds) == {20}
        pursued = run(tmp_path / also, *grid, axis, f"settle_also=[{also}]", table="summary")
        assert set(pursued.query("k > 0").seeds) == {28}


def test_gold_stays_behind_a_perturbation_that_is_only_open_against_no_demos(tmp_path, settled):
    grid = [*settled[1], "perturbation=random_answer", "k=2,3", "settle=em", "max_seeds=28"]
    found = run(tmp_path, *grid, "model.loss=0.4", "settle_also=[no_demos]", table="summary")
    seeds = found.groupby("perturbation").seeds.agg(set).to_dict()
    assert seeds == {"no_demos": {28}, "gold": {20}, "random_answer": {28}}


def test_settling_supersedes_the_crossed_cells_that_left_it_open(tmp_path, settled):
    grid = [*settled[1], "perturbation=gold,random_answer", "k=0,2"]
    assert headline(run(tmp_path, *grid, "limit=6"), "random_answer").verdict == "inconclusive"
    assert headline(run(tmp_path, *grid, "settle=em"), "random_answer").verdict == "hurts"


def test_wandb_gets_one_run_for_a_cell_of_blocks(tmp_path):
    grid = [*write_doors(tmp_path, 45), "k=2", "questions_per_seed=10", "wandb.mode=offline"]
    grid.append("wandb.texts=true")
    run(tmp_path, *grid, "seeds=[0,1]")
    results = run(tmp_path, *grid, table="results")
    (logged,) = read_runs(tmp_path / "study", "cell")
    assert [(row["seed"], row["em"]) for row in logged.history] == list(
        zip(results.seed, results.em, strict=True)
    )
    assert (len(logged.table("by_seed")), len(logged.table("predictions"))) == (5, 45)
    assert logged.summary["em"] == pytest.approx((results.em * results.n).sum() / 45)
    assert logged.config["data_origin"].count(str(tmp_path)) == 2
    assert logged.config["example_prompt"].count("door") == 3


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ("settle=f2", "Available: agreement, em, f1"),
        ("settle=logprob", "add logprob=true"),
        ("settle=em seeds=[1,2]", "chooses the seeds"),
        ("settle=em k=0", "a k above 0, or two models"),
        ("settle=em,f1", "cannot be swept"),
        ("settle_also=[k]", "needs settle"),
        ("settle=em model.price_in=1 max_cost=1", "does not cover the first round"),
        ("questions_per_seed=0", "at least 1"),
        ("report.measure=rouge", "no measure of this grid"),
    ],
)
def test_a_mistake_is_refused_before_the_model_is_asked(tmp_path, overrides, message):
    with pytest.raises(UserError, match=message):
        run(tmp_path, *overrides.split())
    assert ASKED == []
