"""The forms of a prompt file: one text, or messages as JSON, as YAML or under their roles."""

import io
import json
import logging
import re
from collections.abc import Sequence
from enum import Enum, auto
from pathlib import Path, PurePath
from typing import Any

import yaml

from icl.data.readers.encoding import decode
from icl.data.readers.files import read_bytes
from icl.data.readers.json_files import Located, json_values
from icl.errors import UserError, did_you_mean, require
from icl.types import Message

log = logging.getLogger(__name__)

ROLES = ("system", "developer", "user", "assistant")
_ROLE_LINE = re.compile(rf"(?:\A\s*|\r\n?|\n)\[({'|'.join(ROLES)})\][ \t]*(?:\r\n?|\n)")
_LAST_BREAK = re.compile(r"(?:\r\n?|\n)\Z")
_SHAPE = 'a list such as [{"role": "user", "content": "..."}], alone or under "messages"'


class Form(Enum):
    TEXT = auto()
    DIALOGUE = auto()  # each message under a line such as [user], as a dry run shows them
    JSON = auto()
    YAML = auto()


def read_text(path: str) -> str:
    file = Path(path).expanduser()
    data = read_bytes(file)
    is_text = not data.startswith((b"PK\x03\x04", b"%PDF", b"\xd0\xcf\x11\xe0", b"{\\rtf"))
    require(is_text, f"{path} is no plain text. Save it as .txt, .md, .json or .yaml.")
    return decode(data, path, fix="Save it as UTF-8.")


def form_of(text: str, name: str) -> Form:
    by_suffix = {".json": Form.JSON, ".yaml": Form.YAML, ".yml": Form.YAML}
    plain = Form.DIALOGUE if is_dialogue(text) else Form.TEXT
    return by_suffix.get(PurePath(name).suffix.lower(), plain)


def is_dialogue(text: str) -> bool:
    return _ROLE_LINE.match(text) is not None


def as_dialogue(messages: Sequence[Message]) -> str:
    return "\n".join(f"[{role}]\n{content}" for role, content in messages)


def messages_of(text: str, name: str) -> tuple[Message, ...]:
    """A text is one user message. `name` is the file's."""
    require(bool(text.strip()), f"{name} is empty. Write the prompt into it.")
    form, body = form_of(text, name), _LAST_BREAK.sub("", text)
    if form is Form.TEXT:
        return (Message("user", body),)
    if form is Form.DIALOGUE:
        _, *pieces = _ROLE_LINE.split(body)
        messages = tuple(map(Message, pieces[::2], pieces[1::2]))
    else:
        listed = _listed(_json(text, name) if form is Form.JSON else _yaml(text, name), name)
        messages = tuple(_message(each, name) for each in listed)
    require(
        messages[-1].role == "user",
        f"{name} ends with a message of the {messages[-1].role}. The last must be the user's, "
        "since the model writes what follows it.",
    )
    return messages


def written_like(messages: Sequence[Message], text: str, name: str) -> str:
    """A file with these messages, in the form of one that holds `text`."""
    form, last_break = form_of(text, name), _LAST_BREAK.search(text)
    if form in (Form.TEXT, Form.DIALOGUE):
        body = messages[0].content if form is Form.TEXT else as_dialogue(messages)
        return body + (last_break[0] if last_break else "\n" * bool(_LAST_BREAK.search(body)))
    listed = [message._asdict() for message in messages]
    if form is Form.JSON:
        is_wrapped = isinstance(_json(text, name), dict)
        whole = json.loads(text, strict=False) | {"messages": listed} if is_wrapped else listed
        return json.dumps(whole, ensure_ascii=False, indent=2) + "\n"
    # As nodes, so that what stands beside the messages is never made into objects.
    root = yaml.compose(text, yaml.SafeLoader)
    new = _Blocks(io.StringIO(), sort_keys=False).represent_data(listed)
    if isinstance(root, yaml.MappingNode):
        root.value = [(key, new if key.value == "messages" else old) for key, old in root.value]
    else:
        root = new
    return str(yaml.serialize(root, Dumper=_Blocks, allow_unicode=True, width=10**6))


def _json(text: str, name: str) -> Any:
    values = [value for _, value in json_values(text, name)]
    return values[0] if len(values) == 1 else values


def _yaml(text: str, name: str) -> Any:
    """Every value stays the text that was typed, so `content: no` is no false."""

    def plain(node: yaml.Node, depth: int) -> Any:
        if isinstance(node, yaml.ScalarNode):
            return node.value
        if depth > 2:  # deeper than a message's content
            return []
        if isinstance(node, yaml.SequenceNode):
            return [plain(item, depth + 1) for item in node.value]
        found = Located((str(key.value), plain(value, depth + 1)) for key, value in node.value)
        found.where = f"{name}, line {node.start_mark.line + 1}"
        require(len(found) == len(node.value), f"{found.where} has a key twice. Is a '-' missing?")
        return found

    try:
        root = yaml.compose(text, yaml.SafeLoader)
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        raise UserError(
            f"{name}, line {line} is not valid YAML: {error.problem}. Put a content that holds "
            "braces or colons in quotes, or on the lines under 'content: |'."
        ) from None
    except yaml.reader.ReaderError as error:
        line = text.count("\n", 0, error.position) + 1
        raise UserError(f"{name}, line {line} is not valid YAML: {error.reason}.") from None
    return root and plain(root, 0)


def _listed(value: Any, name: str) -> list[Any]:
    if isinstance(value, dict) and "messages" in value:
        if others := [key for key in value if key != "messages"]:
            log.warning("Only the messages of %s are read, and not its %s.", name, others)
        value = value["messages"]
    require(isinstance(value, list) and bool(value), f"{name} must hold messages: {_SHAPE}.")
    return list(value)


def _message(value: Any, name: str) -> Message:
    if not isinstance(value, Located):
        raise UserError(f"{name} holds {value!r:.60} among its messages. They must be {_SHAPE}.")
    require(
        value.keys() == {"role", "content"},
        f"{value.where}: a message has a role and a content, and this one has {list(value)}.",
    )
    role, content = str(value["role"]).lower(), value["content"]
    require(role in ROLES, f"{value.where}: {role!r:.60} is no role. {did_you_mean(role, ROLES)}")
    require(
        isinstance(content, str),
        f"{value.where}: a message's content must be one text. Put it in quotes, also if it is "
        "JSON or begins with a variable.",
    )
    require(
        not re.search("[\ud800-\udfff]", content),
        f"{value.where} holds half a character (a lone surrogate). Type the character itself.",
    )
    return Message(role, str(content))


class _Blocks(yaml.SafeDumper):  # type: ignore[misc]
    """Writes a text of several lines as those lines."""


def _as_block(dumper: yaml.SafeDumper, text: str) -> yaml.Node:
    has_odd_break = re.search("[\x85\u2028\u2029]", text)  # only quotes keep these as they are
    style = '"' if has_odd_break else "|" if "\n" in text else None
    return dumper.represent_scalar("tag:yaml.org,2002:str", text, style)


_Blocks.add_representer(str, _as_block)
