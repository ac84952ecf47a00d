"""The body of a successful reply, and how the answer in it ended."""

import re
from typing import TypeVar

from pydantic import BaseModel, Field, ValidationError

from icl.backends.api.billing import Usage
from icl.backends.api.faults import UnansweredError
from icl.tasks.replies.extraction import is_complete, spent_on_reasoning
from icl.types import Finish, Request

# Gemini adds its reason, as in "content_filter: RECITATION", and gateways pass on its own words.
_FILTERED = re.compile(r"content_filter|safety|recitation|prohibited|blocklist|spii|refusal", re.I)
_AT_LIMIT = re.compile(r"(model_)?length|max_tokens", re.I)


class _Message(BaseModel):
    content: str | None = None
    refusal: str | None = None
    reasoning_content: object = None  # servers differ on this field's name
    reasoning: object = None
    thinking: object = None


class Logprobs(BaseModel):
    tokens: list[str] | None = None
    token_logprobs: list[float | None] | None = None


class _Choice(BaseModel):
    text: str | None = None
    message: _Message | None = None
    finish_reason: str | None = None
    logprobs: Logprobs | None = None


class Reply(BaseModel):
    """A count that the server does not give is 0."""

    choices: list[_Choice] = Field(min_length=1)
    model: str | None = None
    provider: object = None  # OpenRouter
    system_fingerprint: str | None = None
    usage: Usage | None = None

    @property
    def tokens_in(self) -> int:
        return (self.usage and self.usage.prompt_tokens) or 0

    @property
    def tokens_out(self) -> int:
        return (self.usage and self.usage.completion_tokens) or 0

    @property
    def tokens_billed(self) -> int:
        return (self.usage or Usage()).tokens_billed

    @property
    def tokens_reasoned(self) -> int:
        usage = self.usage or Usage()
        return usage.tokens_reasoned or (usage.tokens_beside if self.met_limit else 0)

    @property
    def reasoning(self) -> str:
        """What the server has set apart from the text."""
        message = self.choices[0].message or _Message()
        return str(message.reasoning_content or message.reasoning or message.thinking or "")

    @property
    def provider_name(self) -> str | None:
        return self.provider if isinstance(self.provider, str) else None

    def answer(self, request: Request) -> tuple[str, Finish]:
        choice = self.choices[0]
        message, reason = choice.message or _Message(), choice.finish_reason or ""
        written = message.content if choice.message else choice.text
        text = written or ""
        if message.refusal or _FILTERED.match(reason):
            return text or message.refusal or "", "refused"
        reasoned_apart = self.reasoning or self.tokens_reasoned
        if spent_on_reasoning(text, request) or (reasoned_apart and not text.strip()):
            return text, "reasoning"
        if written is None:
            raise UnansweredError("The reply's text is null or missing.")
        # A limit that comes after the answer's end cuts nothing off.
        is_cut = _AT_LIMIT.match(reason) and not is_complete(text, request)
        return text, "length" if is_cut else "stop"

    @property
    def met_limit(self) -> bool:
        return bool(_AT_LIMIT.match(self.choices[0].finish_reason or ""))


class _OllamaReply(BaseModel):
    done_reason: str
    response: str | None = None
    message: _Message | None = None
    prompt_eval_count: int | None = None
    eval_count: int | None = None


_Layout = TypeVar("_Layout", bound=BaseModel)


def read_reply(body: str) -> Reply:
    return _read(Reply, body)


def read_ollama_reply(body: str) -> Reply:
    own = _read(_OllamaReply, body)
    return Reply(
        choices=[_Choice(text=own.response, message=own.message, finish_reason=own.done_reason)],
        usage=Usage(prompt_tokens=own.prompt_eval_count, completion_tokens=own.eval_count),
    )


def _read(layout: type[_Layout], body: str) -> _Layout:
    try:
        return layout.model_validate_json(body)
    except ValidationError as error:
        is_json = error.errors()[0]["type"] != "json_invalid"
        problem = "holds no answer" if is_json else "is not JSON"
        raise UnansweredError(f"The reply {problem}: {body}") from None
