"""Against a stand-in that follows transformers/cli/serving, in 5.27.1."""

import json

import pytest

from tests.backends.api.asking import ask, at
from tests.server import Reply
from tests.standins import StandIn


class TransformersServe(StandIn):
    """It lists what is downloaded, and loads any name. Its checkpoint does not ask to sample."""

    downloaded = ("someone/toy",)

    def pages(self):
        about = {"owned_by": "someone", "status": {"value": "unloaded"}}
        cards = [{"id": name, **about} for name in self.downloaded]
        return {"/v1/models": {"data": cards}, "/health": {"status": "ok"}}

    def complete(self, call):
        if "repetition_penalty" in call.body:
            return Reply({"detail": "Unexpected fields in the request: repetition_penalty"}, 422)
        config = {"do_sample": False, "top_k": 50}
        config |= json.loads(call.body.get("generation_config", "{}"))
        draws = config["do_sample"] and call.body["temperature"]
        text = f"one of {min(max(config['top_k'], 1), 50257)}" if draws else "the likeliest"
        body = self.written(call, call.prompt, text, None)
        return Reply(body | {"model": f"{call.body['model']}@main"})


@pytest.fixture(params=[(), ("someone/other",), ("someone/toy", "someone/other")], ids=len)
def server(request):
    with TransformersServe() as running:
        running.downloaded = request.param
        yield running


@pytest.mark.parametrize(
    ("settings", "text"),
    [
        ({}, "the likeliest"),
        ({"temperature": 0.7}, "one of 50257"),
        ({"extra": {"temperature": 0.7}}, "one of 50257"),
        ({"temperature": 0.7, "extra": {"generation_config": '{"do_sample": true}'}}, "one of 50"),
    ],
)
def test_a_temperature_makes_it_sample(server, settings, text):
    assert ask(at(server, name="someone/toy", **settings)).text == text


def test_what_it_has_downloaded_is_not_taken_for_the_model_that_answers(server):
    assert ask(at(server, name="someone/toy")).served_by == "someone/toy@main"
