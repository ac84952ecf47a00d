"""The judge's turn in a round: the records that lack its verdicts get them."""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress

from icl.cells.answering import StudyPurse
from icl.cells.job import Assignment
from icl.cells.judging.asking import JudgeAsker
from icl.cells.judging.judge import Judge
from icl.cells.judging.records import add_verdicts, lacks_verdicts
from icl.cells.settings import JobSettings
from icl.errors import explain
from icl.storage.cache import PredictionCache
from icl.storage.records import DamagedRecord, Record, read_record
from icl.sweep import terminal
from icl.sweep.cost import Cost
from icl.sweep.ctrl_c import raise_if_interrupted
from icl.sweep.rounds import Tally
from icl.types import Dataset

_SAMPLE = 200  # questions, for a dry run


def unjudged(assignments: Sequence[Assignment]) -> Iterator[tuple[Record, Dataset]]:
    for job, seeds in assignments:
        judge, snapshot = job.settings.judge, job.known_as.judge_snapshot
        for seed in seeds if judge else ():
            with suppress(DamagedRecord):  # the report names it
                record = read_record(job.folder(seed))
                if record and judge and lacks_verdicts(record, judge, snapshot):
                    yield record, job.dataset


def judge_records(
    work: Sequence[tuple[Record, Dataset]],
    settings: JobSettings,
    snapshot: str | None,
    tally: Tally,
) -> list[tuple[Record, str]]:
    """The records that stay without verdicts, each with the cause."""
    if not (work and (judge := settings.judge)):
        return []
    lines = sum(record.totals.n for record, _ in work)
    with PredictionCache(settings.cache_dir) as cache, terminal.bar("Judging", lines) as advance:
        asker = JudgeAsker.of(judge, cache, StudyPurse(settings), snapshot)
        try:
            return list(add_verdicts(work, asker, advance))
        except Exception as error:
            raise_if_interrupted()
            now = ((record, read_record(record.folder) or record) for record, _ in work)
            cause = f"The judge stopped: {explain(error)}"
            return [
                (each, cause) for each, latest in now if lacks_verdicts(latest, judge, snapshot)
            ]
        finally:
            tally.tokens_computed += asker.tokens_computed


def judging_cost(judge: Judge, asked: Sequence[Assignment], left: Sequence[Assignment]) -> Cost:
    """As if each answer were new to the judge, and as long as its gold answer."""
    model, total = judge.model, Cost()
    lines = Counter[Dataset]()
    for record, dataset in unjudged(asked):
        lines[dataset] += record.totals.n
    for assignment in left:
        lines[assignment.job.dataset] += assignment.size
    for dataset, count in lines.items():
        some = dataset.questions[:_SAMPLE]
        cases = (judge.case(each, dataset, "".join(each.answers[:1]) or "?") for each in some)
        requests = [request for case in cases for request in judge.requests(case)]
        read = sum(model.prompt_tokens(requests))
        written = sum(model.max_new_tokens if request.generate else 1 for request in requests)
        tokens = read, model.distinct_tokens(requests), written
        cost = Cost(len(requests), len(requests), *tokens, model.price(read, written) or 0.0)
        total += cost * (count / len(some))
    return total
