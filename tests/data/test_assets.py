import json
import re
import runpy
from importlib.resources import files
from pathlib import Path

import pytest

from icl.data.local import Sample
from icl.text import holds_answer, normalize, sentence_spans
from icl.types import Shape

ASSETS = files("icl") / "assets"


def read(sample, split):
    text = (ASSETS / "sample" / sample / f"{split}.jsonl").read_text(encoding="utf-8")
    return [json.loads(line) for line in text.splitlines()]


def test_the_word_list_is_long_sorted_and_survives_normalising():
    words = (ASSETS / "words.txt").read_text(encoding="utf-8").splitlines()
    assert len(words) >= 10_000
    assert words == sorted(set(words))
    assert all(re.fullmatch("[a-z]+", word) and normalize(word) == word for word in words)


@pytest.mark.parametrize("sample", ["open_book", "closed_book"])
def test_the_pool_shares_no_question_or_passage_with_the_evaluation(sample):
    pool, questions = read(sample, "train"), read(sample, "eval")
    assert len(pool) >= 40 and len(questions) == 100
    rows = pool + questions
    assert len({row["id"] for row in rows}) == len(rows)
    assert len({normalize(row["question"]) for row in rows}) == len(rows)
    assert all(("context" in row) == (sample == "open_book") for row in rows)
    assert all(row["answers"] and all(map(normalize, row["answers"])) for row in rows)
    passages = {row["context"] for row in pool if "context" in row}
    assert not any(row.get("context") in passages for row in questions)


def test_each_short_passage_holds_its_first_answers_verbatim():
    for row in read("open_book", "train") + read("open_book", "eval"):
        passage, answer = row["context"], row["answers"][0]
        assert answer in passage and holds_answer(passage, answer, "en"), row["id"]
        assert len(sentence_spans(passage, "en")) in (3, 4), row["id"]


def test_the_large_sample_is_what_its_script_writes(tmp_path):
    runpy.run_path(str(Path(__file__).parents[2] / "scripts/large_sample.py"))["write"](tmp_path)
    for file in Sample(kind="large").files():
        assert (tmp_path / file.name).read_text() == file.read_text()


def test_the_large_sample_has_short_passages_that_hold_their_answers():
    data = Sample(kind="large").load()
    assert (len(data.pool), len(data.questions)) == (200, 1200)
    assert len({each.context for each in data.questions}) == 300
    for each in [*data.pool, *data.questions]:
        assert 25 <= len(each.context.split()) <= 45
        assert holds_answer(each.context, each.answers[0], "en"), each.id


@pytest.mark.parametrize("kind", ["choice", "reasoning", "long_answer"])
def test_each_tasks_sample_serves_sixteen_demonstrations(kind, caplog):
    data = Sample(kind=kind).load(Shape(kind))
    assert len(data.pool) >= 16 and len(data.questions) >= 16 and not caplog.text
    assert all(bool(each.rationale) == (kind == "reasoning") for each in data.pool)
    assert data.open_book == (kind == "long_answer")
