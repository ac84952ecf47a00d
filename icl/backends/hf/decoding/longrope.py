"""The tree for LongRoPE, which turns every key another way once an input passes a set length."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from icl.backends.hf.decoding.continuation import Continuation
from icl.backends.hf.decoding.plain import PlainDecoder
from icl.backends.hf.decoding.tree import ATTENTION, TreeDecoder
from icl.backends.hf.prefixes import count_tokens


class LongRopeDecoder(TreeDecoder):
    """Short and long inputs each get a tree. An answer that crosses over gets plain `generate`."""

    def __init__(self, model: Any, batch_size: int | None, switch: int) -> None:
        self._switch, self._plain = switch, PlainDecoder(model)
        self._own_attention = model.config.get_text_config()._attn_implementation
        super().__init__(model, batch_size, prunes=False)

    def _decode(self, work: Sequence[Continuation], batch_size: int) -> Iterator[Continuation]:
        long = [each for each in work if count_tokens(each.given) > self._switch]
        # Most answers end well before their limit, so a copy writes as far as the tree is exact.
        short = {
            self._shortened(each): each for each in work if count_tokens(each.given) <= self._switch
        }
        for copy in self._walk(list(short), batch_size) if short else ():
            each = short[copy]
            each.computed += copy.computed
            if copy.stopped or copy.max_new_tokens == each.max_new_tokens:
                each.answer, each.stopped, each.logprobs = copy.answer, copy.stopped, copy.logprobs
            else:
                self._generate(each)
            yield each
        if long:
            yield from self._walk(long, batch_size, self._switch)

    def _shortened(self, each: Continuation) -> Continuation:
        room = min(each.max_new_tokens, self._switch + 1 - each.prompt_length)
        return replace(each, max_new_tokens=room, answer=[], logprobs=[], computed=0)

    def _generate(self, each: Continuation) -> None:
        self._model.set_attn_implementation(self._own_attention)
        try:
            list(self._plain.decode([each]))
        finally:
            self._model.set_attn_implementation(ATTENTION)
