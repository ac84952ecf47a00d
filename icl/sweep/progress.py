"""Progress with time remaining, read from the board, so that it is the same under any launcher."""

import threading
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from datetime import timedelta

from rich import progress

from icl.reporting.console import stderr
from icl.sweep import terminal
from icl.sweep.board import Board, State
from icl.sweep.forecast import Forecast

_POLL_SECONDS = 0.5


@contextmanager
def watching(
    jobs: Mapping[int, tuple[str, int]],
    board: Board,
    forecast: Forecast,
    whole: str,
    is_quiet: bool = False,
) -> Iterator[None]:
    """`jobs` has each job's name and its number of questions, by its number on the board.

    `whole` is what they make up together. If quiet, a job that finishes gets no line of its own.
    """
    watcher, stop = _Watcher(jobs, board, forecast, whole, is_quiet), threading.Event()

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
    def __init__(
        self,
        jobs: Mapping[int, tuple[str, int]],
        board: Board,
        forecast: Forecast,
        whole: str,
        is_quiet: bool,
    ) -> None:
        self.bars = progress.Progress(
            progress.TextColumn("{task.description}", markup=False),
            progress.BarColumn(),
            progress.TextColumn("{task.fields[remark]}", markup=False),
            console=stderr,
            transient=True,
            disable=not stderr.is_terminal,
        )
        self._jobs, self._board, self._forecast = jobs, board, forecast
        self._whole, self._is_quiet = whole, is_quiet
        self._sizes = {number: size for number, (_, size) in jobs.items()}
        self._done = dict.fromkeys(jobs, 0)
        self._open = set(jobs)
        self._cells: dict[int, progress.TaskID] = {}
        self._total = sum(self._sizes.values())
        self._bar = self.bars.add_task(whole.capitalize(), total=1, remark="")
        self._last_update = self._last_line = time.monotonic()

    def update(self) -> None:
        statuses = {n: self._board.status(n) for n in sorted(self._open & self._board.started())}
        now = time.monotonic()
        self._forecast.update(statuses, now - self._last_update)
        self._last_update = now
        passed, seconds = self._forecast.progress()
        left = "" if seconds is None else f"about {timedelta(seconds=round(seconds))} left"
        for number, status in statuses.items():
            name, size = self._jobs[number]
            if number not in self._cells:
                self._cells[number] = self.bars.add_task(name, total=size, remark="")
            self._done[number] = size if status.has_ended else round(status.done)
            remark = f"{status.done:,.0f} of {size:,}"
            self.bars.update(self._cells[number], completed=status.done, remark=remark)
            if status.has_ended:
                self._open.remove(number)
                self.bars.remove_task(self._cells[number])
                if status.state is State.FAILED or not self._is_quiet:
                    self._line(f"{name}: {status.state}", left)
        answers = f"{sum(self._done.values()):,} of {self._total:,} answers"
        self.bars.update(
            self._bar, completed=passed, remark=", ".join(filter(None, [answers, left]))
        )
        # A local model answers several cells at once, so one cell's count would mislead.
        if self._open and now - self._last_line > terminal.LINE_SECONDS:
            self._line(answers, left)

    def _line(self, text: str, left: str) -> None:
        """Without a terminal there are no bars, so progress comes as lines."""
        self._last_line = time.monotonic()
        if self._open and left:
            text += f" ({self._whole}: {left})"
        if not stderr.is_terminal:
            terminal.note(f"[{len(self._jobs) - len(self._open)}/{len(self._jobs)}] {text}")
