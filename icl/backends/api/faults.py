"""What an error from the server means. Servers agree on little, so most signs are wording."""

import json
import re
import time
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from email.utils import parsedate_to_datetime
from enum import Enum, auto


class Fault(Enum):
    QUOTA = auto()
    DAILY_QUOTA = auto()
    REFUSED = auto()
    TOO_LONG = auto()
    REASONING = auto()
    KEY = auto()
    MODEL = auto()
    PARAMETERS = auto()  # no provider takes all of them
    CROWDED = auto()  # requests that fit one by one have filled the server's context together
    TRANSIENT = auto()
    OTHER = auto()


class UnansweredError(Exception):
    """A request has no usable reply. Other requests may still get theirs."""


class RejectedError(UnansweredError):
    """The server answered with an error that will not pass by waiting."""

    def __init__(self, said: str, fault: Fault, status: int, text: str) -> None:
        super().__init__(said)
        self.fault, self.status, self.text = fault, status, text


Sign = tuple[Fault, tuple[int, ...], str]  # a fault, the statuses that bring it, and its wording

INVALID = (400, 413, 422)
_BAD_GATEWAY = 502
_SLOW = r"\b(took|tak(es|ing)|wait(ed|ing)) (\w+ )?too long"
_NO_ROOM = r"context.(length|size|window)|too many tokens|max.model.len|input token count"
_NO_MODEL = r"model_not_found|(unknown|invalid|valid) model|model.*(not found|not exist|pinned)"

# The signs that several servers share. The first match counts.
_SIGNS: tuple[Sign, ...] = (
    (Fault.QUOTA, (400, 403, 429), r"insufficient_quota|billing_hard_limit|credit balance"),
    (Fault.DAILY_QUOTA, (429,), r"per[_-]?day"),  # Gemini and OpenRouter
    (Fault.QUOTA, (402,), ""),
    (Fault.REFUSED, (400, 403), r"content.(filter|policy|management)|usage policy|moderation"),
    (Fault.TRANSIENT, (*INVALID, 500), _SLOW),
    (Fault.TOO_LONG, INVALID, rf"{_NO_ROOM}|too long|too large"),
    (Fault.TOO_LONG, (500,), rf"{_NO_ROOM}|(prompt|input).{{0,40}}too (long|large)"),
    (Fault.TOO_LONG, (413,), ""),
    (Fault.REASONING, (400,), r"output limit was reached"),
    (Fault.KEY, (401, 403), ""),
    (Fault.KEY, (400,), r"api.key"),
    (Fault.MODEL, (404, 405), ""),
    (Fault.MODEL, INVALID, _NO_MODEL),
    (Fault.MODEL, INVALID, r"chat.template"),  # a base model, asked through chat
    (Fault.TRANSIENT, (408, 409, 429, *range(500, 600)), ""),
)


def classify(status: int, text: str, headers: Mapping[str, str], signs: Sequence[Sign]) -> Fault:
    """`signs` are those of single servers, which go before the shared ones."""
    if status == 402 and "retry-after" in headers:
        return Fault.TRANSIENT
    # A daily limit that frees up by the minute comes with the time to wait.
    if status == 429 and "retry-after" not in headers and re.search("(?i)per day|daily", text):
        return Fault.DAILY_QUOTA
    for fault, statuses, wording in (*signs, *_SIGNS):
        if status in statuses and re.search(wording, text, re.IGNORECASE):
            return fault
    return Fault.OTHER


def status_within(text: str) -> int | None:
    """The status of an error that came inside a 200, as it does once a gateway has sent headers."""
    try:
        reply = json.loads(text)
    except (ValueError, RecursionError):
        return None
    match reply:
        case {"error": {"code": code}} | {"choices": [{"error": {"code": code}}, *_]} if (
            re.fullmatch(r"[45]\d\d", str(code))
        ):
            return int(code)
        case {"error": error} | {"choices": [{"error": error}, *_]} if error:
            return _BAD_GATEWAY if classify(400, text, {}, ()) is Fault.OTHER else 400
        case {"choices": [{"finish_reason": "error" | "abort"}, *_]}:
            return _BAD_GATEWAY
    return None


def blamed_parameter(text: str, parameters: Iterable[str]) -> str | None:
    """Of the parameters, the one that a complaint about the request names first."""
    names = "|".join(map(re.escape, parameters))
    found = re.search(rf"\b({names})\b", text) if names else None
    return found[1] if found else None


def retry_after(headers: Mapping[str, str]) -> float:
    """The seconds that the server asks us to wait, given as a number or as a date; else 0."""
    with suppress(KeyError, ValueError):
        return float(headers["retry-after-ms"]) / 1000
    with suppress(KeyError, ValueError):
        return float(headers["retry-after"])
    with suppress(KeyError, ValueError):
        return parsedate_to_datetime(headers["retry-after"]).timestamp() - time.time()
    return 0
