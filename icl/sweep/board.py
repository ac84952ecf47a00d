"""The files through which one invocation's workers talk: orders, progress and fatal faults."""

import logging
import os
import shutil
import socket
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from enum import StrEnum
from itertools import count
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from icl.cells.job import Assignment, KnownAs
from icl.credentials import hidden_in
from icl.errors import ModelError, explain
from icl.storage.files import write_atomically
from icl.storage.schema import Stored
from icl.storage.spec import CellSpec
from icl.sweep.ctrl_c import raise_if_interrupted

log = logging.getLogger(__name__)


class State(StrEnum):
    WAITING = "waiting"
    RUNNING = "running"
    FINISHED = "finished"
    FAILED = "failed"


class Status(BaseModel):
    state: State = State.WAITING
    done: float = 0  # questions, also in part
    requests: int = 0  # that the model itself has answered
    written: int = 0  # tokens, in those answers
    under_way: float = 0.0  # the effort spent on those that it has yet to answer
    is_loading: bool = False
    tokens_computed: int = 0
    error: str = ""

    @property
    def has_ended(self) -> bool:
        return self.state in (State.FINISHED, State.FAILED)


class Order(Stored):
    """All that a worker in another process needs. It outlasts the process that planned it."""

    spec: CellSpec
    known_as: KnownAs
    seeds: tuple[int, ...]
    cell_id: str
    settings: dict[str, Any]  # to say what differs, if the worker arrives at another id


@dataclass(frozen=True)
class Board:
    folder: Path

    def give_order(self, number: int, assignment: Assignment) -> None:
        """What the plan has chosen for an `auto`, such as the dtype, holds on the worker too."""
        job, seeds = assignment
        spec, cell = job.settings.spec, job.cell
        open_keys = {
            f"model.{key}" for key, value in spec.config["model"].items() if value == "auto"
        }
        spec = spec.with_values(
            {key: cell.settings[key] for key in open_keys & cell.settings.keys()}
        )
        order = Order(
            spec=spec,
            known_as=job.known_as,
            seeds=seeds,
            cell_id=cell.id,
            settings=dict(cell.settings),
        )
        write_atomically(self.folder / f"order-{number}.json", [order.model_dump_json()])

    def clear(self) -> None:
        """It stays while a job that was submitted may still come for its order."""
        numbers = (int(path.stem.removeprefix("order-")) for path in self.folder.glob("order-*"))
        if all(self.status(number).has_ended for number in numbers):
            shutil.rmtree(self.folder, ignore_errors=True)

    def order(self, job: int) -> Order:
        return Order.model_validate_json((self.folder / f"order-{job}.json").read_bytes())

    def started(self) -> set[int]:
        return {int(path.stem) for path in self.folder.glob("[0-9]*.json")}

    def status(self, job: int) -> Status:
        try:
            return Status.model_validate_json((self.folder / f"{job}.json").read_bytes())
        except (OSError, ValueError):
            return Status()

    def post(self, job: int, status: Status) -> None:
        write_atomically(self.folder / f"{job}.json", [status.model_dump_json()])

    def worker_number(self) -> int:
        """A number that no other process of this invocation has, counting from 0."""
        own = f"{socket.gethostname()} {os.getpid()}"
        self.folder.mkdir(parents=True, exist_ok=True)
        for number in count():
            path = self.folder / f"worker-{number}"
            with suppress(FileExistsError), path.open("x") as file:
                file.write(own)
            if path.read_text() == own:
                break
        return number


@dataclass
class Ticker:
    """Counts a job's answers onto the board, and notices when it has to stop."""

    board: Board
    job: int
    model: str
    status: Status = field(default_factory=Status)  # the worker counts in it
    _posted: Status | None = None

    def post(self) -> None:
        self._post(State.RUNNING)

    @contextmanager
    def loading(self) -> Iterator[None]:
        self._post(State.RUNNING, is_loading=True)
        yield
        self._post(State.RUNNING)

    def end(self, error: str) -> None:
        self.status.under_way = 0.0
        self._post(State.FAILED if error else State.FINISHED, hidden_in(error))

    def stop_model(self, reason: str) -> None:
        write_atomically(self.board.folder / f"stop-{self.model}", [hidden_in(reason)])

    def raise_if_stopped(self) -> None:
        raise_if_interrupted()
        with suppress(FileNotFoundError):
            raise ModelError((self.board.folder / f"stop-{self.model}").read_text(encoding="utf-8"))

    def _post(self, state: State, error: str = "", is_loading: bool = False) -> None:
        news = {"state": state, "error": error, "is_loading": is_loading}
        status = self.status.model_copy(update={**news, "done": round(self.status.done)})
        if status == self._posted:
            return
        try:
            self.board.post(self.job, status)
            self._posted = status
        except OSError as fault:  # on a full disk, this may be the only way to say why
            if state is not State.RUNNING:
                log.warning("%s", error or explain(fault))
