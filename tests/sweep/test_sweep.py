"""Whole sweeps in this process, on a scripted backend."""

import errno
import json
import sys

import pytest

from icl import UserError, report
from icl.storage import records
from icl.storage.holdings import find_records
from tests.scripted import ASKED, predictions, read_lines, run
from tests.tracking.offline import read_runs

pytestmark = pytest.mark.slow


def write_data(folder, answer="Rome"):
    for name, count in (("train", 6), ("eval", 4)):
        rows = [
            {
                "id": f"{name}{i}",
                "question": f"Where is {name} {i}?",
                "answer": f"{answer}{i}",
                "context": f"It is in {answer}{i}. "
                + "So long. " * (40 if (name, i) == ("eval", 2) else 1),
            }
            for i in range(count)
        ]
        (folder / f"{name}.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    return [
        "dataset=file",
        f"dataset.train={folder}/train.jsonl",
        f"dataset.eval={folder}/eval.jsonl",
    ]


def test_a_sweep_writes_the_record_of_each_cell_and_seed(tmp_path):
    results = run(tmp_path, "perturbation=gold,permute", "k=0,1,3", "seeds=[4,5]", "limit=7")
    assert set(zip(results.perturbation, results.k, strict=True)) == {
        ("no_demos", 0),
        ("gold", 1),
        ("gold", 3),
        ("permute", 1),
        ("permute", 3),
    }
    assert len(results) == 10
    for record in find_records(tmp_path):
        rows, cell = [row.as_stored() for row in record.predictions()], record.about.as_stored()
        assert record.totals.further["f1"] == pytest.approx(
            100 * sum(row["f1"] for row in rows) / 7
        )
        assert {row["k_shown"] for row in rows} == {cell["k"]}
        assert record.totals.changed == ((cell["perturbation"], cell["k"]) == ("permute", 3))
        assert record.folder.name == f"seed{cell['seed']}"


def test_identical_prompts_are_answered_once(tmp_path):
    results = run(tmp_path, "k=0,8,16", "model.window=250", "limit=10")
    assert len(ASKED) == len(set(ASKED)) == 10 + 3 * 10
    assert results.tokens_computed.sum() == sum(len(prompt.split()) for prompt in ASKED)
    run(tmp_path, "k=8", "model.window=250", "limit=12")
    assert len(ASKED) == 3 * 2
    again = run(tmp_path, "k=0,8", "model.window=250", "limit=10", f"output_dir={tmp_path}/again")
    assert (ASKED, again.tokens_computed.sum()) == ([], 0)


def test_running_again_extends_a_study_and_counts_each_seed_once(tmp_path):
    run(tmp_path, "seeds=0,1", "limit=5", "cache_dir=null")
    results = run(tmp_path, "seeds=[1,2,2]", "limit=5", "cache_dir=null")
    assert (list(results.seed), len(ASKED)) == ([0, 1, 2], 5)


def test_a_swept_setting_gives_cells_that_are_told_apart(tmp_path):
    summary = run(
        tmp_path,
        "perturbation=repeat",
        "perturbation.times=2,8",
        "k=0,2",
        "limit=3",
        table="summary",
    )
    assert len(summary) == 3
    assert set(summary["perturbation.times"].dropna()) == {2, 8}


def test_changed_weights_are_never_answered_from_the_record_or_the_cache(
    tmp_path, monkeypatch, caplog
):
    run(tmp_path, "limit=5")
    monkeypatch.setenv("SCRIPTED_WEIGHTS", "new")
    results = run(tmp_path, "limit=5", "seeds=0")
    assert (len(ASKED), list(results.seed)) == (5, [0])
    assert "3 finished records are out of date, as the model has changed" in caplog.text


def test_changed_data_replaces_a_cell_and_is_never_mixed_with_the_old(tmp_path, caplog):
    run(tmp_path, *write_data(tmp_path), "k=1,2")
    summary = run(tmp_path, *write_data(tmp_path, "Naples"), "k=1", table="summary")
    golds = {r.about.k: r.predictions()[0].answers[0][:4] for r in find_records(tmp_path)}
    assert (golds, len(summary)) == ({1: "Napl", 2: "Rome"}, 1)
    assert "k=2 is out of date and left out" in caplog.text


def test_the_control_is_golds_answer_with_the_same_demonstrations(tmp_path):
    run(
        tmp_path, "perturbation=gold,repeat", "k=1,2,3,4", "model.window=200", "seeds=0", "limit=20"
    )
    rows = {
        (r.about.perturbation, r.about.k): [row.as_stored() for row in r.predictions()]
        for r in find_records(tmp_path)
    }
    controlled = 0
    for index, row in enumerate(rows["repeat", 4]):
        assert (row["control"] is not None) == (row["k_shown"] < rows["gold", 4][index]["k_shown"])
        if row["control"]:
            gold = rows["gold", row["k_shown"]][index]
            assert row["control"] == {key: gold[key] for key in ("prediction", "em", "f1", "raw")}
            controlled += 1
    assert controlled


def test_a_query_that_cannot_fit_is_named_with_an_override_that_works(tmp_path):
    overrides = [*write_data(tmp_path), "model.window=100", "k=1"]
    with pytest.raises(UserError, match="Question eval2") as caught:
        run(tmp_path, *overrides)
    assert ASKED == []
    assert set(run(tmp_path, *overrides, str(caught.value).split('"')[1]).n) == {3}
    assert find_records(tmp_path)[0].about.settings["dataset.exclude"] == ["eval2"]


def test_a_query_must_fit_with_every_method_of_the_grid(tmp_path):
    """Only `generate` lists the options in the prompt."""
    options = ",".join(f"option {letter} " * 5 for letter in "abcd")
    rows = "".join(f"Which {number}?,{options},A\n" for number in range(5))
    (tmp_path / "quiz.csv").write_text("question,A,B,C,D,answer\n" + rows)
    grid = ["dataset=file", f"dataset.eval={tmp_path / 'quiz.csv'}", "task=choice", "k=0"]
    grid += ["model=gpt2", "model.window=40", "model.max_new_tokens=4", "dry_run=true"]
    run(tmp_path, *grid, "task.method=direct")
    with pytest.raises(UserError, match="even alone"):
        run(tmp_path, *grid, "task.method=generate,direct")


def test_a_sweep_says_how_its_data_was_split(tmp_path, capsys):
    rows = "".join(f"Who is {number}?,n{number}\n\n" for number in range(10))
    (tmp_path / "quiz.csv").write_text("question,answer\n" + rows)
    run(tmp_path, "dataset=file", f"dataset.eval={tmp_path / 'quiz.csv'}", "k=0,1", "seeds=0")
    said = "Questions in quiz.csv: 8 to ask, and 2 for demonstrations."
    assert capsys.readouterr().err.count(said) == 1


def test_a_failed_request_is_never_scored_and_only_it_is_asked_again(tmp_path):
    data = [*write_data(tmp_path), "k=0,1", "seeds=0"]
    with pytest.raises(UserError, match="1 of 4 requests failed"):
        run(tmp_path, *data, "model.fault=failure", "model.trigger='eval 1'")
    assert find_records(tmp_path) == []
    assert len(run(tmp_path, *data)) == len(ASKED) == 2


@pytest.mark.parametrize("fault", ["refused", "reasoning"])
def test_an_unanswered_question_blocks_its_cell_until_it_is_excluded(tmp_path, fault):
    data = [*write_data(tmp_path), "seeds=0", f"model.fault={fault}", "model.trigger='eval 1'"]
    with pytest.raises(UserError, match="unanswered=exclude"):
        run(tmp_path, *data)
    assert list(run(tmp_path, *data, "unanswered=exclude").n) == [3]
    (rows,) = predictions(tmp_path / "study").values()
    assert [(row["id"], row["em"]) for row in rows if row["finish"] == fault] == [("eval1", None)]


def test_one_failing_cell_does_not_stop_the_others(tmp_path):
    faulty = ["model.fault=bug", "model.trigger='Q: '", "limit=2", "seeds=0"]
    with pytest.raises(UserError, match="gold k=4 prompt=short: ZeroDivisionError"):
        run(tmp_path, "prompt=short,default", *faulty)
    assert [r.about.settings["prompt"] for r in find_records(tmp_path)] == ["default"]
    assert "ZeroDivisionError" in (tmp_path / "study" / "report.html").read_text()


def test_a_fatal_fault_stops_all_cells_of_its_model_at_once(tmp_path):
    with pytest.raises(UserError) as caught:
        run(tmp_path, "model.fault=fatal", "model.revision=1,2", "k=1,2,3", "limit=2")
    assert (len(ASKED), str(caught.value).count("no quota left")) == (2, 1)


def test_a_full_disk_is_one_message_and_the_answers_are_kept(tmp_path, monkeypatch):
    def full(path, rows):
        raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch, pytest.raises(UserError) as caught:
        patch.setattr(records, "write_lines", full)
        run(tmp_path, "k=1,2", "limit=2")
    assert str(caught.value).count("No space left on device") == 1
    assert (len(run(tmp_path, "k=1,2", "limit=2")), ASKED) == (6, [])


def test_a_damaged_record_is_run_again_and_a_newer_one_is_refused(tmp_path):
    run(tmp_path, "limit=3", "seeds=0")
    before, (record,) = predictions(tmp_path / "study/cells"), find_records(tmp_path)
    (record.folder / "predictions.jsonl").write_text("")
    run(tmp_path, "limit=3", "seeds=0")
    assert predictions(tmp_path / "study/cells") == before
    records.write_json(
        record.folder / "cell.json", {**record.about.as_stored(), "format_version": 99}
    )
    with pytest.raises(UserError, match="newer version"):
        run(tmp_path, "limit=3", "seeds=0")


def test_a_dry_run_writes_the_prompts_that_a_real_run_asks(tmp_path, capsys):
    run(tmp_path, "k=0,2", "limit=4", "dry_run=true")
    assert (ASKED, find_records(tmp_path)) == ([], [])
    written = {
        row["prompt"] for path in tmp_path.rglob("prompts.jsonl") for row in read_lines(path)
    }
    printed = capsys.readouterr().out
    run(tmp_path, "k=0,2", "limit=4")
    assert written == set(ASKED)
    assert any(prompt in printed for prompt in written)
    assert f"{sum(len(prompt.split()) for prompt in ASKED):,}" in printed


def test_no_name_leads_a_folder_out_of_the_study(tmp_path):
    run(tmp_path, "model.name=../../up", "dataset.label=..", "limit=1", "seeds=0")
    (record,) = find_records(tmp_path)
    assert record.folder.resolve().parents[4] == tmp_path / "study"


def test_a_cell_that_does_not_apply_is_skipped_in_a_grid_and_refused_alone(tmp_path, capsys):
    closed = ["dataset=sample_closed_book", "perturbation=repeat", "limit=2"]
    assert set(run(tmp_path, *closed, "k=0,1,2").perturbation) == {"no_demos"}
    assert capsys.readouterr().err.count("does not apply") == 1
    with pytest.raises(UserError, match="has no passages"):
        run(tmp_path, *closed)


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ("perturbation=gold,permut", "Did you mean 'permute'"),
        ("limt=3", "Did you mean 'limit'"),
        ("+limt=3", "Did you mean 'limit'"),
        ("model.windw=3", "Did you mean 'window'"),
        ("perturbation=repeat +perturbation.time=3", "Did you mean 'times'"),
        ("perturbation=repeat,gold perturbation.times=3", "run twice into one study"),
        ("perturbation=repeat perturbation.times=0", "perturbation.times cannot be 0"),
        ("perturbation=mix perturbation.parts=[permut]", "Did you mean 'permute'"),
        ("perturbation=insert perturbation.words=nowhere.txt", "nowhere.txt"),
        ("perturbation.rate=2", "from 0 to 1"),
        ("limit=many", "limit cannot be 'many'"),
        ("limit=true", "limit cannot be true"),
        ("limit=0", "at least 1"),
        ("seeds=[]", "seeds must hold"),
        ("seeds=1.5", "seeds cannot be"),
        ("k=-1", "whole number"),
        ("k=two", "whole number"),
        ("k=1,999", r"k=999 is more than the \d+ examples"),
        ("seeds=range(0,1000000000000)", "a grid's limit"),
        ("seeds=range(0,200) limit=range(1,200)", "the limit is 10,000"),
        ("wandb.mode=of", "'offline'"),
        ("wandb=disabled", "as in wandb.mode="),
        ("metrics=f1", r"as in \+metrics.NAME"),
        ("perturbation=null", "needs the name of an option"),
        ("logprob=true,false", "cannot be swept"),
        ("model=gpt2 model.max_new_tokens=1024", "leaves no room for a prompt"),
        ("model=hf", "Set model.name"),
        ("model=org/tiny-1.5", r"Write model=hf model.name=org/tiny-1\.5"),
        ("dataset=quiz.csv", "Write dataset=file dataset.eval=quiz.csv"),
        ("dataset=org/quiz", "dataset=hub dataset.name=org/quiz"),
        ("logprob=true", "cannot give log-probabilities"),
        ("max_cost=1", "price_in"),
        ("experiment=demo,paper", "one runs at a time"),
        ("study=../up", "without slashes"),
        ("dry_run=true,false", "cannot be swept"),
        ("dataset=file dataset.eval=données.csv", "two pairs of quotes"),
        ("+metrics.em=math.sqrt", "metrics.em"),
        ("model._target_=nowhere.Model", "cannot be imported"),
        ("output_dir=/dev/null/x", "cannot be written"),
    ],
)
def test_a_mistake_is_refused_before_the_model_is_asked(tmp_path, overrides, message):
    with pytest.raises(UserError, match=message):
        run(tmp_path, *overrides.split())
    assert ASKED == []


def test_wandb_gets_each_seeds_scores_once_however_often_the_study_is_resumed(tmp_path):
    grid = ("perturbation=gold,permute", "k=2", "limit=30", "wandb.mode=offline")
    run(tmp_path, *grid, "seeds=0")
    results = run(tmp_path, *grid, "seeds=[0,1]")
    runs = read_runs(tmp_path / "study", "cell")
    logged = [
        (each.config["perturbation"], each.config["seed"], each.summary["em"], each.summary["f1"])
        for each in runs
    ]
    recorded = results[["perturbation", "seed", "em", "f1"]].itertuples(index=False, name=None)
    assert sorted(logged) == sorted(recorded)
    assert len({f1 for *_, f1 in logged}) > 1
    assert len({each.group for each in runs}) == 2
    assert len(runs[0].table("predictions")) == 30


@pytest.mark.parametrize(
    ("option", "module"), [("bm25", "bm25s"), ("embedding", "sentence_transformers")]
)
def test_a_missing_extra_is_named(tmp_path, monkeypatch, option, module):
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(UserError, match=rf"pip install '\.\[{option}\]'"):
        run(tmp_path, f"selection={option}", "dataset.no_answer=unindexed")


def test_a_dotted_key_that_every_swept_option_has_reaches_them_all(tmp_path):
    (words := tmp_path / "words.txt").write_text("zebra")
    grid = ("perturbation=random_word,random_string", f"perturbation.words={words}")
    run(tmp_path, *grid, "dataset=sample_closed_book", "k=1", "limit=1")
    assert all("Answer: zebra" in prompt for prompt in ASKED) and ASKED


def test_an_option_pointed_at_other_code_is_another_cell_under_that_name(tmp_path):
    targets = [f"icl.prompting.perturbations.answers.{name}" for name in ("gold", "random_answer")]
    results = run(tmp_path, f"perturbation._target_={','.join(targets)}", "limit=2", "seeds=0")
    assert list(results.perturbation) == ["gold", targets[1]]


def test_adding_a_measure_never_loses_another_and_needs_no_model(tmp_path):
    first, second = (f"+metrics.{name}=examples.contains.contains" for name in ("one", "two"))
    before = run(tmp_path, "limit=2", first, "cache_dir=null")
    after = run(tmp_path, "limit=2", second, "cache_dir=null")
    assert (ASKED, list(after.two)) == ([], list(before.one))
    assert after[["one", "tokens_computed", "seconds"]].equals(
        before[["one", "tokens_computed", "seconds"]]
    )


def test_a_rebuilt_report_keeps_the_studys_margin(tmp_path):
    run(tmp_path, "limit=2", "report.margin=7")
    assert report.main([str(tmp_path / "study"), "--no-figures"]) == 0
    assert "within 7 points" in (tmp_path / "study/report.html").read_text()


@pytest.mark.parametrize("key", ["settle", "trim", "pick", "report.measure"])
def test_a_mistyped_measure_is_refused_before_the_data_or_the_model_is_read(tmp_path, key):
    absent = [
        "dataset=file",
        f"dataset.eval={tmp_path}/absent.csv",
        "model=hf",
        "model.name=/absent",
    ]
    with pytest.raises(UserError, match=f"{key}=f2 is no measure of this grid"):
        run(tmp_path, *absent, f"{key}=f2")
