from typing import get_args

import pytest
from hypothesis import given
from hypothesis import strategies as st

from icl.prompting.kinds import Kind, answer_kind
from icl.types import Dataset, Example
from tests.tasks.asking import builder_of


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


GERMAN = ["Wann wurde die Mühle gebaut?", "Was steht in der Halle?", "Wer hat das Lied gesungen?"]


@pytest.mark.parametrize(
    ("questions", "language", "applies"),
    [
        (["Who built the mill?"], "de", False),
        (GERMAN, "en", False),
        (["Quand le moulin a-t-il été construit ?", "Qui a écrit ce roman ?"], "en", False),
        (["Wat is de hoofdstad van Spanje?", "Wie was de eerste koning?"], "en", False),
        (["Кто построил мельницу?"], "en", False),
        (["谁建了磨坊？"], "en", False),
        (["Who sang Über allen Gipfeln ist Ruh?"], "en", True),
        (["capital city of Burkina Faso", "tallest mountain in Ecuador"], "en", True),
        (["12 + 3", "sqrt(16)"], "en", True),
    ],
)
def test_same_type_is_refused_where_the_data_is_not_english(questions, language, applies):
    pool = [Example(f"p{i}", text, (str(i),)) for i, text in enumerate(questions)]
    dataset = Dataset("given", pool, pool, "", False, language)
    for chosen in (
        ("perturbation=same_type",),
        ("perturbation=mix", "perturbation.parts=[same_type]"),
    ):
        reason = builder_of(*chosen, dataset=dataset).why_not_applicable()
        assert reason is None if applies else "not in English" in reason
