import json

import pytest

from icl.data.local import Files
from icl.score import main
from tests.data.writers import write_jsonl


@pytest.fixture
def run(tmp_path, capsys):
    def run(data, predictions, *options):
        (tmp_path / "data.csv").write_text(data, encoding="utf-8")
        main([str(tmp_path / "data.csv"), write_jsonl(tmp_path / "p.json", predictions), *options])
        return json.loads(capsys.readouterr().out)

    return run


DATA = "id,question,answer\n1,Q,red fox\n2,R,007\n3,S,c\n4,T,d\n"


@pytest.mark.parametrize(
    ("data", "predictions", "expected"),
    [
        ("dev-v1.1", "bert-ensemble-v1.1", (86.20624408703878, 92.19557978351129, 10570)),
        ("dev-v2.0", "bert-single-v2.0", (78.74168280973637, 81.77528052374727, 11873)),
    ],
)
def test_the_official_figures_are_reproduced(real_data, capsys, data, predictions, expected):
    main([str(real_data / "scoring" / f"{name}.json") for name in (data, predictions)])
    found = json.loads(capsys.readouterr().out)
    assert (found["em"], found["f1"], found["n"]) == pytest.approx(expected, abs=1e-10, rel=0)


def test_part_of_the_data_is_scored_and_the_rest_counted(run, caplog):
    rows = [{"id": key, "prediction": text} for key, text in [(1, "a fox"), (2, "007"), (3, None)]]
    expected = {"em": 50, "f1": 100 * 5 / 6, "n": 2, "missing": 1, "excluded": 1}
    assert run(DATA, rows) == pytest.approx(expected)
    assert "1 of 4 questions have no prediction" in caplog.text


def test_generated_ids_are_those_of_a_run(run, tmp_path):
    data = "question,answer,context\nQ,a1,P\nQ,a2,P\nR,b,O\nS,c,N\n"
    (tmp_path / "run.csv").write_text(data)
    dataset = Files(eval=str(tmp_path / "run.csv"), use_context=False).load()
    answers = {each.id: each.answers[0] for each in [*dataset.pool, *dataset.questions]}
    assert run(data, [answers]) == {"em": 100, "f1": 100, "n": 4, "missing": 0, "excluded": 0}


def test_language_columns_and_abstention_are_options(run):
    data = "id,frage,antwort,is_impossible\n1,Wer?,der Hund,\n2,Wo?,,true\n"
    answers = [{"1": "„Hund“", "2": "keine"}]
    columns = ["--question-column", "frage", "--answer-column", "antwort"]
    with pytest.raises(SystemExit, match="--question-column=NAME"):
        run(data, answers)
    assert run(data, answers, *columns)["em"] == 0
    assert run(data, answers, *columns, "--language", "DE", "--no-answer", "keine")["em"] == 100


@pytest.mark.parametrize(
    ("predictions", "message"),
    [
        ([{"1": "a", "9": "b"}], "such as '9'"),
        ([{"id": "1", "prediction": "a"}] * 2, "line 2: the id '1' is used twice"),
        ([{"1": ["a"]}], "is not text"),
        ([{"1": None}], "no predictions"),
        (["a"], "expected"),
        ([["a", "b"]], "each of the data.s 4 questions"),
    ],
)
def test_wrong_predictions_exit_with_a_message(run, predictions, message):
    with pytest.raises(SystemExit, match=message):
        run(DATA, predictions)


@pytest.mark.parametrize(
    ("data", "replies", "options", "expected"),
    [
        (
            "text,label\nGood.,1\nBad.,0\nDull.,0\nFine.,1\n",
            ["Positive!", 0, "It is positive.", "hmm"],
            ["--task=choice", "--labels=negative,positive"],
            {"accuracy": 50, "macro_f1": 100 * (2 / 3 + 1 / 2) / 2},
        ),
        (
            "question,A,B,answer\nQ,fire,water,B\nR,up,down,A\n",
            ["water", "(A)"],
            ["--task=choice"],
            {"accuracy": 100},
        ),
        (
            "question,answer\nQ,1000\nR,2\n",
            ["So 4.\nThe answer is 1,000.\n\nQuestion: S\nThe answer is 5.", "2 or 3"],
            ["--task=reasoning"],
            {"accuracy": 50},
        ),
        (
            "document,summary\nA text.,red fox\n",
            ["red\nfox"],
            ["--task=long_answer"],
            {"rouge1": 100, "rouge2": 100, "rougeL": 100},
        ),
        (
            "question,answer\nQ,Jay-Z\n",
            ["Jay Z"],
            ["--normalization=trivia_qa"],
            {"em": 100, "f1": 100},
        ),
    ],
)
def test_a_list_of_replies_is_scored_as_its_task_says(run, data, replies, options, expected):
    counts = {"n": len(replies), "missing": 0, "excluded": 0}
    assert run(data, [replies], *options) == pytest.approx(expected | counts)
