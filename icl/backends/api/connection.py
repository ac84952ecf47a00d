"""One HTTP exchange with a server, within limits on its time and its size."""

import logging
import threading
import time
from concurrent.futures import Future
from typing import Any

import httpx2
import openai

from icl.backends.api.access import Access

CONNECT_SECONDS = 10
# A reply may take this many bytes: a base, more for each token that it may hold, and more for each
# byte of the request, since `echo` describes every token of the prompt.
BASE_BYTES, BYTES_PER_TOKEN, BYTES_PER_BYTE_SENT = 4 * 2**20, 2**10, 100


class OversizedReplyError(httpx2.TransportError):
    """A reply is larger than any answer to its request could be."""


class _LimitedClient(openai.DefaultHttpxClient):
    """httpx's own time limit starts afresh with every byte, and it has none on size."""

    def __init__(self, seconds: float, max_new_tokens: int) -> None:
        super().__init__()
        self._seconds, self._max_new_tokens = seconds, max_new_tokens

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
            return reply.result(self._seconds)
        except TimeoutError:
            raise self._late() from None

    def _read(self, request: httpx2.Request, options: dict[str, Any]) -> httpx2.Response:
        deadline = time.monotonic() + self._seconds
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
                    raise self._late()
        finally:
            response.close()
        response.headers.pop("content-encoding", None)  # the content is decoded already
        return httpx2.Response(
            response.status_code, headers=response.headers, content=bytes(content), request=request
        )

    def _late(self) -> httpx2.ReadTimeout:
        return httpx2.ReadTimeout(f"No whole reply within model.timeout ({self._seconds:g} s).")


def connect(access: Access, seconds: float, max_new_tokens: int) -> openai.OpenAI:
    logging.getLogger("httpx2").setLevel(logging.WARNING)  # else one line for every request
    # The client insists on a key, and fills these headers from OpenAI's environment variables.
    key = access.key() or "none"
    headers: dict[str, Any] = {"Authorization": f"Bearer {key}"}
    if not access.is_openai:
        headers |= dict.fromkeys(("OpenAI-Organization", "OpenAI-Project"), openai.omit)
    return openai.OpenAI(
        base_url=access.url,
        api_key=key,
        default_headers=headers,
        timeout=openai.Timeout(seconds, connect=min(seconds / 2, CONNECT_SECONDS)),
        max_retries=0,  # its own cannot be stopped, and go by the status alone
        http_client=_LimitedClient(seconds, max_new_tokens),
    )
