"""What lies behind the numbers, as the page holds it: prompts, seeds and flipped answers."""

from collections.abc import Iterator, Mapping, Sequence
from functools import lru_cache
from itertools import accumulate
from typing import Any, NamedTuple, TypedDict

from icl.analysis.cells import CellResult, Panel, group_by
from icl.reporting.flips import Flip, Flips, Outcome
from icl.reporting.page.prompt_pool import MOST_BYTES, PromptPool
from icl.reporting.seed_effects import SeedEffect, SeedEffects
from icl.reporting.text.quantities import BASELINES, number
from icl.storage.prompt_parts import PromptParts, read_prompts
from icl.storage.records import Record

MOST_QUESTIONS, MOST_OF_A_CELL = 2000, 50  # flipped ones; tables/flips.csv has more
MOST_SEEDS, AT_EACH_END = 12, 3  # of more seeds than this, only the extreme ones are listed
MOST_LETTERS = 1_500_000  # of those questions and their answers, which may be whole summaries
EXAMPLES_SHARE = 0.5  # of the room for prompts; flipped answers get the rest


class Sides(TypedDict):
    """The baseline's text and the cell's, each by its number in the pool."""

    prompts: tuple[int, int]
    replies: tuple[int, ...]  # none where they are no more than the answers


class ShownPrompt(NamedTuple):
    cell: CellResult
    sides: Sides | None  # None where the page has no room for them


class Evidence:
    """Its seeds and flips are by the name of a measure, the leading one first."""

    def __init__(
        self,
        panels: Sequence[Panel],
        seed_effects: Mapping[str, Sequence[SeedEffects]],
        flips: Mapping[str, Sequence[Flips]],
    ) -> None:
        self._pool = PromptPool()
        examples = (example for panel in panels for example in self._examples(panel))
        # Models that were given the same prompts need them only once.
        alike = group_by(
            examples,
            lambda e: (e.cell.label.perturbation, e.sides["prompts"] if e.sides else e.cell),
        )
        self.examples = [first for first, *_ in alike.values()]
        self.seeds = {name: list(map(self._seeds, own)) for name, own in seed_effects.items()}
        self._parts = lru_cache(maxsize=64)(lambda key: read_prompts(self._records[key]))
        self._records: dict[int, Record] = {}
        self._flips = list(self._cells(flips))

    @property
    def data(self) -> dict[str, Any]:
        return {
            "lines": list(self._pool.lines),
            "prompts": self._pool.prompts,
            "cells": self._flips,
        }

    def _examples(self, panel: Panel) -> Iterator[ShownPrompt]:
        """For each perturbation, the shortest example prompt in which it changed something."""
        for cells in panel.series.values() or [panel.all_cells]:
            records = [(cell, record) for cell in cells for record in cell.records.values()]
            changed = (
                (cell, record)
                for cell, record in records
                if record.about.example.prompt != record.about.example.gold_prompt
            )
            cell, record = next(changed, records[0])
            yield ShownPrompt(cell, self._example(record))

    def _example(self, record: Record) -> Sides | None:
        example = record.about.example
        if self._pool.size > EXAMPLES_SHARE * MOST_BYTES:
            return None
        prompts = self._pool.add_text(example.gold_prompt), self._pool.add_text(example.prompt)
        return Sides(prompts=prompts, replies=())

    def _seeds(self, own: SeedEffects) -> tuple[SeedEffects, list[tuple[SeedEffect, Sides | None]]]:
        return own, [(effect, self._example(effect.record)) for effect in _listed(own.effects)]

    def _cells(self, flips: Mapping[str, Sequence[Flips]]) -> Iterator[dict[str, Any]]:
        """The leading measure weighs as much as all others. What a cell leaves goes to the rest."""
        weights = dict.fromkeys(flips, 1) | {next(iter(flips)): max(len(flips) - 1, 1)}
        total = left = sum(weights[name] * len(own) for name, own in flips.items())
        for name, own in flips.items():
            for each in own:
                kept = _held(each.kept, weights[name] / total)
                yield {"view": name, **self._cell(each, kept, weights[name] / left)}
                left -= weights[name]

    def _cell(self, flips: Flips, kept: Sequence[Flip], share: float) -> dict[str, Any]:
        """It gets a share of the room that is left, for its largest changes first."""
        measure, limit = flips.measure, self._pool.size + (MOST_BYTES - self._pool.size) * share
        sides: dict[tuple[int, int], Sides | None] = {}
        for turn in range(max((len(flip.outcomes) for flip in kept), default=0)):
            for place, flip in enumerate(kept):
                for outcome in flip.outcomes[turn : turn + 1]:
                    if outcome.change and self._pool.size < limit:
                        sides[place, turn] = self._sides(flip, outcome)
        return {
            **_names(flips),
            "dataset": flips.pair.cell.about.data_fingerprint,
            "measure": measure.label,
            "lost": flips.lost,
            "gained": flips.gained,
            "changed": flips.questions,
            "questions": [
                {
                    "id": flip.id,
                    "question": flip.question,
                    "answers": flip.answers,
                    "lost": flip.lost,
                    "gained": flip.gained,
                    "seeds": flip.seeds,
                    "net": float(f"{flip.net * flip.seeds:.4g}"),
                    "mean": None if measure.is_pass_or_fail else number(flip.net, measure, "+"),
                    "outcomes": [
                        _outcome(outcome, flips, sides.get((place, turn)))
                        for turn, outcome in enumerate(flip.outcomes)
                    ],
                }
                for place, flip in enumerate(kept)
            ],
        }

    def _sides(self, flip: Flip, outcome: Outcome) -> Sides | None:
        after = self._lines(outcome.record, flip.id, is_control=False)
        before = self._lines(outcome.baseline or outcome.record, flip.id, not outcome.baseline)
        if not (before and after):
            return None
        replies = tuple(map(self._pool.add_text, outcome.replies or ()))
        return Sides(prompts=(self._pool.add(before), self._pool.add(after)), replies=replies)

    def _lines(self, record: Record, question: str, is_control: bool) -> list[str] | None:
        self._records[id(record)] = record
        parts: PromptParts | None = self._parts(id(record))
        if parts and (pieces := (parts.control if is_control else parts.prompt)(question)):
            return [parts.texts[piece] for piece in pieces]
        example = record.about.example  # all that a record of the first release has
        is_example = example.id == question and not is_control
        return example.prompt.splitlines(keepends=True) if is_example else None


def _names(flips: Flips) -> dict[str, str]:
    """Of the comparison, and of its two sides."""
    comparison, cell = flips.comparison, flips.pair.cell
    own, ids = cell.label.perturbation, [each.about.cell_id[:8] for each in flips.pair.cells]
    if not comparison.variants:
        before = BASELINES[str(comparison.baseline)]
        return {"id": ids[0], "name": str(cell), "before": before, "after": own}
    name = f"{comparison.variants.setting}, {comparison.variant} against {comparison.reference}"
    sides = {"before": comparison.reference, "after": comparison.variant}
    return {
        "id": "-".join(ids),
        "name": f"{name}, {f'{own} ' if cell.k else ''}k={cell.k}",
        **sides,
    }


def _held(flips: Sequence[Flip], share: float) -> Sequence[Flip]:
    """The first of one cell's flips, up to its share of the page."""
    letters = accumulate(
        len(flip.question + flip.answers) + sum(len(o.before + o.after) for o in flip.outcomes)
        for flip in flips
    )
    fitting = sum(total <= MOST_LETTERS * share for total in letters)
    return flips[: max(min(int(MOST_QUESTIONS * share), MOST_OF_A_CELL, fitting), 2)]


def _outcome(outcome: Outcome, flips: Flips, sides: Sides | None) -> dict[str, Any]:
    if flips.measure.is_pass_or_fail:
        steady = "right in both" if outcome.is_right else "wrong in both"
        change = ("gained" if outcome.change > 0 else "lost") if outcome.change else steady
    else:
        change = number(outcome.change, flips.measure, "+")
    texts = {"change": change, "before": outcome.before, "after": outcome.after}
    return {"seed": outcome.seed, **texts, "sides": sides, "isControl": not outcome.baseline}


def _listed(effects: Sequence[SeedEffect]) -> Sequence[SeedEffect]:
    if len(effects) <= MOST_SEEDS:
        return effects
    return [*effects[:AT_EACH_END], *effects[-AT_EACH_END:]]
