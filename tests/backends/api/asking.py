from icl.backends.api.backend import OpenAIBackend
from icl.types import Message, Request

CHAT = Request("hello", messages=(Message("system", "Be brief."), Message("user", "hello")))
NEUTRAL = {"repetition_penalty": 1, "frequency_penalty": 0, "presence_penalty": 0}


def questions(count):
    return [Request(f"question {number:04}") for number in range(count)]


def at(server, **settings):
    return OpenAIBackend(**{"name": "toy", "api": "completions", "base_url": server.url} | settings)


def ask(backend, request=None):
    [(_, answer)] = backend.complete([request or (CHAT if backend.is_chat() else Request("hello"))])
    return answer
