"""The stop rule: from what a model wrote to its prediction."""

import re

from icl.types import Request

THINK_START, THINK_END = "<think>", "</think>"


def extract_prediction(text: str, request: Request) -> str:
    """The answer up to the first stop string, stripped."""
    answer = _answer_onward(text, request)
    ends = [answer.index(stop) for stop in request.stop if stop in answer]
    return answer[: min(ends, default=len(answer))].strip()


def is_complete(text: str, request: Request) -> bool:
    """Whether more text could no longer change the prediction."""
    answer = _answer_onward(text, request)
    return any(stop in answer for stop in request.stop)


def spent_on_reasoning(text: str, request: Request) -> bool:
    """Whether a chat model has reasoned and not yet begun its answer."""
    reasoned = THINK_START in text or THINK_END in text
    return bool(request.messages) and reasoned and not _answer_onward(text, request)


def _answer_onward(text: str, request: Request) -> str:
    """A base model answers at once. A chat model may reason, skip lines or echo the label."""
    if not request.messages:
        return text
    text = text.split(THINK_END, 1)[-1].lstrip()
    if text.startswith(THINK_START):
        return ""
    labels = "|".join(re.escape(label) for label in (request.label.rstrip(":"), "Answer") if label)
    return re.sub(rf"^[*#\s]*(?:{labels})\**\s*:\**\s*", "", text, flags=re.IGNORECASE)
