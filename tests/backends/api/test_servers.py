"""Each server's quirks, against its stand-in."""

import pickle

import pytest

from icl.backends.api import servers
from icl.backends.api.faults import Fault
from icl.errors import ModelError, UserError
from icl.types import Completion, Message, Request
from tests.backends.api.asking import ask, at, questions
from tests.server import Reply, Server, choice, error
from tests.standins import LlamaCpp, LmStudio, Ollama, OllamaBehindProxy, Sglang, Vllm

UNPENALISED = {"repeat_penalty": 1}
APIS = pytest.mark.parametrize("api", ["completions", "chat"])


def words(count, api="completions"):
    text = " ".join(["word"] * count)
    return Request(text, messages=(Message("user", text),) if api == "chat" else ())


@APIS
@pytest.mark.parametrize("kind", [Vllm, Sglang, LlamaCpp, LmStudio, Ollama])
def test_answers_are_greedy_and_within_the_limit_at_the_first_attempt(kind, api):
    with kind(answer=lambda prompt: " Paris is far") as server:
        answer = ask(at(server, api=api, max_new_tokens=2))
    assert (answer.text, answer.finish) == (" Paris is", "length")
    assert len(server.calls) == (2 if api == "chat" else 1)  # a cut chat reply may be thinking


def test_the_users_own_penalty_is_kept():
    with Vllm() as server:
        assert ask(at(server, extra={"repetition_penalty": 1.2})).text == " penalised"


def test_ollama_completes_the_prompt_without_a_template():
    with Ollama(answer=lambda read: read) as server:
        assert ask(at(server)).text == "hello"


@pytest.mark.parametrize(
    ("extra", "think"),
    [({}, False), ({"reasoning_effort": "low"}, "low"), ({"think": True}, True)],
)
def test_ollama_gets_extra_parameters_where_it_reads_them(extra, think):
    with Ollama() as server:
        ask(at(server, api="chat", extra={"seed": 1, "options": {"num_ctx": 9}, **extra}))
    [call] = server.calls
    assert call.body["think"] == think and call.body["shift"] is False
    assert call.body["options"].items() >= {"seed": 1, "num_ctx": 9, "temperature": 0}.items()


@APIS
@pytest.mark.parametrize("kind", [Ollama, LlamaCpp])
def test_a_prompt_past_the_context_stops_the_cell(kind, api):
    with kind() as server, pytest.raises(UserError, match=r"too long .* model\.window"):
        server.context = 100
        ask(at(server, api=api), words(101, api))


def test_an_answer_that_the_context_cuts_short_stops_the_cell():
    with LlamaCpp(answer=lambda prompt: " on" * 40) as server:
        server.context = 100
        assert ask(at(server), words(60)).finish == "length"
        with pytest.raises(UserError, match=r"only 10 of the 32 .* model\.window"):
            ask(at(server), words(90))


def test_requests_that_fill_the_context_together_go_one_at_a_time(caplog):
    with LlamaCpp(latency=0.02) as server:
        server.context = 4
        answers = dict(at(server, retries=4).complete(questions(16)))
    assert {answer.text for answer in answers.values()} == {" Paris"}
    assert "one at a time" in caplog.text


def test_a_server_that_is_still_loading_is_waited_for():
    with LlamaCpp() as server:
        page = server.page
        server.page = lambda path: error(503, "Loading") if len(server.looks) < 5 else page(path)
        assert ask(at(server)).text == " Paris"


@pytest.mark.parametrize("page", [error(500), error(501), error(401), Reply("<html>"), Reply([1])])
def test_a_server_without_a_listing_is_asked_all_the_same(server, backend, page):
    server.page = lambda path: page
    assert ask(backend()).text == " HELLO" and server.looks == ["/v1/models"]


def test_a_server_that_ignores_the_limit_gets_it_as_max_tokens():
    with OllamaBehindProxy(answer=lambda prompt: "<think>" + " on" * 40) as server:
        model = at(server, api="chat", extra=UNPENALISED)
        assert ask(model).tokens_generated == ask(model).tokens_generated == 32
    assert sum("max_completion_tokens" in call.body for call in server.calls) == 1


def test_a_server_that_ignores_every_limit_is_named(server, backend, caplog):
    server.fault = lambda call: choice(usage={"completion_tokens": 99}, text="Paris")
    assert ask(backend()).text == "Paris" and "model.max_new_tokens" in caplog.text


def test_a_template_around_a_completion_stops_the_model():
    with OllamaBehindProxy() as server:
        with pytest.raises(ModelError, match=r"template .* model\.api=chat"):
            ask(at(server), words(9))
        server.template = "{}"
        assert ask(at(server, extra=UNPENALISED), words(9)).text == " Paris"


def test_any_unknown_server_is_probed_once_for_a_template(server, backend):
    server.complete = lambda call: Reply(server.written(call, read(call.prompt), " Paris", None))
    read = "<s> user {} </s> assistant".format
    with pytest.raises(ModelError, match=r"reads one word as 5 tokens"):
        ask(backend(), words(50))

    server.calls.clear()
    read = " ".join  # a token for each letter
    assert len(dict(backend().complete(questions(20)))) == 20 == len(server.calls) - 1


def test_a_penalty_that_cannot_be_turned_off_is_refused():
    with OllamaBehindProxy() as server, pytest.raises(ModelError, match=r"extra\.repeat_penalty=1"):
        ask(at(server, api="chat"))


def test_a_temperature_among_ollamas_options_is_recorded():
    with Ollama() as server:
        assert not ask(at(server)).sampled
        assert ask(at(server, extra={"options": {"temperature": 1}})).sampled


def test_a_snapshot_behind_a_listed_alias_is_recorded():
    with Server(served_by="toy-0613") as server:
        server.page = lambda path: Reply({"data": [{"id": "latest"}]})
        answer = ask(at(server))
        assert answer.served_by == "latest [toy-0613]"
        at(server).check_records([answer.served_by], at(server).identity(), has_work=True)


TURNS = Request("", messages=(*words(90, "chat").messages * 2, Message("user", "Why?")))


@pytest.mark.parametrize(
    ("context", "request_"),
    [(100, words(120, "chat")), (100, TURNS), (256, words(254, "chat"))],
    ids=["fewer tokens than words", "a message dropped", "a full context"],
)
def test_a_prompt_that_is_cut_in_silence_stops_the_cell(context, request_):
    with OllamaBehindProxy() as server, pytest.raises(UserError, match=r"cuts .* model\.window"):
        server.context = context
        ask(at(server, api="chat"), request_)


@pytest.mark.network
def test_a_tokenizer_shows_a_cut_that_words_do_not():
    text = "x1y2z3 " * 98
    request = Request(text, messages=(Message("user", text),))
    with OllamaBehindProxy() as server:
        server.context = 100
        assert ask(at(server, api="chat", extra=UNPENALISED), request).text == " Paris"
        with pytest.raises(UserError, match="read 100 tokens of one with 589 tokens"):
            ask(at(server, api="chat", tokenizer="openai-community/gpt2"), request)


def test_a_round_count_that_is_true_is_checked_once(server, backend):
    requests = [Request(f"{number} {words(255).prompt}") for number in range(5)]
    answers = dict(backend(concurrency=1).complete(requests))
    assert all(isinstance(answer, Completion) for answer in answers.values())
    assert len(server.calls) == 5 + 1


def test_a_server_that_always_reports_one_count_is_not_accused(server, backend):
    server.fault = lambda call: choice(usage={"prompt_tokens": 10}, text="Paris")
    answers = dict(backend(concurrency=1).complete([words(50), words(60), words(70)]))
    assert {answer.text for answer in answers.values()} == {"Paris"}
    assert len(server.calls) == 3 + 2


class OneModel(LmStudio):
    """An unknown program that lists its one model, and takes any name."""

    def pages(self):
        return self.listing("somebody")


SWAPS = pytest.mark.parametrize(
    ("kind", "asked", "swap"),
    [
        (LlamaCpp, "mine", {"name": "next", "path": "/models/next"}),
        (LlamaCpp, "toy", {"size": 2000}),
        (LlamaCpp, "toy", {"path": "/tuned/toy"}),
        (LmStudio, "mine", {"name": "next"}),
        (Vllm, "toy", {"path": "/tuned/toy"}),
        (Sglang, "mine", {"name": "next"}),
        (Ollama, "toy", {"size": 2000}),
        (OneModel, "mine", {"name": "next"}),
    ],
)


@SWAPS
def test_a_swap_is_noticed_in_the_cache_in_the_study_and_between_cells(kind, asked, swap):
    with kind() as server:
        before = at(server, name=asked)
        cached, stored = ask(before), before.identity()
        assert at(server, name=asked).can_reuse(words(1), cached, stored)
        at(server, name=asked).check_records([cached.served_by], stored, has_work=True)

        vars(server).update(swap)
        after = at(server, name=asked)
        assert not after.can_reuse(words(1), cached, stored)
        for has_work in (True, False):
            with pytest.raises(UserError, match=r"came from toy.* model\.revision"):
                after.check_records([cached.served_by], stored, has_work)
        with pytest.raises(ModelError, match="when the sweep began"):
            ask(pickle.loads(pickle.dumps(before)))
        assert after.can_reuse(words(1), ask(after), stored)


@pytest.mark.parametrize("kind", [LlamaCpp, LmStudio])
def test_a_swap_in_the_middle_of_a_cell_stops_it(kind):
    with kind() as server:
        server.fault = lambda call: setattr(server, "name", "next") if call.number == 3 else None
        answers = []
        with pytest.raises(ModelError, match=r"answered with next.* in place of toy"):
            answers.extend(at(server, concurrency=1).complete(questions(9)))
    assert len(answers) == 3


def test_a_model_that_is_finished_under_its_own_name_may_make_way_for_the_next(caplog):
    with LlamaCpp() as server:
        model = at(server)
        served_by = [ask(model).served_by]
        server.name, server.path = "next", "/models/next"
        at(server).check_records(served_by, model.identity(), has_work=False)
        assert "They stand" in caplog.text
        with pytest.raises(UserError, match="Serve the first again"):
            at(server).check_records(served_by, model.identity(), has_work=True)


def test_a_server_that_has_moved_may_keep_its_model_at_another_path():
    with LlamaCpp() as old, LlamaCpp() as new:
        new.path = "/scratch/toy"
        cached, stored = ask(at(old)), at(old).identity()
        assert at(new).can_reuse(words(1), cached, stored)
        new.size = 2000
        assert not at(new).can_reuse(words(1), cached, stored)


@pytest.mark.parametrize(
    ("kind", "asked", "served_by", "holds"),
    [
        (LlamaCpp, "mine", "toy", True),
        (LlamaCpp, "mine", "/models/toy", True),
        (LlamaCpp, "mine", "mine", True),  # older builds repeat the name that they were sent
        (LlamaCpp, "mine", None, True),
        (LlamaCpp, "mine", "an-alias [at ./models/toy]", True),
        (LlamaCpp, "mine", "toy [at tuned/toy]", False),
        (LlamaCpp, "mine", "another", False),
        (LmStudio, "mine", "toy:2", True),
        (LmStudio, "mine", "mine", False),
        (LmStudio, "other", "other", True),
        (Ollama, "toy", "toy", False),  # its repetition penalty was on
        (Vllm, "toy", "its-first-alias [at /models/toy]", True),
        (Vllm, "gone", "gone", True),
        (Server, "toy", "toy-0613", True),
    ],
)
def test_a_stored_answer_holds_unless_it_names_another_model(kind, asked, served_by, holds):
    with kind() as server:
        model = at(server, name=asked)
        cached = Completion(" Paris", served_by=served_by)
        assert model.can_reuse(words(1), cached, model.identity()) == holds
        looks = len(server.looks)
        model.can_reuse(words(2), cached, model.identity())
    assert server.calls == [] and len(server.looks) == looks


@pytest.mark.parametrize(("kind", "is_wrong"), [(Ollama, True), (Vllm, True), (LlamaCpp, False)])
def test_released_answers_that_were_asked_with_a_penalty_are_out_of_date(kind, is_wrong):
    with kind() as server:
        model = at(server)
        assert model.why_out_of_date(ask(model).served_by) is None
        assert ("repetition penalty" in (model.why_out_of_date("toy") or "")) == is_wrong


def test_what_is_stored_needs_no_server():
    with LlamaCpp() as server:
        cached = ask(at(server))
    model = at(server)
    model.check_records([cached.served_by], model.identity(), has_work=False)
    model.check_logprob()
    assert model.can_reuse(words(1), cached, model.identity())


def test_a_new_kind_of_server_is_one_entry(monkeypatch):
    class Acme(Server):
        def page(self, path):
            return Reply({"data": [{"id": "toy", "owned_by": "acme"}]})

    profile = servers.Server(
        owner="acme",
        neutral={"boredom": 0},
        chat_limit="max_tokens",
        signs=((Fault.QUOTA, (418,), "out of tea"),),
    )
    monkeypatch.setitem(servers.SERVERS, "Acme", profile)
    with Acme() as server:
        assert ask(at(server, api="chat")).text == " Paris"
        [call] = server.calls
        assert call.body.keys() == {"model", "temperature", "messages", "boredom", "max_tokens"}
        server.fault = lambda call: error(418, "Out of tea.")
        with pytest.raises(ModelError, match="quota"):
            ask(at(server, api="chat"))


@pytest.mark.parametrize("kind", servers.SERVERS)
def test_a_profile_can_travel_to_a_worker(kind):
    profile = servers.SERVERS[kind]
    assert pickle.loads(pickle.dumps(profile)).find_served is profile.find_served
