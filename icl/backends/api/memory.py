"""What one backend has learnt of its server."""

import logging
from dataclasses import dataclass, field
from typing import NamedTuple

from icl.backends.api.servers import Host
from icl.tasks.replies.extraction import closes_unopened_reasoning
from icl.types import Completion, Request

log = logging.getLogger(__name__)


class Draft(NamedTuple):
    """A reply, before it is known whether its text is thinking."""

    completion: Completion
    reasoning: str = ""  # what the server set apart as such
    may_be_thinking: bool = False  # it met the limit, and nothing marks any reasoning


@dataclass
class Memory:
    """It holds only plain values, so that it can travel to a worker with its backend."""

    subject: str = ""  # the model that it is about
    first_limit: int = 0  # `max_new_tokens`, before a copy of the backend was given more room
    host: Host | None = None
    has_looked: bool = False
    has_answered: bool = False
    echoes: bool = False
    is_unwrapped: bool = False  # the server puts no template around a completion
    owed: float = 0  # for probes that were sent before there was a purse
    rejected: set[str] = field(default_factory=set)  # the parameters that the server does not take

    names_providers: bool = False  # its replies do, so it routes as OpenRouter does
    provider: str | None = None  # the one to keep to

    has_written: bool = False  # some chat reply got as far as an answer
    silent: set[Request] = field(default_factory=set)  # those that did not, with more room either
    thinks_untagged: bool = False  # its chat template opens the thinking
    probes: int = 0
    can_probe_cache: bool = True
    spare: dict[tuple[Request, int], Draft] = field(default_factory=dict)  # by request and room

    _said: dict[str, object] = field(default_factory=dict)

    def learn_from(self, chat_reply: Completion) -> None:
        if closes_unopened_reasoning(chat_reply.text):
            self.thinks_untagged = True
        if chat_reply.finish in ("stop", "length"):
            self.has_written = True

    def warn(self, message: str) -> None:
        """Once for each message, even where threads race."""
        mine = object()
        if self._said.setdefault(message, mine) is mine:
            log.warning("%s", message)
