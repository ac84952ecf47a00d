"""What a study already knows of a grid's data and servers, so that it goes on as it began.

Data and servers are recognised after they have moved. Whether a server gives likelihoods is asked
once for a study, so that a cell keeps its method while the server is away.
"""

import logging
import math
import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from icl.analysis.cells import group_by
from icl.cells.answering import StudyPurse
from icl.cells.job import Job
from icl.cells.scoring import Scorer
from icl.credentials import hidden, holds_placeholder
from icl.errors import NoLogprob, require
from icl.hashing import fingerprint
from icl.prompting.builder import Prompt
from icl.storage.manifest import Move, read_grids
from icl.storage.places import (
    DATA_PATHS,
    SERVER_ADDRESS,
    data_place,
    data_reading,
    model_apart_from_address,
)
from icl.storage.records import DamagedRecord, Record
from icl.storage.schema import Prediction
from icl.sweep import terminal
from icl.types import Completion

log = logging.getLogger(__name__)

PROBES = 4


def known_moves(output_dir: Path) -> list[Move]:
    """The manifest's moves, after those of any data that went along with the study's folder.

    Such data is the study's own even if it was edited on the way, when its content cannot tell.
    """
    grids = read_grids(output_dir)
    went_along = [
        Move(recorded=move.recorded, current=move.current | paths)
        for grid in grids
        for move in grid.moves
        if (
            paths := {
                key: os.path.normpath(output_dir / os.path.relpath(path, grid.output_dir))
                for key, path in move.current.items()
                if key in DATA_PATHS
            }
        )
    ]
    return [*went_along, *(move for grid in grids for move in grid.moves)]


@dataclass
class Recogniser:
    records: Sequence[Record]
    known_moves: Sequence[Move]  # from the manifest, oldest first
    may_ask_servers: bool
    moves: list[Move] = field(default_factory=list)  # where this grid finds its data and servers

    def continued(self, jobs: Sequence[Job]) -> list[Job]:
        """The jobs, under the names that the study has for their data and their model."""
        data: dict[Job, Move] = {}
        for own in group_by(jobs, lambda job: data_reading(job.cell.settings)).values():
            data |= self._data_moves(own)
        jobs = [_with(job, data[job]) for job in jobs]

        models: dict[Job, Job] = {}
        for own in group_by(jobs, lambda job: model_apart_from_address(job.cell.settings)).values():
            addresses = group_by(own, lambda job: job.cell.settings.get(SERVER_ADDRESS))
            for there in addresses.values():
                move, identity = self._model(there, may_have_moved=len(addresses) == 1)
                models |= {job: _with(job, move, identity) for job in there}
        return [models[job] for job in jobs]

    def _data_moves(self, jobs: Sequence[Job]) -> dict[Job, Move]:
        """For jobs that read their data in one way, from one or several places."""
        reading = data_reading(jobs[0].cell.settings)
        firsts = {r.about.cell_id: r.about for r in self.records}.values()
        stored = [about for about in firsts if data_reading(about.settings) == reading]
        by_place = group_by(jobs, lambda job: fingerprint(data_place(job.cell.settings)))
        moves: dict[Job, Move] = {}
        for own in by_place.values():
            current, content = data_place(own[0].cell.settings), own[0].dataset.fingerprint
            places = [data_place(about.settings) for about in stored]
            same_content = [data_place(a.settings) for a in stored if a.data_fingerprint == content]
            earlier = [m.recorded for m in reversed(self.known_moves) if m.current == current]
            candidates = [place for place in (*earlier, current) if place in places] + same_content
            # Two places that one grid names are two datasets, whatever they once were.
            free = (p for p in candidates if p == current or fingerprint(p) not in by_place)
            move = Move(recorded=next(free, current), current=current)
            if move.recorded != current and move not in self.known_moves:
                terminal.note(
                    f"{own[0].dataset.name} has moved, and is the same. The study goes on."
                )
            self.moves += [move] if move.recorded or move.current else []
            moves |= dict.fromkeys(own, move)
        return moves

    def _model(
        self, jobs: Sequence[Job], may_have_moved: bool
    ) -> tuple[Move | None, dict[str, Any] | None]:
        """For jobs with one model at one address: its move, and its identity in the study."""
        settings, model = jobs[0].cell.settings, jobs[0].settings.model
        kind, address = model_apart_from_address(settings), settings.get(SERVER_ADDRESS)
        firsts = {(r.about.cell_id, fingerprint(r.about.model_identity)): r for r in self.records}
        stored = [
            r.about for r in firsts.values() if model_apart_from_address(r.about.settings) == kind
        ]
        identities = {fingerprint(about.model_identity): about for about in stored}
        own = identities.get(fingerprint(hidden(model.identity())))
        same = (about for about in identities.values() if model.is_same_model(about.model_identity))
        found = own or next(same, None)
        if not found and may_have_moved:
            # Without the key in an old address, its cells' ids and cache keys cannot be made.
            keyless = (a for a in identities.values() if not holds_placeholder(a.model_identity))
            moved = (a for a in keyless if model.has_moved_from(a.model_identity))
            found = next(
                (a for a in moved if self._answers_alike(jobs, a.model_identity, a.settings)), None
            )
        identity = None if found is None or found is own else found.model_identity
        if address is None:
            return None, identity
        recorded = found.settings[SERVER_ADDRESS] if found else address
        self.moves.append(
            Move(recorded={SERVER_ADDRESS: recorded}, current={SERVER_ADDRESS: address})
        )
        return self.moves[-1], identity

    def _answers_alike(
        self, jobs: Sequence[Job], identity: dict[str, Any], settings: Mapping[str, Any]
    ) -> bool:
        model, old, new = (
            jobs[0].settings.model,
            settings[SERVER_ADDRESS],
            jobs[0].cell.settings[SERVER_ADDRESS],
        )
        move = Move(recorded={SERVER_ADDRESS: old}, current={SERVER_ADDRESS: new})
        if move in self.known_moves:
            return True
        if not self.may_ask_servers:
            return False
        continued = [_with(job, move, identity) for job in jobs]
        repeated = repeats_stored_replies(continued, self.records)
        if repeated:
            terminal.note(
                f"{model.name} has moved from {old} to {new}, and repeats its stored replies. "
                "The study goes on."
            )
        else:
            reason = (
                "shares no prompt with the study" if repeated is None else "gives other replies"
            )
            log.warning(
                "%s at %s %s, so its cells are not those of %s.", model.name, new, reason, old
            )
        return bool(repeated)


def _with(job: Job, move: Move | None, identity: dict[str, Any] | None = None) -> Job:
    moves = (move,) if move and move.recorded != move.current else ()
    if not moves and identity is None:
        return job
    return job.continued(moves=job.known_as.moves + moves, model_identity=identity)


def repeats_stored_replies(jobs: Sequence[Job], records: Sequence[Record]) -> bool | None:
    """Ask a few stored prompts again. None if no record's prompts can be rebuilt from the jobs."""
    for job, probes in _probes(jobs, records):
        model, scorer = job.settings.model, Scorer(job.dataset, job.task, [])
        requests = list(dict.fromkeys(r for prompt, _ in probes for r in prompt.requests))
        given = model.complete_within(requests, StudyPurse(job.settings))
        replies = {r: reply for r, reply in given if isinstance(reply, Completion)}
        require(
            len(replies) == len(requests),
            f"The server of {model.name} has a new address and did not answer there, so it cannot "
            "be told whether it is the same model. Run the same command again once it is up.",
        )
        return all(_is_alike(scorer.row(prompt, replies), stored) for prompt, stored in probes)
    return None


def _probes(
    jobs: Sequence[Job], records: Sequence[Record]
) -> Iterator[tuple[Job, list[tuple[Prompt, Prediction]]]]:
    for record in {record.about.cell_id: record for record in reversed(records)}.values():
        about = record.about
        author = next((job for job in _kin(jobs, record) if job.cell.id == about.cell_id), None)
        if author is None or author.prompts_fingerprint(about.seed) != about.prompts_fingerprint:
            continue
        try:
            rows = {row.id: row for row in record.predictions() if row.prediction is not None}
        except DamagedRecord:
            continue
        lot = next(author.prompts(about.seed))
        probes = [(prompt, rows[prompt.query.id]) for prompt in lot if prompt.query.id in rows]
        # Any model might give an empty reply, so those prove the least.
        if probes := sorted(probes, key=lambda probe: not probe[1].prediction)[:PROBES]:
            yield author, probes


def _kin(jobs: Sequence[Job], record: Record) -> Iterator[Job]:
    """The jobs, and then those at the record's size, with its perturbation or with gold."""
    yield from jobs
    keys = "k", "limit", "questions_per_seed", "question_set"
    size: dict[str, Any] = {key: record.about.settings.get(key) for key in keys}
    for job in {job.cell.settings["perturbation"] + job.dataset.name: job for job in jobs}.values():
        yield from (each.changed(size) for each in (job, job.as_gold()))


def _is_alike(new: Prediction, stored: Prediction) -> bool:
    """Two models often make the same choice, but hardly with the same likelihoods."""
    scores = (row.further.get("choice_scores") or () for row in (new, stored))
    close = (math.isclose(a, b, abs_tol=0.1) for a, b in zip(*scores, strict=False))
    return new.raw == stored.raw and all(close)


def fitted_to_servers(
    jobs: Sequence[Job], records: Sequence[Record], may_ask_servers: bool
) -> list[Job]:
    """The jobs, with `lacks_logprob` set where the task can do without and the server cannot."""
    adaptable = [job for job in jobs if job.task.without_likelihoods() != job.task]
    lacking: set[Job] = set()
    for own in group_by(adaptable, lambda job: id(job.settings.model)).values():
        if _lacks_logprob(own, records, may_ask_servers):
            lacking.update(own)
            log.warning(
                "The server of %s gives no likelihoods, so it is asked with task.method=generate: "
                "the prompt lists the choices, and the reply is matched to one.",
                own[0].settings.model.name,
            )
    return [job.continued(lacks_logprob=True) if job in lacking else job for job in jobs]


def _lacks_logprob(jobs: Sequence[Job], records: Sequence[Record], may_ask_servers: bool) -> bool:
    """For jobs with one model."""
    settings, tasks = jobs[0].cell.settings, [job.settings.config["task"] for job in jobs]
    model = model_apart_from_address(settings)
    earlier = {
        about.settings.get(SERVER_ADDRESS): about
        for about in (record.about for record in records)
        if about.config.get("task") in tasks and model_apart_from_address(about.settings) == model
    }
    about = earlier.get(settings.get(SERVER_ADDRESS))
    if about is None and not may_ask_servers:  # the server may have moved
        about = next(iter(earlier.values()), None)
    if about is not None:
        return bool(about.settings["task.method"] != about.config["task"]["method"])
    try:
        if may_ask_servers:
            jobs[0].settings.model.check_logprob()
    except NoLogprob:
        return True
    return False
