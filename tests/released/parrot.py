"""The backend that the pinned values were made with. Its name is part of their cache keys."""

import zlib
from dataclasses import dataclass

from icl import Backend, Completion

ASKED = []


@dataclass(frozen=True, kw_only=True)
class Parrot(Backend):
    """Answers with a word of the query, chosen by the whole prompt."""

    chat: bool = False
    window: int | None = None

    def is_chat(self):
        return self.chat

    def gives_logprob(self):
        return True

    def context_window(self):
        return self.window

    def complete(self, requests):
        for request in requests:
            ASKED.append(request.prompt)
            words, luck = request.prompt.split()[-12:], zlib.crc32(request.prompt.encode())
            logprob = None if request.target is None else -(luck % 500) / 100
            yield request, Completion(words[luck % len(words)], logprob=logprob)
