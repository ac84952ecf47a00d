"""What lies behind the numbers: each perturbation's prompt, and the answers that it flipped."""

import re
from collections.abc import Iterator, Sequence
from difflib import SequenceMatcher
from functools import lru_cache
from typing import NamedTuple

from icl.analysis.cells import CellResult, Panel
from icl.analysis.comparisons import Comparison
from icl.analysis.pairing import Pair
from icl.tasks.measure import Measure

MOST_FLIPS = 10_000  # over the whole study, which keeps the page small
LONGEST_TEXT = 300


class PromptDiff(NamedTuple):
    cell: CellResult
    pieces: list[tuple[str, str]]  # ("del", "ins" or "span", text)


class Flips(NamedTuple):
    """The questions that one cell and its baseline got differently right, at one seed."""

    pair: Pair
    seed: int
    lost: int
    gained: int
    rows: list[dict[str, str]]


def prompt_diffs(panel: Panel) -> Iterator[PromptDiff]:
    """For each perturbation, the shortest example prompt in which it changed something."""
    for cells in panel.series.values():
        examples = [
            (cell, draw.record.about.example) for cell in cells for draw in cell.draws.values()
        ]
        changed = (both for both in examples if both[1].prompt != both[1].gold_prompt)
        cell, example = next(changed, examples[0])
        yield PromptDiff(cell, _diff(example.gold_prompt, example.prompt))


def find_flips(comparisons: Sequence[Comparison]) -> list[Flips]:
    pairs: dict[Pair, Measure] = {}
    for comparison in comparisons:
        if comparison.measure.is_pass_or_fail and comparison.is_main:
            for part in (part for part in comparison.parts if part.verdict):
                pairs.setdefault(part.pairs[0], comparison.measure)
    return [_flips(pair, m, max(MOST_FLIPS // len(pairs), 1)) for pair, m in pairs.items()]


def _flips(pair: Pair, measure: Measure, most: int) -> Flips:
    seed, (ours, theirs) = next(iter(pair.draws(measure).items()))
    # Read again, since the text of a whole study is too much to keep in memory.
    their_lines = {line.id: line for line in theirs.record.predictions()}
    rows = []
    for after in ours.record.predictions():
        before = after.control if pair.matched and after.control else their_lines.get(after.id)
        if before is None or before.prediction is None or after.prediction is None:
            continue
        if change := after.further[measure.name] - before.further[measure.name]:
            texts = {
                "change": "gained" if change > 0 else "lost",
                "id": after.id,
                "question": after.question,
                "answers": " | ".join(dict.fromkeys(after.answers)),
                "before": before.prediction,
                "after": after.prediction,
            }
            rows.append({key: _shorten(text) for key, text in texts.items()})
    lost = sum(row["change"] == "lost" for row in rows)
    return Flips(pair, seed, lost, len(rows) - lost, rows[:most])


def _shorten(text: str) -> str:
    text = text.encode(errors="backslashreplace").decode()  # pandas refuses half a surrogate pair
    return text if len(text) <= LONGEST_TEXT else text[:LONGEST_TEXT] + "…"


@lru_cache(maxsize=256)  # models share their prompts
def _diff(old: str, new: str) -> list[tuple[str, str]]:
    before, after = (re.findall(r"\n|[^\S\n]*\S+|[^\S\n]+", text) for text in (old, new))
    pieces = []
    for kind, i, j, m, n in SequenceMatcher(None, before, after, autojunk=False).get_opcodes():
        removed, added = "".join(before[i:j]), "".join(after[m:n])
        pieces += [("span", added)] if kind == "equal" else [("del", removed), ("ins", added)]
    return [piece for piece in pieces if piece[1]]
