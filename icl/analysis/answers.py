"""Records as arrays with one entry per answer, which are paired by seed and question id."""

import gc
import re
import sys
from collections import Counter
from collections.abc import Hashable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from icl.data.twins import wording
from icl.hashing import fingerprint
from icl.stats.estimate import Bools, Floats, Ints
from icl.storage.records import Record
from icl.storage.schema import Prediction, Provenance
from icl.tasks.catalogue import BUILT_IN
from icl.tasks.measure import Measure
from icl.tasks.short_answer import kind_of_mistake
from icl.types import Example

_SEED_STEP = 1 << 32  # a key is its seed's number times this, plus its question's number

# A wording drops these, but 6-2 is not 6/2, and 3.5 is not 3,5.
_SIGNS = re.compile(r"[*/%#]|(?<![^\W\d]{2})[-−](?=\s*(?:[\d(]|\w\b))|(?<=\d)[.:](?=\d)|\((?=\d)")

Scores = NDArray[Any]  # of a measure; for a pooled one, each answer's (gold, prediction)


class Answers(NamedTuple):
    """One measure over some questions, in order of `keys`."""

    keys: Ints
    passages: Ints  # without a passage, a question and its copies stand for one
    originals: Ints  # equal for the copies of a question
    shown: Ints  # how many demonstrations the prompt had
    scores: Scores  # in points or nats
    controls: Scores  # the matched control's score, where `has_control`
    has_control: Bools
    is_idle: Bools  # the perturbation could not act on this prompt
    is_unanswered: Bools
    is_cut: Bools  # the reply ran out of room before its answer
    is_control_cut: Bools

    def take(self, places: Ints | Bools) -> "Answers":
        return Answers._make(column[places] for column in self)

    def by_question(self) -> "Answers":
        """Each question's first answer, keyed without its seed."""
        order = np.argsort(self.is_unanswered, kind="stable")
        questions, first = np.unique(questions_of(self.keys)[order], return_index=True)
        return self.take(order[first])._replace(keys=questions)

    def answered(self) -> "Answers":
        return self.take(~self.is_unanswered) if self.is_unanswered.any() else self


@dataclass(frozen=True, kw_only=True)
class LoadedRecord(Record):
    """A record with its lines read into arrays."""

    seed_number: int
    sources: str  # equal for two records that asked one model the same, and read it the same way
    asked: Answers  # one entry for each line, with no scores
    answers: dict[Measure, Answers]  # of all that was asked, answered or not
    mistakes: Counter[str]  # how many wrong answers failed in each way
    predicted: Counter[str]  # how often each prediction was made, where there are choices
    choices: Sequence[str]  # of its first answered question
    # The ids of the lines that agreement leaves out, as the reference's holds no answer either.
    both_empty: frozenset[str] = frozenset()


@dataclass
class Numbering:
    """Numbers for a study's seeds, questions and passages, the same in all of its cells."""

    seeds: dict[Hashable, int] = field(default_factory=dict)
    questions: dict[Hashable, int] = field(default_factory=dict)
    passages: dict[Hashable, int] = field(default_factory=dict)
    originals: dict[Hashable, int] = field(default_factory=dict)
    _clusters: dict[Hashable, dict[str, tuple[int, int]]] = field(default_factory=dict)

    def clusters(self, about: Provenance, rows: Sequence[Prediction]) -> Ints:
        """The rows' passages, and their originals. Each is worked out once for a dataset."""
        reading = about.data_fingerprint, about.open_book, about.settings.get("task")
        known = self._clusters.setdefault(reading, {})
        found = [known.get(row.id) or self._cluster(row, known) for row in rows]
        return np.array(found, dtype=np.int64).reshape(-1, 2).T

    def _cluster(self, row: Prediction, known: dict[str, tuple[int, int]]) -> tuple[int, int]:
        passage = None if row.passage == row.id else row.passage  # closed book stores the id
        asked = what_is_asked(row.question, passage, row.further.get("choices") or ())
        numbers = (
            self.passages.setdefault(passage or asked, len(self.passages)),
            self.originals.setdefault(asked, len(self.originals)),
        )
        if row.prediction is not None:  # the line of an unanswered question lacks its choices
            known[row.id] = numbers
        return numbers


def what_is_asked(question: str, passage: str | None, choices: Iterable[str]) -> Hashable:
    """Equal for copies, whatever their case, spacing, punctuation and order of choices.

    A model answers copies alike, so they are one cluster.
    """
    return wording(question), tuple(_SIGNS.findall(question)), passage or None, frozenset(choices)


def count_copies(questions: Sequence[Example]) -> int:
    """How many rows repeat an earlier one."""
    distinct = {what_is_asked(each.question, each.context, each.choices) for each in questions}
    return len(questions) - len(distinct)


def questions_of(keys: Ints) -> Ints:
    return keys % _SEED_STEP


def seeds_of(keys: Ints) -> Ints:
    return keys // _SEED_STEP


def joined(parts: Sequence[Answers]) -> Answers:
    whole = Answers(*map(np.concatenate, zip(*parts, strict=True)))
    return whole.take(np.argsort(whole.keys, kind="stable"))


def as_numbers(measure: Measure, scores: Scores, keys: Ints, in_blocks: bool) -> Floats:
    """A pooled measure is taken over each seed's answers, or over all where a seed has few."""
    if measure.pooled is None:
        return scores
    values, seeds = np.zeros(len(keys)), np.zeros_like(keys) if in_blocks else seeds_of(keys)
    for seed in np.unique(seeds):
        own = seeds == seed
        values[own] = measure.pooled([(gold, said) for gold, said in scores[own]])
    return values * measure.scale


def measures_of(record: Record) -> list[Measure]:
    """A user's metric may bear the name of a built-in measure, so the record's word comes first."""
    described = {each.name: Measure(**each.model_dump()) for each in record.about.measures}
    measures = []
    for name in record.totals.measures:
        own, built_in = described.get(name), BUILT_IN.get(name)
        measures.append(
            built_in if built_in and own in (None, built_in) else own or Measure(name, name)
        )
    return measures


@contextmanager
def _without_collecting() -> Iterator[None]:
    """A record's rows hold no cycles. Searching them for some took a third of the reading."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


@_without_collecting()
def load_record(record: Record, numbering: Numbering) -> LoadedRecord:
    """Keeps no text but labels, as a whole study's would not fit in memory."""
    about, rows = record.about, record.predictions()
    seed_number = numbering.seeds.setdefault(about.seed, len(numbering.seeds))
    keys = seed_number * _SEED_STEP + _numbers(numbering.questions, [row.id for row in rows])
    passages, originals = numbering.clusters(about, rows)
    shown = np.array([row.k_shown for row in rows], dtype=np.int64)
    is_unanswered = np.array([row.prediction is None for row in rows], dtype=bool)
    is_cut = np.array([row.is_cut for row in rows], dtype=bool)
    is_control_cut = np.array([row.control and row.control.is_cut for row in rows], dtype=bool)
    has_control = np.array([row.control is not None for row in rows], dtype=bool)
    is_idle = np.array([row.is_idle for row in rows], dtype=bool)
    no_scores = np.broadcast_to(np.nan, len(rows))
    asked = Answers(
        *(keys, passages, originals, shown, no_scores, no_scores, has_control),
        *(is_idle, is_unanswered, is_cut, is_control_cut),
    )
    answers = {}
    for measure in measures_of(record):
        scores = _scores(measure, rows, of_controls=False)
        controls = _scores(measure, rows, of_controls=True) if has_control.any() else scores
        answers[measure] = asked._replace(scores=scores, controls=controls)

    names, rows = record.totals.measures, [row for row in rows if row.prediction is not None]
    choices = next((row.further.get("choices", ()) for row in rows), ())
    language = about.settings.get("dataset.language") or "en"
    kinds = (kind_of_mistake(names, row, language, about.normalization or "squad") for row in rows)
    mistakes = Counter(filter(None, kinds))
    predicted = Counter(row.prediction or "" for row in rows if "choices" in row.further)
    task = {key: value for key, value in about.settings.items() if key.startswith("task")}
    sources = fingerprint(about.sources, task)
    return LoadedRecord(
        record.folder,
        about,
        record.totals,
        record.mended_lines,
        seed_number=seed_number,
        sources=sources,
        asked=asked,
        answers=answers,
        mistakes=mistakes,
        predicted=predicted,
        choices=choices,
    )


def _numbers(known: dict[Hashable, int], names: Sequence[str]) -> Ints:
    return np.array([known.setdefault(name, len(known)) for name in names], dtype=np.int64)


def _scores(measure: Measure, rows: Sequence[Prediction], of_controls: bool) -> Scores:
    scored = [row.control or row for row in rows] if of_controls else rows
    if measure.pooled is None:
        values = [each.further.get(measure.name) for each in scored]
        return np.asarray(np.array(values, dtype=float) * measure.scale)
    labels = [
        (sys.intern(row.answers[0]), sys.intern(each.prediction or ""))
        for row, each in zip(rows, scored, strict=True)
    ]
    return np.array(labels, dtype=object).reshape(-1, 2)
