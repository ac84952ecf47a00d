"""Which cells must do without likelihoods, because their server gives none.

A model's settings only say whether to try. The server is asked once for a study. From then on the
records hold its answer, so that a cell keeps its method while the server is away.
"""

import logging
from collections.abc import Sequence

from icl.analysis.cells import group_by
from icl.errors import NoLogprob
from icl.storage.places import SERVER_ADDRESS, model_apart_from_address
from icl.storage.records import Record
from icl.sweep.job import Job

log = logging.getLogger(__name__)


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
