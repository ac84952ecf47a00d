"""Tokenise each distinct line once, where that is sure to give the whole text's tokens.

A text is cut once in each line: after the first ASCII letter or digit that a space, a colon or a
line break follows. For a BPE tokenizer, the tokens on either side of such a cut are independent if

1. no token of the vocabulary spans such a pair of characters, so that no merge crosses the cut, and
2. what runs before BPE treats the two sides independently, which we know of the steps listed here.

Some tokenizers put a space before a text. So what follows a cut is tokenised behind a letter, as it
stood, and that letter's token is dropped. Any other tokenizer gets whole texts.
"""

import json
import re
from bisect import bisect_left
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from icl.backends.hf.prefixes import Parts, TokenText, from_ids

_ANCHOR, _START = "a", "^"  # a line's key starts with the anchor; that of a text's start does not
_SPELLINGS = {" ": " Ġ▁", ":": ":", "\n": "\nĊ"}  # in plain, byte-level and SentencePiece tokens
_LOCAL_STEPS = {"NFC", "NFKC", "Prepend", "ByteLevel", "Metaspace", "Digits"}
# The alternatives of the patterns of Llama 3, Qwen, Mistral and GPT-4o. None looks behind, and none
# matches a letter or digit and then a space, colon or line break.
_LOCAL_PATTERNS = {
    r"[^\r\n\p{L}\p{N}]?\p{L}+",
    r"[^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]*[\p{Ll}\p{Lm}\p{Lo}\p{M}]+",
    r"[^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]+[\p{Ll}\p{Lm}\p{Lo}\p{M}]*",
    r" ?[^\s\p{L}\p{N}]+[\r\n]*",
    r" ?[^\s\p{L}\p{N}]+[\r\n/]*",
    *(r"\p{N}", r"\p{N}{1,3}", r"\s*[\r\n]+", r"\s+(?!\S)", r"\s+", ""),
}
_CONTRACTIONS = re.compile(re.escape("(?i:'s|'t|'re|'ve|'m|'ll|'d)") + r"\??")
_MOST_CHARACTERS = 2**25  # remembered; past this, it starts afresh
_BATCH_CHARACTERS = 2**17  # the tokenizer's output is far larger than what we keep of it


def safe_cuts(tokenizer: Any) -> re.Pattern[str] | None:
    """A pattern whose matches end where a text may be cut; None if we know of no such place."""
    if not hasattr(tokenizer, "backend_tokenizer"):
        return None
    spec = json.loads(tokenizer.backend_tokenizer.to_str())
    model, added = spec["model"], spec["added_tokens"]
    marks = ("dropout", "end_of_word_suffix", "continuing_subword_prefix")
    if (
        model["type"] != "BPE"
        or any(model.get(key) for key in marks)
        or not (_is_local(spec["normalizer"]) and _is_local(spec["pre_tokenizer"]))
        or any(token["rstrip"] and token["content"][-1].isalnum() for token in added)
    ):
        return None
    vocabulary = "\0".join([*model["vocab"], *(token["content"] for token in added)])
    followers = "".join(
        follower
        for follower, spellings in _SPELLINGS.items()
        if not re.search(f"[A-Za-z0-9][{spellings}]", vocabulary)
    )
    return re.compile(f"\n[^\n]*?[A-Za-z0-9](?=[{followers}])") if followers else None


def _is_local(step: dict[str, Any] | None) -> bool:
    if step is None or step["type"] in _LOCAL_STEPS:
        return True
    if step["type"] == "Sequence":
        return all(map(_is_local, step.get("normalizers") or step.get("pretokenizers") or ()))
    pattern = step.get("pattern", {})
    if step["type"] == "Replace":
        return bool(pattern == {"String": " "} and step["content"] == "▁")
    if step["type"] == "Split" and "Regex" in pattern:
        written = pattern["Regex"].replace("\r", r"\r").replace("\n", r"\n")
        return set(_CONTRACTIONS.sub("", written).split("|")) <= _LOCAL_PATTERNS
    return bool(step["type"] == "Split" and pattern == {"String": " "})


class LineTokenizer:
    def __init__(
        self, tokenise: Callable[[list[str]], list[list[int]]], cuts: re.Pattern[str] | None
    ) -> None:
        self._tokenise, self._cuts = tokenise, cuts
        self._known: dict[str, TokenText] = {}
        self._characters = 0

    def encode(self, texts: Sequence[str]) -> list[Parts]:
        if self._characters > _MOST_CHARACTERS:
            self._known, self._characters = {}, 0
        keys = list(self._split(texts))
        for batch in _batches(list(set().union(*keys).difference(self._known))):
            inputs = [key.removeprefix(_START) for key in batch]
            anchor, *encoded = self._tokenise([_ANCHOR, *inputs])
            for key, ids in zip(batch, encoded, strict=True):
                self._known[key] = from_ids(ids[len(anchor) :] if key[0] == _ANCHOR else ids)
                self._characters += len(key)
        return [tuple(map(self._known.__getitem__, each)) for each in keys]

    def _split(self, texts: Sequence[str]) -> Iterator[list[str]]:
        """Each text's keys. Those that it shares with the text before are not searched again."""
        before, keys, ends = "", [""], list[int]()
        for text in texts:
            kept = bisect_left(ends, True, key=lambda end: not text.startswith(before[: end + 1]))
            before, keys, ends = text, keys[:kept], ends[:kept]
            start = ends[-1] if ends else 0
            if self._cuts:
                ends += [cut.end() for cut in self._cuts.finditer(text, start)]
            for end in (*ends[kept:], len(text)):
                keys.append((_ANCHOR if keys else _START) + text[start:end])
                start = end
            yield keys


def _batches(texts: Sequence[str]) -> Iterator[list[str]]:
    batch, size = [], 0
    for text in texts:
        batch.append(text)
        size += len(text)
        if size >= _BATCH_CHARACTERS:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch
