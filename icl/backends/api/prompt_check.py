"""Whether a server read the prompt that it was sent, judged by the token counts that it reports.

An odd count is only a suspicion, since servers count in different ways. A second request, for one
token, settles it.
"""

import re
from collections.abc import Callable
from dataclasses import dataclass, replace

from icl.errors import ModelError, UserError
from icl.types import Message, Request

WINDOW_ADVICE = (
    "Set model.window to the server's context length or less, and model.tokenizer for exact "
    "counts; demonstrations are then dropped to fit."
)
_PADDING = "pad " * 16
_SPECIAL_TOKENS = 3  # what a server may put around a plain prompt


def plain_text(request: Request) -> str:
    return "\n".join(message.content for message in request.messages) or request.prompt


def estimate_tokens(request: Request) -> int:
    """Meant to err high: a token for three letters or spaces, and one for any other byte."""
    text = request.prompt.encode()
    others = len(re.sub(rb"[A-Za-z ]+", b"", text))
    template = 32 + 5 * len(request.messages) if request.messages else 1
    return (len(text) - others + 2) // 3 + others + template


@dataclass
class PromptCheck:
    name: str
    count: Callable[[Request], int]  # asks the server how many tokens it reads of a request
    _most_reported: int = 0
    _longest_whole: int = 0  # by our own count
    _counts_mean_nothing: bool = False

    def require_whole(self, request: Request, reported: int, counted: int | None) -> None:
        """`counted` is the length of the plain text by `model.tokenizer`, if that is set."""
        if not reported or self._counts_mean_nothing:
            return
        words = len(plain_text(request).split())  # each takes at least one token
        length = counted or words
        is_short = reported < length - _SPECIAL_TOKENS and length > self._longest_whole
        # A prompt that is cut fills the context, whose size is a round number.
        is_round = reported % 256 in (0, 255) or reported % 500 == 0
        if is_short or (is_round and reported >= self._most_reported):
            padded = self.count(_padded(request))
            if padded and (padded <= reported or padded < words):
                self._counts_mean_nothing = self.count(_one_word(request)) == reported
                if not self._counts_mean_nothing:
                    raise UserError(
                        f"The server cuts long prompts for {self.name}: it read {reported} tokens "
                        f"of one with {length} {'tokens' if counted else 'words'}. {WINDOW_ADVICE}"
                    )
            self._longest_whole = max(self._longest_whole, length)
            reported = max(reported, padded)
        self._most_reported = max(self._most_reported, reported)

    def require_unwrapped(self, reported: int) -> None:
        """A base model's prompt, read as so many tokens, must not be in a chat template."""
        tokens = self.count(_one_word(Request("")))
        if tokens > 1 + _SPECIAL_TOKENS and tokens != reported:
            raise ModelError(
                f"The server puts a template around the prompts for {self.name}: it reads one word "
                f"as {tokens} tokens. Serve the model without one, or set model.api=chat."
            )


def may_be_wrapped(request: Request, reported: int, counted: int | None, is_trusted: bool) -> bool:
    """A prompt takes at least a token for each word, and at most one for each byte."""
    bound = len(request.prompt.encode() if is_trusted else request.prompt.split())
    return not request.messages and reported > (counted or bound) + _SPECIAL_TOKENS


def _padded(request: Request) -> Request:
    """The padding goes first, where servers cut, and where it defeats a cache of prefixes."""
    messages = list(request.messages)
    for index, (role, content) in enumerate(messages):
        if role == "user":
            messages[index] = Message(role, _PADDING + content)
            break
    return replace(request, prompt=_PADDING + request.prompt, messages=tuple(messages))


def _one_word(request: Request) -> Request:
    return Request("a", messages=(Message("user", "a"),) if request.messages else ())
