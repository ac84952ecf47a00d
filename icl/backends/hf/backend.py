"""The backend for any model that transformers can load. Heavy imports are lazy."""

import logging
import math
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, Literal

from icl.backends.base import SamplingBackend
from icl.backends.hf.decoding.continuation import Continuation, Sampler
from icl.backends.hf.gpus import has_gpu
from icl.backends.hf.loading import ahead
from icl.backends.hf.loading.checkpoint import Checkpoint, find_checkpoint
from icl.backends.hf.loading.descriptions import ModelFacts, describe_ahead, model_facts
from icl.backends.hf.prefixes import count_nodes, count_tokens
from icl.backends.hf.sizes import cpu_pace
from icl.backends.hf.tokens import Encoder, Tokens, read_tokens
from icl.errors import ModelError, import_extra, require
from icl.hashing import fingerprint
from icl.tasks.replies.extraction import spent_on_reasoning
from icl.types import Completion, Finish, Request, added_setting

if TYPE_CHECKING:
    from icl.backends.hf.loading.loader import LoadedModel

log = logging.getLogger(__name__)

_NO_LIMIT = 10**9  # a tokenizer without a limit states an enormous one
# torch's native libraries read these from the environment as they start.
_LIBRARY_DEFAULTS = {
    # An OpenMP thread spins while it waits. At the default of several milliseconds, it takes a
    # busy machine's cores from the very thread that it waits for.
    "GOMP_SPINCOUNT": "3000",
    # oneDNN and torch each keep a kernel per shape. The default of 1,024 takes a gigabyte.
    "ONEDNN_PRIMITIVE_CACHE_CAPACITY": "128",
    "LRU_CACHE_CAPACITY": "128",
}


def _set_library_defaults() -> None:
    """Call it before torch is imported. What the user has set stays."""
    for name, value in _LIBRARY_DEFAULTS.items():
        if not (name == "GOMP_SPINCOUNT" and "OMP_WAIT_POLICY" in os.environ):
            os.environ.setdefault(name, value)


@dataclass(frozen=True, kw_only=True)
class HuggingFaceBackend(SamplingBackend):
    stored_as = "HuggingFaceBackend"
    merges_cells = True

    revision: str | None = None
    chat: bool = False
    dtype: Literal["auto", "float32", "bfloat16", "float16"] = "auto"
    window: int | None = None
    tokenizer: str | None = added_setting(None)
    template_args: dict[str, Any] | None = added_setting(None)
    device: str = field(default="auto", compare=False)
    device_map: str | None = field(default=None, compare=False)
    decoder: Literal["tree", "plain"] = field(default="tree", compare=False)
    batch_size: int | None = field(default=None, compare=False)
    trust_remote_code: bool = field(default=False, compare=False)

    def __post_init__(self) -> None:
        super().__post_init__()
        _set_library_defaults()
        require(
            bool(re.fullmatch(r"auto|cpu|mps|cuda(:\d+)?", self.device)),
            f"model.device must be auto, cpu, mps, cuda or cuda:N, not '{self.device}'.",
        )
        for key, value in (("batch_size", self.batch_size), ("window", self.window)):
            require(value is None or value >= 1, f"model.{key} must be at least 1, or null.")
        require(self.chat or not self.template_args, "model.template_args needs model.chat=true.")

    def settings(self) -> dict[str, Any]:
        return {**super().settings(), "dtype": self._dtype}

    def identity(self) -> dict[str, Any]:
        return dict(self._identity)

    def repeats_itself(self) -> bool:
        return not self.is_sampling()

    def likelihood_identity(self) -> dict[str, Any]:
        """Earlier versions rounded a half-precision model's logits before they scored them."""
        return {} if self._dtype == "float32" else {"logits": "float32"}

    def is_same_model(self, stored: Mapping[str, Any]) -> bool:
        """Only the content counts, and only of the files that can change an answer."""
        sources = self._checkpoint.sources()

        def settings(identity: Mapping[str, Any]) -> str:
            apart = {*sources, "name", "tokenizer"}
            return fingerprint({key: identity[key] for key in identity.keys() - apart})

        return settings(stored) == settings(self._identity) and all(
            source.answers_as(stored.get(key)) for key, source in sources.items()
        )

    def check(self) -> None:
        template = self._encoder.template
        if not self.chat and template and "instruct" in self.name.lower():
            log.warning(
                "%s looks like a chat model. To use its template, add model.chat=true.", self.name
            )
        for name in self.template_args or ():
            require(
                bool(re.search(rf"\b{re.escape(name)}\b", template)),
                f"The chat template of {self.name} does not read model.template_args.{name}.",
            )
        if self._checkpoint.adapter:
            import_extra("peft", "peft", f"The adapter {self.name}")

    def is_chat(self) -> bool:
        return self.chat

    def gives_logprob(self) -> bool:
        return True

    def context_window(self) -> int | None:
        limit = self._facts.longest_input
        require(
            not (limit and self.window and self.window > limit) or self._facts.is_seq2seq,
            f"model.window={self.window} is more than {self.name} can take ({limit}).",
        )
        window = self.window or limit or self._tokens.facts.longest
        require(
            self.max_new_tokens < window,
            f"model.max_new_tokens={self.max_new_tokens} leaves no room for a prompt in the "
            f"{window}-token window of {self.name}.",
        )
        return int(window) if window < _NO_LIMIT else None

    def prompt_tokens(self, requests: Sequence[Request]) -> list[int]:
        return list(map(count_tokens, self._encoder.prompts(requests)))

    def window_needed(self, requests: Sequence[Request]) -> list[int]:
        lengths, targets = self.prompt_tokens(requests), self._encoder.targets(requests)
        return [
            length + max(len(target), self.max_new_tokens if request.generate else 0)
            for request, length, target in zip(requests, lengths, targets, strict=True)
        ]

    def distinct_tokens(self, requests: Sequence[Request]) -> int:
        inputs = [each.given for each in self._work(requests, frozenset())]
        if self.decoder == "plain" or self._facts.tree_obstacle:
            return sum(map(count_tokens, set(inputs)))
        switch = self._facts.rope_switch or math.inf  # its two sides share nothing
        sides = (
            [x for x in inputs if (count_tokens(x) > switch) == side] for side in (False, True)
        )
        return sum(map(count_nodes, sides))

    def price(self, tokens_in: int, tokens_out: int) -> float:
        return 0.0

    def effort(self, requests: float, read: float, written: float) -> float:
        return self._facts.sizes.effort(read, written, self._is_on_cpu)

    def effort_under_way(self) -> Mapping[Request, float]:
        efforts = {}
        for request, work in self._under_way.items():
            if computed := sum(each.computed for each in work):
                written = len(work[0].answer)
                efforts[request] = self.effort(0, max(computed - written, 0), written)
        return efforts

    def guess_pace(self) -> float | None:
        return cpu_pace() if self._is_on_cpu else None

    def pace_settings(self) -> object:
        """Checkpoints of one shape are equally fast."""
        how = self._dtype, self._is_on_cpu, self.device_map, self.decoder, self.batch_size
        return self._facts.sizes, self._facts.tree_obstacle, how, os.getenv("OMP_NUM_THREADS")

    def start_loading(self) -> None:
        ahead.start(self._checkpoint, self._load)

    def finish_loading(self) -> None:
        self._model()

    def _model(self) -> "LoadedModel":
        ahead.wait(self._checkpoint)
        return self._load()

    def _load(self) -> "LoadedModel":
        from icl.backends.hf.devices import automatic_device
        from icl.backends.hf.loading.loader import RESIDENT, LoadOptions

        return RESIDENT.get(
            LoadOptions(
                checkpoint=self._checkpoint,
                dtype=self._dtype,
                device=automatic_device() if self.device == "auto" else self.device,
                device_map=self.device_map,
                trust_remote_code=self.trust_remote_code,
                use_tree=self.decoder == "tree",
                batch_size=self.batch_size,
            )
        )

    def complete(self, requests: Sequence[Request]) -> Iterator[tuple[Request, Completion]]:
        model = self._model()
        eos = self._tokens.facts.eos
        ends = model.end_tokens if eos is None else model.end_tokens | {eos}
        asked = self._work(list(dict.fromkeys(requests)), ends)
        self._require_fit(list(asked), model.vocabulary)
        needs: dict[Request, list[Continuation]] = {}
        for each, request in asked.items():
            needs.setdefault(request, []).append(each)
        unfinished = {request: len(work) for request, work in needs.items()}
        self._under_way.update(needs)
        try:
            for each in model.decoder.decode(list(asked)):
                unfinished[request := asked[each]] -= 1
                if not unfinished[request]:
                    self._under_way.pop(request, None)
                    yield request, self._completion(request, needs[request], ends)
        finally:
            self._under_way.clear()

    def _work(
        self, requests: Sequence[Request], ends: frozenset[int]
    ) -> dict[Continuation, Request]:
        """For each request, the answer to write, then the target to score, or one of the two."""
        encoder, work = self._encoder, {}

        def has_stopped(request: Request, answer: Sequence[int]) -> bool:
            return answer[-1] in ends or encoder.is_complete(answer, request)

        for request, prompt, target in zip(
            requests, encoder.prompts(requests), encoder.targets(requests), strict=True
        ):
            if request.generate:
                stop_rule, sampler = partial(has_stopped, request), self._sampler(request)
                answer = Continuation(prompt, self.max_new_tokens, stop_rule, sampler=sampler)
                work[answer] = request
            if target:
                work[Continuation(prompt, target=target)] = request
        return work

    def _sampler(self, request: Request) -> Sampler | None:
        if not self.is_sampling():
            return None
        key = fingerprint(request.sample, request.prompt, request.messages)
        return Sampler(self.temperature, self.top_p, int(key, 16))

    def _require_fit(self, work: Sequence[Continuation], vocabulary: int) -> None:
        longest, window = max((each.length for each in work), default=0), self.context_window()
        require(longest <= (window or longest), f"A prompt needs {longest} of {window} tokens.")
        parts = {part for each in work for part in (*each.prompt, each.target) if part}
        if (highest := max((ord(max(part)) for part in parts), default=0)) >= vocabulary:
            raise ModelError(
                f"The tokenizer gives token {highest}, but {self.name} has only {vocabulary}. "
                "Set model.tokenizer to the one that the model was trained with."
            )

    def _completion(
        self, request: Request, work: Sequence[Continuation], ends: frozenset[int]
    ) -> Completion:
        written, scored = work[0], work[-1]
        text = ""
        finish: Finish = "stop"
        if request.generate:
            text = self._encoder.decode_answer(
                [t for t in written.answer if t not in ends], request
            )
            finish = "stop" if written.stopped else "length"
            if spent_on_reasoning(text, request):
                finish = "reasoning"
        return Completion(
            text=text,
            finish=finish,
            logprob=sum(scored.logprobs) if scored.target else None,
            tokens_prompt=written.prompt_length,
            tokens_generated=len(written.answer),
            tokens_computed=sum(each.computed for each in work),
            sampled=written.sampler is not None,
            tokens_target=0 if request.generate else len(scored.target),
        )

    @cached_property
    def _identity(self) -> dict[str, Any]:
        """Keys for adapters, wrapped weights and the like appear only where they apply."""
        checkpoint = self._checkpoint
        is_unmerged = checkpoint.adapter and not checkpoint.can_merge(self._facts, self._dtype)
        return {
            **super().identity(),
            **{key: source.revision for key, source in checkpoint.sources().items()},
            "window": None,  # it only shapes prompts, and those are in the cache key themselves
            **self._encoder.departures(self.chat),
            **({"weight_names": "unwrapped"} if checkpoint.has_wrapped_keys() else {}),
            **({"adapter": "unmerged"} if is_unmerged else {}),
        }

    @cached_property
    def _under_way(self) -> dict[Request, list[Continuation]]:
        """What `complete` has yet to answer. Only the forecast reads it."""
        return {}

    @cached_property
    def _checkpoint(self) -> Checkpoint:
        checkpoint = find_checkpoint(self.name, self.revision, self.tokenizer)
        describe_ahead(checkpoint.weights, checkpoint.tokenizer, self.trust_remote_code)
        return checkpoint

    @cached_property
    def _facts(self) -> ModelFacts:
        return model_facts(self._checkpoint.weights, self.trust_remote_code)

    @cached_property
    def _tokens(self) -> Tokens:
        return read_tokens(self._checkpoint.tokenizer, self.trust_remote_code)

    @cached_property
    def _encoder(self) -> Encoder:
        is_seq2seq = self._facts.is_seq2seq
        return Encoder(self._tokens, is_seq2seq, self.template_args)

    @cached_property
    def _is_on_cpu(self) -> bool:
        return self.device == "cpu" or (self.device == "auto" and not has_gpu())

    @cached_property
    def _dtype(self) -> str:
        if self.dtype != "auto":
            return self.dtype
        stored = self._facts.stored_dtype
        return "float32" if stored == "float32" or self._is_on_cpu else stored
