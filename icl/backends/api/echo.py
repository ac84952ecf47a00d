"""A continuation's log-probability, from a server that echoes each prompt token with its own."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

from icl.backends.api.faults import UnansweredError
from icl.backends.api.replies import Reply
from icl.errors import require


class Token(NamedTuple):
    text: str
    logprob: float | None  # the first token has none


def echoed_tokens(reply: Reply) -> list[Token]:
    """The prompt's tokens, without the one that was generated. Empty if the server did not echo."""
    logprobs = reply.choices[0].logprobs
    texts, values = (logprobs.tokens or [], logprobs.token_logprobs or []) if logprobs else ([], [])
    generated = reply.tokens_out if reply.usage else 1
    if len(texts) != len(values) or len(texts) <= generated:
        return []
    return list(map(Token, texts, values))[: len(texts) - generated]


def target_logprobs(
    prompt: str, target: str, whole: Sequence[Token], echo: Callable[[str], list[Token]]
) -> list[float]:
    """One value for each token of the target. `whole` is the echo of the prompt and the target.

    The reply's offsets are no help: SGLang gives -1, and vLLM counts special tokens as text.
    """
    start = _start_by_spelling(prompt, target, whole)
    if start is None:
        alone = [token.text for token in echo(prompt)]
        start = len(alone)
        require(
            alone == [token.text for token in whole[:start]] and start < len(whole),
            f"The server joins the end of the prompt, {prompt[-20:]!r}, and the start of "
            f"{target[:20]!r} into one token, so it cannot score the answer alone. "
            "Put a space before {answer} in prompt.template.",
        )
    values = [token.logprob for token in whole[start:] if token.logprob is not None]
    if len(values) < len(whole) - start or not all(map(math.isfinite, values)):
        raise UnansweredError("The reply lacks the log-probability of a token of the answer.")
    return values


def _start_by_spelling(prompt: str, target: str, tokens: Sequence[Token]) -> int | None:
    """None where the spelling does not show it, as when a character is split over two tokens."""
    start, spelled = len(tokens), ""
    while start > 1 and len(spelled) < len(target):
        start -= 1
        spelled = tokens[start].text + spelled
    before = tokens[start - 1].text
    return start if spelled == target and before and prompt.endswith(before) else None
