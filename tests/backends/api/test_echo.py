import re

import pytest

from icl.backends.api.backend import OpenAIBackend
from icl.errors import ModelError, UserError
from icl.types import Failure, Request
from tests.backends.api.asking import ask, at
from tests.server import Server, error
from tests.standins import LlamaCpp, Ollama, Sglang, Vllm

SCORED = Request("The river is", target=" Little Ansa", generate=False)


class Unlisted(Vllm):
    def pages(self):
        return {}


@pytest.mark.parametrize("kind", [Vllm, Sglang, Unlisted])
def test_only_the_targets_tokens_are_scored(kind):
    with kind() as server:
        model = at(server)
        model.check_logprob()
        server.calls.clear()
        answer = ask(model, SCORED)
    assert (answer.text, answer.logprob) == ("", pytest.approx(-0.7 - 0.5))
    assert (answer.tokens_prompt, answer.tokens_target, len(server.calls)) == (4, 2, 1)


def test_an_answer_can_come_with_the_log_probability_of_the_gold_one():
    with Vllm() as server:
        answer = ask(at(server), Request(SCORED.prompt, target=" Ansa"))
    assert (answer.text, answer.logprob) == (" Paris", -0.5)
    assert (answer.tokens_prompt, answer.tokens_generated, answer.tokens_computed) == (3, 1, 10)


@pytest.mark.parametrize(
    "spell",
    [
        str.strip,
        lambda token: token.replace(" ", "Ġ"),
        lambda token: re.sub("[Ll]", "\ufffd", token),
    ],
)
def test_tokens_that_do_not_spell_the_text_are_counted_instead(spell):
    with Vllm() as server:
        server.spell = spell
        answer = ask(at(server), SCORED)
    assert (answer.logprob, answer.tokens_target) == (pytest.approx(-1.2), 2)


def test_the_unspelled_first_bytes_of_a_character_belong_to_the_target():
    with Vllm() as server:
        server.tokenize = lambda text: ["是", "<e5>", "北"][: 1 if text == "是" else 3]
        server.spell = lambda token: token.replace("<e5>", "")
        answer = ask(at(server), Request("是", target="北", generate=False))
    assert (answer.logprob, answer.tokens_target) == (-0.5, 2)


def test_a_token_that_hides_the_prompts_last_bytes_is_not_taken_for_the_target():
    with Vllm() as server, pytest.raises(UserError, match="one token"):
        server.tokenize = lambda text: ["It", "<e6>", "<98af>" + text[3:]]
        server.spell = lambda token: re.sub("<98af>", "", token.replace("<e6>", "\ufffd"))
        ask(at(server), Request("It是", target="x", generate=False))


def test_a_token_that_spans_the_join_is_refused():
    with Vllm() as server, pytest.raises(UserError, match="one token"):
        ask(at(server), Request("The river:", target="Ansa", generate=False))


def test_a_token_without_a_value_fails_the_request():
    with Vllm() as server:
        server.logprob = lambda before, token: None if token == " Ansa" else -1
        assert isinstance(ask(at(server), SCORED), Failure)


@pytest.mark.parametrize(
    ("kind", "fault"),
    [(LlamaCpp, None), (Ollama, None), (Server, None), (Server, error(400, "No echo here."))],
)
def test_a_server_that_cannot_echo_is_refused_before_any_prompt_is_sent(kind, fault):
    with kind(fault=lambda call: fault) as server:
        for attempt in (at(server).check_logprob, lambda: ask(at(server), SCORED)):
            with pytest.raises(ModelError, match=r"logprob=false.*task\.method=generate"):
                attempt()
    assert not any("river" in call.prompt for call in server.calls)


def test_chat_and_openai_give_no_log_probabilities(backend):
    assert not backend(api="chat").gives_logprob()
    assert not OpenAIBackend(name="m", api="completions").gives_logprob()


def test_the_window_and_the_cost_count_the_target(backend):
    requests = [
        Request("abc" * 9),
        Request("abc" * 9, target="abc" * 2, generate=False),
        Request("abc" * 9, target="abc" * 40),
    ]
    assert backend().prompt_tokens(requests) == [10, 12, 10 + 50]
    assert backend().window_needed(requests) == [10 + 32, 12 + 1, 50 + 1]
