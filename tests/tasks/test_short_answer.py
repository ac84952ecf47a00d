import pytest

from icl.tasks.extraction import extract_prediction, is_complete, spent_on_reasoning
from icl.tasks.short_answer import score
from icl.types import Example, Message, Request

CHAT = Request("", messages=(Message("user", "?"),), label="A:")


@pytest.mark.parametrize(
    ("prediction", "answers", "language", "em", "f1"),
    [
        ("The  Eiffel Tower!", ["eiffel tower"], "en", 1, 1),
        ("tall tower", ["x", "Eiffel Tower"], "en", 0, 0.5),
        ("", ["---"], "en", 0, 0),
        ("A+", ["A+"], "en", 1, 1),
        ("", ["*", "star"], "en", 0, 0),
        ("14\u00a0May", ["14 May"], "en", 1, 1),
        ("“Rome”", ["Rome"], "en", 0, 0),
        ("„der Rhein“", ["Rhein"], "de", 1, 1),
        ("北京市。", ["北京"], "zh", 0, 0.8),
        ("Unanswerable.", [], "en", 1, 1),
        ("Rome", [], "en", 0, 0),
    ],
)
def test_scores_follow_the_official_rules(prediction, answers, language, em, f1):
    example = Example("", "", tuple(answers))
    assert score(prediction, example, language, "unanswerable") == {"em": em, "f1": f1}


def test_a_base_models_answer_ends_at_its_first_line_break():
    assert extract_prediction(" Rome, Italy. \nQuestion:", Request("")) == "Rome, Italy."
    assert extract_prediction("\nRome", Request("")) == ""


@pytest.mark.parametrize(
    "text",
    [
        "\n\nRome\nsince",
        "Answer: Rome\n",
        "**Answer:**\nRome\n",
        "A: Rome\n",
        "<think>\nParis?\n</think>\n\nRome\n",
        "Paris?\n</think>Rome\n",
    ],
)
def test_a_chat_models_answer_is_found_behind_what_precedes_it(text):
    assert extract_prediction(text, CHAT) == "Rome"
    assert is_complete(text, CHAT)


@pytest.mark.parametrize("text", ["\n\n", "Answer:\n", "<think>\nParis?\n", "<think></think>\n\n"])
def test_a_chat_model_is_not_stopped_before_its_answer(text):
    assert not is_complete(text, CHAT)
    assert spent_on_reasoning(text, CHAT) == ("<think>" in text)
