"""Progress with time remaining, read from the board, so that it is the same under any launcher."""

import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import timedelta

from rich import progress

from icl.reporting.terminal import stderr
from icl.sweep.board import Board
from icl.sweep.job import Job
from icl.sweep.terminal import note

_POLL_SECONDS = 0.5
_LINE_SECONDS = 30  # how often a log file hears of a running cell


@contextmanager
def watching(jobs: Sequence[Job], board: Board) -> Iterator[None]:
    watcher, stop = _Watcher(jobs, board), threading.Event()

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
    def __init__(self, jobs: Sequence[Job], board: Board) -> None:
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
        self._sizes = [len(job.questions) * len(job.seeds) for job in jobs]
        self._done = [0] * len(jobs)
        self._open = set(range(len(jobs)))
        self._cells: dict[int, progress.TaskID] = {}
        self._sweep = self.bars.add_task("Sweep", total=sum(self._sizes))
        self._started = self._last_line = time.monotonic()

    def update(self) -> None:
        for number in sorted(self._open & self._board.started()):
            status, name = self._board.status(number), str(self._jobs[number].cell)
            if number not in self._cells:
                self._cells[number] = self.bars.add_task(name, total=self._sizes[number])
            has_ended = status.state in ("finished", "failed")
            self._done[number] = self._sizes[number] if has_ended else status.done
            self.bars.update(self._cells[number], completed=status.done)
            self.bars.update(self._sweep, completed=sum(self._done))
            if has_ended:
                self._open.remove(number)
                self.bars.remove_task(self._cells[number])
                self._line(f"{name}: {status.state}")
            elif time.monotonic() - self._last_line > _LINE_SECONDS:
                self._line(f"{name}: {status.done} of {status.total} answers")

    def _line(self, text: str) -> None:
        """Without a terminal there are no bars, so progress comes as lines."""
        self._last_line, done = time.monotonic(), sum(self._done)
        if self._open and done:
            left = (self._last_line - self._started) * (sum(self._sizes) - done) / done
            text += f" (sweep: about {timedelta(seconds=round(left))} left)"
        if not stderr.is_terminal:
            note(f"[{len(self._jobs) - len(self._open)}/{len(self._jobs)}] {text}")
