"""A record's prompts, stored as the lines that they share, so that the report can show them."""

import gzip
import json
import zlib
from collections.abc import Iterator
from dataclasses import dataclass, field

from icl.storage.records import PROMPT_PARTS, Record

MOST_CHARACTERS = 4_000_000  # of distinct lines in one record; later prompts are not kept

# How many pieces a prompt shares with the one stored before it, and the rest of its pieces.
Entry = tuple[int, list[int]]


@dataclass
class PromptCollector:
    _numbers: dict[str, int] = field(default_factory=dict)
    _size: int = 0
    _entries: dict[str, dict[str, Entry]] = field(
        default_factory=lambda: {"prompts": {}, "controls": {}}
    )
    _last: dict[str, list[int]] = field(default_factory=dict)

    def add(self, question_id: str, prompt: str, control: str | None) -> None:
        if self._size > MOST_CHARACTERS:
            return
        for kind, text in (("prompts", prompt), ("controls", control)):
            if text is not None:
                pieces = [self._number(line) for line in text.splitlines(keepends=True)]
                shared = _shared_start(self._last.get(kind, []), pieces)
                self._entries[kind][question_id] = (shared, pieces[shared:])
                self._last[kind] = pieces

    def packed(self) -> bytes:
        content = json.dumps({"texts": list(self._numbers), **self._entries})
        return gzip.compress(content.encode(), compresslevel=4, mtime=0)

    def _number(self, line: str) -> int:
        self._size += 0 if line in self._numbers else len(line)
        return self._numbers.setdefault(line, len(self._numbers))


@dataclass(frozen=True)
class PromptParts:
    """A prompt is a list of places in `texts`. Joined, those are what the model was given."""

    texts: list[str]
    prompts: dict[str, Entry]
    controls: dict[str, Entry]

    def prompt(self, question_id: str) -> list[int] | None:
        return _pieces(self.prompts, question_id)

    def control(self, question_id: str) -> list[int] | None:
        return _pieces(self.controls, question_id)

    def joined(self, entries: dict[str, Entry]) -> Iterator[tuple[str, str, str]]:
        """Each question's id, the start that its prompt shares with the last one, and the rest."""
        lines: list[str] = []
        for question_id, (shared, rest) in entries.items():
            lines[shared:] = (self.texts[place] for place in rest)
            yield question_id, "".join(lines[:shared]), "".join(lines[shared:])


def read_prompts(record: Record) -> PromptParts | None:
    """None where the record has none, as those of the first release, or where they are damaged."""
    try:
        return PromptParts(
            **json.loads(gzip.decompress((record.folder / PROMPT_PARTS).read_bytes()))
        )
    except (OSError, EOFError, zlib.error, ValueError, TypeError):
        return None


def _shared_start(one: list[int], other: list[int]) -> int:
    pairs = enumerate(zip(one, other, strict=False))
    return next((place for place, (a, b) in pairs if a != b), min(len(one), len(other)))


def _pieces(entries: dict[str, Entry], question_id: str) -> list[int] | None:
    pieces: list[int] = []
    for name, (shared, rest) in entries.items():
        pieces[shared:] = rest
        if name == question_id:
            return pieces
    return None
