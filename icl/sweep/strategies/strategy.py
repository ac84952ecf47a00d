"""What a strategy is: a policy that says what to ask next, from the results so far.

It asks no model and touches no file. `sweep/run.py` does that for it, and shows it at each round
only what it has asked for by then. So a resume replays its rounds, and ends as one long run would.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence, Set
from dataclasses import dataclass, field
from typing import ClassVar

from icl.analysis.cells import Study
from icl.cells.job import Assignment, Job
from icl.cells.settings import JobSettings
from icl.storage.manifest import Stop
from icl.storage.schema import Provenance


@dataclass(frozen=True)
class SoFar:
    typed: Sequence[Assignment]  # the grid's cells with the seeds that were typed, in running order
    asked: Sequence[Assignment]  # the last round that ran; empty before the first
    results: Callable[[], Study]  # of `asked`, and of the study's cells that are not in this grid
    finished: Set[tuple[str, int]]  # by cell id and seed, also what earlier sweeps have left
    failed: Set[str] = frozenset()  # cell ids; these are run no further
    is_out_of_money: bool = False  # a round was refused, as it could have passed `max_cost`


@dataclass(frozen=True)
class Round:
    """All that the grid asks by the end of this round. One that adds nothing is the last."""

    assignments: Sequence[Assignment]  # they may be of new cells, made with `Job.changed`
    lines: Sequence[str] = ()  # for the terminal, on what the last round showed
    stops: Mapping[str, Stop] = field(default_factory=dict)  # why each cell has stopped, by its id


@dataclass(frozen=True)
class Strategy(ABC):
    """A subclass in a module of this folder is chosen by setting its `key`."""

    key: ClassVar[str]
    # Its rounds depend on results. So each runs whole or not at all, and more may be due.
    is_adaptive: ClassVar[bool] = True

    settings: JobSettings  # for what all cells of the grid share

    def cells(self, typed: list[Job], recorded: Sequence[Provenance]) -> list[Job]:
        """The cells to check before anything runs. Raises `UserError` if it does not suit them."""
        return typed

    @abstractmethod
    def next_round(self, so_far: SoFar) -> Round: ...
