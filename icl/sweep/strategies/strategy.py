"""What a strategy is: a policy that says what to ask next, from the results so far.

It asks no model and touches no file. `sweep/run.py` does that for it, and shows it at each round
only what it has asked for by then. So a resume replays its rounds, and ends as one long run would.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence, Set
from dataclasses import dataclass, field
from functools import cache
from typing import ClassVar

from icl.analysis.cells import Study
from icl.cells.job import Assignment, Job
from icl.cells.settings import JobSettings
from icl.storage.manifest import Look, Stop
from icl.storage.records import DamagedRecord, Record, read_record
from icl.storage.schema import Prediction, Provenance
from icl.storage.search_result import SearchResult


class Records:
    """The finished records of a grid's cells. Each is read once."""

    def __init__(self) -> None:
        self.record, self.lines = cache(self._record), cache(self._lines)

    def _record(self, job: Job, seed: int) -> Record:
        record = read_record(job.folder(seed))
        if record is None:
            raise DamagedRecord(job.folder(seed), "it was removed while the sweep ran")
        return record

    def _lines(self, job: Job, seed: int) -> dict[str, Prediction]:
        return {row.id: row for row in self.record(job, seed).predictions()}


@dataclass(frozen=True)
class SoFar:
    typed: Sequence[Assignment]  # the grid's cells with the seeds that were typed, in running order
    asked: Sequence[Assignment]  # the last round that ran; empty before the first
    results: Callable[[], Study]  # of `asked`, and of the study's cells that are not in this grid
    finished: Set[tuple[str, int]]  # by cell id and seed, also what earlier sweeps have left
    failed: Set[str] = frozenset()  # cell ids; these are run no further
    caps: Set[Stop] = frozenset()  # those for which a round was refused
    looks: Sequence[Look] = ()  # that the study has had at confirmation sets
    records: Records = field(default_factory=Records)


@dataclass(frozen=True)
class Round:
    """All that the grid asks by the end of this round. One that adds nothing is the last."""

    assignments: Sequence[Assignment]  # they may be of new cells, made with `Job.changed`
    lines: Sequence[str] = ()  # for the terminal, on what the last round showed
    stops: Mapping[str, Stop] = field(default_factory=dict)  # why each cell has stopped, by its id
    purpose: str = ""  # for the terminal, in place of a line for each cell
    look: Look | None = None  # the test on a confirmation set that it is part of
    result: SearchResult | None = None  # of a search, in its last round


class Strategy(ABC):
    """A subclass in a module of this folder is chosen by setting its `key`."""

    key: ClassVar[str]
    # Its rounds depend on results. So each runs whole or not at all, and more may be due.
    is_adaptive: ClassVar[bool] = True

    def __init__(self, settings: JobSettings) -> None:
        self.settings = settings  # for what all cells of the grid share

    def cells(self, typed: list[Job], recorded: Sequence[Provenance]) -> list[Job]:
        """The cells to check before anything runs. Raises `UserError` if it does not suit them."""
        return typed

    @abstractmethod
    def next_round(self, so_far: SoFar) -> Round: ...
