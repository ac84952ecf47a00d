"""Asking a server many things at once, through its faults."""

import logging
import threading
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from queue import SimpleQueue
from typing import Any

import httpx2
import openai

from icl.backends.api import faults
from icl.backends.api.access import KEY_ADVICE, Access
from icl.backends.api.faults import Fault
from icl.backends.api.replies import read_reply
from icl.errors import ModelError, UserError
from icl.types import Completion, Failure, Request

Body = dict[str, Any]
Answer = Completion | Failure

LONGEST_WAIT = 300  # seconds of Retry-After
FIRST_CONTACT_RETRIES = 2  # a mistyped address should not take a minute to fail
QUIET_RETRIES = 4  # after these, the user hears why nothing moves
ERRORS_IN_A_ROW = 50  # requests that end in an error before the rest are given up

# The parameters that we can do without, and what follows.
_OPTIONAL = {
    "stop": "Answers are cut at the stop string afterwards.",
    "temperature": "Its answers are sampled, not greedy, so another run may give others.",
    "reasoning_effort": "If it reasons, raise model.max_new_tokens.",
    "max_completion_tokens": "The limit is sent as max_tokens.",
}
# What each server and model has rejected in this process.
_rejected: defaultdict[tuple[str, str], set[str]] = defaultdict(set)
_lock = threading.Lock()
log = logging.getLogger(__name__)


@dataclass(frozen=True)
class _Retry:
    reason: str
    after: float = 0
    unreachable: bool = False


@dataclass
class Session:
    """One call of `complete`. Retries are ours: the client's own cannot be stopped."""

    access: Access
    timeout: float
    retries: int
    body: Callable[[Request], Body]
    users_parameters: set[str]  # never dropped, unlike our own
    _stopped: threading.Event = field(default_factory=threading.Event)
    _fatal: Exception | None = None
    _reached: bool = False
    _warned: bool = False
    _errors_in_a_row: int = 0

    def ask_all(
        self, requests: Sequence[Request], concurrency: int
    ) -> Iterator[tuple[Request, Answer]]:
        """After a fatal error, yields the answers that were in flight and then raises it."""
        if not requests:
            return
        client = _client(self.access, self.access.key(), self.timeout)
        waiting = iter(list(requests))  # a list's iterator can be shared among threads
        arrived: SimpleQueue[tuple[Request, Answer] | None] = SimpleQueue()

        def work() -> None:
            try:
                for request in waiting:
                    if (answer := self._ask(client, request)) is None:
                        break
                    arrived.put((request, answer))
            except Exception as error:
                self._fatal = self._fatal or error
                self._stopped.set()
            finally:
                arrived.put(None)

        workers = min(concurrency, len(requests))
        try:
            for _ in range(workers):
                # Daemons, unlike an executor's threads, do not hold up the exit after Ctrl-C.
                threading.Thread(target=work, daemon=True).start()
            for _ in range(workers):
                yield from iter(arrived.get, None)
        finally:
            self._stopped.set()
        if self._fatal:
            raise self._fatal from None  # the client's own error may quote the key

    def _ask(self, client: openai.OpenAI, request: Request) -> Answer | None:
        """One request with its retries; None if the session stopped first."""
        attempt, blamed = 0, set[str]()
        while not self._stopped.is_set():
            outcome = self._send(client, request, blamed)
            if outcome is None:
                continue
            if not isinstance(outcome, _Retry):
                return outcome
            is_last = attempt >= self.retries
            is_absent = not self._reached and attempt >= FIRST_CONTACT_RETRIES
            if outcome.unreachable and (is_last or is_absent):
                raise ModelError(
                    f"Cannot reach {self.access.url}. Is the server running, and is "
                    f"model.base_url right? ({outcome.reason})"
                )
            if is_last:
                return self._give_up(f"{outcome.reason} (tried {attempt + 1} times)")
            if (attempt >= QUIET_RETRIES or outcome.after > 10) and not self._warned:
                self._warned = True
                log.warning("Still retrying requests to %s. %s", self.access.url, outcome.reason)
            self._stopped.wait(max(faults.backoff(attempt), outcome.after))
            attempt += 1
        return None

    def _send(
        self, client: openai.OpenAI, request: Request, blamed: set[str]
    ) -> Answer | _Retry | None:
        """One attempt; None if it should be made again at once, without what is now `blamed`."""
        body = self._accepted(self.body(request), blamed)
        path = "/chat/completions" if "messages" in body else "/completions"
        try:
            reply = client.post(path, body=body, cast_to=str)
        except openai.APIConnectionError as error:
            cause = error.__cause__
            unreachable = isinstance(cause, httpx2.ConnectError | httpx2.ConnectTimeout)
            return _Retry(self.access.quote(f"{error} {cause or ''}"), unreachable=unreachable)
        except openai.APIStatusError as error:
            self._reached = True
            return self._meet_error(error.response, body, blamed)
        self._reached, self._errors_in_a_row = True, 0
        answer = read_reply(reply, request)
        if isinstance(answer, Failure):
            return Failure(self.access.quote(answer.reason))
        for parameter in sorted(blamed):  # only an answer shows that the blame was right
            self._note_rejected(body["model"], parameter)
        return replace(answer, sampled=body.get("temperature") != 0)

    def _meet_error(
        self, response: httpx2.Response, body: Body, blamed: set[str]
    ) -> Answer | _Retry | None:
        status, text, url = response.status_code, response.text, self.access.url
        said = f"The server said ({status}): {self.access.quote(text)}"
        match faults.classify(status, text):
            case Fault.REFUSED:
                return Completion("", "refused")
            case Fault.REASONING:
                return Completion("", "reasoning")
            case Fault.TOO_LONG:
                raise UserError(
                    f"A prompt is too long for {body['model']}. Set model.window to its context "
                    "length or less, and model.tokenizer for exact counts; demonstrations are "
                    f"then dropped to fit. {said}"
                )
            case Fault.QUOTA:
                raise ModelError(f"The quota at {url} is used up. Add credit, run again. {said}")
            case Fault.KEY if self.access.key_env:
                raise ModelError(f"{url} does not accept the key in {self.access.key_env}. {said}")
            case Fault.KEY:
                raise ModelError(f"{url} wants a key, and none was sent. {KEY_ADVICE} {said}")
            case Fault.MODEL:
                raise ModelError(
                    f"{url} does not serve '{body['model']}' through this API. Check model.name, "
                    f"model.api and model.base_url, which usually ends in /v1. {said}"
                )
            case Fault.TRANSIENT:
                wait = faults.retry_after(response.headers)
                if wait > LONGEST_WAIT:
                    raise ModelError(f"{url} asks for a pause of {wait:.0f} s. Run later. {said}")
                return _Retry(said, wait)
        suspects = body.keys() & {*_OPTIONAL, *self.users_parameters}
        parameter = faults.blamed_parameter(status, text, suspects)
        if parameter is None:
            return self._give_up(said)
        if parameter in self.users_parameters:
            raise ModelError(f"{body['model']} rejects model.extra.{parameter}. {said}")
        blamed.add(parameter)
        return None

    def _give_up(self, reason: str) -> Failure:
        self._errors_in_a_row += 1
        if self._errors_in_a_row >= ERRORS_IN_A_ROW:
            raise UserError(f"Stopped after {ERRORS_IN_A_ROW} failed requests in a row. {reason}")
        return Failure(reason)

    def _note_rejected(self, model: str, parameter: str) -> None:
        with _lock:
            if parameter not in _rejected[self.access.url, model]:
                _rejected[self.access.url, model].add(parameter)
                log.warning("%s rejects '%s'. %s", model, parameter, _OPTIONAL[parameter])

    def _accepted(self, body: Body, blamed: set[str]) -> Body:
        with _lock:
            rejected = (_rejected[self.access.url, body["model"]] | blamed) - self.users_parameters
        if "max_completion_tokens" in rejected & body.keys():
            body = body | {"max_tokens": body["max_completion_tokens"]}
        return {key: value for key, value in body.items() if key not in rejected}


@cache
def _client(access: Access, key: str | None, timeout: float) -> openai.OpenAI:
    logging.getLogger("httpx2").setLevel(logging.WARNING)  # else one line for every request
    # The client insists on a key, and fills these headers from OpenAI's environment variables.
    key = key or "none"
    headers: dict[str, Any] = {"Authorization": f"Bearer {key}"}
    if not access.is_openai:
        headers |= dict.fromkeys(("OpenAI-Organization", "OpenAI-Project"), openai.omit)
    return openai.OpenAI(
        base_url=access.url,
        api_key=key,
        default_headers=headers,
        timeout=openai.Timeout(timeout, connect=min(timeout, 10)),
        max_retries=0,
    )
