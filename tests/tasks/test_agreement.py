import pytest

from icl.tasks.agreement import agree


@pytest.mark.parametrize(
    ("task", "one", "other", "expected"),
    [
        ("short_answer", "The Billing.", "billing", True),
        ("short_answer", "-5", "5", False),
        ("short_answer", "?", "!", False),
        ("choice", "A", "a", False),
        ("reasoning", "$1,000.00", "1000", True),
        ("reasoning", "5 cm", "5 kg", False),
        ("long_answer", "It rains.\n", "it rains", True),
        ("long_answer", "It rains", "It pours", False),
        ("users_own", "x", "x", True),
        ("users_own", "x", "X", False),
        ("short_answer", "", "billing", False),
        ("short_answer", "", "", None),
        ("choice", None, "", None),
    ],
)
def test_each_task_has_its_own_notion_of_the_same_answer(task, one, other, expected):
    assert agree(one, other, {"task": task}, "general") is expected
    assert agree(other, one, {"task": task}, "general") is expected
