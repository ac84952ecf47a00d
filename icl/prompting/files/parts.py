"""A prompt's parts, and what is left of it without some of them."""

import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import accumulate, takewhile
from typing import NamedTuple

from markdown_it import MarkdownIt

from icl.prompting.files.template import Variable, template_of
from icl.types import Message

# In a prompt, tags, indentation and "[name]: text" are no HTML, code or links.
_MARKDOWN = MarkdownIt("commonmark").disable(["html_block", "code", "reference", "inline"])
_LINE = re.compile(r"[^\r\n]*(?:\r\n?|\n)|[^\r\n]+")
_TAG = re.compile(r"\s*<(/?)([\w-]+)[^<>{}]*>\s*")
_LISTS = ("bullet_list_open", "ordered_list_open")


@dataclass(frozen=True)
class Part:
    """A paragraph, an item of a list, a fenced block, or an example's pair of turns."""

    number: int  # from 1, in reading order
    text: str
    has_variable: bool  # such a part is always kept
    is_example: bool


class Piece(NamedTuple):
    """A stretch of a message. A message's pieces, joined, are its content."""

    text: str
    part: int | None  # None for a heading, and for what lies between parts
    role: str
    message: int  # its message's place, from 0
    heading: int = 0  # the level of a heading that goes with the last part under it


class Outline(NamedTuple):
    parts: tuple[Part, ...]
    pieces: tuple[Piece, ...]


def example_turns(messages: Sequence[Message]) -> set[int]:
    """The places of each user message that the assistant answers, and of that answer."""
    roles = [message.role for message in messages]
    firsts = [at for at in range(len(roles)) if roles[at : at + 2] == ["user", "assistant"]]
    return {*firsts, *(at + 1 for at in firsts)}


@lru_cache(maxsize=64)
def outline(messages: tuple[Message, ...], columns: tuple[str, ...]) -> Outline:
    parts: list[Part] = []
    pieces: list[Piece] = []
    examples = example_turns(messages)
    for place, (role, content) in enumerate(messages):
        if place in examples:
            if role == "user":
                text = f"{content}\n{messages[place + 1].content}"
                parts.append(Part(len(parts) + 1, text, has_variable=False, is_example=True))
            pieces.append(Piece(content, len(parts), role, place))
            continue
        for text, is_part, level in _stretches(content):
            has_variable = any(isinstance(each, Variable) for each in template_of(text, columns))
            if is_part:
                parts.append(Part(len(parts) + 1, text, has_variable, is_example=False))
            number = len(parts) if is_part else None
            pieces.append(Piece(text, number, role, place, 0 if has_variable else level))
    return Outline(tuple(parts), tuple(pieces))


def messages_without(
    messages: Sequence[Message], pieces: Sequence[Piece], numbers: Collection[int]
) -> tuple[Message, ...]:
    """A message goes with its last part. All that stays keeps its bytes."""
    left = []
    for place, message in enumerate(messages):
        own = [piece for piece in pieces if piece.message == place]
        if not any(piece.part in numbers for piece in own):
            left.append(message)
        elif (content := _without(own, numbers)).strip():
            left.append(Message(message.role, content))
    return tuple(left)


def _without(pieces: Sequence[Piece], numbers: Collection[int]) -> str:
    """Of the gaps around what goes, the widest stays, so a list's last item leaves its end."""
    kept: list[str] = []
    gaps = [""]  # those since the last piece that stays
    for place, piece in enumerate(pieces):
        if piece.part is None and piece.text.isspace():
            gaps[-1] += piece.text
        elif piece.part in numbers or _is_emptied(piece, pieces[place + 1 :], numbers):
            gaps.append("")
        else:
            kept += [max(gaps, key=_line_count) if kept else gaps[0], piece.text]
            gaps = [""]
    return "".join(kept) + gaps[-1]


def _line_count(text: str) -> int:
    return len(_LINE.findall(text))


def _is_emptied(piece: Piece, later: Sequence[Piece], numbers: Collection[int]) -> bool:
    """Whether this is a heading that had parts under it, and has none left."""
    if not piece.heading:
        return False
    section = takewhile(lambda each: not 0 < each.heading <= piece.heading, later)
    under = {each.part for each in section if each.part}
    return bool(under) and under.issubset(numbers)


def _stretches(text: str) -> Iterator[tuple[str, bool, int]]:
    """The whole text in order: each stretch, whether it is a part, and its level as a heading."""
    lines = _LINE.findall(text)
    starts = [0, *accumulate(map(len, lines))]
    end = 0
    for first, last, is_part, level in _blocks(text, lines):
        yield from _between(text[end : starts[first]])
        block = "".join(lines[first:last]).rstrip("\r\n")
        yield block, is_part, level
        end = starts[first] + len(block)
    yield from _between(text[end:])


def _between(text: str) -> Iterator[tuple[str, bool, int]]:
    """Gaps, and apart from them any rule or tag."""
    for stretch in filter(None, re.split(r"(?m)(^[ \t]*\S[^\r\n]*)", text)):
        yield stretch, False, 0


def _blocks(text: str, lines: Sequence[str]) -> Iterator[tuple[int, int, bool, int]]:
    """By their lines. A list's item holds the lists that are nested in it."""
    for token in _MARKDOWN.parse(text):
        is_outer = token.level == (1 if token.type == "list_item_open" else 0)
        if not (token.map and is_outer) or token.type in (*_LISTS, "hr"):
            continue
        first, last = _trimmed(lines, token.map[0], min(token.map[1], len(lines)))
        is_heading = token.type == "heading_open"
        if first < last:
            yield first, last, not is_heading, int(token.tag[1]) if is_heading else 0


def _trimmed(lines: Sequence[str], first: int, last: int) -> tuple[int, int]:
    """Less blank lines, and a tag such as </rules> that encloses other parts too."""
    block = "".join(lines[first:last])

    def is_outside(line: str) -> bool:
        if tag := _TAG.fullmatch(line):
            return (f"<{tag[2]}" if tag[1] else f"</{tag[2]}") not in block
        return line.isspace()

    while first < last and is_outside(lines[last - 1]):
        last -= 1
    while first < last and is_outside(lines[first]):
        first += 1
    return first, last
