"""Whether a prompt fits the model's window, without tokenising every prompt that is tried."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field

from icl.types import Request


@dataclass(frozen=True)
class Window:
    size: int
    measure: Callable[[Sequence[Request]], list[int]]  # tokens taken, with room for the answer
    _known: dict[Request, int] = field(default_factory=dict)

    def needed(self, requests: Iterable[Request]) -> list[int]:
        """Each request's tokens. They are kept, since every cell measures the same queries."""
        requests = list(requests)
        if new := [request for request in dict.fromkeys(requests) if request not in self._known]:
            self._known.update(zip(new, self.measure(new), strict=True))
        return [self._known[request] for request in requests]

    def fits(self, estimate: int, joins: int, whole: Callable[[], Sequence[Request]]) -> bool:
        """Whether all of a query's requests fit.

        `estimate` is the sum of a prompt's parts. Tokens may merge where the parts join, so near
        the limit the whole requests are tokenised.
        """
        if abs(estimate - self.size) > 2 * joins:
            return estimate < self.size
        return max(self.measure(whole())) <= self.size
