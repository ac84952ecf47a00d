"""Asking a server many things at once, through its passing faults. Only this speaks HTTP."""

import logging
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future
from contextlib import nullcontext
from dataclasses import dataclass, field
from queue import SimpleQueue
from typing import Any

import httpx2
import openai
import tenacity

from icl.backends.api import faults
from icl.backends.api.access import Access, headers_of_environment
from icl.backends.api.faults import Fault, RejectedError, UnansweredError
from icl.backends.api.replies import Charge
from icl.backends.api.servers import fault_signs
from icl.backends.purse import Bill, Purse
from icl.errors import ModelError, UserError
from icl.types import Completion, Failure, Request

Answer = Completion | Failure

FIRST_WAIT, LONGEST_BACKOFF = 0.5, 8.0  # seconds
LONGEST_WAIT = 300  # seconds of Retry-After
FIRST_CONTACT_RETRIES = 2  # a mistyped address should not take a minute to fail
QUIET_RETRIES = 4  # after these, the user hears why nothing moves
ERRORS_IN_A_ROW = 50  # requests that fail before the rest are given up
CONNECT_SECONDS = 10
# A reply may take this many bytes: a base, more for each token that it may hold, and more for each
# byte of the request, since `echo` describes every token of the prompt.
BASE_BYTES, BYTES_PER_TOKEN, BYTES_PER_BYTE_SENT = 4 * 2**20, 2**10, 100
_BUSY = (429, 503)
_TIMED_OUT = (408, 504, 524)  # a gateway gave up on a model that may have been at work

log = logging.getLogger(__name__)


class _PassingError(Exception):
    """A fault that another attempt may not meet."""

    def __init__(self, reason: str, after: float = 0, unreachable: bool = False) -> None:
        super().__init__(reason)
        self.after, self.unreachable = after, unreachable


class _StoppedError(Exception):
    """The session ended before the request was sent."""


@dataclass
class Session:
    """One call of `complete`, or one look at the server."""

    access: Access
    client: openai.OpenAI
    seconds: float  # for a whole reply
    retries: int
    purse: Purse
    _stopped: threading.Event = field(default_factory=threading.Event)
    _turn: threading.Lock = field(default_factory=threading.Lock)
    _is_crowded: bool = False
    _reached: bool = False
    _warned: bool = False
    _errors_in_a_row: int = 0

    def ask_all(
        self, ask: Callable[[Request], Completion], requests: Sequence[Request], concurrency: int
    ) -> Iterator[tuple[Request, Answer]]:
        """After a fatal error, yields the answers that were in flight and then raises it."""
        waiting = iter(list(requests))  # a list's iterator can be shared among threads
        arrived: SimpleQueue[tuple[Request, Answer] | None] = SimpleQueue()
        fatal: list[Exception] = []

        def work() -> None:
            try:
                for request in waiting:
                    arrived.put((request, self._answer(ask, request)))
            except _StoppedError:
                pass
            except Exception as error:
                fatal.append(error)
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
        if fatal:
            raise fatal[0] from None  # the client's own error may quote the key

    def send(
        self, url: str, body: dict[str, Any] | None = None, charge: Charge | None = None
    ) -> str:
        """The reply to a POST, or to a GET if there is no body. Passing faults are retried."""
        retrying = tenacity.Retrying(
            retry=tenacity.retry_if_exception_type(_PassingError),
            stop=self._is_last,
            wait=_pause,
            sleep=tenacity.sleep_using_event(self._stopped),
            before_sleep=self._explain_wait,
            reraise=True,
        )
        try:
            return retrying(self._attempt, url, body, charge)
        except _PassingError as fault:
            if fault.unreachable:
                raise ModelError(
                    f"Cannot reach {self.access.shown}. Is the server running, and is "
                    f"model.base_url right? ({fault})"
                ) from None
            raise UnansweredError(f"{fault} (tried {self.retries + 1} times)") from None

    def page(self, url: str) -> str:
        """What the server says of itself at this address. Empty if it has no such page."""
        try:
            return self.access.hide(self.send(url))
        except RejectedError:
            return ""
        except UnansweredError as error:
            raise ModelError(f"{self.access.shown} does not say what it serves. {error}") from None

    def _answer(self, ask: Callable[[Request], Completion], request: Request) -> Answer:
        try:
            completion = ask(request)
        except UnansweredError as error:
            reason = self.access.quote(str(error))
            self._errors_in_a_row += 1
            if self._errors_in_a_row >= ERRORS_IN_A_ROW:
                raise UserError(
                    f"Stopped after {ERRORS_IN_A_ROW} failed requests in a row. {reason}"
                ) from None
            return Failure(reason)
        self._errors_in_a_row = 0
        return completion

    def _attempt(self, url: str, body: dict[str, Any] | None, charge: Charge | None) -> str:
        with (
            self._turn if self._is_crowded else nullcontext(),
            self.purse.paying(charge.worst) if charge else nullcontext(Bill(0)) as bill,
        ):
            response = self._exchange(url, body, bill)
            self._reached, text, headers = True, response.text, response.headers
            status = faults.status_within(text) if response.is_success else response.status_code
            fault = faults.classify(status, text, headers, fault_signs()) if status else Fault.OTHER
            if charge and (reported := charge.reported_in(text)) is not None:
                bill.settle(reported)
            elif status is None:
                bill.settle(bill.amount)
            elif status not in _TIMED_OUT and fault is not Fault.REASONING:
                bill.waive()
        if status is None:
            return text
        said = f"The server said ({status}): {self.access.quote(text)}"
        # Servers answer a GET that they do not know with all kinds of status, 500 included.
        is_unknown_page = body is None and status not in _BUSY
        if is_unknown_page or fault not in (Fault.TRANSIENT, Fault.CROWDED):
            raise RejectedError(said, fault, status, text)
        if fault is Fault.CROWDED and not self._is_crowded:
            self._is_crowded = True
            log.warning(
                "Parallel requests fill the context of %s, so they go one at a time. "
                "A larger context on the server would be faster.",
                self.access.shown,
            )
        wait = faults.retry_after(headers)
        if wait > LONGEST_WAIT:
            raise ModelError(
                f"{self.access.shown} asks for a pause of {wait:.0f} s. Run later. {said}"
            )
        raise _PassingError(said, wait)

    def _exchange(self, url: str, body: dict[str, Any] | None, bill: Bill) -> httpx2.Response:
        if self._stopped.is_set():
            bill.waive()
            raise _StoppedError
        timeout = openai.Timeout(self.seconds, connect=min(self.seconds / 2, CONNECT_SECONDS))
        options = openai.RequestOptions(timeout=timeout)
        try:
            if body is None:
                return self.client.get(url, cast_to=httpx2.Response, options=options)
            return self.client.post(url, body=body, cast_to=httpx2.Response, options=options)
        except openai.APIStatusError as error:
            return error.response
        except openai.APIConnectionError as error:
            cause = error.__cause__
            if isinstance(cause, _OversizedReplyError):
                raise UnansweredError(str(cause)) from None
            if isinstance(cause, _RedirectedError):
                bill.waive()
                if body is None:
                    return httpx2.Response(404)
                raise ModelError(
                    f"{self.access.shown} redirects to {self.access.quote(str(cause))}, which gets "
                    "no prompt or key unless you name it. Set model.base_url to its address."
                ) from None
            unreachable = isinstance(cause, httpx2.ConnectError | httpx2.ConnectTimeout)
            if unreachable:
                bill.waive()
            reason = self.access.quote(f"{error} {cause or ''}")
            raise _PassingError(reason, unreachable=unreachable) from None

    def _is_last(self, state: tenacity.RetryCallState) -> bool:
        is_absent = _fault(state).unreachable and not self._reached
        retries = min(self.retries, FIRST_CONTACT_RETRIES) if is_absent else self.retries
        return state.attempt_number > retries

    def _explain_wait(self, state: tenacity.RetryCallState) -> None:
        if (state.attempt_number > QUIET_RETRIES or _fault(state).after > 10) and not self._warned:
            self._warned = True
            log.warning("Still retrying requests to %s. %s", self.access.shown, _fault(state))


def _pause(state: tenacity.RetryCallState) -> float:
    """The jitter keeps requests that failed together from returning together."""
    backoff = tenacity.wait_exponential(FIRST_WAIT, LONGEST_BACKOFF)
    return max(backoff(state) + tenacity.wait_random(0, FIRST_WAIT / 2)(state), _fault(state).after)


def _fault(state: tenacity.RetryCallState) -> _PassingError:
    fault = state.outcome and state.outcome.exception()
    assert isinstance(fault, _PassingError)
    return fault


class _OversizedReplyError(httpx2.TransportError):
    """A reply is larger than any answer to its request could be."""


class _RedirectedError(httpx2.TransportError):
    """The server sends a request on to another, whose origin is this error's text."""


class _LimitedClient(openai.DefaultHttpxClient):
    """httpx's own time limit starts afresh with every byte, and it has none on size."""

    def __init__(self, url: str, max_new_tokens: int) -> None:
        super().__init__(event_hooks={"request": [self._require_same_server]})
        self._server, self._max_new_tokens = httpx2.URL(url), max_new_tokens

    def send(self, request: httpx2.Request, **options: Any) -> httpx2.Response:
        reply: Future[httpx2.Response] = Future()

        def fetch() -> None:
            try:
                reply.set_result(self._read(request, options))
            except Exception as error:
                reply.set_exception(error)

        # A read from a socket cannot be interrupted, so it gets a thread that we can leave behind.
        threading.Thread(target=fetch, daemon=True).start()
        try:
            return reply.result(_seconds(request))
        except TimeoutError:
            raise _late(request) from None

    def _read(self, request: httpx2.Request, options: dict[str, Any]) -> httpx2.Response:
        deadline = time.monotonic() + _seconds(request)
        limit = BASE_BYTES + BYTES_PER_TOKEN * self._max_new_tokens
        limit += BYTES_PER_BYTE_SENT * int(request.headers.get("content-length", 0))
        options["stream"] = True
        response, content = super().send(request, **options), bytearray()
        try:
            for chunk in response.iter_bytes():
                content += chunk
                if len(content) > limit:
                    raise _OversizedReplyError(
                        f"The reply is larger than the limit of {limit / 2**20:.1f} MiB."
                    )
                if time.monotonic() > deadline:
                    raise _late(request)
        finally:
            response.close()
        response.headers.pop("content-encoding", None)  # the content is decoded already
        return httpx2.Response(
            response.status_code, headers=response.headers, content=bytes(content), request=request
        )

    def _require_same_server(self, request: httpx2.Request) -> None:
        """On a redirect httpx drops Authorization, but passes on the prompt and other headers."""
        ours, new = self._server, request.url
        is_upgrade = (new.scheme, new.port, ours.port) == ("https", None, None)
        is_same_port = (new.scheme, new.port) == (ours.scheme, ours.port)
        if new.host != ours.host or not (is_same_port or is_upgrade):
            raise _RedirectedError(f"{new.scheme}://{new.netloc.decode()}")


def _seconds(request: httpx2.Request) -> float:
    return float(request.extensions["timeout"]["read"])


def _late(request: httpx2.Request) -> httpx2.ReadTimeout:
    return httpx2.ReadTimeout(f"No whole reply within model.timeout ({_seconds(request):g} s).")


def connect(access: Access, max_new_tokens: int) -> openai.OpenAI:
    logging.getLogger("httpx2").setLevel(logging.WARNING)  # else one line for every request
    # The client fills these headers from OpenAI's environment variables, whatever the server.
    withheld = [] if access.is_openai else ["OpenAI-Organization", "OpenAI-Project"]
    if not access.gets_openais_headers:
        withheld += [name for name in headers_of_environment() if name.lower() != "content-type"]
    # It also insists on a key, and would prefer OPENAI_ADMIN_KEY to none.
    key = access.key() or "none"
    wanted = {"Authorization": f"Bearer {key}"} | dict(access.headers)
    names = {name.lower() for name in wanted}
    headers: dict[str, Any] = {name: openai.omit for name in withheld if name.lower() not in names}
    return openai.OpenAI(
        base_url=access.url,
        api_key=key,
        default_headers=headers | wanted,
        default_query=access.query,
        max_retries=0,  # its own cannot be stopped, and go by the status alone
        http_client=_LimitedClient(access.url, max_new_tokens),
    )
