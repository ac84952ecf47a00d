"""Chat transcripts, as OpenAI, ShareGPT and Gemini write them."""

from typing import Any

from icl.data.rows.values import by_plain_name, parsed, spelling

_USERS = ("user", "human")
_ASSISTANTS = ("assistant", "gpt", "model", "bot", "ai")
_CONTENTS = ("content", "value", "parts", "text")


def is_chat(value: Any) -> bool:
    """Whether this is a list of turns, and no list of rows that have a `role` among their keys."""
    spoken = (turn for turn in _turns(value)[:5] if _role(turn) in _USERS + _ASSISTANTS)
    keys = by_plain_name(next(spoken, {})).keys()
    return bool(keys & _CONTENTS) and not keys & {"question", "answer", "label"}


def last_question(value: Any) -> str:
    return next((_text(turn) for turn in _turns(value)[::-1] if _role(turn) in _USERS), "")


def last_answer(value: Any) -> str:
    """The assistant's last words after the last user turn. Calls of tools may come between."""
    for turn in _turns(value)[::-1]:
        if _role(turn) in _USERS:
            break
        if _role(turn) in _ASSISTANTS and (text := _text(turn)):
            return text
    return ""


def _turns(value: Any) -> list[Any]:
    is_spelled = isinstance(value, str) and value.startswith("[{")
    turns = parsed(value) if is_spelled else value
    return turns if isinstance(turns, list) else []


def _role(turn: Any) -> str:
    keys = by_plain_name(turn) if isinstance(turn, dict) else {}
    return str(keys.get("role") or keys.get("from")).lower()


def _text(turn: dict[str, Any]) -> str:
    keys = by_plain_name(turn)
    content = next((keys[key] for key in _CONTENTS if key in keys), "")
    parts = content if isinstance(content, list) else [content]
    # A part without text, such as a picture, is refused: the question would make no sense.
    texts = (part.get("text", part) if isinstance(part, dict) else part for part in parts)
    return "\n".join(spelling(text, "question") for text in texts)
