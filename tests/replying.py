"""A model whose reply is any function of the prompt, without the cost of a server."""

from dataclasses import dataclass

from icl import Backend, Completion

ASKED = []


@dataclass(frozen=True, kw_only=True)
class Replying(Backend):
    """A test sets `reply`. A word counts as one token."""

    chat: bool = True

    @staticmethod
    def reply(prompt):
        return ""

    def is_chat(self):
        return self.chat

    def complete(self, requests):
        for request in requests:
            ASKED.append(request)
            words = self.reply(request.prompt).split(" ")
            finish = "length" if len(words) > self.max_new_tokens else "stop"
            yield request, Completion(" ".join(words[: self.max_new_tokens]), finish)


def replies(monkeypatch, function):
    ASKED.clear()
    monkeypatch.setattr(Replying, "reply", staticmethod(function))
