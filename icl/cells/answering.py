"""Nothing twice: answers come from memory, then from the cache, and only then from the model."""

import math
import threading
import time
import uuid
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass, field, replace
from typing import Any, Self

from icl.analysis.cells import group_by
from icl.backends.base import Backend
from icl.backends.purse import Bill, Purse
from icl.cells.job import Job
from icl.cells.settings import JobSettings
from icl.errors import ModelError, UserError
from icl.storage.cache import PredictionCache, cache_key
from icl.storage.snapshots import is_other_snapshot
from icl.storage.spending import amounts_spent, note_spent
from icl.types import Completion, Failure, Request

Replies = Iterator[tuple[Request, Completion | Failure]]

_MOST_REMEMBERED = 100_000
# A reply that was cut gets so many times the tokens, and at least so many, if the window has them.
MORE_ROOM, LEAST_ROOM = 4, 1024


class StudyPurse(Purse):
    """One cap for a whole study: all of its grids, workers and earlier commands."""

    def __init__(self, settings: JobSettings) -> None:
        super().__init__(math.inf if settings.max_cost is None else settings.max_cost)
        self._output_dir, self._name = settings.output_dir, uuid.uuid4().hex[:12]
        self._noted, self._noting = 0.0, threading.Lock()

    @contextmanager
    def paying(self, worst: float) -> Iterator[Bill]:
        """A request counts from when it is sent, since a server bills it whatever befalls us."""
        try:
            with super().paying(worst) as bill:
                self._note()
                yield bill
        finally:
            self._note()

    def _covers(self, amount: float) -> bool:
        amounts = amounts_spent(self._output_dir) if self.cap < math.inf else {}
        amounts.pop(self._name, None)
        return super()._covers(amount + sum(amounts.values()))

    def _note(self) -> None:
        with self._noting:
            if (amount := self.spent + self._held) != self._noted:
                note_spent(self._output_dir, self._name, amount)
                self._noted = amount


class Listener:
    """Whoever waits for some answers."""

    def is_cut(self, request: Request, reply: Completion) -> bool:
        return reply.finish == "reasoning"

    def while_loading(self) -> AbstractContextManager[object]:
        return nullcontext()

    def on_fresh(self, request: Request, reply: Completion | Failure) -> None:
        """It is told of each reply that comes from the model itself."""


@dataclass
class Answerer:
    model: Backend
    identity: Mapping[str, Any]
    cache: PredictionCache
    purse: Purse
    snapshot: str | None  # what the server last said that it answers with
    is_worth_caching: Callable[[Request, Completion], bool] = lambda request, reply: True
    _known: dict[str, Completion] = field(default_factory=dict)

    @classmethod
    def of_job(cls, job: Job, cache: PredictionCache, purse: Purse | None = None) -> Self:
        identity = cache.identity_with_code(job.cache_identity, job.model_code)
        return cls(job.settings.model, identity, cache, purse or Purse(), job.known_as.snapshot)

    def key(self, request: Request) -> str:
        precision = {} if request.target is None else self.model.likelihood_identity()
        return cache_key({**self.identity, **precision}, request)

    def cached(self, asked: Mapping[str, Request], may_ask_servers: bool) -> dict[str, Completion]:
        """Of these requests, by their keys, the cached answers that still hold."""
        return {
            key: reply
            for key, reply in self.cache.get(list(asked)).items()
            if not is_other_snapshot(reply.served_by, self.snapshot)
            and (not may_ask_servers or self.model.can_reuse(asked[key], reply, self.identity))
        }

    def is_known(self, request: Request) -> bool:
        key = self.key(request)
        return key in self._known or bool(self.cached({key: request}, may_ask_servers=False))

    def answer(self, requests: Iterable[Request], listener: Listener) -> Replies:
        """One reply for each distinct request, as it arrives. One that is cut gets more room.

        The model is not touched if every answer is known. A known one has `tokens_computed` of 0.
        """
        cut = {}
        for request, reply in self._answer_once(requests, listener):
            if isinstance(reply, Completion) and listener.is_cut(request, reply):
                cut[request] = reply
            else:
                yield request, reply
        for room, own in group_by(cut, lambda request: more_room(self.model, request)).items():
            for request, reply in self._answer_with_room(own, room, listener) if room else ():
                yield request, _billed_for_both(cut.pop(request), reply)
        yield from cut.items()

    def _answer_with_room(
        self, requests: Sequence[Request], room: int, listener: Listener
    ) -> Replies:
        """A server whose window we do not know may refuse so much, which leaves them cut."""
        model, limit = replace(self.model, max_new_tokens=room), {"max_new_tokens": room}
        roomier = replace(self, model=model, identity={**self.identity, **limit})
        try:
            yield from roomier._answer_once(requests, listener)
        except UserError as error:
            if isinstance(error, ModelError):
                raise

    def _answer_once(self, requests: Iterable[Request], listener: Listener) -> Replies:
        if len(self._known) > _MOST_REMEMBERED:
            self._known.clear()
        keys = {request: self.key(request) for request in requests}
        unknown = {key: request for request, key in keys.items() if key not in self._known}
        self._known |= self.cached(unknown, may_ask_servers=True)
        missing = {}
        for request, key in keys.items():
            if key in self._known:
                yield request, self._known[key]
            else:
                missing[request] = key
        if missing:
            with listener.while_loading():
                self.model.finish_loading()
        fresh = self.model.complete_within(list(missing), self.purse) if missing else ()
        for request, reply in fresh:
            if not (key := missing.pop(request, "")):
                continue
            listener.on_fresh(request, reply)
            if isinstance(reply, Completion):
                reply = self._keep(key, request, reply)
            yield request, reply
        for request in missing:
            yield request, Failure("the backend gave no answer")

    def _keep(self, key: str, request: Request, reply: Completion) -> Completion:
        if reply.served_by:
            if is_other_snapshot(reply.served_by, self.snapshot):
                self._known.clear()
            reply, self.snapshot = replace(reply, answered_at=time.time()), reply.served_by
        self._known[key] = replace(reply, tokens_computed=0)
        # A filter may decide otherwise next time.
        if reply.finish != "refused" and self.is_worth_caching(request, reply):
            self.cache.put(key, reply)
        return reply


def more_room(model: Backend, request: Request) -> int | None:
    """The limit for a second asking; None if the window has no more to give.

    It is halved until it fits, so that requests share a few limits and can be asked together.
    """
    room, window = max(MORE_ROOM * model.max_new_tokens, LEAST_ROOM), model.context_window()
    while window and room > max(window - model.prompt_tokens([request])[0], 0):
        room //= 2
    return room if room > model.max_new_tokens else None


def _billed_for_both(first: Completion, second: Completion | Failure) -> Completion | Failure:
    if isinstance(second, Failure):
        return second
    return replace(
        second,
        tokens_prompt=first.tokens_prompt + second.tokens_prompt,
        tokens_cached=first.tokens_cached + second.tokens_cached,
        tokens_generated=first.tokens_generated + second.tokens_generated,
        tokens_computed=first.tokens_computed + second.tokens_computed,
    )
