"""What each task gets from a user's own file."""

import json
from dataclasses import replace

import datasets
import pytest
from hypothesis import given
from hypothesis import strategies as st

from icl.data.local import Files
from icl.errors import UserError
from icl.types import Shape
from tests.data.writers import WRITERS, read, write_jsonl

FRUIT = ["fig", "lime", "plum"]
FORMATS = ["a.jsonl", "a.csv", "a.xlsx", "a.parquet", "pandas.json"]


def read_rows(folder, shape, rows, name="a.jsonl", **options):
    WRITERS[name](folder / name, rows)
    return read(folder / name, shape=Shape(shape), **options)


def right(examples):
    return [answer for example in examples for answer in example.answers]


@pytest.mark.parametrize("name", FORMATS)
@pytest.mark.parametrize(
    ("columns", "key", "answers"),
    [
        ({"choices": FRUIT}, "answer", FRUIT),
        ({"choices": FRUIT}, "label", [0, 1, 2]),
        ({"options": FRUIT}, "answer", [1, 2, 3]),
        ({"options": FRUIT}, "answer", ["(A)", "b", "C."]),
        ({"choices": dict(zip("XYZ", FRUIT, strict=True))}, "answer", "XYZ"),
        ({"choices": {"text": FRUIT, "label": ["3", "2", "1"]}}, "answerKey", "321"),
        ({"A": "fig", "B": "lime", "C": "plum", "D": ""}, "correct", "ABC"),
        ({"A": "fig", "B": "", "C": "lime", "D": "plum"}, "answer", "ACD"),
        ({"Option 1": "fig", "Option 2": "lime", "Option 3": "plum"}, "answer", [1, 2, 3]),
    ],
)
def test_an_answer_becomes_the_text_of_its_choice(tmp_path, caplog, name, columns, key, answers):
    rows = [{"question": "Q", **columns, key: answer} for answer in answers]
    found = read_rows(tmp_path, "choice", rows, name)
    assert (right(found), {each.choices for each in found}) == (FRUIT, {tuple(FRUIT)})
    assert not caplog.text


def test_arcs_own_files_nest_the_choices_and_may_number_them(tmp_path):
    def arc(keys, key):
        choices = [{"text": text, "label": k} for text, k in zip(FRUIT, keys, strict=True)]
        return {"question": {"stem": "Q", "choices": choices}, "answerKey": key}

    assert right(read_rows(tmp_path, "choice", [arc("ABC", "C"), arc("123", "1")])) == [
        "plum",
        "fig",
    ]
    assert right(read_rows(tmp_path, "choice", [arc("123", "2")])) == ["lime"]


@given(places=st.lists(st.integers(0, 3), min_size=1, max_size=4), data=st.data())
def test_choices_that_look_like_keys_are_read_right_or_refused(tmp_path_factory, places, data):
    form = data.draw(st.sampled_from(["text", "letter", "index0", "index1"]))
    options = st.permutations("0123") | st.permutations("ABCD") | st.permutations("2468")
    lists = [list(data.draw(options)) for _ in places]
    spelled = {"letter": "ABCD", "index0": "0123", "index1": "1234"}
    pairs = list(zip(lists, places, strict=True))
    rows = [
        {"q": "Q", "choices": each, "answer": spelled.get(form, each)[at]} for each, at in pairs
    ]
    folder, expected = tmp_path_factory.getbasetemp(), [each[at] for each, at in pairs]
    assert right(read_rows(folder, "choice", rows, answer_is=form)) == expected
    try:
        assert right(read_rows(folder, "choice", rows)) == expected
    except UserError as error:
        assert f"dataset.answer_is={form}" in str(error)


def test_a_separator_splits_a_cell_of_choices(tmp_path):
    rows = [{"question": "Q", "choices": "fig | lime | plum", "answer": "B"}]
    with pytest.raises(UserError, match="list_separator"):
        read_rows(tmp_path, "choice", rows, "a.csv")
    assert right(read_rows(tmp_path, "choice", rows, "a.csv", list_separator="|")) == ["lime"]


@pytest.mark.parametrize(
    ("bad", "message"),
    [
        ({"choices": FRUIT, "answer": "D"}, "line 3: the answer 'D' is none of the choices"),
        ({"choices": ["fig", "fig"], "answer": "A"}, "line 3: it has fewer than two"),
        ({"answer": "A"}, "it has no choices"),
    ],
)
def test_a_bad_choice_row_is_named_or_skipped(tmp_path, bad, message):
    rows = [{"q": "Q", "choices": FRUIT, "answer": key} for key in "AB"] + [{"q": "Q", **bad}]
    with pytest.raises(UserError, match=message):
        read_rows(tmp_path, "choice", rows)
    assert right(read_rows(tmp_path, "choice", rows, skip_bad_rows=True)) == ["fig", "lime"]


@pytest.mark.parametrize("name", FORMATS)
@pytest.mark.parametrize(
    ("values", "labels"),
    [
        ([1, 0], ["bad", "good"]),
        (["1.0", "0.000e+00"], ["bad", "good"]),
        ([True, False], {False: "bad", True: "good"}),
        (["POS", "neg"], {"neg": "bad", "pos": "good"}),
        ([5, 1], {1: "bad", 2: "bad", 5: "good"}),
        (["good", "Bad"], ["bad", "good"]),
    ],
)
def test_labels_get_the_users_words(tmp_path, name, values, labels):
    rows = [{"sentence": "S", "label": value} for value in values]
    found = read_rows(tmp_path, "choice", rows, name, labels=labels)
    assert (right(found), found[0].choices) == (["good", "bad"], ("bad", "good"))


def test_unnamed_labels_stay_as_written_and_leave_the_choices_to_the_task(tmp_path):
    rows = [{"premise": "P", "hypothesis": "H", "label": 2}]
    [found] = read_rows(tmp_path, "choice", rows)
    assert (found.context, found.question, found.answers, found.choices) == ("P", "H", ("2",), ())


@pytest.mark.parametrize(
    ("labels", "message"),
    [
        (["a", "b"], "line 1: the label '2' has no word"),
        (["a", "a"], "two different words"),
        ("a,b", "is one text"),
        ([1, 2, 3], "would rename the label 0 to 1"),
        (["a", None], "not a word"),
        ({"x": "a", "X": "b", 2: "c"}, "twice"),
    ],
)
def test_wrong_label_words_are_refused(tmp_path, labels, message):
    with pytest.raises(UserError, match=message):
        read_rows(tmp_path, "choice", [{"text": "T", "label": 2}], labels=labels)


def test_class_labels_bring_their_names_to_the_choice_task_only(tmp_path):
    table = datasets.Dataset.from_dict({"question": ["Q", "R"], "answer": [1, 0]})
    table = table.cast_column("answer", datasets.ClassLabel(names=["bad", "good"]))
    table.save_to_disk(tmp_path / "saved")
    table.to_parquet(tmp_path / "a.parquet")
    for path in (tmp_path / "saved", tmp_path / "a.parquet"):
        assert right(read(path, shape=Shape.CHOICE)) == ["good", "bad"]
        assert right(read(path, shape=Shape.CHOICE, labels=["no", "yes"])) == ["yes", "no"]
        assert right(read(path)) == ["1", "0"]


STEPS = "Half is 8/2=4.\nThen add 1."


@pytest.mark.parametrize("name", FORMATS)
@pytest.mark.parametrize(
    ("columns", "answer", "rationale"),
    [
        ({"answer": "Half is 8/2=<<8/2=4>>4.\nThen add 1.\n#### 1,005"}, "1,005", STEPS),
        ({"answer": 5, "rationale": STEPS}, "5", STEPS),
        ({"answer": 5, "steps": STEPS.split("\n")}, "5", STEPS),
        ({"answer": 5, "solution": STEPS + "\n#### 5"}, "5", STEPS),
        (
            {"solution": "So $\\boxed{\\frac{1}{2}}$."},
            "\\frac{1}{2}",
            "So $\\boxed{\\frac{1}{2}}$.",
        ),
        ({"answer": "$\\boxed{5}$"}, "5", None),
        ({"answer": 5}, "5", None),
    ],
)
def test_a_rationale_is_kept_apart_from_the_final_answer(
    tmp_path, name, columns, answer, rationale
):
    [found] = read_rows(tmp_path, "reasoning", [{"problem": "P", **columns}], name)
    assert (found.answers, found.rationale) == ((answer,), rationale)


@pytest.mark.parametrize("answer", [STEPS, STEPS + "\n####"])
def test_steps_without_a_final_answer_are_refused(tmp_path, answer):
    with pytest.raises(UserError, match="final answer"):
        read_rows(tmp_path, "reasoning", [{"question": "Q", "answer": answer}])


@pytest.mark.parametrize("name", FORMATS)
@pytest.mark.parametrize(
    "row",
    [
        {"document": "One. Two.", "summaries": ["A.", "B."]},
        {"source": ["One.\n", " Two."], "target": ["A.", "B."]},
        {"text": "One. Two.", "references": ["A.", "B."]},
    ],
)
def test_a_document_is_the_passage_and_needs_no_question(tmp_path, name, row):
    found, _ = read_rows(tmp_path, "long_answer", [row, row], name)
    assert (found.question, found.context, found.answers) == ("", "One. Two.", ("A.", "B."))


def test_a_source_beside_a_question_is_no_document(tmp_path):
    [found] = read_rows(tmp_path, "long_answer", [{"q": "Why?", "answer": "So.", "source": "web"}])
    assert (found.question, found.context) == ("Why?", None)


def test_a_document_cannot_be_left_out(tmp_path):
    path = write_jsonl(tmp_path / "a.jsonl", [{"text": t, "summary": "S"} for t in "ABC"])
    with pytest.raises(UserError, match="nothing to ask"):
        Files(eval=path, use_context=False).load(Shape.LONG_ANSWER)
    with pytest.raises(UserError, match="the document is empty"):
        read_rows(tmp_path, "long_answer", [{"text": " ", "summary": "S"}])


@pytest.mark.parametrize(
    ("content", "task"),
    [("text,label\nT,1\n", "choice"), ('{"article": "A", "highlights": "H"}', "long_answer")],
)
def test_columns_that_fit_another_task_name_it(tmp_path, content, task):
    with pytest.raises(UserError, match=f"task={task}"):
        read(tmp_path / "a", content)


def test_other_tasks_columns_count_in_a_fingerprint_only_where_they_are_read(tmp_path):
    def load(shape, **more):
        rows = [{"question": f"Q{n}", "answer": "A", **more} for n in range(5)]
        return Files(eval=write_jsonl(tmp_path / f"{len(json.dumps(more))}", rows)).load(shape)

    plain = load(Shape.SHORT_ANSWER)
    assert plain.fingerprint == "63a2eb62fee40867e24d907b389d3699"  # as the first release made it
    others = {"choices": ["A", *FRUIT], "rationale": "So.", "label": 1, "summary": "S", "text": "T"}
    assert load(Shape.SHORT_ANSWER, **others).fingerprint == plain.fingerprint
    changed = [load(Shape.CHOICE, choices=FRUIT[:size]) for size in (2, 3)]
    changed += [load(Shape.REASONING, rationale=text) for text in ("So.", "Thus.")]
    assert len({each.fingerprint for each in [plain, *changed]}) == 5


def test_label_words_and_their_order_define_the_cell(tmp_path):
    rows = [{"text": f"T{n}", "label": n % 2} for n in range(5)]
    source = Files(eval=write_jsonl(tmp_path / "a.jsonl", rows), labels={0: "a", 1: "b"})
    turned = replace(source, labels={1: "b", 0: "a"})
    assert source.settings() == replace(source, labels=["a", "b"]).settings() != turned.settings()
    assert [each.load(Shape.CHOICE).pool[0].choices for each in (source, turned)] == [
        ("a", "b"),
        ("b", "a"),
    ]


def test_choices_that_differ_only_in_case_stay_apart(tmp_path):
    rows = [{"question": "Which genotype?", "choices": ["TT", "Tt", "tt"], "answer": "tt"}]
    assert right(read_rows(tmp_path, "choice", rows)) == ["tt"]


def test_class_names_never_stand_in_for_a_rows_own_choices(tmp_path):
    table = datasets.Dataset.from_list([{"question": "Q", "choices": ["B", "A"], "answer": 0}])
    table.cast_column("answer", datasets.ClassLabel(names=["A", "B"])).save_to_disk(tmp_path)
    assert right(read(tmp_path, shape=Shape.CHOICE)) == ["B"]


def test_a_repeated_option_counts_once_and_keeps_its_place_in_the_files_own_list(tmp_path):
    rows = [{"question": "Q", "choices": ["fig", "fig", "lime", "plum"], "answer": "C"}]
    [found] = read_rows(tmp_path, "choice", rows)
    assert (found.choices, found.listed[2], found.answers) == (tuple(FRUIT), "lime", ("lime",))
