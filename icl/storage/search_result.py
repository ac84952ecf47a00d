"""What `trim` or `pick` found, as the manifest stores it. A report needs nothing else of it."""

from collections.abc import Iterable
from typing import Literal

from icl.hashing import fingerprint
from icl.storage.records import Record
from icl.storage.schema import MeasureFacts, Stored
from icl.types import Outcome


class Difference(Stored):
    """In the measure's unit. What could not be worked out is None."""

    difference: float | None = None
    low: float | None = None
    high: float | None = None
    questions: int | None = None


class PartResult(Difference):
    """With the part minus without it, on the search set."""

    part: int
    text: str
    tokens: int
    verdict: str | None = None
    changed: tuple[str, ...] = ()  # the ids of the questions whose answer changed
    cell_id: str | None = None  # of the prompt without it
    kept: bool
    # "missed": it did little alone, and more once others were cut. "without": the user cut it.
    reason: Literal["variable", "keep", "missed", "without"] | None = None


class Piece(Stored):
    """A stretch of the prompt file, in reading order."""

    role: str
    text: str
    part: int | None


class CutResult(Difference):
    """The cut prompt minus the full one, on the confirmation set."""

    parts: list[int]
    passed: bool


class Candidate(Stored):
    ids: tuple[str, ...]
    score: float | None  # in the search, so the best are too high
    questions: int
    round: int


class ChosenExample(Stored):
    id: str
    question: str
    answer: str
    context: str | None = None


class SearchResult(Difference):
    """The exported prompt minus its baseline, on the confirmation set alone."""

    verb: Literal["trim", "pick"]
    outcome: Outcome
    model: str
    dataset: str
    measure: MeasureFacts
    margin: float
    baseline: Literal["full", "again", "own", "draws"]
    requests: int  # answers, cached or not
    tokens_before: int
    tokens_after: int
    look: int  # at the confirmation set
    unknown: int = 0  # answers there that only one prompt gave, and that count against the export
    files: dict[str, str]  # the export, by name
    is_sampled: bool = False
    caveat: str | None = None  # what else it takes to send the very requests that were confirmed
    evidence: str  # a fingerprint of the records' scores, which shows when they have changed

    # Of `trim`.
    full_cell_id: str | None = None
    parts: tuple[PartResult, ...] = ()
    pieces: tuple[Piece, ...] = ()
    cuts: tuple[CutResult, ...] = ()
    more_questions: int | None = None  # in the file, for another look to pass the cut that failed

    # Of `pick`.
    candidates: tuple[Candidate, ...] = ()  # the winner first
    demonstrations: tuple[ChosenExample, ...] = ()
    scores: tuple[float, float] | None = None  # the winner's and the baseline's
    spread: float | None = None  # an upper bound on the standard deviation between candidates


def evidence_of(records: Iterable[Record], measure: str) -> str:
    return fingerprint(
        sorted(
            fingerprint(each.about.sources, each.totals.n, each.totals.further.get(measure))
            for each in records
        )
    )
