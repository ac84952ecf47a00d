"""The forms in which a request goes to a server. Each starts as a body for OpenAI's API."""

import json
from collections.abc import Collection
from typing import Any

from icl.backends.api.access import Access
from icl.backends.api.replies import Reply, read_as, read_ollama_reply

Body = dict[str, Any]

ALL_TOKENS = 1_000_000  # as a `top_k`, it is more than any vocabulary
_OLLAMA_FIELDS = {"model", "messages", "prompt", "think", "format", "keep_alive"}
# A router's error names no parameter, so they are given up in this order: the least missed first.
_DISPENSABLE = (
    {"repetition_penalty"},
    {"frequency_penalty", "presence_penalty"},
    {"stop"},
    {"temperature"},
)


class Dialect:
    """OpenAI's own."""

    def url(self, access: Access, is_chat: bool) -> str:
        return f"{access.url}/{'chat/completions' if is_chat else 'completions'}"

    def write(self, body: Body) -> Body:
        return body

    def read(self, reply: str) -> Reply:
        return read_as(Reply, reply)

    def temperature(self, body: Body) -> object:
        return body.get("temperature")


class OllamaDialect(Dialect):
    """Its /v1 cannot turn off the repetition penalty, the cutting of prompts or the template."""

    def url(self, access: Access, is_chat: bool) -> str:
        return f"{access.root}/api/{'chat' if is_chat else 'generate'}"

    def write(self, body: Body) -> Body:
        own = {key: value for key, value in body.items() if key in _OLLAMA_FIELDS}
        options = {key: value for key, value in body.items() if key not in _OLLAMA_FIELDS}
        options["num_predict"] = options.pop("max_tokens")
        options |= options.pop("options", {})
        effort = options.pop("reasoning_effort", "none")
        mode = {"think": effort != "none" and effort} if "messages" in body else {"raw": True}
        off = {"stream": False, "truncate": False, "shift": False}
        return mode | own | {"options": options} | off

    def read(self, reply: str) -> Reply:
        return read_ollama_reply(reply)

    def temperature(self, body: Body) -> object:
        return self.write(body)["options"].get("temperature")


class TransformersDialect(Dialect):
    """A temperature alone leaves it greedy, unless the checkpoint asks to sample."""

    def write(self, body: Body) -> Body:
        # With continuous batching, a top_k of 0 would keep one token.
        sampling = {"generation_config": json.dumps({"do_sample": True, "top_k": ALL_TOKENS})}
        return sampling | body if body.get("temperature") else body


def routed(body: Body, provider: str | None) -> Body:
    """A router's body for that provider, or else for the cheapest, which every worker finds alike.

    Left to itself, OpenRouter spreads requests over providers, and drops parameters that one lacks.
    """
    own = body.get("provider") or {}
    wishes = {"require_parameters": True} | own
    if len(own.get("only") or own.get("order") or ()) == 1:
        wishes = {"allow_fallbacks": False} | wishes
    elif provider:
        wishes |= {"order": [provider], "only": [provider], "allow_fallbacks": False}
    elif "order" not in own and not body["model"].endswith((":nitro", ":exacto")):
        wishes = {"sort": "price"} | wishes
    # Most providers declare the limit under this name alone.
    names = {"max_completion_tokens": "max_tokens"}
    return {names.get(name, name): value for name, value in body.items()} | {"provider": wishes}


def next_to_leave_out(ours: Collection[str], listed: Collection[str]) -> set[str]:
    """Of our own parameters, some that no provider may take. `listed` are those that any takes."""
    steps = [step.intersection(ours) for step in _DISPENSABLE]
    unlisted = set[str]().union(*steps).difference(listed) if listed else set()
    return next(filter(None, (unlisted, *steps)), set())
