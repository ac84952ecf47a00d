"""The benchmarks that people bring, each with its relatives. All rows are model-written."""

import json
import re
from collections import Counter
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from icl.data.local import Files
from icl.errors import UserError
from icl.tasks.labels import labels_of
from icl.types import Shape
from tests.data.writers import WRITERS, read, write_jsonl

CASES = Path(__file__).parent / "cases"
FORMATS = ["a.jsonl", "a.csv", "a.parquet"]
FRUIT = ["fig", "lime", "plum"]
CHOICE, REASONING = Shape.CHOICE, Shape.REASONING


@pytest.fixture(params=FORMATS)
def saved(request, tmp_path):
    """Reads rows from each of the usual formats."""

    def save_and_read(rows, shape="short_answer", **options):
        WRITERS[request.param](tmp_path / request.param, rows)
        return read(tmp_path / request.param, shape=Shape(shape), **options)

    return save_and_read


def load(folder, rows, train=None, shape=CHOICE, **options):
    train = train and write_jsonl(folder / "train.jsonl", train)
    return Files(eval=write_jsonl(folder / "eval.jsonl", rows), train=train, **options).load(shape)


def golds(examples):
    return [answer for example in examples for answer in example.answers]


def test_svamps_body_comes_before_its_question_and_the_other_columns_are_listed():
    found = read(CASES / "split-input-a.json", shape=REASONING)
    assert found[0].context == "The ferry at Velm carried 20 crates. It unloaded 6 of them."
    assert found[0].question == "How many crates are still on the ferry at Velm?"
    assert found.notes == (
        "split-input-a.json: columns used: question 'Question'; answer 'Answer'; passage 'Body'; "
        "id 'ID'. Not used: 'Equation', 'Type'.",
    )


@pytest.mark.parametrize(
    ("shape", "row", "context", "question"),
    [
        ("short_answer", {"body": "B", "question": "Q", "answer": "a"}, "B", "Q"),
        ("short_answer", {"instruction": "I", "input": "X", "output": "a"}, None, "I\nX"),
        ("long_answer", {"input": "", "instruction": "I", "output": "a"}, None, "I"),
        ("long_answer", {"instruction": "I", "context": "C", "response": "a"}, None, "I\nC"),
        ("long_answer", {"instruction": "I", "text": "T", "summary": "a"}, "T", "I"),
        ("reasoning", {"instruction": "I", "output": "a"}, None, "I"),
        ("choice", {"instruction": "I", "text": "T", "label": "a"}, None, "I\nT"),
        ("choice", {"question": "Q", "sentence": "S", "label": "a"}, "S", "Q"),
        ("choice", {"question1": "P", "question2": "Q", "label": "a"}, "P", "Q"),
        ("choice", {"article": "P", "question": "Q", "A": "a", "B": "b", "answer": "A"}, "P", "Q"),
        (
            "choice",
            {"obs1": "O", "obs2": "P", "hyp1": "a", "hyp2": "b", "label": "a"},
            None,
            "O\nP",
        ),
    ],
)
def test_an_input_in_several_columns_is_read_whole(saved, shape, row, context, question):
    [example] = found = saved([row], shape)
    assert (example.context, example.question, example.answers) == (context, question, ("a",))
    assert "Not used" not in found.notes[0]


def test_a_named_column_outranks_a_layout(saved):
    row = {"Body": "B", "Question": "Q", "whole": "B Q", "instruction": "I", "input": "X", "a": "1"}
    assert saved([row], question_column="whole")[0].context is None
    assert saved([row], question_column="Question")[0].context == "B"
    assert saved([row], question_column="input")[0].question == "X"


def test_every_column_that_is_not_read_is_listed(saved):
    row = {"question": "Q", "answer": "a", "hint": "H", "evidence": ["E"], "odd\x1b": "x"}
    assert saved([row]).notes[0].endswith("Not used: 'hint', 'evidence', 'odd\\x1b'.")


def test_snli_rows_without_a_label_are_left_out_and_counted():
    paths = {"eval": "no-gold-a.jsonl", "train": "no-gold-a-train.jsonl"}
    data = Files(**{key: str(CASES / name) for key, name in paths.items()}).load(CHOICE)
    assert labels_of(data) == ("contradiction", "entailment", "neutral")
    assert (len(data.pool), len(data.questions)) == (12, 9)
    assert data.notes[0].startswith("no-gold-a.jsonl and no-gold-a-train.jsonl: columns used")
    assert data.notes[1:] == (
        "no-gold-a.jsonl: left out 1 row that has no label ('-').",
        "no-gold-a-train.jsonl: left out 2 rows that have no label ('-').",
    )


@pytest.mark.parametrize(
    ("values", "labels", "kept"),
    [
        ([0, 1, 2, -1], None, ["0", "1", "2"]),
        ([0, 1, 2, -1], ["a", "b", "c"], ["a", "b", "c"]),
        ([0.0, 1.0, -1.0], ["no", "yes"], ["no", "yes"]),
        (["yes", "no", "-1", "?", "Unlabeled", "N/A", None], None, ["yes", "no"]),
        ([-1, 1], None, ["-1", "1"]),
        ([-1, 0, 1], None, ["-1", "0", "1"]),
        ([-2, -1, 0, 1, 2], None, ["-2", "-1", "0", "1", "2"]),
        (["+", "-"], None, ["+", "-"]),
        (["-", "x"], {"-": "bad", "x": "good"}, ["bad", "good"]),
    ],
)
def test_a_mark_for_no_label_is_told_from_a_label(saved, values, labels, kept):
    rows = [{"text": f"T{n}", "label": value} for n, value in enumerate(values)]
    assert golds(saved(rows, "choice", labels=labels)) == kept


@pytest.mark.parametrize(("values", "labels"), [([-1, 1], "ab"), ([-1, 0, 1], "abc")])
def test_words_for_a_scale_from_minus_one_drop_no_class(tmp_path, values, labels):
    with pytest.raises(UserError, match="the label '-1' has no word"):
        load(tmp_path, [{"text": f"T{v}", "label": v} for v in values], labels=list(labels))


def test_the_training_file_shows_that_minus_one_is_no_label(tmp_path):
    train = [{"text": f"T{n}", "label": n} for n in (0, 1, 2)]
    data = load(tmp_path, [{"text": f"E{n}", "label": n} for n in (-1, 0, 1)], train)
    assert sorted(golds(data.questions)) == ["0", "1"]
    assert "left out 1 row" in data.notes[-1]


def test_an_option_may_be_minus_one_and_hidden_labels_are_refused(saved):
    rows = [{"q": "Q", "options": o, "answer": "-1"} for o in (["-1", "7"], ["6", "7"])]
    assert golds(saved(rows, "choice")) == ["-1"]
    with pytest.raises(UserError, match=r"No row of .* has a label"):
        saved(rows[1:], "choice")


MMLU = ["question", "A", "B", "C", "D", "answer"]


def test_mmlu_without_a_header_is_read_once_its_columns_are_named():
    with pytest.raises(UserError, match=re.escape(f"dataset.columns=[{','.join(MMLU)}]")) as caught:
        read(CASES / "no-header-a.csv", shape=CHOICE)
    assert "has no header" in str(caught.value)
    found = read(CASES / "no-header-a.csv", shape=CHOICE, columns=MMLU)
    assert (len(found), found[0].question) == (24, "Which river runs through Velm?")
    assert golds(found[:2]) == ["Ansa", "Tey"]


@pytest.mark.parametrize(
    ("content", "question", "answer"),
    [
        ("1\tA fine, fine film\n0\tDull\n", "A fine, fine film", "1"),
        ("Who wrote Emma?;Austen\nWho else?;Nobody\n", "Who wrote Emma?", "Austen"),
        (
            '"Two\nlines?",w,x,y,z,B\nWhich way is it going?,input,output,y,z,A\n',
            "Two\nlines?",
            "x",
        ),
    ],
)
def test_the_names_that_the_message_offers_read_the_file(tmp_path, content, question, answer):
    with pytest.raises(UserError, match="has no header") as caught:
        read(tmp_path / "a", content, shape=CHOICE)
    names = re.search(r"dataset.columns=\[(.*?)\]", str(caught.value))[1].split(",")
    first, _ = read(tmp_path / "a", shape=CHOICE, columns=names)
    assert (first.question, first.answers) == (question, (answer,))


def test_named_columns_serve_sheets_and_json_lists_and_must_fit(tmp_path):
    names = ["question", "answer"]
    WRITERS["a.xlsx"](tmp_path / "a.xlsx", [{"Q": "R", "a": "b"}])  # its header is the first row
    WRITERS["a.xlsx"](tmp_path / "b.xlsx", [{"Who?": "R", "me": "b"}])
    assert golds(read(tmp_path / "b.xlsx", columns=names)) == ["me", "b"]
    assert golds(read(tmp_path / "a.xlsx", columns=names)) == ["b"]
    assert golds(read(tmp_path / "a.json", '[["Q", 1], ["R", 2]]', columns=names)) == ["1", "2"]
    with pytest.raises(UserError, match="has 2 names, and the first row has 6 cells"):
        read(CASES / "no-header-a.csv", columns=names)


def test_big_benchs_scored_keys_are_the_choices():
    found = read(CASES / "scored-options-a.json", shape=CHOICE)
    assert (len(found), found[1].choices) == (24, ("Brue", "Tey", "Lum", "Isk"))
    assert golds(found[:3]) == ["Ansa", "Tey", "Brue"]


@pytest.mark.parametrize(
    "columns",
    [
        {"choices": FRUIT, "label": [0, 1, 0]},
        {"options": FRUIT, "answer": [False, True, False]},
        {"A": "fig", "B": "lime", "C": "plum", "labels": [0.0, 1.0, 0.0]},
        {"multiple_choice_targets": FRUIT, "multiple_choice_scores": [0, 1, 0], "targets": ["x"]},
        {"target": "x", "target_scores": {"fig": 0.0, "lime": 1.0, "plum": 0.5}},
        {"mc1_targets": {"choices": ["lime", "fig", "plum"], "labels": [1, 0, 0]}},
        {"choices": {"fig": 0, "lime": 1, "plum": 0}},
        {"answers": [{"text": text, "correct": text == "lime"} for text in FRUIT]},
    ],
)
def test_a_mark_beside_each_option_names_the_right_one(saved, columns):
    [example] = saved([{"input": "Q", **columns}], "choice")
    assert (sorted(example.choices), example.answers) == (FRUIT, ("lime",))


def test_a_score_that_is_no_number_is_named(saved):
    with pytest.raises(UserError, match="scores are not all numbers"):
        saved([{"input": "Q", "target_scores": {"fig": "N/A", "lime": "1"}}], "choice")


def test_one_hot_labels_are_one_label(saved):
    lists = [{"text": "T", "label": marks} for marks in ([0, 0, 1], [1, 0, 0])]
    assert golds(saved(lists, "choice", labels=FRUIT)) == ["plum", "fig"]
    columns = [{"id": n, "text": "T", "joy": n, "fear": 1 - n} for n in (0, 1)]
    assert golds(saved(columns, "choice")) == ["fear", "joy"]
    with pytest.raises(UserError, match=r"dataset.answer_column"):
        saved([{"text": "T", "long": 1, "spam": 1}], "choice")


def test_marks_that_do_not_match_the_options_are_refused(saved):
    rows = [{"question": "Q", "choices": FRUIT, "answer": [0, 1]}]
    with pytest.raises(UserError, match=r"3 choices and 2 marks.*answer_is=index0"):
        saved(rows, "choice")


def test_gpqas_right_answer_is_shuffled_among_its_wrong_ones_by_the_id(tmp_path):
    found = read(CASES / "distractors-a.csv", shape=CHOICE)
    assert (set(found[0].choices), found[0].answers) == ({"Ansa", "Tey", "Brue", "Lum"}, ("Ansa",))
    assert {each.choices.index(each.answers[0]) for each in found} == {0, 1, 2, 3}
    header, *lines = (CASES / "distractors-a.csv").read_text().splitlines()
    assert read(tmp_path / "a.csv", "\n".join([header, *lines[::-1]]), shape=CHOICE) == found[::-1]


@pytest.mark.parametrize(
    "columns",
    [
        {"distractor2": "3", "distractor1": "1", "correct_answer": "2"},
        {"correct_answer": "2", "incorrect_answers": ["1", "3"]},
        {"Answer": "2", "Wrong 1": "1", "Wrong 2": "3", "Wrong 3": ""},
    ],
)
def test_wrong_answers_become_choices(saved, columns):
    [example] = saved([{"question": "Q", **columns}], "choice")
    assert (sorted(example.choices), example.answers) == (["1", "2", "3"], ("2",))


def test_gpqa_is_lettered_for_reasoning():
    first = read(CASES / "distractors-a.csv", shape=REASONING)[0]
    assert first.choices["ABCD".index(*first.answers)] == "Ansa"
    assert first.rationale == "The Ansa runs through Velm."


def test_piqas_answers_come_from_their_own_file():
    source = Files(eval=str(CASES / "labels-apart-a.jsonl"))
    with pytest.raises(UserError, match=r"dataset.eval_answers=FILE"):
        source.load(CHOICE)
    data = Files(eval=source.eval, eval_answers=str(CASES / "labels-apart-a.lst")).load(CHOICE)
    assert golds([*data.pool, *data.questions]) == ["wrap it in a cloth."] * 24


def siqa(n):
    options = dict(zip(("answerA", "answerB", "answerC"), FRUIT, strict=True))
    return {"context": f"P{n}", "question": f"Q{n}", **options}


@pytest.mark.parametrize("name", [*FORMATS, "a.xlsx", "pandas.json"])
def test_each_file_gets_its_answers_and_is_read_again_when_they_change(tmp_path, name):
    for stem, first in (("eval", 0), ("train", 3)):
        WRITERS[name](tmp_path / f"{stem}-{name}", [siqa(first + n) for n in range(3)])
        (tmp_path / f"{stem}.lst").write_text("label\r\n3\r\n1\r\n2\r\n\r\n")
    paths = {stem: str(tmp_path / f"{stem}-{name}") for stem in ("eval", "train")}
    source = Files(**paths, **{f"{key}_answers": str(tmp_path / f"{key}.lst") for key in paths})
    assert golds(source.load(CHOICE).pool) == ["plum", "fig", "lime"]
    (tmp_path / "train.lst").write_text("1\n2")
    with pytest.raises(UserError, match=r"has 2 lines, and .* has 3 rows"):
        source.load(CHOICE)


def test_no_option_is_offered_as_the_column_of_answers(saved):
    with pytest.raises(UserError, match=r"The options are 'answerA'.*eval_answers") as caught:
        saved([siqa(0)], "choice")
    assert "Did you mean" not in str(caught.value)


def test_a_chat_gives_its_last_user_turn_and_the_answer_to_it():
    found = read(CASES / "chat-rows-a.jsonl")
    assert (len(found), found[1].question) == (24, "Which river runs through Orrin?")
    assert found[1].answers == ("Tey",)
    assert "only the last user turn" in found.notes[1]


def turns(*pairs, role="role", content="content"):
    return [{role: who, content: text} for who, text in pairs]


EARLIER, ASKED, ANSWERED = (
    [("user", "Hi"), ("assistant", "Hello")],
    ("user", "Q"),
    ("assistant", "a"),
)


@pytest.mark.parametrize("shape", Shape)
@pytest.mark.parametrize(
    "row",
    [
        {"prompt": "Hi", "messages": turns(*EARLIER, ASKED, ANSWERED)},
        {"conversations": turns(("human", "Q"), ("gpt", "a"), role="from", content="value")},
        {"contents": turns(("user", [{"text": "Q"}]), ("model", [{"text": "a"}]), content="parts")},
        {"messages": turns(ASKED, ("assistant", None), ("tool", "42"), ANSWERED)},
        {"input": turns(("system", "S"), ASKED), "ideal": "a"},
        {"prompt": turns(ASKED), "completion": turns(ANSWERED)},
    ],
)
def test_other_chats_are_read_alike(saved, shape, row):
    [example] = saved([row], shape)
    assert (example.question, example.answers) == ("Q", ("a",))


def test_an_earlier_answer_never_answers_the_last_turn(saved):
    with pytest.raises(UserError, match="the answer is blank"):
        saved([{"messages": turns(*EARLIER, ASKED)}])


def test_aqua_has_its_options_a_rationale_and_a_letter():
    second = read(CASES / "lettered-reasoning-a.jsonl", shape=REASONING)[1]
    assert (second.choices, second.answers) == (("14", "15", "16", "17", "18"), ("B",))
    assert second.rationale == "Load = 3 * 5 = 15"


@pytest.mark.parametrize(
    "columns",
    [
        {
            "options": "a ) fig , b ) lime , c ) plum",
            "correct": "b",
            "Rationale": "Add. answer : b",
        },
        {"choices": FRUIT, "answer": "lime", "explanation": "Add."},
        {"options": ["(A) fig", "(B) lime", "(C) plum"], "label": "B", "solution": "Add.\nB"},
        {"A": "fig", "B": "lime", "C": "plum", "answer": "Add.\n#### B"},
        {"options": FRUIT, "answer": "(B)", "cot": "Add. Hence, the correct answer is (B)."},
    ],
)
def test_options_beside_a_rationale_are_answered_by_a_letter(saved, columns):
    [example] = saved([{"problem": "P", **columns}], "reasoning")
    assert (list(example.choices), example.answers, example.rationale) == (FRUIT, ("B",), "Add.")


def test_a_problems_numbers_are_no_options_and_its_last_step_stays(saved):
    assert saved([{"question": "Q", "a": 2, "b": 3, "answer": 3}], "reasoning")[0].choices == ()
    row = {"q": "Q", "options": ["x", "y", "y"], "answer": "C", "steps": "So the area is 2.5a"}
    [example] = saved([row], "reasoning")
    assert (example.answers, example.rationale) == (("C", "B"), row["steps"])


@pytest.mark.parametrize("columns", [{"choices": FRUIT}, {"option_a": "x", "option_b": "y"}])
@pytest.mark.parametrize("answer", ["B", 1])
def test_a_key_is_no_short_answer_while_its_options_are_unseen(saved, columns, answer):
    rows = [{"question": "Q", **columns, "answer": answer}]
    with pytest.raises(UserError, match="Set task=choice"):
        saved(rows)
    assert golds(saved(rows, answer_column="answer")) == [str(answer)]


def test_copas_pool_stays_because_its_premises_differ():
    data = Files(eval=str(CASES / "cause-effect-a.jsonl")).load(CHOICE)
    assert (len(data.pool), len(data.questions)) == (5, 19)


def test_one_wording_with_other_options_is_another_question(tmp_path):
    rows = [{"question": "Which?", "choices": [f"x{n}", "y"], "answer": "y"} for n in range(20)]
    assert len(load(tmp_path, rows).pool) == 4
    turned = rows[0] | {"choices": ["y", "x0"]}
    assert len(load(tmp_path, rows[:10], [turned, *rows[10:]]).pool) == 10


def test_one_hypothesis_on_another_premise_is_another_question(tmp_path):
    rows = [{"premise": f"P{n}", "hypothesis": "H", "label": "neutral"} for n in range(10)]
    data = load(tmp_path, rows[:5], rows[4:])
    assert [example.context for example in data.pool] == [f"P{n}" for n in range(5, 10)]
    assert "1 of the pool's 6 examples" in data.notes[-1]


@pytest.mark.parametrize("holdout", [0.1, 0.2, 0.3, 0.5])
def test_winograndes_twins_stay_on_one_side_of_the_holdout(holdout):
    data = Files(eval=str(CASES / "blank-a.jsonl"), holdout=holdout).load(CHOICE)
    pairs = Counter(example.id.partition("-")[0] for example in data.pool)
    assert set(pairs.values()) == {2}
    assert len(data.pool) < 24 * holdout + 2
    assert all("_" in each.question and len(each.choices) == 2 for each in data.questions)


@pytest.mark.parametrize(
    "sentence",
    [
        "Ann{n} is {word} than Bea{n} at chess, so ___ wins most of their games.",
        "Ann{n} lent her only coat to Bea{n}, for _ was {word} than ever.",
    ],
)
def test_twins_need_no_ids_and_may_differ_before_the_blank(tmp_path, sentence):
    rows = [
        {
            "sentence": sentence.format(n=n, word=word),
            "options": [f"Ann{n}", f"Bea{n}"],
            "label": at,
        }
        for at, word in enumerate(("better", "worse"))
        for n in range(12)
    ]
    assert set(Counter(each.choices for each in load(tmp_path, rows).pool).values()) == {2}


def test_a_holdout_that_would_lack_labels_is_stratified(tmp_path):
    rows = [{"text": f"T{n}", "label": f"intent{n % 150}"} for n in range(3000)]
    data = load(tmp_path, rows)
    assert set(Counter(golds(data.pool)).values()) == {4}
    assert len(labels_of(data)) == 150


@settings(max_examples=30)
@given(st.lists(st.integers(2, 9), min_size=2, max_size=12))
def test_every_label_with_two_rows_is_in_the_pool(tmp_path_factory, sizes):
    rows = [{"text": f"T{n} {m}", "label": f"L{n}"} for n, m in enumerate(sizes) for m in range(m)]
    data = load(tmp_path_factory.mktemp("labels"), rows)
    assert len(set(golds(data.pool))) == len(sizes)
    assert len(data.pool) + len(data.questions) == len(rows) > len(data.pool)


def test_free_answers_are_no_labels_and_the_message_names_the_holdout(tmp_path):
    with pytest.raises(UserError, match=r"dataset.holdout.*task=short_answer"):
        load(tmp_path, [{"question": f"Q{n}", "answer": f"a{n}"} for n in range(20)])


@pytest.mark.parametrize(
    "columns",
    [
        {"aliases": ["b", "c"]},
        {"Aliases": "b | c"},
        {"alias": "b", "answer2": "c"},
        {"acceptable_answers": ["a", "b", "c"], "wrong_answers": ["d"]},
        {"possible_answers": json.dumps(["b", "c"]), "s_aliases": ["d"]},
    ],
)
def test_other_right_answers_score_too(saved, columns):
    assert golds(saved([{"question": "Q", "answer": "a", **columns}])) == ["a", "b", "c"]


@pytest.mark.parametrize(
    ("spans", "kind", "answers"),
    [
        (["3", "3", "4"], "number", ["3", "4"]),
        (["Ansa", "the Ansa", "Ansa"], "span", ["Ansa", "the Ansa"]),
        (["Ansa", "Tey", "Tey", "Ansa"], "span", ["Ansa, Tey", "Tey, Ansa"]),
    ],
)
def test_the_hubs_drop_keeps_the_spans_of_one_answer_together(saved, spans, kind, answers):
    listed = {"spans": spans, "types": [kind] * len(spans)}
    row = {"query_id": "d0", "passage": "P", "question": "Q", "answers_spans": listed}
    assert golds(saved([row])) == answers


def test_numbered_options_are_no_aliases(saved):
    assert golds(saved([{"q": "Q", "answer1": "a", "answer2": "b", "gold": "a"}])) == ["a"]
