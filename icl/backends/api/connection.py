"""One HTTP exchange with a server, within limits on its time and its size."""

import logging
import threading
import time
from concurrent.futures import Future
from typing import Any

import httpx2
import openai

from icl.backends.api.access import Access, headers_of_environment

CONNECT_SECONDS = 10
# A reply may take this many bytes: a base, more for each token that it may hold, and more for each
# byte of the request, since `echo` describes every token of the prompt.
BASE_BYTES, BYTES_PER_TOKEN, BYTES_PER_BYTE_SENT = 4 * 2**20, 2**10, 100


class OversizedReplyError(httpx2.TransportError):
    """A reply is larger than any answer to its request could be."""


class RedirectedError(httpx2.TransportError):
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
                    raise OversizedReplyError(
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
            raise RedirectedError(f"{new.scheme}://{new.netloc.decode()}")


def _seconds(request: httpx2.Request) -> float:
    return float(request.extensions["timeout"]["read"])


def _late(request: httpx2.Request) -> httpx2.ReadTimeout:
    return httpx2.ReadTimeout(f"No whole reply within model.timeout ({_seconds(request):g} s).")


def within(seconds: float) -> openai.RequestOptions:
    return {"timeout": openai.Timeout(seconds, connect=min(seconds / 2, CONNECT_SECONDS))}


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
