"""A prompt and what follows it: an answer that the model writes, or a target that it scores."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from icl.backends.hf.prefixes import Parts, TokenText, count_tokens, from_ids, to_ids

_LONGEST_MATCH = 8


class Sampler(NamedTuple):
    temperature: float
    top_p: float
    key: int  # all of the answer's randomness follows from it


@dataclass(eq=False)
class Continuation:
    """It has either a `target` or `max_new_tokens`."""

    prompt: Parts
    max_new_tokens: int = 0
    is_complete: Callable[[Sequence[int]], bool] = lambda answer: False  # the stop rule
    target: TokenText = ""
    sampler: Sampler | None = None  # None is greedy
    answer: list[int] = field(default_factory=list)
    stopped: bool = False
    logprobs: list[float] = field(default_factory=list)  # of the target's tokens, so far
    computed: int = 0  # tokens that went through the model on its behalf

    @cached_property
    def prompt_length(self) -> int:
        return count_tokens(self.prompt)

    @property
    def length(self) -> int:
        """The most tokens that it can come to hold."""
        return self.prompt_length + self.max_new_tokens + len(self.target)

    @property
    def given(self) -> Parts:
        """The model's input. A target's last token is only predicted, so it is left out."""
        if len(self.target) <= 1:
            return self.prompt
        return (*self.prompt[:-1], self.prompt[-1] + self.target[:-1])

    @property
    def finished(self) -> bool:
        if self.target:
            return len(self.logprobs) == len(self.target)
        return self.stopped or len(self.answer) >= self.max_new_tokens

    def restart(self) -> None:
        self.answer.clear()
        self.logprobs.clear()
        self.stopped = False

    def accept(self, choices: Sequence[int], draft: Sequence[int] = ()) -> None:
        """Take the model's choices for as long as the draft foresaw them.

        `choices[i]` is the model's token after `draft[:i]`, so a draft never changes the answer.
        """
        for choice, foreseen in zip(choices, [*draft, None], strict=True):
            self.answer.append(choice)
            self.stopped = self.is_complete(self.answer)
            if self.finished or choice != foreseen:
                return

    def draft(self, recent: TokenText, boldness: int) -> list[int]:
        """Guess the next tokens. `recent` is the end of the prompt.

        Extractive answers copy the passage, and failing ones loop. So the guess is whatever came
        after the latest earlier occurrence of the answer's end: as many tokens as matched, plus
        `boldness`.
        """
        text = recent + from_ids(self.answer)
        match, end = 0, len(text) - 1
        # A longer match ends no later than a shorter one, so the text is searched only once.
        while match < min(len(self.answer), _LONGEST_MATCH):
            if (found := text.rfind(text[-match - 1 :], 0, end)) < 0:
                break
            match += 1
            end = found + match
        size = min(match + boldness, self.max_new_tokens - len(self.answer) - 1)
        return to_ids((text[end : end + size] * size)[:size]) if match and size > 0 else []
