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
        """Remembered, for the short requests that every cell measures again."""
        requests = list(requests)
        if new := [request for request in dict.fromkeys(requests) if request not in self._known]:
            self._known.update(zip(new, self.measure(new), strict=True))
        return [self._known[request] for request in requests]

    def fits(self, estimate: int, joins: int, whole: Callable[[], Request]) -> bool:
        """`estimate` sums the parts. Tokens may merge at joins, so close calls are measured."""
        if abs(estimate - self.size) > 2 * joins:
            return estimate < self.size
        return self.measure([whole()])[0] <= self.size
