"""Progress with time remaining, read from the board, so that it is the same under any launcher."""

import threading
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from datetime import timedelta

from rich import progress

from icl.reporting.console import stderr
from icl.sweep.board import Board, State
from icl.sweep.terminal import note

_POLL_SECONDS = 0.5
_LINE_SECONDS = 30  # how often a log file hears of a running sweep
_ENOUGH_TO_FORECAST = 0.05  # of the answers; the first ones also wait for the model to load


@contextmanager
def watching(
    jobs: Mapping[int, tuple[str, int]], board: Board, is_quiet: bool = False
) -> Iterator[None]:
    """`jobs` has each job's name and its number of questions, by its number on the board.

    If quiet, a job that finishes gets no line of its own.
    """
    watcher, stop = _Watcher(jobs, board, is_quiet), threading.Event()

    def poll() -> None:
        while not stop.wait(_POLL_SECONDS):
            watcher.update()

    thread = threading.Thread(target=poll, daemon=True)
    with watcher.bars:
        thread.start()
        try:
            yield
        finally:
            stop.set()
            thread.join()
            watcher.update()


class _Watcher:
    def __init__(self, jobs: Mapping[int, tuple[str, int]], board: Board, is_quiet: bool) -> None:
        self._is_quiet = is_quiet
        self.bars = progress.Progress(
            progress.TextColumn("{task.description}", markup=False),
            progress.BarColumn(),
            progress.MofNCompleteColumn(),
            progress.TimeRemainingColumn(),
            console=stderr,
            transient=True,
            speed_estimate_period=3600,  # cells differ in speed, so a short memory misleads
            disable=not stderr.is_terminal,
        )
        self._jobs, self._board = jobs, board
        self._sizes = {number: size for number, (_, size) in jobs.items()}
        self._done = dict.fromkeys(jobs, 0)
        self._open = set(jobs)
        self._cells: dict[int, progress.TaskID] = {}
        self._total = sum(self._sizes.values())
        self._sweep = self.bars.add_task("Sweep", total=self._total)
        self._started = self._last_line = time.monotonic()

    def update(self) -> None:
        for number in sorted(self._open & self._board.started()):
            status, name = self._board.status(number), self._jobs[number][0]
            if number not in self._cells:
                self._cells[number] = self.bars.add_task(name, total=self._sizes[number])
            has_ended = status.state in (State.FINISHED, State.FAILED)
            self._done[number] = self._sizes[number] if has_ended else status.done
            self.bars.update(self._cells[number], completed=status.done)
            self.bars.update(self._sweep, completed=sum(self._done.values()))
            if has_ended:
                self._open.remove(number)
                self.bars.remove_task(self._cells[number])
                if status.state is State.FAILED or not self._is_quiet:
                    self._line(f"{name}: {status.state}")
        # A local model answers several cells at once, so one cell's count would mislead.
        if self._open and time.monotonic() - self._last_line > _LINE_SECONDS:
            self._line(f"{sum(self._done.values()):,} of {self._total:,} answers")

    def _line(self, text: str) -> None:
        """Without a terminal there are no bars, so progress comes as lines."""
        self._last_line, done = time.monotonic(), sum(self._done.values())
        if self._open and done > _ENOUGH_TO_FORECAST * self._total:
            left = (self._last_line - self._started) * (self._total - done) / done
            text += f" (sweep: about {timedelta(seconds=round(left))} left)"
        if not stderr.is_terminal:
            note(f"[{len(self._jobs) - len(self._open)}/{len(self._jobs)}] {text}")
