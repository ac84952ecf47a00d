"""What an error from the server means. Servers agree on little, so most signs are wording."""

import random
import re
import time
from collections.abc import Iterable, Mapping
from contextlib import suppress
from email.utils import parsedate_to_datetime
from enum import Enum, auto

FIRST_WAIT, LONGEST_BACKOFF = 0.5, 8.0  # seconds


class Fault(Enum):
    QUOTA = auto()
    REFUSED = auto()
    TOO_LONG = auto()
    REASONING = auto()
    KEY = auto()
    MODEL = auto()
    TRANSIENT = auto()
    OTHER = auto()


_INVALID = (400, 413, 422)
_TOO_LONG = r"context.(length|size|window)|too long|too large|too many tokens|max.model.len"
_NO_MODEL = r"model_not_found|(unknown|invalid|valid) model|model.*(not found|not exist|pinned)"

# The fault, the statuses that can bring it, and its wording. The first match counts.
_SIGNS = (
    (Fault.QUOTA, (400, 403, 429), r"insufficient_quota|billing_hard_limit|credit balance"),
    (Fault.QUOTA, (402,), ""),
    (Fault.REFUSED, (400, 403), r"content.(filter|policy|management)|usage policy|moderation"),
    (Fault.TOO_LONG, (*_INVALID, 500), _TOO_LONG),
    (Fault.TOO_LONG, (413,), ""),
    (Fault.REASONING, (400,), r"output limit was reached"),
    (Fault.KEY, (401, 403), ""),
    (Fault.KEY, (400,), r"api.key"),
    (Fault.MODEL, (404, 405), ""),
    (Fault.MODEL, _INVALID, _NO_MODEL),
    (Fault.MODEL, _INVALID, r"chat.template"),  # a base model, asked through chat
    (Fault.TRANSIENT, (408, 409, 429, *range(500, 600)), ""),
)


def classify(status: int, text: str) -> Fault:
    for fault, statuses, wording in _SIGNS:
        if status in statuses and re.search(wording, text, re.IGNORECASE):
            return fault
    return Fault.OTHER


def blamed_parameter(status: int, text: str, parameters: Iterable[str]) -> str | None:
    """Of the parameters, the one that a complaint about the request names first."""
    names = "|".join(map(re.escape, parameters))
    found = re.search(rf"\b({names})\b", text) if names and status in _INVALID else None
    return found[1] if found else None


def backoff(attempt: int) -> float:
    """Seconds to wait, with jitter so that requests that failed together do not return together."""
    return min(FIRST_WAIT * 2.0 ** min(attempt, 20), LONGEST_BACKOFF) * random.uniform(0.75, 1)


def retry_after(headers: Mapping[str, str]) -> float:
    """The seconds that the server asks us to wait, given as a number or as a date; else 0."""
    with suppress(KeyError, ValueError):
        return float(headers["retry-after-ms"]) / 1000
    with suppress(KeyError, ValueError):
        return float(headers["retry-after"])
    with suppress(KeyError, ValueError):
        return parsedate_to_datetime(headers["retry-after"]).timestamp() - time.time()
    return 0
