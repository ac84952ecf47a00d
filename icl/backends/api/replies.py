"""From the body of a successful reply to a completion."""

from pydantic import BaseModel, Field, ValidationError

from icl.tasks.extraction import is_complete, spent_on_reasoning
from icl.types import Completion, Failure, Finish, Request


class _Message(BaseModel):
    content: str | None = None
    refusal: str | None = None
    reasoning_content: object = None  # servers differ on this field's name
    reasoning: object = None


class _Choice(BaseModel):
    text: str | None = None
    message: _Message | None = None
    finish_reason: str | None = None


class _Details(BaseModel):
    reasoning_tokens: int | None = None


class _Usage(BaseModel):
    prompt_tokens: int | None = None
    completion_tokens: int | None = None
    completion_tokens_details: _Details | None = None


class _Reply(BaseModel):
    choices: list[_Choice] = Field(min_length=1)
    model: str | None = None
    usage: _Usage | None = None


def read_reply(body: str, request: Request) -> Completion | Failure:
    try:
        reply = _Reply.model_validate_json(body)
    except ValidationError as error:
        is_json = error.errors()[0]["type"] != "json_invalid"
        return Failure(f"The reply {'holds no answer' if is_json else 'is not JSON'}: {body}")
    choice, usage = reply.choices[0], reply.usage or _Usage()
    text = choice.message.content if choice.message else choice.text
    finish = _finish(text or "", choice, usage, request)
    if choice.finish_reason in ("error", "abort"):
        return Failure(f"The server broke off its answer: {body}")
    if text is None and finish not in ("refused", "reasoning"):
        return Failure("The reply's text is null or missing.")
    tokens_in, tokens_out = usage.prompt_tokens or 0, usage.completion_tokens or 0
    return Completion(
        text=text or (choice.message and choice.message.refusal) or "",
        finish=finish,
        tokens_prompt=tokens_in,
        tokens_generated=tokens_out,
        tokens_computed=tokens_in + tokens_out,
        served_by=reply.model,
    )


def _finish(text: str, choice: _Choice, usage: _Usage, request: Request) -> Finish:
    message, details = choice.message or _Message(), usage.completion_tokens_details or _Details()
    if message.refusal or choice.finish_reason == "content_filter":
        return "refused"
    reasoned_apart = message.reasoning_content or message.reasoning or details.reasoning_tokens
    if spent_on_reasoning(text, request) or (reasoned_apart and not text.strip()):
        return "reasoning"
    # A limit that comes after the answer's end cuts nothing off.
    is_cut = choice.finish_reason == "length" and not is_complete(text, request)
    return "length" if is_cut else "stop"
