"""A query is never cut, so one that cannot fit the window stops the sweep before it starts."""

from collections.abc import Sequence

from icl.errors import UserError
from icl.hashing import fingerprint
from icl.storage.files import write_atomically
from icl.sweep.job import Job

_IDS_IN_A_MESSAGE = 100


def require_queries_fit(jobs: Sequence[Job]) -> None:
    """The way out names every too-long question of the whole grid, so that cells stay paired."""
    kinds = {_what_sets_lengths(job): job for job in jobs}
    stuck = [job for job in kinds.values() if _too_long(job, len(job.questions))]
    if not stuck:
        return
    first, window = stuck[0], stuck[0].settings.model.context_window()
    ids = [*first.settings.dataset.settings().get("exclude", ())]
    ids += [name for job in kinds.values() for name in _too_long(job, None)]
    ids = list(dict.fromkeys(ids))
    value = "[" + ",".join(f"'{name}'" for name in ids) + "]"
    if len(ids) > _IDS_IN_A_MESSAGE or any(set(name) & set("'\"\\$`!") for name in ids):
        path = first.settings.output_dir / "too-long.txt"
        write_atomically(path, (f"{name}\n" for name in ids))
        value = f"'{path}'"
    raise UserError(
        f"Question {_too_long(first, len(first.questions))[0]} of {first.dataset.name} does not "
        f"fit the {window}-token window of {first.cell.settings['model']} even alone, and a query "
        f"is never cut. To leave out all {len(ids)} such questions, on the record, add:\n"
        f'  "dataset.exclude={value}"'
    )


def _what_sets_lengths(job: Job) -> tuple[object, ...]:
    settings, task = job.settings, fingerprint(job.task.settings())
    return job.dataset, id(job.builder.window), settings.prompt, settings.limit, task


def _too_long(job: Job, limit: int | None) -> list[str]:
    window, queries = job.builder.window, job.dataset.questions[:limit]
    lengths = zip(queries, job.builder.lengths(queries), strict=True)
    return [query.id for query, length in lengths if window and length > window.size]
