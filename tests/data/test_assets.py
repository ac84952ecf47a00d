import json
import re
from importlib.resources import files

import pytest

from icl.text import holds_answer, normalize, sentence_spans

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
