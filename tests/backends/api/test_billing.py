"""What is taken from the purse. A generated token costs 1, so a worst case is 32."""

from dataclasses import dataclass
from functools import partial

import pytest
from hypothesis import given
from hypothesis import strategies as st

from icl.backends.api.backend import OpenAIBackend
from icl.backends.purse import OutOfMoney, Purse
from icl.errors import UserError
from icl.types import Completion, Request
from tests.backends.api.asking import at, questions
from tests.server import DROP, HANG, Reply, choice, error
from tests.standins import Ollama, Vllm

PRICES = {"price_in": 0, "price_out": 10**6}


def reasoned(tokens):
    return {"completion_tokens_details": {"reasoning_tokens": tokens}}


@pytest.fixture
def priced(backend):
    return partial(backend, **PRICES)


def spend(model, request=None):
    [(_, answer)] = model.complete_within([request or Request("hello")], purse := Purse())
    return answer, purse.spent


@pytest.mark.parametrize(
    ("usage", "tokens", "money"),
    [
        ({"completion_tokens": 3}, 3, 3),
        ({"completion_tokens": 1000, **reasoned(997)}, 1000, 1000),
        ({"completion_tokens": 3, **reasoned(997)}, 1000, 1000),
        ({"prompt_tokens": 1, "completion_tokens": 3, "total_tokens": 1001}, 1000, 1000),
        ({"prompt_tokens": 1, "completion_tokens": 3, "total_tokens": 6, **reasoned(2)}, 5, 5),
        ({"completion_tokens": 3, "cost": 7.5}, 3, 7.5),
        ({"completion_tokens": 3, "cost": {"total_cost": 1}}, 3, 3),
        ({"cost": 1, "is_byok": True, "cost_details": {"upstream_inference_cost": 40}}, 0, 41),
        ({"prompt_tokens": 1}, 0, 32),
        ({"prompt_tokens": 0, "completion_tokens": 0}, 0, 32),
        (None, 0, 32),
    ],
)
def test_a_reply_is_billed_what_the_server_reports(server, priced, usage, tokens, money):
    server.fault = lambda call: choice(usage=usage, text="Paris")
    answer, spent = spend(priced())
    assert (answer.tokens_generated, spent) == (tokens, money)


@pytest.mark.parametrize(
    ("usage", "price_cached", "cached", "money"),
    [
        ({"prompt_tokens_details": {"cached_tokens": 6}}, 10**5, 6, 2.6),
        ({"prompt_tokens_details": {"cached_tokens": 6}}, None, 6, 8),
        ({"prompt_cache_hit_tokens": 6}, 0, 6, 2),
        ({"prompt_tokens_details": {"cached_tokens": 900}}, 10**5, 8, 0.8),
        ({"prompt_tokens_details": {"cached_tokens": None}}, 0, 0, 8),
        ({"prompt_tokens_details": None}, 0, 0, 8),
    ],
)
def test_cached_input_has_its_own_price(server, backend, usage, price_cached, cached, money):
    server.fault = lambda call: choice(usage={"prompt_tokens": 8, **usage}, text="Paris")
    model = backend(price_in=10**6, price_out=0, price_cached=price_cached)
    answer, spent = spend(model, Request("one two three four five six seven eight"))
    assert (answer.tokens_cached, spent) == (cached, pytest.approx(money))
    assert model.identity() == backend().identity()


@pytest.mark.parametrize("prices", [{"price_cached": 0}, PRICES | {"price_cached": 1}])
def test_a_cached_price_needs_a_full_price_that_is_no_lower(backend, prices):
    with pytest.raises(UserError, match=r"price_cached must be from 0 to model\.price_in"):
        backend(**prices)


@pytest.mark.parametrize(
    ("fault", "money"),
    [
        (HANG, 32),
        (DROP, 32),
        (error(504), 32),
        (error(429), 0),
        (error(500), 0),
        (Reply({"error": {"code": 429}}), 0),
        (choice("error", {"completion_tokens": 9}, text="Par"), 9),
        (error(400, "Unsupported parameter: 'stop'."), 0),
    ],
)
def test_a_lost_attempt_costs_its_worst_case_and_a_rejected_one_nothing(
    server, priced, fault, money
):
    server.fault = lambda call: fault if call.number == 0 else None
    assert spend(priced(timeout=0.5))[1] == money + 1


def test_ollama_is_billed_by_its_own_counts():
    with Ollama() as server:
        assert spend(at(server, **PRICES))[1] == 1


def test_probes_are_paid_for():
    with Vllm() as server:
        server.pages = dict
        model = at(server, **PRICES)
        model.check_logprob()
        _, spent = spend(model, Request(" word" * 255, target=" Ansa"))
    assert spent == len(server.calls) > 3


@pytest.mark.parametrize("rate_limited", [0, 20])
def test_the_spend_stays_under_the_cap_where_replies_cost_more_than_their_limit(
    server, priced, rate_limited
):
    dear = choice(usage={"completion_tokens": 1000, **reasoned(999)}, text="Paris")
    server.fault = lambda call: error(429) if call.number < rate_limited else dear
    answers, purse = [], Purse(cap=5500)
    with pytest.raises(OutOfMoney, match="max_cost=5500"):
        answers.extend(priced(concurrency=16, retries=30).complete_within(questions(99), purse))
    assert (len(answers), len(server.calls) - rate_limited, purse.spent) == (5, 5, 5000)


def test_a_server_that_drops_every_request_does_not_use_more_than_the_cap(server, priced):
    server.fault = lambda call: DROP
    with pytest.raises(OutOfMoney):
        list(priced().complete_within(questions(9), Purse(cap=100)))
    assert len(server.calls) == 3


def test_a_subclass_with_its_own_way_to_ask_keeps_it_under_a_cap(server):
    @dataclass(frozen=True, kw_only=True)
    class Shouting(OpenAIBackend):
        def complete(self, requests):
            return ((r, Completion(a.text + "!")) for r, a in super().complete(requests))

    model = Shouting(name="toy", api="completions", base_url=server.url, **PRICES)
    assert spend(model)[0].text == " HELLO!"


@given(st.floats(0, 100), st.lists(st.tuples(st.floats(0, 10), st.floats(0, 1)), max_size=30))
def test_bills_within_their_worst_case_never_pass_the_cap(cap, bills):
    purse, paid = Purse(cap), 0
    for worst, share in bills:
        try:
            with purse.paying(worst) as bill:
                bill.settle(worst * share)
                paid += worst * share
        except OutOfMoney:
            assert paid + worst > cap
    assert purse.spent == paid <= cap + 1e-6
