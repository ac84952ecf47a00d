import pytest

from icl.types import Failure
from tests.backends.api.asking import ask
from tests.server import Reply, choice, error

REASONED = {"completion_tokens_details": {"reasoning_tokens": 32}}
GEMINI_REASONED = {"prompt_tokens": 9, "completion_tokens": 0, "total_tokens": 40}


@pytest.mark.parametrize("api", ["completions", "chat"])
@pytest.mark.parametrize(
    "reply",
    [
        Reply("<html>Sign in</html>"),
        Reply('{"choices": [{"te', headers={"Content-Type": "application/json"}),
        Reply(""),
        Reply(None),
        Reply({"choices": None}),
        Reply({"choices": []}),
        choice(),
        choice(text=None),
        choice(text=7),
        choice(message={"content": None}),
        choice("length", message={"content": None}),
        Reply("[" * 10**5),
    ],
)
def test_a_reply_without_usable_text_is_a_failure(server, backend, api, reply):
    server.fault = lambda call: reply
    assert isinstance(ask(backend(api=api)), Failure)
    assert len(server.calls) == 1


@pytest.mark.parametrize(
    ("reply", "text", "finish"),
    [
        (choice(message={"content": ""}), "", "stop"),
        (choice("length", message={"content": "It is"}), "It is", "length"),
        (choice("length", message={"content": "Paris\nIt is"}), "Paris\nIt is", "stop"),
        (choice("length", message={"content": "\nIt is"}), "\nIt is", "length"),
        (choice("length", message={"content": "<think>\nHm\n"}), "<think>\nHm\n", "reasoning"),
        (choice("length", message={"content": None, "reasoning_content": "Hm"}), "", "reasoning"),
        (choice(message={"content": "<think>\nHm"}), "<think>\nHm", "reasoning"),
        (choice(message={"content": None, "reasoning_content": "Hm"}), "", "reasoning"),
        (choice("length", message={"reasoning": "Hm"}), "", "reasoning"),
        (choice("length", REASONED, message={"content": ""}), "", "reasoning"),
        (choice("length", REASONED, message={"content": "Par"}), "Par", "length"),
        (error(400, "max_tokens or model output limit was reached."), "", "reasoning"),
        (choice("MAX_TOKENS", message={"content": "It is"}), "It is", "length"),
        (choice("length", GEMINI_REASONED, message={"role": "assistant"}), "", "reasoning"),
        (choice("content_filter: PROHIBITED_CONTENT"), "", "refused"),
        (choice("content_filter: RECITATION", message={"content": "Par"}), "Par", "refused"),
        (Reply({"error": {"code": 403, "message": "Flagged by moderation."}}), "", "refused"),
        (choice("content_filter", message={"content": None}), "", "refused"),
        (choice(message={"content": None, "refusal": "I can't."}), "I can't.", "refused"),
        (error(400, "The prompt was filtered.", "content_filter"), "", "refused"),
        (error(400, "Flagged as violating our usage policy.", "invalid_prompt"), "", "refused"),
    ],
)
def test_the_way_an_answer_ended_is_told_apart(server, backend, reply, text, finish):
    server.fault = lambda call: reply
    answer = ask(backend(api="chat"))
    assert (answer.text, answer.finish) == (text, finish)
