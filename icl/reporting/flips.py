"""The questions whose answers differ between two cells, each with its record over all seeds."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from icl.analysis.analysis import Analysis
from icl.analysis.answers import LoadedRecord, questions_of, seeds_of
from icl.analysis.cells import group_by, repeated_seeds
from icl.analysis.comparisons import Comparison
from icl.analysis.pairing import Entries, Pair
from icl.stats.estimate import Floats, Ints
from icl.storage.records import Record
from icl.storage.schema import Control, Prediction
from icl.tasks.measure import Measure
from icl.types import GOLD

MOST_ANSWERS = 15_000  # over the whole study
MOST_SEEDS = 12  # listed for one question; its counts are over all
LONGEST_TEXT, LONGEST_REPLY, SHORTEST_RATIONALE = 300, 1000, 20  # letters


class Outcome(NamedTuple):
    """One question at one seed."""

    seed: int
    change: float  # in the measure's unit
    before: str
    after: str
    replies: tuple[str, str] | None  # before and after, where they hold much more than the answers
    is_right: bool
    record: Record
    baseline: Record | None  # None where the record's own matched control stands in


class Flip(NamedTuple):
    id: str
    question: str
    answers: str
    lost: int  # at so many seeds
    gained: int
    seeds: int
    net: float  # the mean change over seeds
    outcomes: list[Outcome]  # those that changed come first


class Flips(NamedTuple):
    """A cell against its baseline, or against its twin in another variant."""

    comparison: Comparison
    pair: Pair
    lost: int  # answers, over all seeds
    gained: int
    questions: dict[str, int]  # how many of those that changed went in each direction
    kept: list[Flip]  # the largest changes first

    @property
    def measure(self) -> Measure:
        return self.comparison.measure


def find_flips(
    analysis: Analysis, measure: Measure | None = None, most_questions: int | None = None
) -> list[Flips]:
    """Without a measure, each panel has its leading one."""
    found = [
        (each, part.pairs[0])
        for each in _comparisons(analysis, measure)
        for part in each.parts
        if part.verdict
    ]
    return [_flips(each, pair, MOST_ANSWERS // len(found), most_questions) for each, pair in found]


def direction(net: float) -> str:
    return "lost" if net < 0 else "gained" if net > 0 else "even"


def _comparisons(analysis: Analysis, wanted: Measure | None) -> Iterator[Comparison]:
    """The main ones, and variants' scores with unperturbed demonstrations where they have any."""
    between = analysis.between_variants
    perturbed = {(each.panel, each.perturbation) for each in between if each.baseline == GOLD}
    own = [each for each in analysis.within_panels if each.is_main]
    own += [c for c in between if c.baseline is None and (c.panel, c.perturbation) not in perturbed]
    for alike in group_by(
        own, lambda c: (c.panel, c.perturbation, c.variant, c.reference)
    ).values():
        measure = wanted or analysis.leading_measure(alike[0].panel)
        chosen = [each for each in alike if each.measure == measure]
        if chosen and measure.pooled:  # such as macro-F1, which gives one answer no score
            chosen = [each for each in alike if each.measure.is_pass_or_fail][:1]
        yield from chosen


def _distinct_differences(pair: Pair, measure: Measure) -> Entries:
    """Without the answers that only repeat those of an earlier seed."""
    differences = pair.differences(measure).measured
    if not any(cell.k or cell.is_sampled for cell in pair.cells):
        return differences.take(np.unique(questions_of(differences.keys), return_index=True)[1])
    repeats = [pair.cell.records[seed].seed_number for seed in repeated_seeds(pair.cells)]
    return differences.take(~np.isin(seeds_of(differences.keys), repeats))


def _flips(
    comparison: Comparison, pair: Pair, most_answers: int, most_questions: int | None
) -> Flips:
    measure = comparison.measure
    records = {ours.seed_number: (ours, theirs) for ours, theirs in pair.records(measure).values()}
    differences, scored = _distinct_differences(pair, measure), pair.cell.answers[measure]
    is_right = scored.scores[np.searchsorted(scored.keys, differences.keys)] > 0
    changes, seeds = np.round(differences.values, 9), seeds_of(differences.keys)
    questions, place = np.unique(questions_of(differences.keys), return_inverse=True)
    asked, net = np.bincount(place), np.round(np.bincount(place, changes), 9)
    lost, gained = np.bincount(place, changes < 0), np.bincount(place, changes > 0)
    ranked = _ranked(net.astype(float), (lost + gained).astype(float))
    sizes = np.cumsum(np.minimum(asked[ranked], MOST_SEEDS))
    wanted = ranked[: max(int((sizes <= most_answers).sum()), 1)][:most_questions].tolist()

    entries = {}
    for index in wanted:
        own = np.flatnonzero(place == index)
        entries[index] = own[np.lexsort((-changes[own] * net[index], changes[own] == 0))][
            :MOST_SEEDS
        ]

    def records_of(seed: int, question: int) -> tuple[LoadedRecord, LoadedRecord]:
        ours, theirs = records[seed]
        if pair.baseline.k:
            return ours, theirs
        return ours, pair.baseline.holder(measure, ours.about.seed, question) or theirs

    needed = [(int(seeds[e]), int(questions[i])) for i, own in entries.items() for e in own]
    lines = _read([(record, q) for seed, q in needed for record in records_of(seed, q)])

    kept = []
    for index, own in entries.items():
        outcomes = []
        for entry in own:
            ours, theirs = records_of(int(seeds[entry]), int(questions[index]))
            after, other = (lines[id(record), int(questions[index])] for record in (ours, theirs))
            control = after.control if pair.matched else None
            before: Control | Prediction = control or other
            texts = _shorten(before.prediction or ""), _shorten(after.prediction or "")
            sides = ours, None if control else theirs
            seed, change = ours.about.seed, float(changes[entry])
            replies = _replies(before, after)
            outcomes.append(Outcome(seed, change, *texts, replies, bool(is_right[entry]), *sides))
        texts = _shorten(after.question), _shorten(" | ".join(dict.fromkeys(after.answers)))
        counts = int(lost[index]), int(gained[index]), int(asked[index])
        kept.append(
            Flip(
                _shorten(after.id, None),
                *texts,
                *counts,
                float(net[index] / asked[index]),
                outcomes,
            )
        )
    directions = Counter(map(direction, net[ranked].tolist()))
    return Flips(comparison, pair, int(lost.sum()), int(gained.sum()), directions, kept)


def _ranked(net: Floats, flips: Floats) -> Ints:
    """The largest net change first, and of equal ones, those that flip both ways last.

    Losses and gains of one size are dealt out in their true proportion, so that a list which is cut
    short favours neither.
    """
    changed = np.flatnonzero(flips)
    net, flips, turns = net[changed], flips[changed], np.zeros(len(changed))
    for own in group_by(range(len(changed)), lambda index: (net[index], flips[index])).values():
        turns[own] = (np.arange(len(own)) + 0.5) / len(own)
    return changed[np.lexsort((turns, flips, -np.abs(net)))]


def _read(needed: Sequence[tuple[LoadedRecord, int]]) -> dict[tuple[int, int], Prediction]:
    """By record and question. They are read again, as a whole study's text is too much to keep."""
    records, questions = {id(record): record for record, _ in needed}, defaultdict(set)
    for record, question in needed:
        questions[id(record)].add(question)

    def lines(key: int) -> Iterator[tuple[tuple[int, int], Prediction]]:
        own = questions_of(records[key].asked.answered().keys)
        places = np.flatnonzero(np.isin(own, list(questions[key]))).tolist()
        for place, line in records[key].answered_at(places).items():
            yield (key, int(own[place])), line

    return dict(each for key in records for each in lines(key))


def _replies(before: Control | Prediction, after: Prediction) -> tuple[str, str] | None:
    """Such as the rationales that led to two final answers."""
    first, second = ((each.raw or "").strip() for each in (before, after))
    beyond = max(
        len(first) - len(before.prediction or ""), len(second) - len(after.prediction or "")
    )
    if beyond < SHORTEST_RATIONALE:
        return None
    return _shorten(first, LONGEST_REPLY), _shorten(second, LONGEST_REPLY)


def _shorten(text: str, most: int | None = LONGEST_TEXT) -> str:
    text = text.encode(errors="backslashreplace").decode()  # pandas refuses half a surrogate pair
    return text if text == text[:most] else text[:most] + "…"
