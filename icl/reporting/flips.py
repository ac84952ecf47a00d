"""The questions whose answers a perturbation changed, each with its record over all seeds."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from icl.analysis.analysis import Analysis
from icl.analysis.answers import LoadedRecord, questions_of, seeds_of
from icl.analysis.cells import repeated_seeds
from icl.analysis.pairing import Pair
from icl.stats.estimate import Floats, Ints
from icl.storage.records import Record
from icl.storage.schema import Control, Prediction
from icl.tasks.measure import Measure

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
    was_right: bool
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
    """A cell against its baseline. The counts are of answers, over all seeds."""

    pair: Pair
    measure: Measure
    lost: int
    gained: int
    questions: int  # that changed at some seed
    kept: list[Flip]  # any first part of it has the largest changes of each direction


def find_flips(analysis: Analysis) -> list[Flips]:
    """In a measure that is right or wrong where there is one, else in the leading one."""
    candidates = [
        (part.pairs[0], c.measure, c.measure == analysis.leading_measure(c.panel))
        for c in analysis.within_panels
        if c.is_main and not c.measure.pooled
        for part in c.parts
        if part.verdict
    ]
    chosen = {pair: measure for pair, measure, _ in candidates}
    for pair, measure, _ in sorted(candidates, key=lambda c: (c[1].is_pass_or_fail, c[2])):
        chosen[pair] = measure
    return [_flips(pair, measure, MOST_ANSWERS // len(chosen)) for pair, measure in chosen.items()]


def _flips(pair: Pair, measure: Measure, most_answers: int) -> Flips:
    records = {ours.seed_number: (ours, theirs) for ours, theirs in pair.records(measure).values()}
    repeats = [pair.cell.records[seed].seed_number for seed in repeated_seeds(pair.cells)]
    differences = pair.differences(measure).measured
    differences = differences.take(~np.isin(seeds_of(differences.keys), repeats))
    changes, seeds = np.round(differences.values, 9), seeds_of(differences.keys)
    questions, place = np.unique(questions_of(differences.keys), return_inverse=True)
    asked, net = np.bincount(place), np.round(np.bincount(place, changes), 9)
    lost, gained = np.bincount(place, changes < 0), np.bincount(place, changes > 0)
    ranked = _ranked(net.astype(float), (lost + gained).astype(float))
    sizes = np.cumsum(np.minimum(asked[ranked], MOST_SEEDS))
    wanted = ranked[: max(int((sizes <= most_answers).sum()), 1)].tolist()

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
            was_right = bool(before.further.get(measure.name, changes[entry] <= 0))
            seed = ours.about.seed
            change, replies = float(changes[entry]), _replies(before, after)
            outcomes.append(Outcome(seed, change, *texts, replies, was_right, *sides))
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
    return Flips(pair, measure, int(lost.sum()), int(gained.sum()), len(ranked), kept)


def _ranked(net: Floats, flips: Floats) -> Ints:
    """Losses and gains take turns, largest first. Questions that flip both ways come up rarely."""
    order = np.lexsort((flips, -np.abs(net)))
    order = order[flips[order] > 0]
    turns = np.zeros(len(order))
    for sign, step in ((-1, 1), (1, 1), (0, 4)):
        own = np.sign(net[order]) == sign
        turns[own] = step * np.arange(1, own.sum() + 1)
    return order[np.argsort(turns, kind="stable")]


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
