"""Run one cell: prompts, answers, scores, the record and W&B."""

import logging
import time
from collections.abc import Callable, Iterator, Sequence

from icl.errors import UserError, require
from icl.prompting.builder import Prompt
from icl.storage.cache import PredictionCache
from icl.storage.records import read_record, write_record
from icl.sweep.answering import Answerer, Answers
from icl.sweep.job import Job
from icl.sweep.scoring import UNANSWERED, Scorer
from icl.tracking.runs import log_record
from icl.types import Completion, Failure, Request

log = logging.getLogger(__name__)

_PROMPTS_AT_ONCE = 4096  # seeds share a batch up to this size, which bounds memory


def run_cell(job: Job, on_progress: Callable[[int], None]) -> int:
    """Record each unfinished seed, and return the tokens computed.

    A seed that lacks an answer stays unfinished, and raises once the other seeds are recorded.
    """
    settings, computed, problems = job.settings, 0, []
    scorer = Scorer(job.dataset, job.task, job.measures)
    with PredictionCache(settings.cache_dir) as cache:
        answerer = Answerer(settings.model, cache, on_progress)
        for batch in _unfinished_seeds(job):
            started = time.monotonic()
            answers = answerer.answer([prompt for prompts in batch.values() for prompt in prompts])
            seconds = (time.monotonic() - started) / len(batch)
            for seed, prompts in batch.items():
                requests = [request for prompt in prompts for request in prompt.requests]
                try:
                    completions = _usable(answers, requests, settings.unanswered == "exclude")
                except UserError as problem:
                    problems.append(f"seed {seed}: {problem}")
                    continue
                rows = [scorer.row(prompt, completions) for prompt in prompts]
                metrics = scorer.totals(rows, [completions[request] for request in requests])
                cost = {"tokens_computed": answerer.bill(requests), "seconds": seconds}
                metrics = metrics.model_copy(update=cost)
                record = write_record(job.folder(seed), job.describe(seed, prompts), rows, metrics)
                computed += metrics.tokens_computed
                for warning in scorer.warnings(rows, metrics, job.builder.chat, settings.k):
                    log.warning("%s on %s: %s", record.about.model, record.about.dataset, warning)
                log_record(record, settings.output_dir, settings.wandb)
    require(not problems, "\n".join(problems))
    return computed


def _unfinished_seeds(job: Job) -> Iterator[dict[int, list[Prompt]]]:
    """The plan has looked already, but a pre-empted job starts again with all of its seeds."""
    batch: dict[int, list[Prompt]] = {}
    for seed in job.seeds:
        prompts, record = job.prompts(seed), read_record(job.folder(seed))
        if not (record and job.is_complete(record) and job.is_current(record, prompts)):
            batch[seed] = prompts
        if batch and (len(batch) + 1) * len(prompts) > _PROMPTS_AT_ONCE:
            yield batch
            batch = {}
    if batch:
        yield batch


def _usable(
    answers: Answers, requests: Sequence[Request], exclude_unanswered: bool
) -> dict[Request, Completion]:
    replies = {request: answers[request] for request in requests}
    if failures := [reply.reason for reply in replies.values() if isinstance(reply, Failure)]:
        raise UserError(
            f"{len(failures)} of {len(replies)} requests failed ({failures[0]}). "
            "Run the same command again to ask for what is missing."
        )
    completions = {r: reply for r, reply in replies.items() if isinstance(reply, Completion)}
    unanswered = [each.finish for each in completions.values() if each.finish in UNANSWERED]
    if unanswered and not exclude_unanswered:
        cause = "were refused by a content filter. Add"
        if "reasoning" in unanswered:
            cause = "ended in reasoning, before an answer. Raise model.max_new_tokens, or add"
        raise UserError(
            f"{len(unanswered)} of {len(replies)} requests {cause} unanswered=exclude "
            "to leave their questions out of the scores, on the record."
        )
    return completions
