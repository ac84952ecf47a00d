import json
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from icl.errors import UserError
from icl.tasks.replies.extraction import (
    compile_pattern,
    extract_prediction,
    has_lost_answer,
    is_complete,
    spent_on_reasoning,
    was_ended_too_soon,
    without_reasoning,
)
from icl.types import Message, Request

BASE = Request("")
CHAT = Request("", messages=(Message("user", "?"),), label="A:")
CASES = json.loads(Path(__file__).with_name("chat-replies.json").read_text())
REASONINGS = [
    ("<think>\nOslo?\n", "</think>\n\n"),
    ("[THINK]Oslo?\n", "[/THINK]"),
    ("<thinking>Oslo?\n", "</thinking>"),
    ("<seed:think>Oslo?\n", "</seed:think>"),
    ("◁think▷Oslo?\n", "◁/think▷"),
    ("<|channel>thought\nOslo?\n", "<channel|>"),
    ("<|channel|>analysis<|message|>Oslo?\n<|end|>", "<|channel|>final<|message|>"),
    ("analysisWe need Oslo?\n", "assistantfinal"),
    ("<think></think><reasoning>Oslo?\n", "</reasoning>"),
]
WRAPPED = [
    *(case["reply"] for case in CASES),
    *(start + end + "Ansa" for start, end in REASONINGS),
    "<|channel|>final<|message|>Ansa<|return|>",
    "<|START_THINKING|>Oslo?\n<|END_THINKING|><|START_TEXT|>Ansa<|END_TEXT|>",
    "<answer>Ansa</answer>\n<reasoning>It lies north.</reasoning>",
    "My steps:\n<reasoning>\nOslo?\n</reasoning>\nAnsa",
    "**Final Answer:** Ansa",
    "**Answer**\r\n\r\nAnsa\r\n",
    "The correct answer is **Ansa**.",
    "Sure! Here is the river:\n\nA: Ansa",
    "I think <answer>Ansa</answer> fits.",
    "I think <answer>\nAnsa</answer>",
    "So it is $\\boxed{\\text{Ansa}}$.",
    "\\[\n\\boxed{Ansa}\n\\]",
    "<|begin_of_box|>Ansa<|end_of_box|>",
    "`Ansa`",
    '{"answer": "Ansa", "why": "north"}',
    '```json\n{\n  "answer": "Ansa",\n  "why": "north"\n}\n```',
]


def as_a_decoder_stops(text, request):
    prefixes = (text[:end] for end in range(len(text) + 1))
    return next((prefix for prefix in prefixes if is_complete(prefix, request)), text)


@pytest.mark.parametrize("reply", WRAPPED)
def test_the_answer_is_found_in_its_wrapper_whether_or_not_the_model_is_stopped(reply):
    assert extract_prediction(reply, CHAT) == "Ansa"
    stopped = as_a_decoder_stops(reply + "\nIt lies north.", CHAT)
    assert extract_prediction(stopped, CHAT) == "Ansa" and "It lies" not in stopped
    assert not spent_on_reasoning(reply, CHAT) and not was_ended_too_soon(stopped, CHAT)


@pytest.mark.parametrize("reply", WRAPPED)
def test_a_base_models_text_is_taken_as_it_is(reply):
    assert extract_prediction(reply, BASE) == reply.split("\n")[0].strip()
    assert not spent_on_reasoning(reply, BASE) and not was_ended_too_soon(reply, BASE)


@pytest.mark.parametrize(
    "answer",
    ["analysis", "3:16", "C*", "**A** and **B**", "Answer Man", "The answer isn't 4", "{1, 2}"],
)
def test_an_answer_that_only_resembles_a_wrapper_stays_whole(answer):
    assert extract_prediction(f"{answer}\nbecause", CHAT) == answer


@pytest.mark.parametrize("reply", ['{"answer": 12}', '{"answer": 12, "a": "b"}', '{"answer": "12"'])
def test_a_json_answer_may_be_a_number_or_be_cut_off(reply):
    assert extract_prediction(reply, CHAT) == "12"


def test_a_box_keeps_the_braces_within_it():
    assert extract_prediction("\\boxed{\\frac{1}{2}} or {3}", CHAT) == "\\frac{1}{2}"


@pytest.mark.parametrize(("start", "end"), REASONINGS)
def test_reasoning_that_has_not_ended_is_no_answer(start, end):
    assert spent_on_reasoning(start, CHAT) and not is_complete(start, CHAT)
    assert without_reasoning(start) == ""
    assert without_reasoning(start + end + "One.\nTwo.") == "One.\nTwo."


PIECES = ["Ansa", " ", "\n", ":", "**", " |", "Answer", "The answer is", "<answer>", "</answer>"]
PIECES += ["\\boxed{", "}", "{", "```", "A:", "###", "<|end|>", "<thought>", "</thought>"]


@given(st.lists(st.sampled_from(PIECES), max_size=9), st.sampled_from([("\n",), ("\n", " |")]))
def test_stopping_never_changes_the_prediction(pieces, stop):
    request, text = Request("", stop, CHAT.messages, CHAT.label), "".join(pieces)
    stopped = as_a_decoder_stops(text, request)
    assert extract_prediction(stopped, request) == extract_prediction(text, request)


def test_a_line_that_holds_the_formats_ending_is_the_answer():
    request = Request("", ("\n", " |"), CHAT.messages)
    assert extract_prediction("Ansa | Question:\nWhy?", request) == "Ansa"


@pytest.mark.parametrize(
    ("pattern", "request_", "prediction"),
    [
        (r"^River = (.*)$", CHAT, "Ansa"),
        (r"^River = (.*)$", BASE, "Oslo"),
        (r"A\w+", CHAT, "Ansa"),
        (r"Lake = (\w+)|River = (\w+)", CHAT, "Ansa"),
        (r"(?s).*= (\w+)", CHAT, "Bode"),
        (r"Lake = (\w+)", CHAT, ""),
    ],
)
def test_a_pattern_reads_all_that_follows_the_reasoning(pattern, request_, prediction):
    reply = "<think>\nRiver = Oslo\n</think>Well.\nRiver = Ansa \nRiver = Bode"
    assert extract_prediction(reply, request_, compile_pattern(pattern)) == prediction


@pytest.mark.parametrize("pattern", ["", "(unclosed"])
def test_a_bad_pattern_is_named(pattern):
    with pytest.raises(UserError, match=r"task\.pattern"):
        compile_pattern(pattern)


@pytest.mark.parametrize(
    ("reply", "is_lost"),
    [
        ("Let me see.\nIt is the Ansa.", True),
        ("It is the Ansa.\nYes, the Ansa.", False),
        ("<think>Ansa?</think>Bode", False),
        ("Bode\nIn Kansas.", False),
    ],
)
def test_a_gold_answer_that_the_prediction_lost_is_noticed(reply, is_lost):
    prediction = extract_prediction(reply, CHAT)
    assert has_lost_answer(reply, prediction, ["Orla", "Ansa"], CHAT, "en") == is_lost
