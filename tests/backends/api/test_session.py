import gzip
import random
import signal
import socket
import subprocess
import sys
import threading
import time
from email.utils import formatdate

import pytest

from icl.backends.api import session
from icl.backends.api.session import BASE_BYTES, connect
from icl.backends.purse import Purse
from icl.errors import ModelError, UserError
from icl.types import Completion, Failure
from tests.backends.api.asking import CHAT, NEUTRAL, ask, questions
from tests.server import DROP, HANG, Reply, choice, error

QUOTA = error(429, "You exceeded your current quota.", "insufficient_quota")


def gemini_quota(period):
    violation = {"quotaId": f"GenerateRequestsPer{period}PerProjectPerModel-FreeTier"}
    details = [{"violations": [violation]}, {"retryDelay": "1s"}]
    said = {"code": 429, "message": "You exceeded your current quota.", "details": details}
    return Reply([{"error": said}], 429)


GEMINI_DAILY = gemini_quota("Day")


def finish_threads_since(before):
    for thread in set(threading.enumerate()) - before:
        if "work" in thread.name:
            thread.join()


def test_as_many_requests_are_in_flight_as_allowed_and_no_more(server, backend):
    together = threading.Barrier(6)
    server.fault = lambda call: None if together.wait(20) >= 0 else DROP
    assert len(dict(backend(concurrency=6).complete(questions(24)))) == 24
    assert server.most_in_flight == 6


@pytest.mark.parametrize(
    "fault",
    [
        error(408),
        error(429),
        gemini_quota("Minute"),
        Reply("Limit of tokens per day reached.", 429, {"Retry-After": "0"}),
        error(500),
        Reply("Bad", 502),
        DROP,
        error(500, "The request took too long."),
        error(400, "The model is taking way too long to respond."),
        error(500, "Context size has been exceeded."),
        Reply({"error": {"code": 402, "message": "Wait."}}, 402, {"Retry-After": "0"}),
        Reply({"error": {"code": 429, "message": "Rate-limited upstream."}}),
        Reply({"error": {"message": "Overloaded."}}),
        choice("error", text="Par", error={"code": 502, "message": "Provider disconnected."}),
        choice("abort", text="Par"),
    ],
)
def test_a_passing_fault_is_retried(server, backend, fault):
    server.fault = lambda call: fault if call.number < 2 else None
    assert ask(backend()).text == " HELLO"
    assert len(server.calls) == 3


def test_long_retrying_is_explained_once(server, backend, caplog):
    server.fault = lambda call: error(500, "Out of memory.") if call.number < 8 else None
    assert ask(backend()).text == " HELLO"
    assert caplog.text.count("Out of memory.") == 1


@pytest.mark.parametrize("slow", [HANG, Reply(trickles=True), Reply("", 500, trickles=True)])
def test_a_reply_that_is_not_whole_in_time_is_asked_for_again(server, backend, slow):
    server.fault = lambda call: slow if call.number == 0 else None
    assert ask(backend(timeout=0.3)).text == " HELLO"


@pytest.mark.parametrize(
    "huge",
    [
        choice(text="a" * 2 * BASE_BYTES),
        Reply("a" * 2 * BASE_BYTES, 500),
        Reply(gzip.compress(b"a" * 2 * BASE_BYTES), headers={"Content-Encoding": "gzip"}),
    ],
)
def test_a_reply_past_the_size_limit_fails_at_once(server, backend, huge):
    server.fault = lambda call: huge
    assert "larger than the limit of 4.0 MiB" in ask(backend()).reason
    assert len(server.calls) == 1


def test_a_compressed_reply_is_read(server, backend):
    packed = gzip.compress(b'{"choices": [{"text": "Paris"}]}')
    server.fault = lambda call: Reply(packed, headers={"Content-Encoding": "gzip"})
    assert ask(backend()).text == "Paris"


@pytest.mark.parametrize(("fault", "tries"), [(error(503), 3), (DROP, 3), (error(418), 1)])
def test_a_request_that_keeps_failing_costs_no_other_its_answer(server, backend, fault, tries):
    doomed, *others = questions(10)
    server.fault = lambda call: fault if call.prompt == doomed.prompt else None
    answers = dict(backend(retries=2).complete([doomed, *others]))
    assert isinstance(answers[doomed], Failure)
    assert all(isinstance(answers[request], Completion) for request in others)
    assert len(server.calls) == 9 + tries


def test_with_30_percent_of_requests_failing_600_questions_get_the_clean_answers(server, backend):
    def fail_at_random(call):
        tries[call.prompt] += 1
        dice = random.Random(f"{call.prompt} {tries[call.prompt]}")
        return dice.choice([error(429), error(500), DROP]) if dice.random() < 0.3 else None

    requests = questions(600)
    tries = {request.prompt: 0 for request in requests}
    server.fault = fail_at_random
    answers = dict(backend().complete(requests))
    assert answers == {
        r: Completion(f" {r.prompt.upper()}", "stop", None, 2, 2, 4, "toy") for r in requests
    }
    assert 800 < len(server.calls) < 920


def test_waits_grow_and_are_never_shorter_than_retry_after(server, backend, monkeypatch):
    class Clock(threading.Event):
        def wait(self, timeout=None):
            waits.append(timeout)

    waits = []
    monkeypatch.setattr(session, "FIRST_WAIT", 0.5)
    headers = [{}, {}, {"Retry-After": "soon"}, {"Retry-After": "30"}, {"Retry-After-Ms": "20000"}]
    headers.append({"Retry-After": formatdate(time.time() + 200, usegmt=True)})
    server.fault = lambda call: Reply("", 429, headers[call.number]) if call.number < 6 else None
    access = backend().access
    with connect(access, 32) as client:
        asking = session.Session(access, client, 9, 9, Purse(), Clock())
        asking.send(f"{server.url}/completions", {"model": "toy", "prompt": "hello"})
    assert 0.5 <= waits[0] <= 0.75 < 1 <= waits[1] <= 1.25 < 2 <= waits[2] <= 2.25
    assert waits[3:] == [30, 20, pytest.approx(200, abs=60)]


@pytest.mark.parametrize(
    ("fault", "advice"),
    [
        (QUOTA, "quota .* is used up"),
        (error(402, "Insufficient credits."), "quota .* is used up"),
        (Reply({"error": {"code": 402, "message": "No credits."}}), "quota .* is used up"),
        (GEMINI_DAILY, "daily quota .* is used up"),
        (error(429, "Rate limit exceeded: free-models-per-day."), "daily quota"),
        (error(429, "Quota exceeded for quota metric 'Requests per day'."), "daily quota"),
        (error(401), "model.api_key_env"),
        (error(404, "The model `toy` does not exist.", "model_not_found"), "model.name"),
        (error(400, "Invalid model name passed in."), "model.name"),
        (Reply({"detail": "tokenizer.chat_template is not set"}, 400), "model.api"),
        (Reply("", 429, {"Retry-After": "3600"}), "3600 s"),
    ],
)
def test_a_fatal_error_keeps_the_answers_in_flight_and_sends_no_more(
    server, backend, fault, advice
):
    server.latency = 0.02
    server.fault = lambda call: fault if call.number >= 20 else None
    answers = []
    with pytest.raises(ModelError, match=advice):
        answers.extend(backend(concurrency=8).complete(questions(200)))
    assert len(answers) == 20
    assert len(server.calls) <= 20 + 8


def test_a_fatal_error_ends_the_wait_of_other_requests(server, backend):
    replies = [Reply("", 429, {"Retry-After": "250"}), QUOTA]
    server.fault = lambda call: replies[call.number]
    with pytest.raises(ModelError, match="quota"):
        list(backend(concurrency=2).complete(questions(9)))
    assert len(server.calls) == 2


def test_a_server_that_cannot_be_reached_is_fatal(backend):
    with socket.socket() as not_listening:
        not_listening.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{not_listening.getsockname()[1]}/v1"
        with pytest.raises(ModelError, match=r"Cannot reach .* model\.base_url"):
            ask(backend(base_url=url, retries=10**6))


def test_a_server_that_fails_everything_is_not_asked_everything(server, backend):
    server.fault = lambda call: error(500)
    with pytest.raises(UserError, match="in a row"):
        list(backend(retries=0, concurrency=1).complete(questions(500)))
    assert len(server.calls) == session.ERRORS_IN_A_ROW


@pytest.mark.parametrize(
    "reply",
    [
        error(400, "Please reduce the length of the messages.", "context_length_exceeded"),
        error(400, "'max_completion_tokens' is too large: the maximum context length is 512."),
        error(400, "the request exceeds the available context size"),
        error(400, "The input token count (9) exceeds the maximum number of tokens allowed (8)."),
        error(500, "The prompt is too long."),
        Reply({"error": {"message": "This model's maximum context length is 512."}}),
        Reply("", 413),
    ],
)
def test_too_long_names_the_window_and_spares_the_models_other_cells(server, backend, reply):
    server.fault = lambda call: reply
    with pytest.raises(UserError, match=r"model\.window") as raised:
        ask(backend(api="chat"))
    assert not isinstance(raised.value, ModelError)


def reject(*parameters):
    def fault(call):
        for name in call.body.keys() & parameters:
            return error(400, f"Unsupported parameter: '{name}' is not supported with this model.")
        return None

    return fault


def test_rejected_parameters_are_left_out_from_then_on_with_one_warning(server, backend, caplog):
    server.fault = reject("stop", "temperature", *NEUTRAL)
    model = backend(retries=0)
    answers = dict(model.complete(questions(20)))
    assert all(answer.sampled for answer in answers.values())
    server.calls.clear()
    ask(model)
    assert [call.body.keys() for call in server.calls] == [{"model", "prompt", "max_tokens"}]
    assert caplog.text.count("take 'stop'") == caplog.text.count("take 'temperature'") == 1
    assert "penalty" not in caplog.text


def test_a_strict_server_that_names_no_parameter_is_asked_without_the_penalties(
    server, backend, caplog
):
    server.fault = lambda call: error(400, "Bad request.") if call.body.keys() & NEUTRAL else None
    assert ask(backend()).text == " HELLO"
    assert "not greedy" in caplog.text


def test_a_strict_server_keeps_the_penalties_that_it_takes(server, backend, caplog):
    server.fault = lambda call: error(400, "Bad.") if "repetition_penalty" in call.body else None
    assert ask(backend()).text == " HELLO" and not caplog.text
    assert server.calls[-1].body["frequency_penalty"] == 0


def test_a_server_that_has_taken_the_penalties_always_gets_them(server, backend):
    model = backend()
    ask(model)
    server.fault = lambda call: error(400, "Bad request.") if call.number == 1 else None
    assert isinstance(ask(model), Failure) and isinstance(ask(model), Completion)
    assert all(call.body.keys() >= NEUTRAL.keys() for call in server.calls)


def test_a_complaint_that_only_quotes_a_parameter_leaves_later_answers_greedy(server, backend):
    server.fault = lambda call: error(422, f"Bad input: {call.body}")
    model = backend()
    assert isinstance(ask(model), Failure)
    server.fault = lambda call: None
    assert not ask(model).sampled
    assert server.calls[-1].body["temperature"] == 0


def test_an_older_chat_server_gets_the_limit_as_max_tokens(server, backend):
    server.fault = reject("max_completion_tokens")
    assert isinstance(dict(backend(api="chat").complete([CHAT]))[CHAT], Completion)
    assert server.calls[-1].body["max_tokens"] == 32


def test_a_parameter_of_the_users_is_never_dropped(server, backend):
    server.fault = reject("temperature")
    with pytest.raises(ModelError, match=r"model\.extra\.temperature"):
        ask(backend(extra={"temperature": 0.5}))


def test_closing_the_generator_sends_no_more_and_waits_for_nothing(server, backend):
    before, release = set(threading.enumerate()), threading.Event()
    server.fault = lambda call: None if call.number == 0 or release.wait(20) else DROP
    answers = backend(concurrency=4, timeout=2).complete(questions(100))
    next(answers)
    answers.close()
    release.set()
    finish_threads_since(before)
    assert len(server.calls) <= 5


def test_ctrl_c_ends_the_process_while_requests_hang(server):
    asked = threading.Event()
    server.fault = lambda call: asked.set() or HANG
    code = (
        "from icl.backends.api.backend import OpenAIBackend, Request\n"
        f"model = OpenAIBackend(name='toy', api='completions', base_url='{server.url}')\n"
        "list(model.complete([Request('a'), Request('b')]))"
    )
    process = subprocess.Popen([sys.executable, "-c", code], stderr=subprocess.DEVNULL)
    try:
        assert asked.wait(60)
        process.send_signal(signal.SIGINT)
        assert process.wait(60) == -signal.SIGINT
    finally:
        process.kill()
