"""A headline is the mean over k, so a settling grid also takes on the study's other values of k."""

from collections.abc import Sequence
from dataclasses import replace

from icl.analysis.cells import group_by
from icl.analysis.labels import without
from icl.storage.records import Record
from icl.sweep import terminal
from icl.sweep.baselines import at_k
from icl.sweep.job import Job


def with_earlier_ks(jobs: Sequence[Job], records: Sequence[Record]) -> list[Job]:
    """The jobs, and one for each recorded cell that differs from one of theirs only in k."""
    cells = {record.about.cell_id: record.about for record in records}
    recorded = group_by(cells.values(), lambda about: without(about.settings, "k"))
    added = [
        replace(own[0], settings=at_k(own[0].settings, k))
        for series, own in group_by(jobs, lambda job: without(job.cell.settings, "k")).items()
        for k in {about.k for about in recorded.get(series, ())} - {j.settings.k for j in own}
    ]
    if ks := ",".join(map(str, sorted({job.settings.k for job in added}))):
        terminal.note(f"The study's k={ks} is settled too, as a headline is the mean over k.")
    return [*jobs, *added]
