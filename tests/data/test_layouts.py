"""The layouts of well-known datasets. The files in cases/ are model-written."""

import json
from pathlib import Path

import datasets
import pandas as pd
import pytest
from pyarrow import feather

from icl.data.local import Files
from icl.errors import UserError
from tests.data.writers import WRITERS, notes, read

CASES = Path(__file__).parent / "cases"
VELM = "Velm: Velm is a market town, founded in 1612.\nAnsa: The Ansa runs through Velm."
ROWS = [{"question": f"Q{n}?", "answer": "007"} for n in range(5)]


def row(tmp_path, options=None, **columns):
    return read(tmp_path / "a.jsonl", json.dumps({"question": "Q", **columns}), **options or {})[0]


@pytest.mark.parametrize("saved_as", [None, "a.parquet", "a.csv", "pandas.json"])
def test_musique_has_every_paragraph_and_its_aliases(tmp_path, caplog, saved_as):
    path = CASES / "paragraphs.jsonl"
    if saved_as:
        rows, path = list(map(json.loads, path.read_text().splitlines())), tmp_path / saved_as
        WRITERS[saved_as](path, rows)
    first = read(path)[0]
    assert (first.id, first.context, first.answers) == ("2hop_0", VELM, ("Ansa", "the Ansa River"))
    assert not caplog.text


def test_musique_marks_a_question_that_its_paragraphs_do_not_answer(tmp_path):
    assert row(tmp_path, answer="a", answerable=False).answers == ()


def test_hotpot_has_every_titles_sentences_in_order(tmp_path, caplog):
    expected = (
        "Velm: Velm is a market town. It was founded in 1612.\nAnsa: The Ansa runs through Velm."
    )
    first = read(CASES / "nested-context.json")[0]
    assert (first.id, first.context, caplog.text) == ("h0", expected, "")
    pairs = json.loads((CASES / "nested-context.json").read_text())[0]["context"]
    as_on_hub = dict(zip(("title", "sentences"), zip(*pairs, strict=True), strict=True))
    assert row(tmp_path, answer="a", context=as_on_hub).context == expected


def test_drop_answers_are_the_number_the_spans_or_the_date(tmp_path):
    found = read(CASES / "qa-pairs.json")
    assert (len(found), len({each.context for each in found})) == (15, 5)
    assert [(each.id, *each.answers) for each in found[:3]] == [
        ("d0a", "3"),
        ("d0b", "Ansa"),
        ("d0c", "1612"),
    ]
    blank = {"number": "", "spans": [], "date": {"day": "", "month": "", "year": ""}}
    date = blank | {"date": {"year": "1612", "month": "May", "day": "3"}}
    both = row(tmp_path, answer=blank | {"spans": ["Ansa", "Tey"]}, validated_answers=[date, blank])
    assert both.answers == ("Ansa, Tey", "3 May 1612")
    with pytest.raises(UserError, match="the answer is blank"):
        row(tmp_path, answer=blank)


def test_truthful_qa_is_closed_book_and_all_its_correct_answers_score():
    path = CASES / "best-answer.csv"
    found = read(path)
    assert (found[0].answers, found[0].context) == (("The Ansa", "Ansa River"), None)
    assert read(path, list_separator=";") == found
    assert read(path, answer_column="Correct Answers", list_separator=";") == found


def test_one_part_of_an_answer_is_never_taken_for_the_whole(tmp_path):
    path = CASES / "two-part-answers.jsonl"
    with pytest.raises(
        UserError, match=r"line 1: the answer has 2 parts.*answer_column=answer\.\*"
    ):
        read(path)
    assert read(path, answer_column="answer.*")[0].answers == ("Ansa", "the Ansa River", "1612")
    assert row(tmp_path, answer=[["one", "1"]]).answers == ("one", "1")


def test_ranked_passages_give_the_first_and_say_how_to_get_all(tmp_path):
    ranked = [{"title": "T", "text": "One."}, {"title": "U", "text": "Two."}]
    assert row(tmp_path, answer="a", ctxs=ranked).context == "One."
    assert "dataset.context_column=ctxs.text" in notes(read(tmp_path / "a.jsonl"))
    everything = row(tmp_path, {"context_column": "ctxs.text"}, answer="a", ctxs=ranked)
    assert everything.context == "One.\nTwo."
    assert row(tmp_path, answer="a", paragraphs=ranked).context == "T: One.\nU: Two."


def test_a_long_arrow_table_is_read_whole(tmp_path):
    rows = [{"question": f"Q{n}", "answer": "a", "notes": "x"} for n in range(600)]
    WRITERS["a.parquet"](tmp_path / "a.parquet", rows)
    assert [e.question for e in read(tmp_path / "a.parquet")] == [r["question"] for r in rows]


def test_a_saved_dataset_and_arrow_files_read_like_json(tmp_path):
    table = datasets.Dataset.from_list(ROWS)
    table.save_to_disk(tmp_path / "saved", num_shards=2)
    datasets.DatasetDict(test=table).save_to_disk(tmp_path / "one")
    feather.write_feather(pd.DataFrame(ROWS), tmp_path / "a.arrow")
    expected = read(tmp_path / "a.json", json.dumps(ROWS))
    for name in ("saved", "one", "a.arrow", "one/test/data-00000-of-00001.arrow"):
        assert read(tmp_path / name) == expected


def test_a_folder_that_is_not_one_table_says_what_to_name(tmp_path):
    table = datasets.Dataset.from_list(ROWS)
    datasets.DatasetDict(train=table, test=table).save_to_disk(tmp_path / "both")
    with pytest.raises(UserError, match=r"splits \['train', 'test'\].*dataset.eval="):
        read(tmp_path / "both")
    with pytest.raises(UserError, match="not one that save_to_disk wrote"):
        read(tmp_path)
    shard = tmp_path / "both/test/data-00000-of-00001.arrow"
    shard.write_bytes(shard.read_bytes()[:-40])
    for path in (shard, shard.parent):
        with pytest.raises(UserError, match="not a readable"):
            read(path)


def test_a_saved_dataset_is_read_again_when_it_is_saved_again(tmp_path):
    source = Files(eval=str(tmp_path))
    for rows in (ROWS, ROWS[:3]):
        datasets.Dataset.from_list(rows).save_to_disk(tmp_path)
        assert len(source.load().pool) + len(source.load().questions) == len(rows)


def test_a_named_answer_column_gets_aliases_only_on_request(tmp_path):
    columns, named = {"answer": "a", "answer_aliases": ["b"]}, {"answer_column": "answer"}
    assert row(tmp_path, named, **columns).answers == ("a",)
    assert "Not used: 'answer_aliases'" in notes(read(tmp_path / "a.jsonl", **named))
    both = named | {"aliases_column": "answer_aliases"}
    assert row(tmp_path, both, **columns).answers == ("a", "b")
