"""The backend for any model that transformers can load. Heavy imports are lazy."""

import logging
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any, Literal

import numpy as np

from icl.backends.base import Backend
from icl.backends.hf.hub import load_config, resolve_revision
from icl.backends.hf.prefixes import count_nodes
from icl.backends.hf.query import Query
from icl.backends.hf.tokens import Tokens, load_tokens
from icl.errors import require
from icl.tasks.extraction import is_complete, spent_on_reasoning
from icl.types import Completion, Finish, Request

log = logging.getLogger(__name__)

_WINDOW_KEYS = ("max_position_embeddings", "n_positions", "max_seq_len", "seq_length")
_NO_LIMIT = 10**9  # a tokenizer without a limit states an enormous one


@dataclass(frozen=True, kw_only=True)
class HuggingFaceBackend(Backend):
    stored_as = "HuggingFaceBackend"

    revision: str | None = None
    chat: bool = False
    dtype: Literal["auto", "float32", "bfloat16", "float16"] = "auto"
    window: int | None = None
    device: str = field(default="auto", compare=False)
    device_map: str | None = field(default=None, compare=False)
    decoder: Literal["tree", "plain"] = field(default="tree", compare=False)
    batch_size: int | None = field(default=None, compare=False)
    trust_remote_code: bool = field(default=False, compare=False)

    def __post_init__(self) -> None:
        super().__post_init__()
        require(
            bool(re.fullmatch(r"auto|cpu|mps|cuda(:\d+)?", self.device)),
            f"model.device must be auto, cpu, mps, cuda or cuda:N, not '{self.device}'.",
        )
        for key, value in (("batch_size", self.batch_size), ("window", self.window)):
            require(value is None or value >= 1, f"model.{key} must be at least 1, or null.")

    def settings(self) -> dict[str, Any]:
        return {**super().settings(), "dtype": self._dtype}

    def identity(self) -> dict[str, Any]:
        # The window only shapes prompts, and those are in the cache key themselves.
        return {**super().identity(), "revision": self._revision, "window": None}

    def check(self) -> None:
        if (
            not self.chat
            and self._tokens.tokenizer.chat_template
            and "instruct" in self.name.lower()
        ):
            log.warning(
                "%s looks like a chat model. To use its template, add model.chat=true.", self.name
            )

    def is_chat(self) -> bool:
        return self.chat

    def gives_logprob(self) -> bool:
        return True

    def context_window(self) -> int | None:
        config = self._config.get_text_config()
        limit = next((size for key in _WINDOW_KEYS if (size := getattr(config, key, None))), None)
        require(
            not (limit and self.window and self.window > limit) or self._config.is_encoder_decoder,
            f"model.window={self.window} is more than {self.name} can take ({limit}).",
        )
        window = self.window or limit or self._tokens.tokenizer.model_max_length
        require(
            self.max_new_tokens < window,
            f"model.max_new_tokens={self.max_new_tokens} leaves no room for a prompt in the "
            f"{window}-token window of {self.name}.",
        )
        return int(window) if window < _NO_LIMIT else None

    def prompt_tokens(self, requests: Sequence[Request]) -> list[int]:
        return [len(prompt) for prompt in self._tokens.encode(requests)]

    def window_needed(self, requests: Sequence[Request]) -> list[int]:
        return [query.length for query in self._queries(requests, frozenset())]

    def distinct_tokens(self, requests: Sequence[Request]) -> int:
        read = [
            query.prompt
            if query.max_new_tokens
            else np.append(query.prompt, np.int32(query.target[:-1]))
            for query in self._queries(requests, frozenset())
        ]
        is_plain = self.decoder == "plain" or self._config.is_encoder_decoder
        return sum(map(len, read)) if is_plain else count_nodes(read)

    def price(self, tokens_in: int, tokens_out: int) -> float:
        return 0.0

    def complete(self, requests: Sequence[Request]) -> Iterator[tuple[Request, Completion]]:
        from icl.backends.hf.loading import LoadOptions, load

        model = load(
            LoadOptions(
                name=self.name,
                revision=self._revision,
                dtype=self._dtype,
                device=self._device,
                device_map=self.device_map,
                trust_remote_code=self.trust_remote_code,
                use_tree=self.decoder == "tree",
                batch_size=self.batch_size,
            )
        )
        ends = model.end_tokens | {self._tokens.tokenizer.eos_token_id}
        asked = dict(zip(self._queries(requests, ends), requests, strict=True))
        longest, window = max((query.length for query in asked), default=0), self.context_window()
        require(longest <= (window or longest), f"A prompt needs {longest} of {window} tokens.")
        for query in model.decoder.decode(list(asked)):
            yield asked[query], self._completion(query, asked[query], ends)

    def _queries(self, requests: Sequence[Request], ends: frozenset[int]) -> list[Query]:
        tokens = self._tokens
        encoded = tokens.encode_pairs(requests, self._config.is_encoder_decoder)

        def has_stopped(request: Request, answer: Sequence[int]) -> bool:
            return answer[-1] in ends or is_complete(tokens.decode_answer(answer, request), request)

        return [
            Query(
                prompt,
                self.max_new_tokens * request.generate,
                partial(has_stopped, request),
                target,
            )
            for request, (prompt, target) in zip(requests, encoded, strict=True)
        ]

    def _completion(self, query: Query, request: Request, ends: frozenset[int]) -> Completion:
        if not request.generate:
            return Completion(
                text="",
                logprob=query.logprob,
                tokens_prompt=len(query.prompt),
                tokens_computed=query.computed,
                tokens_target=len(query.target),
            )
        text = self._tokens.decode_answer([t for t in query.answer if t not in ends], request)
        finish: Finish = "stop" if query.stopped else "length"
        if spent_on_reasoning(text, request):
            finish = "reasoning"
        return Completion(
            text=text,
            finish=finish,
            logprob=query.logprob,
            tokens_prompt=len(query.prompt),
            tokens_generated=len(query.answer),
            tokens_computed=query.computed,
        )

    @cached_property
    def _revision(self) -> str:
        return resolve_revision(self.name, self.revision)

    @cached_property
    def _config(self) -> Any:
        return load_config(self.name, self._revision, self.trust_remote_code)

    @cached_property
    def _tokens(self) -> Tokens:
        return load_tokens(self.name, self.revision, self.trust_remote_code)

    @cached_property
    def _device(self) -> str:
        from icl.backends.hf.devices import automatic_device

        return automatic_device() if self.device == "auto" else self.device

    @cached_property
    def _dtype(self) -> str:
        if self.dtype != "auto":
            return self.dtype
        stored = None if self._device == "cpu" else self._config.dtype
        return str(stored or "float32").removeprefix("torch.")
