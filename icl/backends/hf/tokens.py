"""Requests to tokens, and tokens to text."""

import re
from collections.abc import Mapping, Sequence
from datetime import datetime
from functools import cache, cached_property, partial
from typing import Any

from icl.backends.hf.lines import LineTokenizer
from icl.backends.hf.loading.descriptions import describe_ahead, open_tokenizer
from icl.backends.hf.loading.hub import Source, locate
from icl.backends.hf.loading.tokenizer import Tokenizer
from icl.backends.hf.prefixes import Parts, TokenText, count_tokens, from_ids
from icl.errors import ModelError, require
from icl.tasks.replies.extraction import THINK_START, is_complete, without_reasoning
from icl.types import Message, Request

_PLACEHOLDER = "\U000f0000"  # a private-use character
_LEAD = 64  # a target is tokenised behind this many last characters of its prompt
_SHORT_REPLY = 128  # tokens
_TODAY = datetime(2024, 7, 26)  # the date that Llama 3's template prints when it has no clock
# transformers lets no function be passed to a template, so a macro takes the place of its clock.
_STOPPED_CLOCK = (
    "{% macro strftime_now(format) %}{{ format"
    + "".join(f"|replace('%{c}', '{_TODAY.strftime('%' + c)}')" for c in "aAbBcdDeFHIjmMpSTwxXyYzZ")
    + f"|replace('%-d', '{_TODAY.day}')|replace('%-m', '{_TODAY.month}')"
    + " }}{% endmacro %}\n"
)


class Tokens:
    """A tokenizer for which a special token's spelling in a user's text is only text."""

    def __init__(self, tokenizer: Tokenizer) -> None:
        self._tokenizer, self.facts = tokenizer, tokenizer.facts
        self._special = re.compile("|".join(map(re.escape, [*self.facts.specials, _PLACEHOLDER])))
        cuts = re.compile(self.facts.cuts) if self.facts.cuts else None
        self.text = LineTokenizer(partial(tokenizer.encode, reads_specials=False), cuts)
        self._markup = LineTokenizer(partial(tokenizer.encode, reads_specials=True), cuts)
        # The special tokens that it puts before and after every text.
        marked, (bare,) = tokenizer.encode_marked("a"), tokenizer.encode(["a"], False)
        self.opening, _, self.closing = from_ids(marked).partition(from_ids(bare))

    def encode(self, requests: Sequence[Request]) -> list[TokenText]:
        """Each prompt's tokens, as a decoder reads them."""
        return ["".join(parts) for parts in Encoder(self).prompts(requests)]

    def decode(self, ids: Sequence[int]) -> str:
        return self._tokenizer.decode(ids)

    def encode_chat(self, messages: Sequence[Message], template_args: Mapping[str, Any]) -> Parts:
        """The template writes its own BOS, so the tokenizer adds none."""
        spelled = [found for _, text in messages for found in self._special.findall(text)]
        masked = [Message(role, self._special.sub(_PLACEHOLDER, text)) for role, text in messages]
        first, *rest = self._markup.encode(self.render(masked, template_args).split(_PLACEHOLDER))
        for special, following in zip(self.text.encode(spelled), rest, strict=True):
            first += special + following
        return first

    def leading_marker(self, markup: str) -> TokenText:
        """The special token that a template's text starts with, and any white space before it."""
        found = self._special.match(markup, len(markup) - len(markup.lstrip()))
        return from_ids(self._tokenizer.encode([markup[: found.end()]], True)[0]) if found else ""

    def render(
        self,
        messages: Sequence[Message],
        template_args: Mapping[str, Any],
        asks_for_reply: bool = True,
    ) -> str:
        from jinja2 import TemplateError

        renderer = self._tokenizer.renderer
        try:
            template = renderer.get_chat_template()
            if "strftime_now" in template:
                template = _STOPPED_CLOCK + template
            return str(
                renderer.apply_chat_template(
                    [message._asdict() for message in messages],
                    tokenize=False,
                    add_generation_prompt=asks_for_reply,
                    chat_template=template,
                    **template_args,
                )
            )
        except (TemplateError, ValueError, TypeError) as error:
            raise ModelError(
                f"The chat template of {self.facts.name} failed: {error} "
                "Try prompt.system=null. A base model needs model.chat=false, or behind an API "
                "model.api=completions."
            ) from error


class Encoder:
    """One backend's use of a tokenizer, which other backends may share."""

    def __init__(
        self,
        tokens: Tokens,
        is_seq2seq: bool = False,
        template_args: Mapping[str, Any] | None = None,
    ) -> None:
        self._tokens, self._is_seq2seq = tokens, is_seq2seq
        self.template = str(tokens.facts.template or "")
        thinking = {"enable_thinking": False} if "enable_thinking" in self.template else {}
        self._template_args = {**thinking, **(template_args or {})}
        self._openings: dict[tuple[Message, ...], str] = {}  # by system message
        self._closing = tokens.closing
        if not is_seq2seq:  # after an end token, a decoder would start an unrelated text
            ends = (tokens.facts.eos, tokens.facts.sep)
            self._closing = self._closing.rstrip(from_ids(e for e in ends if e is not None))

    def departures(self, chat: bool) -> dict[str, Any]:
        """Where a prompt's tokens are not what the tokenizer would give, left to itself."""
        if not chat:
            return {"end_token": "dropped"} if self._closing != self._tokens.closing else {}
        found: dict[str, Any] = {}
        if "strftime_now" in self.template:
            found["date"] = f"{_TODAY:%Y-%m-%d}"
        if self._template_args:
            found["template_args"] = self._template_args
        # Earlier versions knew only <think>, and took any other block's first line for the answer.
        if self.template and (opening := self.opened_reasoning(())) not in ("", THINK_START):
            found["reasoning_opens"] = opening
        return found

    def prompts(self, requests: Sequence[Request]) -> list[Parts]:
        tokens = self._tokens
        texts = [self._pair(request)[0] for request in requests if not request.messages]
        distinct = list(dict.fromkeys(texts))
        wrapped = dict(zip(distinct, map(self._wrapped, tokens.text.encode(distinct)), strict=True))
        dialogues = dict.fromkeys(request.messages for request in requests if request.messages)
        chats = {each: tokens.encode_chat(each, self._template_args) for each in dialogues}
        in_order = iter(texts)
        return [chats[r.messages] if r.messages else wrapped[next(in_order)] for r in requests]

    def targets(self, requests: Sequence[Request]) -> list[TokenText]:
        """Those tokens of prompt + target that follow the prompt's own. Empty without a target.

        If a token spans the join, the target is tokenised alone, so that none of it goes unscored.
        """
        scored = [request for request in requests if request.target is not None]
        pairs = list(map(self._lead_and_target, scored))
        texts = [text for lead, target in pairs for text in (lead, lead + target)]
        encoded = map("".join, self._tokens.text.encode(texts))
        found = []
        for request, (_, target), lead, whole in zip(scored, pairs, encoded, encoded, strict=True):
            if not whole.startswith(lead) or whole == lead:
                lead, whole = "", "".join(self._tokens.text.encode([target])[0])
            found.append(whole[len(lead) :] + self._ending(request))
        in_order = iter(found)
        targets = ["" if request.target is None else next(in_order) for request in requests]
        require(
            all(target or r.generate for r, target in zip(requests, targets, strict=True)),
            "An empty text cannot be scored. Check the data for an empty choice or input.",
        )
        return targets

    def decode_answer(self, ids: Sequence[int], request: Request) -> str:
        text = self._tokens.decode(ids)
        return self.opened_reasoning(request.messages) + text if request.messages else text

    def is_complete(self, ids: Sequence[int], request: Request) -> bool:
        """The stop rule, which is asked after each token.

        Reading a long reply whole each time would take quadratic time. It can only have ended if
        its last tokens hold a stop string, or a marker such as <|end|>.
        """
        if len(ids) > _SHORT_REPLY:
            endings = (*request.stop, "|>")
            reach = 1 + max(len(ending.encode()) for ending in endings)
            last = self._tokens.decode(ids[-reach:])
            if not any(ending in last for ending in endings):
                return False
        return is_complete(self.decode_answer(ids, request), request)

    def opened_reasoning(self, messages: Sequence[Message]) -> str:
        """The start of a reasoning block that the template writes, so that the reply only ends it.

        Empty if there is none. Some templates let the system message decide.
        """
        system = tuple(message for message in messages[:1] if message.role == "system")
        if system not in self._openings:
            dialogue = [*system, Message("user", _PLACEHOLDER)]
            rendered = self._tokens.render(dialogue, self._template_args)
            tail = rendered.rpartition(_PLACEHOLDER)[2].rstrip()
            endings = (tail[start:] for start in reversed(range(len(tail))))
            opened = (ending for ending in endings if not without_reasoning(f"{ending} reply"))
            self._openings[system] = next(opened, "")
        return self._openings[system]

    def _ending(self, request: Request) -> TokenText:
        """A line break that ends a scored target stands for the end of the answer.

        A chat model and an encoder-decoder end theirs with a token of their own instead.
        """
        if request.generate or not (request.target or "").endswith("\n"):
            return ""
        if self._is_seq2seq:
            return self._end_of_text
        return self._end_of_turn if request.messages else ""

    @cached_property
    def _end_of_text(self) -> TokenText:
        token = self._tokens.facts.eos
        return "" if token is None else chr(token)

    @cached_property
    def _end_of_turn(self) -> TokenText:
        """What the template writes after a reply, up to its first special token."""
        dialogue = [Message("user", "?"), Message("assistant", _PLACEHOLDER)]
        rendered = self._tokens.render(dialogue, self._template_args, asks_for_reply=False)
        return self._tokens.leading_marker(rendered.partition(_PLACEHOLDER)[2]) or self._end_of_text

    def _pair(self, request: Request) -> tuple[str, str]:
        """As in lm-evaluation-harness, white space that ends a scored prompt starts its target."""
        kept = request.prompt if request.generate else request.prompt.rstrip()
        return kept, request.prompt[len(kept) :] + (request.target or "")

    def _lead_and_target(self, request: Request) -> tuple[str, str]:
        if self._is_seq2seq:
            return "", (request.target or "").strip()
        if request.messages:
            target = request.target or ""
            return "", target.removesuffix("\n") if self._ending(request) else target
        prompt, target = self._pair(request)
        return prompt[-_LEAD:], target

    def _wrapped(self, parts: Parts) -> Parts:
        if self._tokens.opening:
            parts = (self._tokens.opening, *parts)
        if self._closing:
            parts = (*parts, self._closing)
        if parts[0] or count_tokens(parts):
            return parts
        # A model needs one token to predict from, even after an empty prompt.
        facts = self._tokens.facts
        if (start := facts.eos if facts.bos is None else facts.bos) is None:
            raise ModelError(f"A prompt is empty, and {facts.name} has no token to start from.")
        return (chr(start),)


def load_tokens(name: str) -> Tokens:
    describe_ahead(None, source := locate(name), False)
    return read_tokens(source, False)


@cache
def read_tokens(source: Source, trust_remote_code: bool) -> Tokens:
    return Tokens(open_tokenizer(source, trust_remote_code))
