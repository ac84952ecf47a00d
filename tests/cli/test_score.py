import json
from pathlib import Path

import pytest

from icl.cli.score import main
from icl.data.local import Files
from tests.data.writers import write_jsonl


@pytest.fixture
def run(tmp_path, capsys):
    def run(data, predictions, *options):
        (tmp_path / "data.csv").write_text(data, encoding="utf-8")
        main([str(tmp_path / "data.csv"), write_jsonl(tmp_path / "p.json", predictions), *options])
        return json.loads(capsys.readouterr().out)

    return run


REPLIES = Path(__file__).parents[1] / "tasks" / "replies"  # model-written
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


def test_a_missing_prediction_is_wrong_unless_only_the_answered_are_scored(run, caplog):
    rows = [{"id": key, "prediction": text} for key, text in [(1, "a fox"), (2, "007"), (3, None)]]
    expected = {"em": 25, "f1": 100 * 5 / 12, "n": 4, "missing": 2, "excluded": 0}
    assert run(DATA, rows) == pytest.approx(expected)
    assert "2 of 4 questions have no prediction and count as wrong" in caplog.text
    expected = {"em": 50, "f1": 100 * 5 / 6, "n": 2, "missing": 1, "excluded": 1}
    assert run(DATA, rows, "--only-answered") == pytest.approx(expected)


def test_one_prediction_for_a_hundred_questions_scores_one_even_if_they_have_no_answer(run):
    data = "id,question,answer,is_impossible\n0,Q,fox,\n"
    data += "".join(f"{n},Q{n},,true\n" for n in range(1, 100))
    assert run(data, [{"0": "fox"}])["em"] == 1


def test_a_missing_label_is_a_miss_in_macro_f1(run):
    found = run("id,text,label\n1,Good.,yes\n2,Bad.,no\n", [{"1": "yes"}], "--task=choice")
    assert (found["accuracy"], found["macro_f1"]) == (50, 50)


def test_an_own_file_has_the_general_rules_unless_squads_are_asked_for(run):
    data, replies = "question,answer\nQ,-5\nR,3.5\nS,1/2\nT,C++\n", [["5", "35", "12", "C#"]]
    assert run(data, replies)["f1"] == 0
    assert run(data, replies, "--normalization=squad")["em"] == 100
    data = "question,answer\nQ,1900.0\nR,O'Brien\nS,Caf\u00e9\n"
    assert run(data, [["1900", "O’Brien", "Cafe\u0301"]])["em"] == 100


def test_a_message_holds_no_terminal_escape(run):
    with pytest.raises(SystemExit) as stopped:
        run(DATA, [{"1": "a"}], "--encoding=\x1b[2J")
    assert "\x1b" not in str(stopped.value) and "[2J" in str(stopped.value)


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("p.csv", "id,prediction\na,Paris\nb,\n"),
        ("p.CSV", "My run\n\n ID ;Prediction_Text\r\na;Paris\r\n\r\nb;Oslo\r\n"),
        ("p.json", '[{"id": "a", "prediction_text": "Paris"}, {"id": "b", "prediction_text": ""}]'),
    ],
)
def test_predictions_come_as_tables_and_in_hugging_faces_form(tmp_path, capsys, name, text):
    (tmp_path / "d.csv").write_text("id,question,answer\na,France?,Paris\nb,Italy?,Rome\n")
    (tmp_path / name).write_text(text)
    main([str(tmp_path / "d.csv"), str(tmp_path / name)])
    scores = json.loads(capsys.readouterr().out)
    assert (scores["em"], scores["missing"]) == (50, 0)
    (tmp_path / "q.csv").write_text("id,guess\na,Paris\n")
    with pytest.raises(SystemExit, match="needs the columns id and prediction"):
        main([str(tmp_path / "d.csv"), str(tmp_path / "q.csv")])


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


@pytest.mark.parametrize(
    ("name", "options", "accuracy"),
    [
        ("part-of-answer-a", "--task reasoning", 0),
        ("latex-same-a", "--task reasoning", 100),
        ("final-line-a", "--task reasoning", 100),
        ("local-numbers-a", "--task reasoning --language de", 100),
        ("article-a-a", "--task choice --labels A,B,C", 0),
        ("letter-reply-a", "--task choice", 100),
        ("label-words-a", "--task choice", 100),
    ],
)
def test_replies_that_mislead_other_tools_get_their_right_score(name, options, accuracy, capsys):
    main([f"{REPLIES / name}.jsonl", f"{REPLIES / name}-replies.json", *options.split()])
    assert json.loads(capsys.readouterr().out)["accuracy"] == accuracy


def test_replies_that_name_no_choice_are_counted(run, caplog):
    data = "text,label\nGood.,yes\nBad.,no\nDull.,no\n"
    run(data, [["yes", "I have no idea.", "Yes and no."]], "--task=choice")
    assert "2 of 3 replies name no choice" in caplog.text


def test_a_repeated_option_does_not_shift_the_letters_after_it(run):
    data = "question,A,B,C,D,answer\nQ,up,up,down,in,C\nR,hot,cold,cold,wet,D\nS,x1,x1,y1,z1,A\n"
    assert run(data, [["C", "Option D", "(B)"]], "--task=choice")["accuracy"] == 100


@pytest.mark.parametrize(
    "replies", [["yes", "no", "no"], ["yes", "no"], {"1": "yes", "2": "no", "3": "no"}]
)
def test_predictions_may_cover_rows_that_have_no_label(run, replies):
    found = run("id,text,label\n1,Good.,yes\n2,Hm.,-\n3,Bad.,no\n", [replies], "--task=choice")
    assert (found["accuracy"], found["n"]) == (100, 2)


def test_the_data_may_have_no_header_and_its_answers_in_another_file(run, tmp_path):
    assert (
        run("Who?,Ada\nWhere?,Rome\n", [["Ada", "Oslo"]], "--columns=[question,answer]")["em"] == 50
    )
    (tmp_path / "gold.txt").write_text("Ada\nRome\n")
    answers = f"--eval-answers={tmp_path}/gold.txt"
    assert run("id,question\n1,Who?\n2,Where?\n", [["Ada", "Oslo"]], answers)["em"] == 50
