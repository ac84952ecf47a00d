"""Stand-ins for real servers, with the quirks that docs/api-models.md lists.

Those for llama.cpp and Ollama follow what the real ones replied. The others follow their sources
and manuals. A word counts as one token, and a penalty that is left on spoils the answer.
"""

import re
from collections.abc import Callable
from typing import Any

from tests.server import Call, Reply, Server, error

PENALISED = " penalised"


def word_logprob(before: str, token: str) -> float:
    return -len(token) / 10


class StandIn(Server):
    """Swap the model by setting `name`, `path` or `size`."""

    name, path, size, context = "toy", "/models/toy", 1000, 10**6
    template = "{}"  # what it puts around a prompt

    def page(self, path: str) -> Reply:
        pages = self.pages()
        return Reply(pages[path]) if path in pages else super().page(path)

    def pages(self) -> dict[str, object]:
        return {}

    def listing(self, owner: str, **fields: object) -> dict[str, object]:
        return {"/v1/models": {"data": [{"id": self.name, "owned_by": owner, **fields}]}}

    def greedy_if(self, is_greedy: bool, prompt: str) -> str:
        return self.answer(prompt) if is_greedy else PENALISED


class Vllm(StandIn):
    """Its checkpoint asks for a repetition penalty. `logprob` scores a token after a text."""

    logprob: Callable[[str, str], float | None] = staticmethod(word_logprob)
    tokenize: Callable[[str], list[str]] = staticmethod(re.compile(r"\s*\S+|\s+").findall)
    spell: Callable[[str], str] = staticmethod(str)

    def pages(self) -> dict[str, object]:
        return self.listing("vllm", root=self.path, max_model_len=self.context)

    def complete(self, call: Call) -> Reply:
        if call.body["model"] != self.name:
            return error(404, f"The model `{call.body['model']}` does not exist.")
        return self.accepted(call)

    def accepted(self, call: Call) -> Reply:
        text = self.greedy_if(call.body.get("repetition_penalty", 1.1) == 1, call.prompt)
        limit = call.body.get("max_completion_tokens") or call.body["max_tokens"]
        body = self.written(call, call.prompt, text, limit)
        if call.body.get("echo"):
            tokens = [*self.tokenize(call.prompt), " next"]
            values = [self.logprob("".join(tokens[:i]), token) for i, token in enumerate(tokens)]
            logprobs = {
                "tokens": ["<s>", *map(self.spell, tokens)],
                "token_logprobs": [None, *values],
                "text_offset": [-1] * (1 + len(tokens)),
            }
            body["choices"][0] |= {"text": call.prompt + " next", "logprobs": logprobs}
            body["usage"] = {"prompt_tokens": len(tokens), "completion_tokens": 1}
        return Reply(body)


class Sglang(Vllm):
    """It takes any name, and echoes only where `logprobs` is above 0."""

    def pages(self) -> dict[str, object]:
        return self.listing("sglang", root=self.name)

    def complete(self, call: Call) -> Reply:
        if call.body.get("echo") and not call.body["logprobs"]:
            return Server.complete(self, call)
        return self.accepted(call)


class OpenRouter(StandIn):
    """It takes turns among its providers, cheapest first, and drops what the chosen one lacks."""

    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        usual = {"max_tokens", "temperature", "stop"}
        self.providers = {"Thrifty": usual, "Grand": usual}

    def pages(self) -> dict[str, object]:
        taken = sorted(set().union(*self.providers.values()))
        return {"/v1/models": {"data": [{"id": self.name, "supported_parameters": taken}]}}

    def complete(self, call: Call) -> Reply:
        wishes = call.body.get("provider", {})
        able = [name for name in self.providers if name in wishes.get("only", self.providers)]
        if not able:
            return error(404, "No allowed providers are available for the selected model.")
        if wishes.get("require_parameters"):
            sent = call.body.keys() - {"model", "messages", "prompt", "provider"}
            able = [name for name in able if sent <= self.providers[name]]
        if not able:
            return error(404, "No endpoints found that can handle the requested parameters.")
        provider = able[0 if wishes.get("sort") == "price" else call.number % len(able)]
        limit = call.body.get("max_completion_tokens") or call.body["max_tokens"]
        body = self.written(
            call, self.template.format(call.prompt), self.answer(call.prompt), limit
        )
        return Reply(body | {"provider": provider})


class LlamaCpp(StandIn):
    """It was started with penalties and samplers on. Its parallel requests share one context."""

    def pages(self) -> dict[str, object]:
        meta = {"n_params": self.size // 4, "size": self.size, "n_ctx": self.context}
        return self.listing("llamacpp", meta=meta) | {"/props": {"model_path": self.path}}

    def complete(self, call: Call) -> Reply:
        length = len(call.prompt.split())
        if length >= self.context:
            return error(400, f"request ({length} tokens) exceeds the available context size")
        if length * self.in_flight >= self.context:
            return error(500, "Context size has been exceeded.")
        off = {"repeat_penalty": 1, "dry_multiplier": 0, "xtc_probability": 0, "typical_p": 1}
        text = self.greedy_if(call.body.items() >= off.items(), call.prompt)
        limit = call.body.get("max_completion_tokens") or call.body["max_tokens"]
        body = self.written(call, call.prompt, text, min(limit, self.context - length))
        return Reply(body | {"model": self.name})


class LmStudio(StandIn):
    """It lists all that is downloaded, and answers with what is loaded, which is `name`."""

    def pages(self) -> dict[str, object]:
        kinds = {self.name: "llm", "other": "llm", "text-embedding-nomic": "embeddings"}
        states = {"other": "not-loaded"}
        own = [
            {"id": name, "type": kind, "state": states.get(name, "loaded"), "quantization": "Q8_0"}
            for name, kind in kinds.items()
        ]
        cards = [{"id": name, "owned_by": "organization_owner"} for name in kinds]
        return {"/v1/models": {"data": cards}, "/api/v0/models": {"data": own}}

    def complete(self, call: Call) -> Reply:
        text = self.greedy_if(call.body.get("repeat_penalty", 1.1) == 1, call.prompt)
        body = self.written(call, call.prompt, text, call.body.get("max_tokens"))
        return Reply(body | {"model": f"{self.name}:2"})


class OllamaBehindProxy(StandIn):
    """Only /v1 can be reached, and the Modelfile turns the penalty off."""

    template = "<|im_start|> user {} <|im_end|> <|im_start|> assistant"

    def pages(self) -> dict[str, object]:
        return {"/v1/models": {"data": [{"id": f"{self.name}:latest", "owned_by": "library"}]}}

    def read(self, call: Call) -> str:
        """The oldest messages go first, and then the start of what is left."""
        parts = [message["content"] for message in call.body.get("messages", [])] or [call.prompt]
        while len(parts) > 1 and len(" ".join(parts).split()) > self.context:
            parts.pop(0)
        text = "\n".join(parts) if call.body.get("raw") else self.template.format("\n".join(parts))
        words = text.split()
        return " ".join(words[-self.context :]) if len(words) > self.context else text

    def complete(self, call: Call) -> Reply:
        read = self.read(call)
        body = self.written(call, read, self.answer(read), call.body.get("max_tokens"))
        return Reply(body | {"system_fingerprint": "fp_ollama"})


class Ollama(OllamaBehindProxy):
    def pages(self) -> dict[str, object]:
        tag = {"name": f"{self.name}:latest", "digest": str(self.size) * 16}
        return super().pages() | {"/api/tags": {"models": [tag]}}

    def complete(self, call: Call) -> Reply:
        if call.path != ("/api/chat" if "messages" in call.body else "/api/generate"):
            return Reply(self.written(call, self.read(call), PENALISED, None))
        if call.body.get("stream", True):
            return Reply('{"done": false}\n{"done": true}')
        if call.body.get("truncate") is False and len(call.prompt.split()) > self.context:
            return Reply({"error": "the input length exceeds the context length"}, 400)
        read, options = self.read(call), call.body["options"]
        text = self.greedy_if(options.get("repeat_penalty", 1.1) == 1, read)
        body = self.written(call, read, text, options.get("num_predict"))
        choice: dict[str, Any] = body["choices"][0]
        return Reply(
            {
                "response": choice.get("text"),
                "message": choice.get("message"),
                "done_reason": choice["finish_reason"],
                "prompt_eval_count": body["usage"]["prompt_tokens"],
                "eval_count": body["usage"]["completion_tokens"],
            }
        )
