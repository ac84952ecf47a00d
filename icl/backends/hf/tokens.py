"""Requests to tokens, and tokens to text."""

import re
from collections.abc import Sequence
from dataclasses import replace
from functools import cache, cached_property
from typing import Any

import numpy as np

from icl.backends.hf.hub import explained, resolve_revision
from icl.backends.hf.prefixes import TokenArray
from icl.errors import ModelError, require
from icl.tasks.extraction import THINK_START
from icl.types import Message, Request

_BATCH = 64  # the tokenizer's output is far larger than the arrays that we keep of it
_PLACEHOLDER = "\U000f0000"  # a private-use character


class Tokens:
    """A tokenizer for which a special token's spelling in a user's text is only text."""

    def __init__(self, tokenizer: Any) -> None:
        self.tokenizer = tokenizer
        added = tokenizer.added_tokens_decoder.values()
        specials = [token.content for token in added if token.special]
        self._special = re.compile("|".join(map(re.escape, [*specials, _PLACEHOLDER])))

    def encode(self, requests: Sequence[Request]) -> list[TokenArray]:
        """Each whole prompt's tokens, since tokens merge across the joins of its parts."""
        encoded: list[TokenArray] = []
        for start in range(0, len(requests), _BATCH):
            batch = requests[start : start + _BATCH]
            texts = [request.prompt for request in batch if not request.messages]
            plain = iter(self._ids(texts, add_specials=True) if texts else [])
            for request in batch:
                ids = self._chat_ids(request.messages) if request.messages else next(plain)
                encoded.append(np.array(ids, dtype=np.int32))
        return encoded

    def encode_pairs(
        self, requests: Sequence[Request], is_seq2seq: bool
    ) -> list[tuple[TokenArray, list[int]]]:
        """The tokens of each prompt and of its target. Equal prompts are tokenised once."""
        moved = requests if is_seq2seq else [_space_to_target(request) for request in requests]
        distinct = {(request.prompt, request.messages): request for request in moved}
        prompts = dict(zip(distinct, self.encode(list(distinct.values())), strict=True))
        encode_target = self.encode_decoder_target if is_seq2seq else self.encode_target
        start = self.tokenizer.bos_token_id
        empty = np.array([self.tokenizer.eos_token_id if start is None else start])
        pairs = [(prompts[r.prompt, r.messages], encode_target(r)) for r in moved]
        require(
            all(target or r.generate for r, (_, target) in zip(requests, pairs, strict=True)),
            "An empty text cannot be scored. Check the data for an empty choice or input.",
        )
        return [(ids if len(ids) else empty.astype(np.int32), target) for ids, target in pairs]

    def encode_target(self, request: Request) -> list[int]:
        """The tokens of the continuation, as they would follow the prompt."""
        if request.target is None:
            return []
        lead = "" if request.messages else request.prompt[-32:]
        before, whole, alone = self._ids([lead, lead + request.target, request.target])
        return whole[len(before) :] if whole[: len(before)] == before else alone

    def encode_decoder_target(self, request: Request) -> list[int]:
        """The tokens of the continuation as a whole text, for an encoder-decoder model."""
        return [] if request.target is None else self._ids([request.target.strip()])[0]

    def decode_answer(self, ids: Sequence[int], request: Request) -> str:
        text = str(self.tokenizer.decode(list(ids), clean_up_tokenization_spaces=False))
        return THINK_START + text if request.messages and self._opens_reasoning else text

    @cached_property
    def _opens_reasoning(self) -> bool:
        """Some templates start the reasoning block themselves, so the reply only closes it."""
        return self._render([{"role": "user", "content": "?"}]).rstrip().endswith(THINK_START)

    def _ids(
        self, texts: list[str], add_specials: bool = False, read_specials: bool = False
    ) -> list[list[int]]:
        encoding = self.tokenizer(
            texts,
            add_special_tokens=add_specials,
            split_special_tokens=not read_specials,
            return_attention_mask=False,
        )
        return list(encoding["input_ids"])

    def _chat_ids(self, messages: Sequence[Message]) -> list[int]:
        """The template writes its own BOS, so the tokenizer adds none."""
        spelled = [
            found for message in messages for found in self._special.findall(message.content)
        ]
        masked = [
            {"role": role, "content": self._special.sub(_PLACEHOLDER, content)}
            for role, content in messages
        ]
        first, *rest = self._ids(self._render(masked).split(_PLACEHOLDER), read_specials=True)
        for special, following in zip(spelled, rest, strict=True):
            first += self._ids([special])[0] + following
        return first

    def _render(self, messages: list[dict[str, str]]) -> str:
        from jinja2 import TemplateError

        try:
            return str(
                self.tokenizer.apply_chat_template(
                    messages, tokenize=False, add_generation_prompt=True
                )
            )
        except (TemplateError, ValueError) as error:
            raise ModelError(
                f"The chat template of {self.tokenizer.name_or_path} failed: {error} "
                "Try prompt.system=null, or model.chat=false for a base model."
            ) from error


def _space_to_target(request: Request) -> Request:
    """As in lm-evaluation-harness, white space that ends a scored prompt starts its target."""
    kept = request.prompt.rstrip()
    if request.generate or request.messages or kept == request.prompt:
        return request
    return replace(
        request, prompt=kept, target=request.prompt[len(kept) :] + (request.target or "")
    )


def load_tokens(name: str, revision: str | None = None, trust_remote_code: bool = False) -> Tokens:
    return _load(name, resolve_revision(name, revision), trust_remote_code)


@cache
def _load(name: str, revision: str, trust_remote_code: bool) -> Tokens:
    from transformers import AutoTokenizer

    with explained(name):
        return Tokens(
            AutoTokenizer.from_pretrained(
                name, revision=revision, trust_remote_code=trust_remote_code
            )
        )
