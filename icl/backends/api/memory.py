"""What one backend has learnt of its server."""

import logging
from dataclasses import dataclass, field

from icl.backends.api.servers import Host

log = logging.getLogger(__name__)


@dataclass
class Memory:
    """It holds only plain values, so that it can travel to a worker with its backend."""

    host: Host | None = None
    has_looked: bool = False
    has_answered: bool = False
    echoes: bool = False
    owed: float = 0  # for a probe that was sent before there was a purse
    rejected: set[str] = field(default_factory=set)  # the parameters that the server does not take
    _said: dict[str, object] = field(default_factory=dict)

    def warn(self, message: str) -> None:
        """Once for each message, even where threads race."""
        mine = object()
        if self._said.setdefault(message, mine) is mine:
            log.warning("%s", message)
