"""Chat models that think before they answer, and may reach the token limit first."""

import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace

from icl.backends.api.faults import UnansweredError
from icl.backends.api.model import Draft, Model
from icl.backends.api.servers import Server
from icl.errors import ModelError
from icl.hashing import generator
from icl.tasks.replies.extraction import closes_unopened_reasoning, marks_reasoning
from icl.types import Completion, Request

ON_TRIAL = 8  # requests without an answer, before a model is given up
PROBES = 2  # replies that are asked again with more room, to see whether they were thinking
_MOST_ROOM = 8192


def trial_first(requests: Sequence[Request]) -> list[Request]:
    """A model is tried on requests from all over the list, since neighbours are alike."""
    if len(requests) <= ON_TRIAL:
        return list(requests)
    return list(dict.fromkeys([*generator("trial").sample(requests, ON_TRIAL), *requests]))


def is_untagged(text: str) -> bool:
    """Such a text may be thinking that a chat template opened, if it was cut."""
    return bool(text.strip()) and not marks_reasoning(text)


@dataclass
class Thinking:
    """Its methods run in the session's threads."""

    model: Model
    server: Server
    write: Callable[[Request, int], Draft]  # asks for a reply of at most so many tokens
    _probing: threading.Lock = field(default_factory=threading.Lock)
    _trial: threading.Condition = field(default_factory=threading.Condition)
    _trying: int = 0

    def answer(self, request: Request) -> Completion:
        memory, limit = self.model.memory, self.model.max_new_tokens
        if spare := memory.spare.pop((request, limit), None):
            return self._judged(request, spare)
        with self._on_trial():
            completion = self._judged(request, self.write(request, limit))
            if completion.finish == "reasoning" and not memory.has_written:
                self._judged(request, self._roomier(request, self._second_room))
                memory.silent.add(request)
            return completion

    def was_thinking(self, request: Request, cut: str) -> bool:
        """Whether an untagged reply that met the limit would have gone on to a closing tag."""
        memory = self.model.memory
        with self._probing:
            if memory.thinks_untagged or memory.probes >= PROBES or self.server.hides_thinking:
                return memory.thinks_untagged
            longer = self._roomier(request, self._second_room)
            if longer.may_be_thinking and self._second_room < _MOST_ROOM:
                with suppress(UnansweredError):
                    longer = self._roomier(request, _MOST_ROOM)
            # Some servers set the thinking apart only once it has been closed.
            is_set_apart = longer.reasoning.split()[:1] == cut.split()[:1]
            if is_set_apart or closes_unopened_reasoning(longer.completion.text):
                memory.thinks_untagged = True
            # Where it writes on without end, another probe would show no more.
            memory.probes += PROBES if longer.may_be_thinking else 1
            return memory.thinks_untagged

    @property
    def _second_room(self) -> int:
        """What the sweep gives a cut reply, so that a probe can stand for its second asking."""
        return max(4 * self.model.max_new_tokens, 1024)

    def _judged(self, request: Request, draft: Draft) -> Completion:
        completion = draft.completion
        if draft.may_be_thinking and self.was_thinking(request, completion.text):
            completion = replace(completion, finish="reasoning")
        self.model.memory.learn_from(completion)
        return completion

    def _roomier(self, request: Request, room: int) -> Draft:
        model, spare = self.model, self.model.memory.spare
        if model.window is not None:
            with self._trial:  # a tokenizer is not safe in threads
                left = model.window - model.prompt_tokens([replace(request, target=None)])[0]
            while room > max(left, model.max_new_tokens):
                room = max(room // 2, model.max_new_tokens)
        if (request, room) not in spare:
            try:
                spare[request, room] = self.write(request, room)
            except UnansweredError as error:
                raise UnansweredError(
                    f"A cut reply was asked again with room for {room} tokens, in vain. If the "
                    f"context is too short for that, set model.window. {error}"
                ) from None
        return spare[request, room]

    @contextmanager
    def _on_trial(self) -> Iterator[None]:
        """Until the model has answered something, only a few requests go out."""
        memory = self.model.memory

        def has_room() -> bool:
            return memory.has_written or self._trying + len(memory.silent) < ON_TRIAL

        with self._trial:
            self._trial.wait_for(lambda: has_room() or not self._trying)
            if not has_room():
                raise self._only_reasons()
            self._trying += 1
        try:
            yield
        finally:
            with self._trial:
                self._trying -= 1
                self._trial.notify_all()

    def _only_reasons(self) -> ModelError:
        other = self.server.thinking_switch
        return ModelError(
            f"{self.model.name} spent its first {ON_TRIAL} replies on reasoning and answered none, "
            "even with more room, so no more are sent. Turn the reasoning off with "
            f"+model.extra.reasoning_effort=none{f' or {other}' if other else ''}. If the model "
            "must reason, use +model.extra.reasoning_effort=low "
            f"model.max_new_tokens={4 * self._second_room}."
        )
