"""A small OpenAI-compatible server on 127.0.0.1, with pluggable answers, faults and latency.

with Server(answer=lambda prompt: " Paris") as server:
    launch(*server.overrides())
    assert len(server.calls) == 10
"""

import json
import re
import threading
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any, Self


@dataclass(frozen=True)
class Call:
    """A request as the server received it."""

    number: int  # from 0, in order of arrival
    path: str
    headers: dict[str, str]  # with names in lower case
    body: dict[str, Any]

    @property
    def prompt(self) -> str:
        if "messages" in self.body:
            return "\n".join(message["content"] for message in self.body["messages"])
        return str(self.body["prompt"])


@dataclass(frozen=True)
class Reply:
    """What to send in place of an answer."""

    body: object = ""  # a string or bytes go as they are, anything else as JSON
    status: int = 200
    headers: dict[str, str] = field(default_factory=dict)
    trickles: bool = False  # a space goes out now and then, and the body never does


DROP = Reply()  # close the connection and send nothing
HANG = Reply()  # send nothing until the server closes


def error(status: int, message: str = "Something failed.", code: str | None = None) -> Reply:
    return Reply({"error": {"message": message, "code": code}}, status)


def choice(finish_reason: str = "stop", usage: object = None, **fields: object) -> Reply:
    """A successful reply with exactly these fields in its one choice."""
    return Reply({"choices": [{"finish_reason": finish_reason, **fields}], "usage": usage})


class Server(ThreadingHTTPServer):
    """`answer` maps a prompt to text. `fault` sees each call first, and may return a `Reply`.

    Both can be replaced while the server runs. A word counts as one token. `calls` holds the POSTs,
    and `looks` the paths of the GETs, which `page` answers. See also tests/standins.py.
    """

    request_queue_size = 256

    def __init__(
        self,
        answer: Callable[[str], str] = lambda prompt: " Paris",
        fault: Callable[[Call], Reply | None] = lambda call: None,
        latency: float = 0,
        served_by: str | None = None,
    ) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.answer, self.fault, self.latency, self.served_by = answer, fault, latency, served_by
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        self.calls: list[Call] = []
        self.looks: list[str] = []
        self.in_flight = self.most_in_flight = 0
        self.closing = threading.Event()
        self._lock = threading.Lock()

    def __enter__(self) -> Self:
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *exception: object) -> None:
        self.closing.set()
        self.shutdown()
        self.server_close()

    def overrides(self, api: str = "completions", name: str = "toy") -> list[str]:
        """The command line that points a sweep at this server."""
        model = {"name": name, "base_url": self.url, "api": api}
        return ["model=openai", *(f"model.{key}={value}" for key, value in model.items())]

    def respond(self, path: str, headers: dict[str, str], body: dict[str, Any]) -> Reply:
        with self._lock:
            call = Call(len(self.calls), path, headers, body)
            self.calls.append(call)
            self.in_flight += 1
            self.most_in_flight = max(self.most_in_flight, self.in_flight)
        reply = self.fault(call)
        if reply is None:
            self.closing.wait(self.latency)
            reply = self.complete(call)
        elif reply is HANG:
            self.closing.wait()
        with self._lock:
            self.in_flight -= 1
        return reply

    def page(self, path: str) -> Reply:
        return error(404, "No such path.")

    def complete(self, call: Call) -> Reply:
        is_chat = "messages" in call.body
        if call.path.partition("?")[0] != (
            "/v1/chat/completions" if is_chat else "/v1/completions"
        ):
            return error(404, "No such path.")
        limit = call.body.get("max_completion_tokens") or call.body.get("max_tokens")
        return Reply(self.written(call, call.prompt, self.answer(call.prompt), limit))

    def written(self, call: Call, read: str, text: str, limit: int | None) -> dict[str, Any]:
        """The body of a reply from a model that has read `read` and would write `text`."""
        for stop in call.body.get("stop", ()):
            text = text.split(stop)[0]
        finish = "stop"
        if limit is not None and len(text.split()) > limit:
            text, finish = "".join(re.findall(r"\s*\S+", text)[:limit]), "length"
        message = {"role": "assistant", "content": text}
        fields = {"message": message} if "messages" in call.body else {"text": text}
        return {
            "model": self.served_by or call.body["model"],
            "choices": [{"index": 0, "finish_reason": finish, **fields}],
            "usage": {"prompt_tokens": len(read.split()), "completion_tokens": len(text.split())},
        }


class _Handler(BaseHTTPRequestHandler):
    server: Server
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self) -> None:
        with suppress(ConnectionError):  # the client gave up
            super().handle()

    def do_GET(self) -> None:
        self.server.looks.append(self.path)
        self._send(DROP if self.server.closing.is_set() else self.server.page(self.path))

    def do_POST(self) -> None:
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        headers = {name.lower(): value for name, value in self.headers.items()}
        is_closed = self.server.closing.is_set()
        self._send(DROP if is_closed else self.server.respond(self.path, headers, body))

    def _send(self, reply: Reply) -> None:
        if reply is DROP or reply is HANG:
            self.close_connection = True
            return
        is_text = isinstance(reply.body, str)
        if isinstance(reply.body, bytes):
            payload = reply.body
        else:
            payload = (str(reply.body) if is_text else json.dumps(reply.body)).encode()
        self.send_response(reply.status)
        self.send_header("Content-Type", "text/html" if is_text else "application/json")
        self.send_header("Content-Length", str(10**6 if reply.trickles else len(payload)))
        for name, value in reply.headers.items():
            self.send_header(name, value)
        self.end_headers()
        while reply.trickles and not self.server.closing.wait(0.01):
            self.wfile.write(b" ")
        self.wfile.write(payload)

    def log_message(self, format: str, *args: object) -> None:
        """Stay quiet."""
