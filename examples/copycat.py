"""A backend of your own: icl --config-dir examples model=copycat"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from icl import Backend, Completion, Request


@dataclass(frozen=True, kw_only=True)
class Copycat(Backend):
    """A baseline that repeats the last demonstration's answer."""

    marker: str = "Answer:"
    revision: int = 1  # fields are part of the cache key: raise this when the code changes

    def complete(self, requests: Sequence[Request]) -> Iterator[tuple[Request, Completion]]:
        for request in requests:
            answers = request.prompt.split(self.marker)[1:-1]
            yield request, Completion(answers[-1] if answers else "")
