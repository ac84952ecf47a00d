import json
from dataclasses import replace

import pytest

from icl.data.hub import HubOrFolder
from icl.data.local import Files, Sample
from icl.data.source import require_known_exclusions
from icl.errors import UserError
from icl.text import normalize
from tests.data.writers import WRITERS, write_jsonl

ROWS = [
    {"id": n, "question": f"Question {n}?", "answer": f"a{n}", "context": f"Passage {n // 3}."}
    for n in range(60)
]


@pytest.fixture
def source(tmp_path):
    return Files(eval=write_jsonl(tmp_path / "quiz.jsonl", ROWS))


def ids(examples):
    return [example.id for example in examples]


def two_files(folder, train, questions, **options):
    def write(name, rows):
        keys = ("question", "answer", "context")
        return write_jsonl(folder / name, [dict(zip(keys, row, strict=False)) for row in rows])

    return Files(train=write("t.jsonl", train), eval=write("e.jsonl", questions), **options).load()


def test_one_file_holds_out_whole_passages_in_file_order(source):
    data = source.load()
    assert (data.name, len(data.pool), len(data.questions)) == ("quiz.jsonl", 12, 48)
    assert not {e.context for e in data.pool} & {e.context for e in data.questions}
    assert ids(data.pool) == sorted(ids(data.pool), key=int)


def test_questions_are_shuffled_by_passage_whatever_the_row_order(source, tmp_path):
    questions = source.load().questions
    backwards = Files(eval=write_jsonl(tmp_path / "backwards.jsonl", ROWS[::-1]))
    assert backwards.load().questions == questions
    passages = [int(question.id) // 3 for question in questions]
    assert passages[0::3] == passages[1::3] == passages[2::3] != sorted(passages[0::3])


def test_without_context_the_same_questions_come_in_the_same_order(source):
    full, closed = source.load(), replace(source, use_context=False).load()
    assert (ids(closed.pool), ids(closed.questions)) == (ids(full.pool), ids(full.questions))
    assert {e.context for e in [*closed.pool, *closed.questions]} == {None}
    assert full.open_book and not closed.open_book
    assert closed.fingerprint != full.fingerprint


def test_exclude_keeps_the_order_and_the_pool_and_is_on_the_record(source, tmp_path):
    data = source.load()
    first, *rest = ids(data.questions)
    (tmp_path / "ids.txt").write_text(f"{first}\n\nnone\n")
    for exclude in (("none", int(first)), str(tmp_path / "ids.txt")):
        fewer = replace(source, exclude=exclude)
        assert (ids(fewer.load().questions), fewer.load().pool) == (rest, data.pool)
        assert fewer.settings()["exclude"] == [first, "none"]


def test_a_mistyped_exclusion_is_refused_unless_another_dataset_has_it(source, tmp_path):
    mine = replace(source, exclude=("q7", source.load().pool[0].id))
    with pytest.raises(UserError, match=r"no evaluation question \['q7'\].*like '7'"):
        require_known_exclusions([(mine, mine.load())])
    rows = [row | {"id": f"q{row['id']}"} for row in ROWS]
    other = replace(mine, eval=write_jsonl(tmp_path / "other.jsonl", rows))
    require_known_exclusions([(each, each.load()) for each in (mine, other)])


def test_data_is_read_once_and_again_when_its_file_changes(source, tmp_path):
    before = source.load()
    assert replace(source).load() is before
    assert replace(source, label="mine").load().name == "mine"
    write_jsonl(tmp_path / "quiz.jsonl", ROWS[:30])
    assert source.load().fingerprint != before.fingerprint


def test_settings_are_plain_and_ignore_spelling_and_label():
    one = Files(eval="./a.csv", language="zh-CN", label="x").settings()
    assert one == Files(eval="a.csv", language="ZH").settings() == json.loads(json.dumps(one))


def test_an_evaluation_question_never_stays_in_the_pool(tmp_path):
    train = [("who  wrote EMMA", "x"), ("What is 12+3?", "15")]
    data = two_files(tmp_path, train, [("Who wrote “Emma”?", "Austen"), ("What is 1+23?", "24")])
    assert [example.question for example in data.pool] == ["What is 12+3?"]
    assert "1 of the pool's 2 examples" in data.notes[-1]


def test_a_generic_question_is_a_new_one_on_each_passage(tmp_path):
    train = [("Good?", "yes", "A"), ("Good?", "no", "B"), ("Good?", "yes", "C")]
    train += [("Who wrote Emma?", "Austen", "D")]
    questions = [("Good?", "yes", "C"), ("Who wrote Emma?", "Austen", "E")]
    assert [e.context for e in two_files(tmp_path, train, questions).pool] == ["A", "B"]
    assert not two_files(tmp_path, train, questions, use_context=False).pool


def test_both_files_need_passages_or_neither(tmp_path):
    with pytest.raises(UserError, match="only the evaluation data has passages"):
        two_files(tmp_path, [("Q", "a")], [("R", "b", "P")])
    assert not two_files(tmp_path, [("Q", "a")], [("R", "b", "P")], use_context=False).open_book


def test_no_answer_is_set_only_where_a_question_is_unanswerable(source, tmp_path):
    assert source.load().no_answer is None
    write_jsonl(tmp_path / "quiz.jsonl", [*ROWS[1:], ROWS[0] | {"answer": "", "is_impossible": 1}])
    assert source.load().no_answer == "unanswerable"


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"language": False}, "Norwegian"),
        ({"language": "german"}, "not a code"),
        ({"holdout": 1}, "dataset.holdout"),
        ({"no_answer": ""}, "dataset.no_answer"),
        ({"eval": None}, "dataset.eval"),
        ({"exclude": "q1"}, "names no file"),
        ({"exclude": tuple(range(60))}, "no questions"),
        ({"context_column": "contxt"}, "Did you mean 'context'"),
        ({"encoding": "klingon"}, "not a text encoding"),
    ],
)
def test_a_wrong_setting_is_refused(source, change, message):
    with pytest.raises(UserError, match=message):
        replace(source, **change).load()


@pytest.mark.parametrize("kind", ["open_book", "closed_book"])
def test_the_sample_serves_sixteen_demonstrations_without_a_warning(kind, caplog):
    data = Sample(kind=kind).load()
    assert len(data.pool) >= 16 and len(data.questions) >= 100
    assert data.open_book == (kind == "open_book")
    assert data.normalization == "squad"
    assert not caplog.text


@pytest.mark.parametrize(("name", "sizes"), [("squad", (2569, 8001)), ("nq", (1800, 3610))])
def test_real_data_loads_whole_from_a_folder(real_data, name, sizes):
    data = HubOrFolder(name=name, folder=name, data_dir=str(real_data)).load()
    assert (len(data.pool), len(data.questions)) == sizes


@pytest.mark.parametrize("name", WRITERS)
def test_only_squads_own_layout_brings_squads_rules(tmp_path, name):
    rows = [{"question": f"Q{n}", "answers": ["a"], "context": f"P{n}"} for n in range(5)]
    WRITERS[name](tmp_path / name, rows)
    rules = Files(eval=str(tmp_path / name)).load().normalization
    assert rules == ("squad" if name == "squad.json" else "general")


@pytest.mark.parametrize("name", ["a.jsonl", "a.csv", "a.parquet"])
def test_the_hubs_layout_of_squad_brings_squads_rules(tmp_path, name):
    answers = {"text": ["a"], "answer_start": [0]}
    WRITERS[name](tmp_path / name, [{"question": f"Q{n}", "answers": answers} for n in range(5)])
    assert Files(eval=str(tmp_path / name)).load().normalization == "squad"


def test_a_normalization_that_the_user_sets_is_part_of_the_cell(source):
    chosen = replace(source, normalization="trivia_qa")
    assert (source.load().normalization, chosen.load().normalization) == ("general", "trivia_qa")
    assert chosen.settings() == source.settings() | {"normalization": "trivia_qa"}


@pytest.mark.parametrize(
    ("text", "trivia_qa"),
    [
        ("Jay-Z", "jay z"),
        ("The_Who", "who"),
        ("O’Neill´s ‘U.S.A.’", "o neill s u s"),
    ],
)
def test_trivia_qa_puts_a_space_for_punctuation(text, trivia_qa):
    assert normalize(text, "en", "trivia_qa") == trivia_qa != normalize(text)
