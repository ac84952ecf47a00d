"""Nothing twice: answers come from memory, then from the cache, and only then from the model."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from icl.backends.base import Backend
from icl.storage.cache import PredictionCache, cache_key
from icl.types import Completion, Failure, Request

_MOST_REMEMBERED = 100_000


@dataclass
class Answerer:
    model: Backend
    identity: Mapping[str, Any]
    cache: PredictionCache
    _known: dict[str, Completion] = field(default_factory=dict)

    def answer(self, requests: Iterable[Request]) -> Iterator[tuple[Request, Completion | Failure]]:
        """One reply for each distinct request, as it arrives.

        The model is not touched if every answer is known. A known one has `tokens_computed` of 0.
        """
        if len(self._known) > _MOST_REMEMBERED:
            self._known.clear()
        keys = {request: cache_key(self.identity, request) for request in requests}
        cached = self.cache.get([key for key in keys.values() if key not in self._known])
        missing = {}
        for request, key in keys.items():
            if key in cached and self.model.can_reuse(request, cached[key], self.identity):
                self._known[key] = cached[key]
            if key in self._known:
                yield request, self._known[key]
            else:
                missing[request] = key

        for request, reply in self.model.complete(list(missing)) if missing else ():
            if not (key := missing.pop(request, "")):
                continue
            if isinstance(reply, Completion):
                self._known[key] = replace(reply, tokens_computed=0)
                if reply.finish != "refused":  # a filter may decide otherwise next time
                    self.cache.put(key, reply)
            yield request, reply
        for request in missing:
            yield request, Failure("the backend gave no answer")
