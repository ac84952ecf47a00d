"""Recognising a study's data and models after they have moved, so that the study goes on."""

import logging
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from icl.analysis.cells import group_by
from icl.credentials import hidden, holds_placeholder
from icl.hashing import fingerprint
from icl.storage.manifest import Move, read_grids
from icl.storage.places import (
    DATA_PATHS,
    SERVER_ADDRESS,
    data_place,
    data_reading,
    model_apart_from_address,
)
from icl.storage.records import Record
from icl.sweep import terminal
from icl.sweep.job import Job
from icl.sweep.probing import repeats_stored_replies

log = logging.getLogger(__name__)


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
    return job.continued(moves=job.continuation.moves + moves, model_identity=identity)
