"""Agreement's baseline: how often a model gives the same answer when it is asked the same again."""

from collections.abc import Sequence

from icl.analysis.agreement.references import references_of
from icl.cells.job import Job
from icl.storage.schema import Provenance


def with_second_askings(jobs: list[Job], recorded: Sequence[Provenance]) -> list[Job]:
    """The jobs, and each reference among them once more, unless its model repeats itself."""
    if not jobs or not jobs[0].settings.measures_agreement:
        return jobs
    typed = {job.cell.id: job.cell for job in jobs}
    earlier = {about.cell_id: about.cell for about in recorded}
    # The reference is the cell that was typed first, perhaps in an earlier grid.
    cells = {key: cell for key, cell in typed.items() if key in earlier} | earlier | typed
    chosen = references_of(list(cells.values()), jobs[0].settings.report.reference)
    references = {chosen[key].id for key in typed}
    return jobs + [
        job.changed({"asking": 1})
        for job in jobs
        if job.cell.id in references and not job.settings.model.repeats_itself()
    ]
