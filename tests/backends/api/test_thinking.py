"""Chat models whose thinking meets the limit of 32 tokens."""

import pickle
from dataclasses import replace
from functools import partial

import pytest

from icl.backends.api.thinking import ON_TRIAL, PROBES
from icl.backends.purse import Purse
from icl.errors import ModelError
from icl.types import Completion, Failure, Message, Request
from tests.backends.api.asking import ask, at
from tests.server import choice, error
from tests.standins import Vllm

CHATTY = "Paris\n" + "as is well known " * 20
CUT = "Okay, let me see.\n" + "hm " * 28


def thinks(tokens, opening=""):
    return f"{opening}Okay, let me see.\n" + "hm " * tokens + "</think>\n\nParis"


def chats(count):
    texts = (f"question {number:04}" for number in range(count))
    return [Request(text, messages=(Message("user", text),)) for text in texts]


def number(prompt):
    return int(prompt.split()[-1])


def room(call):
    return call.body["max_completion_tokens"]


def finishes(model, count):
    answers = dict(model.complete(requests := chats(count)))
    return [answers[request].finish for request in requests]


@pytest.fixture
def chat(backend):
    return partial(backend, api="chat")


@pytest.mark.parametrize("tokens", [100, 3000])
def test_cut_thinking_without_an_opening_tag_is_no_answer(server, chat, tokens):
    server.answer = lambda prompt: thinks(tokens) if number(prompt) % 2 else "Paris"
    assert finishes(chat(), 40) == ["stop", "reasoning"] * 20


def test_a_closing_tag_in_any_reply_spares_the_probe(server, chat):
    server.answer = lambda prompt: thinks(100 if number(prompt) else 1)
    assert finishes(chat(concurrency=1), 3) == ["stop", "reasoning", "reasoning"]
    assert len(server.calls) == 3


def test_thinking_that_is_set_apart_only_once_it_is_closed_is_found_too(server, chat):
    whole = choice(message={"reasoning": "Okay, let me see.", "content": "Paris"})
    server.answer = lambda prompt: thinks(100)
    server.fault = lambda call: whole if room(call) > 32 else None
    assert finishes(chat(), 3) == ["reasoning"] * 3


@pytest.mark.parametrize("text", [CHATTY, "Paris\n" + "and on " * 5000], ids=["chatty", "endless"])
def test_a_first_line_that_is_the_answer_costs_only_the_probes(server, chat, text):
    server.answer = lambda prompt: text
    model = chat()
    assert finishes(model, 30) == finishes(model, 30) == ["stop"] * 30
    assert len(server.calls) == 60 + PROBES


def test_a_probe_asks_for_no_more_than_the_context_holds(server, chat):
    too_long = error(400, "This model's maximum context length is 300 tokens.")
    server.answer = lambda prompt: thinks(100)
    server.fault = lambda call: too_long if room(call) > 300 else None
    assert ask(chat()).finish == "reasoning"
    server.calls.clear()
    assert ask(chat(window=300)).finish == "reasoning"
    assert max(map(room, server.calls)) <= 300


def test_a_reply_that_could_not_be_probed_is_not_taken_for_an_answer(server, chat):
    server.answer = lambda prompt: thinks(100)
    server.fault = lambda call: error(500) if room(call) > 32 else None
    answer = ask(chat(retries=0))
    assert isinstance(answer, Failure) and "model.window" in answer.reason


def test_a_copy_with_more_room_knows_what_was_learnt_and_pays_for_no_probe_twice(server, chat):
    server.answer = lambda prompt: thinks(2000 if number(prompt) == 4 else 100)
    model, purse = chat(concurrency=1, price_in=0, price_out=10**6), Purse()
    first = dict(model.complete_within(chats(5), purse))
    roomier = replace(pickle.loads(pickle.dumps(model)), max_new_tokens=1024)
    second = dict(roomier.complete_within(chats(5), purse))
    assert [answer.finish for answer in second.values()] == ["stop"] * 4 + ["reasoning"]
    assert len(server.calls) == 10
    assert purse.spent == sum(a.tokens_generated for a in (*first.values(), *second.values()))
    assert not replace(model, name="other").memory.thinks_untagged


@pytest.mark.parametrize(
    ("text", "holds"), [(thinks(100), False), (CHATTY, True)], ids=["thinking", "chatty"]
)
def test_a_released_cache_keeps_its_answers_but_not_its_cut_thinking(server, chat, text, holds):
    server.answer = lambda prompt: text
    model, cached = chat(), Completion(text[:90], "stop", tokens_generated=32)
    assert {model.can_reuse(request, cached, model.identity()) for request in chats(9)} == {holds}
    assert model.can_reuse(chats(1)[0], Completion("Paris", tokens_generated=1), model.identity())
    assert 1 <= len(server.calls) <= PROBES


def test_a_cached_answer_that_was_checked_is_not_probed_again(server, chat):
    cached = Completion(CUT, "stop", tokens_generated=32, answered_at=1)
    assert chat().can_reuse(chats(1)[0], cached, chat().identity()) and server.calls == []


def hidden_reasoning(needed):
    def fault(call):
        usage = {"completion_tokens_details": {"reasoning_tokens": room(call)}}
        is_cut = room(call) < needed(number(call.prompt))
        return choice("length", usage, message={"content": ""}) if is_cut else None

    return fault


@pytest.mark.parametrize(
    "fault",
    [
        hidden_reasoning(lambda question: 5000),
        lambda call: choice("length", message={"content": None, "reasoning": "Hm"}),
        lambda call: choice("length", message={"content": "<think>\nHm"}),
        lambda call: error(400, "max_tokens or model output limit was reached."),
    ],
)
def test_a_model_that_only_reasons_is_stopped_after_a_few_requests(server, chat, fault):
    server.fault, answers = fault, []
    with pytest.raises(ModelError, match=r"\+model\.extra\.reasoning_effort=none"):
        answers.extend(chat(concurrency=64).complete(chats(300)))
    assert (len(answers), len(server.calls)) == (ON_TRIAL, 2 * ON_TRIAL)


def test_vllms_own_switch_is_named_too():
    advice = pytest.raises(ModelError, match=r"reasoning_effort.*enable_thinking=false")
    with Vllm(answer=lambda prompt: thinks(2000)) as server, advice:
        finishes(at(server, api="chat"), 300)
    assert len(server.calls) == 2 * ON_TRIAL + 1


def test_a_model_that_answers_with_more_room_is_not_stopped(server, chat):
    server.fault = hidden_reasoning(lambda question: 500)
    assert finishes(model := chat(), 40) == ["reasoning"] * 40
    assert finishes(replace(model, max_new_tokens=1024), 40) == ["stop"] * 40
    assert len(server.calls) == 80


@pytest.mark.parametrize("is_hard", [lambda n: n < 30, lambda n: n % 2, lambda n: n >= 30])
def test_a_model_that_answers_some_is_not_stopped(server, chat, is_hard):
    server.fault = hidden_reasoning(lambda question: 5000 * is_hard(question))
    assert finishes(chat(), 60).count("reasoning") == 30
