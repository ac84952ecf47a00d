"""A round: some assignments go to a launcher, and their outcomes come back from the board."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Protocol

from icl.analysis.labels import cell_names
from icl.cells.job import Assignment
from icl.errors import explain
from icl.sweep.board import Board, State
from icl.sweep.ctrl_c import was_interrupted
from icl.sweep.forecast import Forecast
from icl.sweep.progress import watching
from icl.sweep.worker import run_assignments
from icl.tracking.runs import Tracker
from icl.types import Cell


class Launcher(Protocol):
    @property
    def in_parallel(self) -> bool: ...

    def launch(self, assignments: Mapping[int, Assignment], board: Board, tracker: Tracker) -> None:
        """See that `run_assignments` is called for each of them, in any process."""


class InThisProcess:
    in_parallel = False

    def launch(self, assignments: Mapping[int, Assignment], board: Board, tracker: Tracker) -> None:
        run_assignments(assignments, board, tracker)


@dataclass
class Tally:
    """What a command has done so far."""

    failures: dict[str, list[Cell]] = field(default_factory=dict)  # by cause
    interrupted: bool = False
    tokens_computed: int = 0
    jobs_launched: int = 0
    _names: dict[str, str] = field(default_factory=dict)  # by cell id

    def name_cells(self, grid: Iterable[Cell]) -> None:
        """Give it the whole grid, as a round may hold too few cells to show what is swept."""
        settings = {cell.id: cell.settings for cell in grid}
        self._names.update(zip(settings, cell_names(list(settings.values())), strict=True))

    def name(self, cell: Cell) -> str:
        return self._names.get(cell.id, str(cell))

    def fail(self, cell: Cell, cause: str) -> None:
        self.failures.setdefault(cause, []).append(cell)

    @property
    def exit_status(self) -> int:
        return 130 if self.interrupted else int(bool(self.failures))


def run_round(
    assignments: Sequence[Assignment],
    launcher: Launcher,
    board: Board,
    tracker: Tracker,
    tally: Tally,
    is_quiet: bool = False,
    whole: str = "sweep",
) -> list[Assignment]:
    """Returns those that finished. The others are on the tally, with their causes.

    `whole` is what the time left is said to be of.
    """
    crash = "its worker ended without a result"
    numbered = dict(enumerate(assignments, start=tally.jobs_launched))
    tally.jobs_launched += len(numbered)
    try:
        if numbered:
            sizes = {number: (tally.name(a.job.cell), a.size) for number, a in numbered.items()}
            forecast = Forecast.of(numbered)
            try:
                with watching(sizes, board, forecast, whole, is_quiet):
                    launcher.launch(numbered, board, tracker)
            finally:
                if not launcher.in_parallel:  # else the pace is that of some number of workers
                    forecast.keep_speeds()
    except KeyboardInterrupt:
        tally.interrupted = True
    except Exception as error:  # a launcher raises when a worker is killed
        crash = explain(error)
    tally.interrupted |= was_interrupted()

    finished = []
    for number, assignment in numbered.items():
        status = board.status(number)
        tally.tokens_computed += status.tokens_computed
        if status.state is State.FINISHED:
            finished.append(assignment)
        else:
            cause = status.error or ("interrupted" if tally.interrupted else crash)
            tally.fail(assignment.job.cell, cause)
    return finished
