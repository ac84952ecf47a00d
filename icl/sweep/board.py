"""The files through which one invocation's workers talk: progress, outcomes and fatal faults."""

import json
import os
import time
from contextlib import suppress
from dataclasses import asdict, dataclass
from functools import cache
from itertools import count
from pathlib import Path
from typing import Literal

from icl.errors import ModelError
from icl.storage.files import write_atomically, write_json


@dataclass(frozen=True)
class Status:
    state: Literal["waiting", "running", "finished", "failed"] = "waiting"
    done: int = 0
    total: int = 0
    tokens_computed: int = 0
    error: str = ""


@dataclass(frozen=True)
class Board:
    folder: Path

    def started(self) -> set[int]:
        return {int(path.stem) for path in self.folder.glob("[0-9]*.json")}

    def status(self, job: int) -> Status:
        try:
            return Status(**json.loads((self.folder / f"{job}.json").read_bytes()))
        except (OSError, ValueError):
            return Status()

    def post(self, job: int, status: Status) -> None:
        write_json(self.folder / f"{job}.json", asdict(status))

    def stop_model(self, model: str, reason: str) -> None:
        write_atomically(self.folder / f"stop-{model}", [reason])

    def raise_if_stopped(self, model: str) -> None:
        with suppress(FileNotFoundError):
            raise ModelError((self.folder / f"stop-{model}").read_text(encoding="utf-8"))

    @cache  # noqa: B019  (one small entry for each invocation)
    def worker_number(self) -> int:
        """A number that no other process of this invocation has, counting from 0."""
        self.folder.mkdir(parents=True, exist_ok=True)
        for number in count():
            with suppress(FileExistsError):
                os.close(os.open(self.folder / f"worker-{number}", os.O_CREAT | os.O_EXCL))
                break
        return number


@dataclass
class Ticker:
    """Counts a job's answers onto the board, and notices when its model has been stopped."""

    board: Board
    job: int
    model: str
    total: int
    done: int = 0
    _next_post: float = 0.0

    def __call__(self, answers: int) -> None:
        self.done += answers
        if time.monotonic() >= self._next_post:
            self._next_post = time.monotonic() + 0.25
            self.board.raise_if_stopped(self.model)
            self.board.post(self.job, Status("running", min(self.done, self.total), self.total))
