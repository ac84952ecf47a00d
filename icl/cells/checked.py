"""When a record's prompts and scores need not be rebuilt to know that they stand."""

from functools import lru_cache
from weakref import WeakKeyDictionary

from icl.cells.job import Job
from icl.cells.trust import foreign_targets
from icl.hashing import fingerprint
from icl.storage.index import Checked
from icl.types import Dataset

_MEASURED = 50  # questions, whose lengths show a changed tokenizer
_indexes: WeakKeyDictionary[Job, Checked | None] = WeakKeyDictionary()


def checked_records(job: Job) -> Checked | None:
    """The index of the job's cell; None where it cannot know all that goes into a prompt."""
    if job not in _indexes:
        folder, against = job.settings.output_dir, _fingerprint(job)
        _indexes[job] = Checked(folder, job.cell.id, against) if against else None
    return _indexes[job]


def _fingerprint(job: Job) -> str | None:
    """Of all that the job's prompts and scores follow from, beside icl's code."""
    settings, model = job.settings, job.settings.model
    groups = ["task", "prompt", *(["selection", "perturbation"] if settings.k else [])]
    nodes = {group: settings.config[group] for group in groups}
    # The user's code may read anything, and an encoder's weights are in no fingerprint.
    if foreign_targets({**nodes, "dataset": settings.config["dataset"]}):
        return None
    if "encoder" in nodes.get("selection", ()):
        return None
    if settings.k and settings.perturbation.reads_a_file():  # it may be edited during a sweep
        return None
    return fingerprint(
        [job.cell.id, nodes, settings.logprob, _content(job.dataset)],
        settings.perturbation.words_fingerprint() if settings.k else None,
        [job.model_identity, job.model_code, model.likelihood_identity(), model.is_chat()],
        [model.context_window(), job.builder.lengths(job.questions[:_MEASURED])],
    )


@lru_cache(maxsize=4)
def _content(dataset: Dataset) -> str:
    """The data's fingerprint, and what that leaves out."""
    examples = (each for part in (dataset.pool, dataset.questions) for each in part)
    rest = [(x.id, x.listed, dict(x.values)) for x in examples if x.listed or x.values]
    rules = dataset.language, dataset.no_answer, dataset.normalization
    return fingerprint(dataset.fingerprint, rules, dict(dataset.variables.roles), rest)
