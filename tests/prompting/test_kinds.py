from typing import get_args

import pytest
from hypothesis import given
from hypothesis import strategies as st

from icl.prompting.kinds import Kind, answer_kind


@pytest.mark.parametrize(
    ("question", "answer", "kind"),
    [
        ("When did the bridge open?", "3\u00a0March 1932", "date"),
        ("In what year was the abbey founded?", "910", "date"),
        ("the album's release date", "May 5, 2017", "date"),
        ("How many people live there?", "1932", "number"),
        ("What did the tower cost?", "about $4 million", "number"),
        ("how long is the river", "twelve miles", "number"),
        (" Who painted it? ", "Vincent van Gogh", "person"),
        ("Which Polish scientist found radium?", "Marie Curie", "person"),
        ("who wrote the opera when he was in vienna", "Mozart", "person"),
        ("Where was she born?", "Warsaw", "place"),
        ("What is the capital of Peru?", "Lima", "place"),
        ("Who passed the law?", "the Labour Party", "other"),
        ("who won the world cup", "Brazil", "other"),
        ("When do owls hunt?", "after dark", "other"),
        ("Where is bile stored?", "in the gallbladder", "other"),
        ("What did the king eat?", "Cheddar", "other"),
    ],
)
def test_the_kind_follows_both_the_question_and_the_answer(question, answer, kind):
    assert answer_kind(question, answer) == kind


@given(st.text(), st.text())
def test_any_text_has_a_kind_that_white_space_does_not_change(question, answer):
    kind = answer_kind(question, answer)
    assert kind in get_args(Kind)
    assert answer_kind(f" {question}\n", f"\u00a0{answer} ") == kind
