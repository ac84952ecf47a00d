from icl.types import Message, Request

CHAT = Request("hello", messages=(Message("system", "Be brief."), Message("user", "hello")))


def questions(count):
    return [Request(f"question {number:04}") for number in range(count)]


def ask(backend):
    [(_, answer)] = backend.complete([CHAT if backend.is_chat() else Request("hello")])
    return answer
