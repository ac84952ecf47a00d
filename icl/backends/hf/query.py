"""One prompt on its way to an answer."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from icl.backends.hf.prefixes import TokenArray

_LONGEST_MATCH = 8


@dataclass(eq=False)
class Query:
    prompt: TokenArray
    max_new_tokens: int
    is_complete: Callable[[Sequence[int]], bool]  # whether an answer has met the stop rule
    target: Sequence[int] = ()  # a continuation whose log-probability is wanted
    answer: list[int] = field(default_factory=list)
    stopped: bool = False
    logprob: float | None = None
    computed: int = 0  # tokens that went through the model on this query's behalf

    @property
    def length(self) -> int:
        """The most tokens that it can come to hold."""
        return len(self.prompt) + max(self.max_new_tokens, len(self.target))

    @property
    def finished(self) -> bool:
        if not self.max_new_tokens:
            return self.logprob is not None
        return self.stopped or len(self.answer) >= self.max_new_tokens

    def accept(self, choices: Sequence[int], draft: Sequence[int]) -> None:
        """Take the model's choices for as long as the draft foresaw them.

        `choices[i]` is the greedy token after `draft[:i]`, so the answer is exactly the greedy one.
        """
        for choice, foreseen in zip(choices, [*draft, None], strict=True):
            self.answer.append(choice)
            self.stopped = self.is_complete(self.answer)
            if self.finished or choice != foreseen:
                return

    def draft(self, boldness: int) -> list[int]:
        """Guess what comes next: what followed the answer's last tokens the last time they stood.

        Extractive answers copy the passage, and failing ones loop. The longer the match, the
        longer the guess.
        """
        tokens = [*self.prompt.tolist(), *self.answer]
        text = "".join(map(chr, tokens))  # lets str.rfind do the search
        for match in range(min(len(self.answer), _LONGEST_MATCH), 0, -1):
            found = text.rfind(text[-match:], 0, -1)
            if found >= 0:
                room = self.max_new_tokens - len(self.answer) - 1
                following = tokens[found + match :]
                size = min(match + boldness, room)
                return [following[index % len(following)] for index in range(size)]
        return []
