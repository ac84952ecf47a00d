"""Records as arrays with one entry per answer, which are paired by seed and question id."""

import re
import sys
from collections import Counter
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from icl.data.twins import wording
from icl.hashing import fingerprint
from icl.stats.estimate import Bools, Floats, Ints
from icl.storage.garbage import without_collecting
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


# What a line's numbers follow from: its id, question, passage, choices, and if it was answered.
Question = tuple[str, str, str, tuple[str, ...], bool]


@dataclass(frozen=True, kw_only=True)
class LoadedRecord(Record):
    """A record with its lines read into arrays."""

    seed_number: int
    sources: str  # equal for two records that asked one model the same, and read it the same way
    questions: Sequence[Question]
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
    _texts: dict[Question, Question] = field(default_factory=dict)

    def questions_of(self, rows: Sequence[Prediction]) -> list[Question]:
        """Equal ones are one object, so that their texts are kept once."""
        found = ((x.id, x.question, x.passage, _choices(x), x.prediction is not None) for x in rows)
        return [self._texts.setdefault(each, each) for each in found]

    def of(self, about: Provenance, lines: Sequence[Question]) -> tuple[int, tuple[Ints, ...]]:
        """A record's seed number, and its lines' keys, passages and originals."""
        seed_number = self.seeds.setdefault(about.seed, len(self.seeds))
        keys = seed_number * _SEED_STEP + _numbers(self.questions, [line[0] for line in lines])
        reading = about.data_fingerprint, about.open_book, about.settings.get("task")
        known = self._clusters.setdefault(reading, {})  # each is worked out once for a dataset
        found = [known.get(line[0]) or self._cluster(line, known) for line in lines]
        return seed_number, (keys, *np.array(found, dtype=np.int64).reshape(-1, 2).T)

    def _cluster(self, line: Question, known: dict[str, tuple[int, int]]) -> tuple[int, int]:
        name, question, stored, choices, is_answered = line
        passage = None if stored == name else stored  # closed book stores the id
        asked = what_is_asked(question, passage, choices)
        numbers = (
            self.passages.setdefault(passage or asked, len(self.passages)),
            self.originals.setdefault(asked, len(self.originals)),
        )
        if is_answered:  # the line of an unanswered question lacks its choices
            known[name] = numbers
        return numbers


def _choices(row: Prediction) -> tuple[str, ...]:
    return tuple(row.further.get("choices") or ())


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


def renumbered(record: LoadedRecord, numbering: Numbering) -> LoadedRecord:
    """As `load_record` would give it, without reading it again."""
    seed_number, numbers = numbering.of(record.about, record.questions)
    old = record.asked
    if all(a.tobytes() == b.tobytes() for a, b in zip(numbers, old, strict=False)):
        return record
    asked, *own = (Answers._make((*numbers, *each[3:])) for each in (old, *record.answers.values()))
    answers = dict(zip(record.answers, own, strict=True))
    return replace(record, seed_number=seed_number, asked=asked, answers=answers)


@without_collecting()
def load_record(record: Record, numbering: Numbering) -> LoadedRecord:
    """Keeps no reply but labels, as a whole study's would not fit in memory."""
    about, rows = record.about, record.predictions()
    questions = numbering.questions_of(rows)
    seed_number, (keys, passages, originals) = numbering.of(about, questions)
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
        record.stamp,
        seed_number=seed_number,
        questions=questions,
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
