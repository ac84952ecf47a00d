"""What the rest of the project needs from a model."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar

from icl.errors import require
from icl.hashing import fingerprint
from icl.types import Completion, Failure, Request, defining_fields


@dataclass(frozen=True, kw_only=True)
class Backend(ABC):
    """A model's settings and the way to ask it. Only `complete` may load weights or call an API.

    A field marked `compare=False` cannot change the text, so it stays out of the cell and the
    cache key. Instances are made per job: keep what is costly in a module-level cache.
    """

    # The class's name in cache keys. Setting it lets the class be renamed or moved.
    stored_as: ClassVar[str] = ""

    name: str
    label: str | None = field(default=None, compare=False)  # what tables show, if not `name`
    max_new_tokens: int = 32

    def __post_init__(self) -> None:
        require(self.max_new_tokens >= 1, "model.max_new_tokens must be at least 1.")

    @abstractmethod
    def complete(
        self, requests: Sequence[Request]
    ) -> Iterator[tuple[Request, Completion | Failure]]:
        """Answer distinct requests greedily, each as it arrives, in any order.

        Raises `ModelError` for a fault that the model's other cells would meet too.
        """

    def settings(self) -> dict[str, Any]:
        """The settings that define a cell, with every "auto" resolved."""
        return defining_fields(self)

    def identity(self) -> dict[str, Any]:
        """All that can change the text of a given request: the model's part of the cache key."""
        kind = type(self)
        # A subclass is other code, so it does not inherit the name that its parent is stored under.
        name = vars(kind).get("stored_as") or f"{kind.__module__}.{kind.__qualname__}"
        return {"backend": name, **self.settings()}

    def is_same_model(self, stored: Mapping[str, Any]) -> bool:
        """Whether a record's `identity` stands for this model, though the two may not be equal."""
        return fingerprint(stored) == fingerprint(self.identity())

    def check(self) -> None:
        """Raise `UserError` for a mistake that can be seen before the sweep starts."""
        return

    def is_chat(self) -> bool:
        return False

    def gives_logprob(self) -> bool:
        return False

    def context_window(self) -> int | None:
        """How many tokens a request may take; None if unknown, so that nothing is dropped."""
        return None

    def prompt_tokens(self, requests: Sequence[Request]) -> list[int]:
        """Each prompt's length. This default is an estimate, at four bytes a token."""
        return [len(request.prompt.encode()) // 4 + 1 for request in requests]

    def window_needed(self, requests: Sequence[Request]) -> list[int]:
        """How much of the window each request takes, with room for its answer."""
        return [length + self.max_new_tokens for length in self.prompt_tokens(requests)]

    def distinct_tokens(self, requests: Sequence[Request]) -> int:
        """How many prompt tokens answering these would put through the model."""
        return sum(self.prompt_tokens(requests))

    def price(self, tokens_in: int, tokens_out: int) -> float | None:
        """What so many tokens cost in money; None if the model has no prices."""
        return None
