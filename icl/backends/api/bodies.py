"""What is sent to each program so that its answer is the greedy one."""

from typing import Any

from icl.backends.api.servers import Program
from icl.types import Request

Body = dict[str, Any]

# A server fills in what a request leaves out, from its own defaults or the checkpoint's. These
# parameters can change the likeliest token even at temperature 0; the values turn them off.
_PENALTIES = {"frequency_penalty": 0, "presence_penalty": 0}
_NEUTRAL: dict[Program, Body] = {
    Program.OPENAI: {},
    Program.LLAMA_CPP: _PENALTIES
    | {"repeat_penalty": 1, "dry_multiplier": 0, "xtc_probability": 0, "typical_p": 1},
    Program.OLLAMA: _PENALTIES | {"repeat_penalty": 1, "typical_p": 1},
    Program.LM_STUDIO: _PENALTIES | {"repeat_penalty": 1},
}
_MOST_STOPS = 4  # OpenAI's limit. The others still end the prediction, afterwards
_OLLAMA_FIELDS = {"model", "messages", "prompt", "think", "format", "keep_alive"}


def neutral_parameters(program: Program) -> Body:
    return _NEUTRAL.get(program, _PENALTIES | {"repetition_penalty": 1})


def generation_body(program: Program, name: str, request: Request, chat: bool, limit: int) -> Body:
    body: Body = {"model": name, "temperature": 0, **neutral_parameters(program)}
    if not chat:
        stop = list(request.stop[:_MOST_STOPS]) or None
        return body | {"prompt": request.prompt, "max_tokens": limit, "stop": stop}
    # No `stop`: it would end the answer at a leading blank line, or inside the reasoning.
    body["messages"] = [message._asdict() for message in request.messages]
    is_older = program in (Program.OLLAMA, Program.LM_STUDIO)
    body["max_tokens" if is_older else "max_completion_tokens"] = limit
    if program is Program.OPENAI:
        body["reasoning_effort"] = "none"  # else reasoning takes the whole budget
    return body


def echo_body(name: str, text: str) -> Body:
    """Asks for the log-probability of each token of the text. SGLang takes neither number as 0."""
    echo = {"echo": True, "logprobs": 1, "max_tokens": 1, "temperature": 0}
    return {"model": name, "prompt": text, **echo}


def temperature(program: Program, body: Body) -> object:
    return (for_ollama(body)["options"] if program is Program.OLLAMA else body).get("temperature")


def for_ollama(body: Body) -> Body:
    """The same request for Ollama's own API.

    Its compatible API cannot turn off the repetition penalty, the cutting of long prompts, or the
    template around a completion.
    """
    own = {key: value for key, value in body.items() if key in _OLLAMA_FIELDS}
    options = {key: value for key, value in body.items() if key not in _OLLAMA_FIELDS}
    options["num_predict"] = options.pop("max_tokens")
    options |= options.pop("options", {})
    effort = options.pop("reasoning_effort", "none")
    mode = {"think": effort != "none" and effort} if "messages" in body else {"raw": True}
    return mode | own | {"options": options, "stream": False, "truncate": False, "shift": False}
