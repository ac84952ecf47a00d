"""Whether a server at a new address is the model that answered a study's records."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from icl.errors import require
from icl.prompting.builder import Prompt
from icl.storage.records import DamagedRecord, Record
from icl.storage.schema import Prediction
from icl.sweep.baselines import as_gold
from icl.sweep.job import Job
from icl.sweep.purse import StudyPurse
from icl.sweep.scoring import Scorer
from icl.types import Completion

PROBES = 4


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
    """The jobs as they would be at the record's size, and with its perturbation or with gold."""
    stored = record.about.settings
    size: dict[str, Any] = {key: stored.get(key) for key in ("k", "limit", "questions_per_seed")}
    for job in {job.cell.settings["perturbation"] + job.dataset.name: job for job in jobs}.values():
        for settings in (job.settings, as_gold(job.settings)):
            yield replace(job, settings=replace(settings, **size, settle=None, settle_also=()))


def _is_alike(new: Prediction, stored: Prediction) -> bool:
    """Two models often make the same choice, but hardly with the same likelihoods."""
    scores = (row.further.get("choice_scores") or () for row in (new, stored))
    close = (math.isclose(a, b, abs_tol=0.1) for a, b in zip(*scores, strict=False))
    return new.raw == stored.raw and all(close)
