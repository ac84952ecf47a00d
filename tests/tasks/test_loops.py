"""A reply of 200 kB that repeats a tag is read like a short one. Quadratic time takes minutes."""

import pytest

from icl.tasks.replies.extraction import extract_prediction
from icl.tasks.replies.naming import named_choice
from icl.tasks.task import ANY_CHAT
from tests.tasks.test_final_answers import is_right


def loop(piece):
    return piece * (200_000 // len(piece))


@pytest.mark.parametrize("piece", ["<answer>\n", "Answer: ", "<thought></thought>", "```\n"])
def test_a_short_answer_is_found_behind_a_loop(piece):
    assert extract_prediction(loop(piece) + "Ansa\nMore.", ANY_CHAT) == "Ansa"


def test_a_box_that_never_closes_is_no_wrapper():
    assert extract_prediction(loop("<|begin_of_box|>"), ANY_CHAT) == loop("<|begin_of_box|>")


@pytest.mark.parametrize(
    "piece", ["<answer>", "\\boxed{", "#### ", "The answer is ", "1,", "$", " "]
)
def test_a_final_answer_is_found_behind_a_loop(piece):
    assert is_right(f"{loop(piece)}\nThe answer is 18.", "18")


def test_a_choice_is_found_behind_a_loop():
    assert (
        named_choice(loop("not negative, ") + "but positive", ["negative", "positive"], True) == 1
    )
