import json
from dataclasses import replace

import pytest

from icl.cli.score import main
from icl.tasks.reasoning import Reasoning
from icl.tasks.replies.same_answer import is_same_answer
from icl.tasks.task import ANY_CHAT
from icl.types import Completion, Example, Request
from tests.options import settings_of
from tests.tasks.asking import builder_of, scored

BASE = Request("", stop=("\nQuestion:",))
CHAT = replace(ANY_CHAT, stop=BASE.stop)
SAMPLE = ("dataset=sample_reasoning", "k=2")


def read(text, request=BASE, gold="7", **settings):
    return Reasoning(name="reasoning", **settings).read(text, request, Example("", "", (gold,)))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("The answer is 3.\n\\boxed{4}\n#### 18\nSo 5.", "18"),
        ("The answer is 3, or $\\boxed{1{,}200}$ in 2 days", "1,200"),
        ("\\boxed{\\frac{3}{4}} of 8", "3/4"),
        ("So the answer is $18.50 for 9 eggs.\nCheck: 2", "18.50"),
        ("The answer is 3 + 4 = 7 apples. Then 2 = 2.", "7"),
        ("**Final answer:** -$5, after 2 days", "-5"),
        ("The answer is as follows.\nShe has 12.", "12"),
        ("#### Step 1\nShe has 12, then 20-3", "3"),
        ("She has 4.\nThen 1,000,000.\n\nQuestion: 2?\nThe answer is 9.", "1,000,000"),
        ("The answer is 18.\nThe answer is 1", "18"),
        ("It takes .5", ".5"),
        ("The answer is 3e-4 m.", "3e-4"),
        ("No idea.", ""),
    ],
)
def test_the_final_answer_is_the_best_marked_number(text, expected):
    assert read(text) == expected


def test_a_chat_model_may_think_write_paragraphs_and_correct_itself():
    text = "<think>#### 1</think>\n\nThe answer is 2.\n\nNo, wait. The answer is **7**."
    assert read(text, CHAT) == "7"


def test_a_final_answer_may_be_text_and_its_line_the_users_own():
    assert read("It has 4 legs.\nThe answer is Apollo 11.", gold="a cat") == "Apollo 11"
    assert read("It has 4 legs.\nyes", gold="no") == "yes"
    assert read("Also 7.\nNoch 2", conclusion="Also {answer}.") == "7"


@pytest.mark.parametrize(
    ("prediction", "gold", "is_same"),
    [
        ("1000.00", "1,000", True),
        ("3/4", "0.75", True),
        ("18", "$18", True),
        ("1250.5", "1.2505E+03", True),
        ("-3", "3", False),
        ("1.5", "15", False),
        ("1/0", "1", False),
        ("9" * 5000, "9", False),
        ("(b)", "B", True),
        ("x + 1", "x+1", True),
        ("caf\u00e9", "cafe\u0301", True),
        ("-18", "\u2212\uff11\uff18", True),
        ("x-1", "x+1", False),
        ("", ".", False),
    ],
    ids=lambda value: str(value)[:10],
)
def test_numbers_are_compared_as_numbers(prediction, gold, is_same):
    assert is_same_answer(prediction, gold) == is_same


def test_a_demonstration_shows_its_steps_and_a_reply_ends_at_the_next_example():
    builder = replace(builder_of(*SAMPLE), logprob=True)
    query = builder.dataset.questions[0]
    reply = Completion(f" So.\n\nIt is {query.answers[0]}.0\n\nQuestion: 99", logprob=-1)
    (prompt,), (row,) = scored(builder, lambda request: reply, [query])
    demo = prompt.head.shown[0]
    shown = f"Question: {demo.question}\nAnswer: {demo.rationale}\nThe answer is {demo.answer}.\n\n"
    assert prompt.request.prompt.startswith(shown)
    assert prompt.request.stop == ("\nQuestion:",)
    assert prompt.request.target == f" {query.rationale}\nThe answer is {query.answers[0]}."
    assert (row.prediction, row.further["accuracy"]) == (f"{query.answers[0]}.0", 1)


STEPS = "".join(f"Day {day} adds {day * day}. " for day in range(40))


@pytest.mark.parametrize(
    ("text", "for_base", "for_chat"),
    [
        (STEPS, True, True),
        (STEPS + "The answer is 1", True, True),
        ("So 2 - 1 = 1\nThe answer is 1", True, True),
        ("#### Step 1\nShe has", True, True),
        (STEPS + "The answer is 1.", True, True),
        (STEPS + "The answer is:\n", True, True),
        (STEPS + "\\boxed{\\frac{1}{2}", True, True),
        (STEPS + "The answer is 18.\nLet me check", False, True),
        (STEPS + "The answer is 18. Now", False, True),
        (STEPS + "\n#### 18\nNext", False, True),
        (STEPS + "\\boxed{18} as", False, True),
        (STEPS + "\n\nQuestion: How", False, False),
        ("Let me think. " * 300, True, True),
    ],
    ids=lambda value: repr(value)[-20:],
)
def test_a_reply_is_cut_where_more_room_could_change_its_answer(text, for_base, for_chat):
    task = Reasoning(name="reasoning")
    assert task.is_cut(Completion(text, "length"), BASE) == for_base
    assert task.is_cut(Completion(text, "length"), CHAT) == for_chat
    assert not task.is_cut(Completion(text), BASE) and not task.is_cut(Completion(text), CHAT)


def test_thinking_that_has_not_ended_is_cut_with_or_without_its_opening_tag():
    task = Reasoning(name="reasoning")
    assert task.is_cut(Completion("<think>The answer is 3.\nOr", "reasoning"), CHAT)
    assert task.is_cut(Completion("The answer is 3.\nOr", "length"), CHAT)


def test_a_base_model_has_answered_once_the_users_pattern_or_conclusion_has_ended():
    for settings in ({"pattern": r"=> (\d+)"}, {"conclusion": "=> {answer}"}):
        task = Reasoning(name="reasoning", **settings)
        assert task.is_cut(Completion("So => 1", "length"), BASE)
        assert not task.is_cut(Completion("So => 12\nAnd", "length"), BASE)


def test_the_task_brings_a_budget_and_a_system_message_that_the_user_may_change():
    chosen = settings_of(*SAMPLE)
    assert (chosen.model.max_new_tokens, "few words" in chosen.prompt.system) == (400, False)
    assert settings_of(*SAMPLE, "model.max_new_tokens=32").model.max_new_tokens == 32


def test_every_published_mark_of_gsm8k_is_reproduced(real_data, tmp_path, capsys):
    lines = (real_data / "scoring/gsm8k-solutions.jsonl").read_text().splitlines()
    marked = [[each for each in json.loads(line).values() if type(each) is dict] for line in lines]

    def right(solutions, only):
        replies = [each["solution"] if each["is_correct"] == only else None for each in solutions]
        (tmp_path / "replies.json").write_text(json.dumps(replies))
        files = f"{real_data}/gsm8k/eval.jsonl", f"{tmp_path}/replies.json"
        main(["--task=reasoning", "--only-answered", *files])
        found = json.loads(capsys.readouterr().out)
        return found["n"], found["accuracy"]

    for solutions, count in zip(zip(*marked, strict=True), (286, 515, 458, 742), strict=True):
        assert (right(solutions, True), right(solutions, False)) == (
            (count, 100),
            (1319 - count, 0),
        )
