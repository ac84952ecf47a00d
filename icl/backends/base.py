"""What the rest of the project needs from a model."""

import math
from abc import ABC, abstractmethod
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar

from icl.backends.purse import Purse
from icl.credentials import hidden
from icl.errors import require
from icl.hashing import fingerprint
from icl.tasks.replies.extraction import spent_on_reasoning, was_ended_too_soon
from icl.types import Completion, Failure, Request, added_setting, defining_fields


@dataclass(frozen=True, kw_only=True)
class Backend(ABC):
    """A model's settings and the way to ask it.

    Weights are read only by `complete`, `start_loading` and `finish_loading`. Beside `complete`,
    only `can_reuse`, `check_records` and `check_logprob` may ask a server, and a dry run calls
    none of them. A field marked `compare=False` cannot change the text, so it stays out of the
    cell and the cache key. Instances are made per job.
    """

    # The class's name in cache keys. Setting it lets the class be renamed or moved.
    stored_as: ClassVar[str] = ""
    # Whether one call of `complete` should get the requests of several cells, which pays where
    # they share work. Otherwise cells finish one by one.
    merges_cells: ClassVar[bool] = False

    name: str
    label: str | None = field(default=None, compare=False)  # what tables show, if not `name`
    max_new_tokens: int = 32

    def __post_init__(self) -> None:
        require(self.max_new_tokens >= 1, "model.max_new_tokens must be at least 1.")

    @abstractmethod
    def complete(
        self, requests: Sequence[Request]
    ) -> Iterator[tuple[Request, Completion | Failure]]:
        """Answer distinct requests, each as it arrives, in any order.

        Raises `ModelError` for a fault that the model's other cells would meet too.
        """

    def start_loading(self) -> None:
        """`complete` is about to be called. Begin what it would wait for, and return at once."""
        return

    def finish_loading(self) -> None:
        """Do now what `complete` would first have to, so that it is not taken for answering."""
        return

    def complete_within(
        self, requests: Sequence[Request], purse: Purse
    ) -> Iterator[tuple[Request, Completion | Failure]]:
        """`complete`, with each request paid for. Raises `OutOfMoney` where the purse ends."""
        if not self.price(1, 1):
            yield from self.complete(requests)
        elif purse.cap == math.inf:
            for request, reply in self.complete(requests):
                with purse.paying(0.0) as bill:
                    bill.settle(self._price_of(request, reply))
                yield request, reply
        else:  # one at a time, since `complete` cannot be told to stop
            for request in requests:
                with purse.paying(self._price_of(request, None)) as bill:
                    replies = list(self.complete([request]))
                    bill.settle(sum(self._price_of(*each) for each in replies))
                yield from replies

    def _price_of(self, request: Request, reply: Completion | Failure | None) -> float:
        """By the tokens that the reply reports, or else the worst case."""
        if isinstance(reply, Completion) and (reply.tokens_prompt or reply.tokens_generated):
            return self.price(reply.tokens_prompt, reply.tokens_generated) or 0.0
        written = self.max_new_tokens if request.generate else 1
        return self.price(self.prompt_tokens([request])[0], written) or 0.0

    def settings(self) -> dict[str, Any]:
        """The settings that define a cell, with every "auto" resolved."""
        return defining_fields(self)

    def identity(self) -> dict[str, Any]:
        """All that can change the text of a given request: the model's part of the cache key."""
        kind = type(self)
        # A subclass is other code, so it does not inherit the name that its parent is stored under.
        name = vars(kind).get("stored_as") or f"{kind.__module__}.{kind.__qualname__}"
        return {"backend": name, **self.settings()}

    def repeats_itself(self) -> bool:
        """Whether a prompt is known to get the same reply each time. Few servers promise that."""
        return False

    def likelihood_identity(self) -> dict[str, Any]:
        """What can change a log-probability though not a text, beside `identity`."""
        return {}

    def is_same_model(self, stored: Mapping[str, Any]) -> bool:
        """Whether a record's `identity` stands for this model, though the two may not be equal."""
        return fingerprint(hidden(stored)) == fingerprint(hidden(self.identity()))

    def has_moved_from(self, stored: Mapping[str, Any]) -> bool:
        """Whether a record's `identity` differs from this one in a server's address alone."""
        return False

    def can_reuse(self, request: Request, cached: Completion, stored: Mapping[str, Any]) -> bool:
        """Whether an answer that was cached under the identity `stored` still holds."""
        is_unfinished = spent_on_reasoning(cached.text, request) and cached.finish != "reasoning"
        is_cut = cached.finish == "stop" and was_ended_too_soon(cached.text, request)
        return not (is_unfinished or is_cut)

    def check_records(
        self, served_by: Collection[str], stored: Mapping[str, Any], has_work: bool
    ) -> None:
        """Raise `UserError` if a study's records under the identity `stored` are another model's.

        `served_by` holds the names that those records give. `has_work` says whether the sweep is
        about to add to them.
        """
        return

    def why_out_of_date(self, served_by: str) -> str | None:
        """Why answers that an earlier release stored under this `served_by` were asked wrongly."""
        return None

    def check_logprob(self) -> None:
        """Raise `NoLogprob` if a server turns out to give no log-probabilities."""
        return

    def check(self) -> None:
        """Raise `UserError` for a mistake that can be seen before the sweep starts."""
        return

    def describe_access(self) -> str | None:
        """A line on which server is asked, and with the key of which variable."""
        return None

    def is_chat(self) -> bool:
        return False

    def is_sampling(self) -> bool:
        """Whether it draws its answers. Each seed then asks for its own `Request.sample`."""
        return False

    def gives_logprob(self) -> bool:
        """It follows from the settings alone, so it is the same in every run of a study."""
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

    def effort(self, requests: float, read: float, written: float) -> float:
        """The seconds that so many requests and tokens would take on a nominal machine.

        Only the proportions need be right, since the pace is measured. These are a hosted model's.
        """
        return requests * 0.5 + read / 2000 + written / 50

    def effort_under_way(self) -> Mapping[Request, float]:
        """What `complete` has spent so far on requests that it has yet to answer."""
        return {}

    def guess_pace(self) -> float | None:
        """Seconds here for one of `effort`, before any was timed; None if there is no guess."""
        return None

    def pace_settings(self) -> object:
        """All that its pace depends on, on one machine. It is stored only as a fingerprint."""
        return repr(self)


@dataclass(frozen=True, kw_only=True)
class SamplingBackend(Backend):
    """A backend that is greedy at temperature 0, and samples above it."""

    temperature: float = added_setting(0.0)
    top_p: float = added_setting(1.0)

    def __post_init__(self) -> None:
        super().__post_init__()
        require(self.temperature >= 0, "model.temperature must be 0, for greedy answers, or more.")
        require(0 < self.top_p <= 1, "model.top_p must be above 0, and at most 1.")
        if not self.is_sampling():  # the likeliest token is always kept, so it is the same cell
            object.__setattr__(self, "top_p", 1.0)

    def is_sampling(self) -> bool:
        return self.temperature > 0
