import pytest

from icl.backends.api.access import Access
from icl.backends.api.servers import SERVERS, identify
from icl.errors import ModelError
from icl.types import Completion, Request
from tests.backends.api.asking import CHAT, ask, at, questions
from tests.server import Reply, Server, error
from tests.standins import OpenRouter


class Unlisted(OpenRouter):
    """Only its replies tell what it is."""

    def pages(self):
        return {}


@pytest.fixture(params=[OpenRouter, Unlisted])
def router(request):
    with request.param() as running:
        yield running


def served_by(model, count=30):
    return {answer.served_by for _, answer in model.complete(questions(count))}


def test_openrouter_is_known_by_its_address():
    access = Access("https://openrouter.ai/api/v1", None)
    assert identify(access, "toy", get=lambda url: "").server is SERVERS["OpenRouter"]


def test_all_answers_come_from_one_provider_whichever_worker_asks(router):
    assert served_by(at(router)) == served_by(at(router)) == {"toy [Thrifty]"}


def test_a_provider_that_would_ignore_the_temperature_is_passed_over(router):
    router.providers["Thrifty"] = {"max_tokens", "stop"}
    answer = ask(at(router, api="chat"))
    assert (answer.served_by, answer.sampled) == ("toy [Grand]", False)


def test_a_model_that_takes_no_temperature_is_recorded_as_sampled(router):
    router.providers = {"Only": {"max_tokens"}}
    assert ask(at(router, api="chat")).sampled


def test_a_parameter_of_the_users_that_no_provider_takes_is_refused(router):
    with pytest.raises(ModelError, match=r"No provider .* top_a.* model\.extra"):
        ask(at(router, extra={"top_a": 1}))


def test_a_wrapped_completion_is_refused(router):
    router.template = "<s> user {} </s> assistant"
    with pytest.raises(ModelError, match=r"template .* model\.api=chat"):
        ask(at(router), Request("The river that runs through Paris is the"))


def test_a_study_keeps_to_the_provider_of_its_records(router):
    model = at(router)
    model.check_records(["toy [Grand]"], model.identity(), has_work=True)
    assert served_by(model) == {"toy [Grand]"}
    assert not model.can_reuse(CHAT, Completion("Paris", served_by="toy [Thrifty]"), {})
    del router.providers["Grand"]
    with pytest.raises(ModelError, match=r"Grand, which .*provider\.only"):
        ask(model)


def test_the_provider_of_cached_answers_is_kept_to(router):
    model = at(router)
    assert model.can_reuse(CHAT, Completion("Paris", served_by="toy [Grand]"), model.identity())
    assert served_by(model) == {"toy [Grand]"}


def test_the_users_choice_of_provider_stands(router):
    model = at(router, extra={"provider": {"only": ["Grand"], "zdr": True}})
    assert served_by(model) == {"toy [Grand]"}
    assert router.calls[-1].body["provider"].items() >= {"zdr": True}.items()


def test_answers_from_an_unknown_provider_are_not_reused():
    with OpenRouter() as router:
        model = at(router)
        assert not model.can_reuse(CHAT, Completion("Paris", served_by="toy"), model.identity())
        assert "OpenRouter" in model.why_out_of_date("toy")


@pytest.mark.parametrize("said", ["Unknown parameter: provider", "Bad request."])
def test_a_gateway_that_names_providers_but_takes_no_wishes_is_asked_without(said):
    def gateway(call):
        answer = Reply({"provider": "Grand", "choices": [{"text": "Paris"}]})
        return error(400, said) if "provider" in call.body else answer

    with Server(fault=gateway) as server:
        assert served_by(at(server)) == {"toy [Grand]"}
