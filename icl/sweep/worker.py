"""Run cells: build the prompts, have them answered, and write each seed's record.

Prompts go to the model in batches of bounded size. A batch may span seeds, and cells too, so that
hundreds of small blocks cost no more than one large seed. A record is written as soon as its last
answer arrives.
"""

import logging
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from dataclasses import dataclass, field

from icl.analysis.cells import group_by
from icl.backends.base import Backend
from icl.cells.answering import Answerer, Listener, StudyPurse
from icl.cells.audit import Standing, examine
from icl.cells.building import settings_of
from icl.cells.job import CHARACTERS_AT_ONCE, Assignment, Job
from icl.cells.passages import PassageFinder
from icl.cells.pending import PendingRecord
from icl.cells.scoring import Scorer
from icl.errors import ModelError, UserError, explain, require
from icl.hashing import fingerprint
from icl.prompting.builder import Prompt
from icl.storage.cache import PredictionCache
from icl.storage.records import DamagedRecord, read_record
from icl.storage.schema import Prediction, Totals
from icl.sweep.board import Board, Ticker
from icl.sweep.ctrl_c import raise_if_interrupted
from icl.tracking.runs import Tracker
from icl.types import Completion, Failure, Request

log = logging.getLogger(__name__)

_PROMPTS_AT_ONCE = 4096
_POST_SECONDS = 0.25
_ENOUGH_TO_WARN = 200  # answers; a share of one small block's says little


def run_assignments(assignments: Mapping[int, Assignment], board: Board, tracker: Tracker) -> None:
    """Run them in this process. Each outcome goes on the board, never into an exception."""
    runs = [
        _CellRun(job, seeds, Ticker(board, number, _model_key(job)))
        for number, (job, seeds) in assignments.items()
    ]
    for own in group_by(runs, lambda run: (run.ticker.model, run.job.settings.cache_dir)).values():
        job = own[0].job
        with PredictionCache(job.settings.cache_dir) as cache:
            worker = _Worker(Answerer.of_job(job, cache, StudyPurse(job.settings)), tracker)
            for together in [own] if job.settings.model.merges_cells else [[run] for run in own]:
                worker.run(together)


def run_order(board: Board, number: int) -> None:
    """One job, in a process that knows nothing of the plan but what the board holds."""
    order = board.order(number)
    try:
        job = Job(settings_of(order.spec), order.known_as)
        here = job.cell.settings
        differing = [
            f"{k}={v}"
            for k, v in here.items()
            if fingerprint(v) != fingerprint(order.settings.get(k))
        ]
        require(
            job.cell.id == order.cell_id,
            f"On its worker this is another cell, with {', '.join(differing)}. Set that in the "
            "command, so that the plan and its workers agree.",
        )
    except Exception as error:
        Ticker(board, number, "").end(explain(error))
    else:
        assignment = Assignment(job, order.seeds)
        run_assignments({number: assignment}, board, Tracker(job.settings.output_dir))


@dataclass(eq=False)
class _CellRun:
    job: Job
    seeds: Sequence[int]
    ticker: Ticker
    ended_seeds: set[int] = field(default_factory=set)
    problems: list[str] = field(default_factory=list)
    rows: list[Prediction] = field(default_factory=list)  # the first few, to look for odd answers
    has_ended: bool = False

    @contextmanager
    def failing_alone(self) -> Iterator[None]:
        """A fault in one cell's perturbation, metric or files does not stop the other cells."""
        try:
            yield
        except ModelError:
            raise
        except Exception as error:
            raise_if_interrupted()
            self.end(explain(error))

    def end_seed(self, seed: int) -> None:
        self.ended_seeds.add(seed)
        if len(self.ended_seeds) == len(self.seeds):
            more = [f"and {len(self.problems) - 3} more seeds"] if len(self.problems) > 3 else []
            self.end("\n".join(self.problems[:3] + more))

    def end(self, error: str) -> None:
        if not self.has_ended:
            self.has_ended = True
            self.ticker.end(error)


@dataclass(eq=False)
class _Lot:
    """Some of one seed's prompts, while they wait for their answers."""

    run: _CellRun
    pending: PendingRecord
    prompts: Sequence[Prompt]
    open: int = 0
    work: int = 0
    replies: dict[Request, Completion | Failure] = field(default_factory=dict)


class _Batch(Listener):
    """Lots that the model answers together."""

    def __init__(self, lots: Sequence[_Lot], model: Backend) -> None:
        self._runs, self._model = list(dict.fromkeys(lot.run for lot in lots)), model
        self.waiting: dict[Request, list[_Lot]] = {}
        for lot in lots:
            requests = dict.fromkeys(r for prompt in lot.prompts for r in prompt.requests)
            lot.open = len(requests)
            for request in requests:
                self.waiting.setdefault(request, []).append(lot)

    def is_cut(self, request: Request, reply: Completion) -> bool:
        tasks = (lot.run.job.task for lot in self.waiting[request])
        return super().is_cut(request, reply) or any(t.is_cut(reply, request) for t in tasks)

    def while_loading(self) -> AbstractContextManager[object]:
        self.post()
        run = next((run for run in self._runs if not run.has_ended), None)
        return run.ticker.loading() if run else nullcontext()

    def on_fresh(self, request: Request, reply: Completion | Failure) -> None:
        status = self.waiting[request][0].run.ticker.status
        status.requests += 1
        status.written += getattr(reply, "tokens_generated", 0)

    def post(self) -> None:
        """All at once, so that the board shows one moment."""
        self._runs[0].ticker.raise_if_stopped()
        for run in self._runs:
            run.ticker.status.under_way = 0.0
        for request, effort in self._model.effort_under_way().items():
            if request in self.waiting:
                self.waiting[request][0].run.ticker.status.under_way += effort
        for run in self._runs:
            if not run.has_ended and (run.ticker.status.done or run.ticker.status.under_way):
                run.ticker.post()


@dataclass
class Meter:
    """Shares out the model's time among the records whose prompts it answers together.

    Answers arrive in bursts, so the wait for one says little about what it cost.
    Time and work are pooled instead. Whoever has finished takes out their work's share of the time.
    """

    seconds: float = 0.0
    work: int = 0

    def add(self, seconds: float, work: int) -> None:
        self.seconds += seconds
        self.work += work

    def take(self, work: int) -> float:
        share = self.seconds * work / self.work if work else 0.0
        self.add(-share, -work)
        return share


@dataclass
class _Worker:
    answerer: Answerer
    tracker: Tracker
    _next_post: float = 0.0

    def run(self, runs: Sequence[_CellRun]) -> None:
        try:
            runs[0].ticker.raise_if_stopped()
            lots = (lot for run in runs for lot in _lots(run))
            for batch in _batches(self._loading_meanwhile(lots)):
                self._answer(_Batch(batch, self.answerer.model))
        except Exception as error:
            raise_if_interrupted()
            if isinstance(error, ModelError):
                runs[0].ticker.stop_model(str(error))
            for run in [run for run in runs if not run.has_ended]:
                if len(runs) == 1 or isinstance(error, ModelError):
                    run.end(explain(error))
                else:  # the fault may lie in one cell's prompts
                    self.run([run])

    def _loading_meanwhile(self, lots: Iterator[_Lot]) -> Iterator[_Lot]:
        """The model starts to load at the first sign that it will be needed."""
        for lot in lots:
            is_needed = not self.answerer.is_known(lot.prompts[-1].requests[0])
            if is_needed:
                self.answerer.model.start_loading()
            yield lot
            if is_needed:
                break
        yield from lots

    def _answer(self, batch: _Batch) -> None:
        meter, started = Meter(), time.monotonic()
        for request, reply in self.answerer.answer(batch.waiting, batch):
            raise_if_interrupted()
            lots = batch.waiting[request]
            # What several seeds share is billed to the first.
            tokens = getattr(reply, "tokens_computed", 0)
            work = max(tokens, 1)  # some servers report no tokens
            meter.add(time.monotonic() - started, work)
            lots[0].work += work
            lots[0].pending.tokens_computed += tokens
            for lot in (lot for lot in lots if not lot.run.has_ended):
                lot.replies[request] = reply
                lot.run.ticker.status.done += len(lot.prompts) / lot.open
                if len(lot.replies) == lot.open:
                    lot.pending.seconds += meter.take(lot.work)
                    with lot.run.failing_alone():
                        self._complete(lot)
            if time.monotonic() >= self._next_post:
                self._next_post = time.monotonic() + _POST_SECONDS
                batch.post()
            started = time.monotonic()

    def _complete(self, lot: _Lot) -> None:
        run, pending, settings = lot.run, lot.pending, lot.run.job.settings
        pending.note_replies(lot.prompts, lot.replies)
        if not pending.is_full:
            return
        self.answerer.cache.write()  # first, so that no kill leaves a record ahead of the cache
        try:
            record, rows = pending.write()
        except UserError as problem:
            run.problems.append(f"seed {pending.seed}: {problem}")
        else:
            run.ticker.status.tokens_computed += pending.tokens_computed
            _warn_of_odd_answers(run, rows, record.totals)
            # Blocks share a run, a judge has yet to speak, and a metric's scale is the study's.
            if not (run.job.questions_per_seed or settings.judge or settings.metrics):
                passages = PassageFinder(settings.output_dir, [run.job.dataset])
                self.tracker.log_record(record, passages, settings.wandb)
        run.end_seed(pending.seed)


def _batches(lots: Iterator[_Lot]) -> Iterator[list[_Lot]]:
    batch: list[_Lot] = []
    prompts = characters = 0
    for lot in lots:
        batch.append(lot)
        prompts += len(lot.prompts)
        characters += sum(len(r.prompt) for prompt in lot.prompts for r in prompt.requests)
        if prompts >= _PROMPTS_AT_ONCE or characters >= CHARACTERS_AT_ONCE / 2:
            yield batch
            batch, prompts, characters = [], 0, 0
    if batch:
        yield batch


def _lots(run: _CellRun) -> Iterator[_Lot]:
    with run.failing_alone():
        for seed in [seed for seed in run.seeds if seed not in run.ended_seeds]:
            if _is_finished(run.job, seed):
                run.end_seed(seed)
                continue
            pending = PendingRecord(run.job, seed)
            for prompts in run.job.prompts(seed):
                if run.has_ended:
                    return
                pending.note_prompts(prompts)
                yield _Lot(run, pending, prompts)


def _is_finished(job: Job, seed: int) -> bool:
    """The plan has looked already, but a pre-empted job starts again with all of its seeds."""
    with suppress(DamagedRecord):
        if record := read_record(job.folder(seed)):
            return examine(job, record)[0] is Standing.FINISHED
    return False


def _warn_of_odd_answers(run: _CellRun, rows: Sequence[Prediction], totals: Totals) -> None:
    """Once for each model and dataset, since the terminal drops repeated warnings."""
    job = run.job
    is_cut_by_trim = job.settings.question_set and "prompt.without" in job.cell.settings
    if is_cut_by_trim or not totals.n:
        return
    scorer = Scorer(job.dataset, job.task, job.measures)
    if job.questions_per_seed:
        if len(run.rows) >= _ENOUGH_TO_WARN:
            return
        run.rows += rows
        if len(run.rows) < _ENOUGH_TO_WARN and len(run.ended_seeds) + 1 < len(run.seeds):
            return
        rows, totals = run.rows, scorer.totals(run.rows, [Completion("")])
    for warning in scorer.warnings(rows, totals, job.builder.chat, job.settings.k):
        log.warning("%s on %s: %s", job.cell.settings["model"], job.dataset.name, warning)


def _model_key(job: Job) -> str:
    return fingerprint(repr(job.settings.model), job.model_identity)
