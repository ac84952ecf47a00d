"""Adding a judge's verdicts to records. It follows the answers, so one model runs at a time."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from statistics import fmean
from typing import Any

from icl.cells.job import facts_of
from icl.cells.judging.asking import JudgeAsker, Ruling
from icl.cells.judging.judge import Case, Judge
from icl.cells.rescoring import question_of, without_verdicts
from icl.data.question_sets import questions_in
from icl.errors import require
from icl.storage.records import Record, write_record
from icl.storage.schema import Control, Prediction, Totals
from icl.storage.snapshots import is_other_snapshot, newest_snapshots, verdicts, who_served
from icl.tasks.measure import JUDGED
from icl.types import Dataset, Failure

_LINES_AT_ONCE = 4096


def newest_snapshot(records: Sequence[Record], judge: Judge) -> str | None:
    return newest_snapshots(records, verdicts).get(judge.facts.fingerprint)


def lacks_verdicts(record: Record, judge: Judge, snapshot: str | None) -> bool:
    """`snapshot` is what the judge's server answered with last."""
    known = record.about.judge
    is_older = any(is_other_snapshot(name, snapshot) for name in record.totals.judge_served_by)
    return known is None or known.fingerprint != judge.facts.fingerprint or is_older


def require_one_judge(records: Sequence[Record], judge: Judge) -> None:
    """Two cells with different judges would differ in more than what is ablated."""
    known = {r.about.judge.fingerprint for r in records if r.about.judge and not r.change()}
    require(
        known <= {judge.facts.fingerprint},
        "This study has the verdicts of another judge or rubric. To replace them in all of its "
        "cells, run `icl-study rescore DIR judge=...`. Or use another study.",
    )


def drop_other_verdicts(record: Record, judge: Judge) -> Record:
    if record.about.judge is None or not lacks_verdicts(record, judge, None):
        return record
    bare, parts = without_verdicts(record), record.prompt_parts()
    return write_record(
        record.folder, bare.about, bare.predictions(), bare.totals, parts, record.causes()
    )


def add_verdicts(
    work: Sequence[tuple[Record, Dataset]],
    asker: JudgeAsker,
    on_progress: Callable[[float], object] = lambda lines: None,
) -> Iterator[tuple[Record, str]]:
    """Yields each record that stays without them, and why. A failure is never scored as 0."""
    judge = asker.judge  # as it was configured, whatever the server turns out to lack
    sets = {(dataset, record.about.question_set) for record, dataset in work}
    questions = {key: {each.id: each for each in questions_in(*key)} for key in sets}

    def cases_of(record: Record, dataset: Dataset) -> dict[tuple[str, str], Case]:
        own = questions[dataset, record.about.question_set]
        return {
            (row.id, line.prediction): judge.case(
                own.get(row.id) or question_of(row), dataset, line.prediction
            )
            for row in record.predictions()
            for line in (row, row.control)
            if line and line.prediction is not None
        }

    for lot in _lots(work):
        cases = [cases_of(*each) for each in lot]
        size = sum(record.totals.n for record, _ in lot)
        asked = (case for own in cases for case in own.values())
        rulings = asker.rulings(asked, on_progress, size)
        for (record, _), own in zip(lot, cases, strict=True):
            found = {line: rulings[case] for line, case in own.items()}
            given = (each.verdict for each in found.values())
            if failures := [each.reason for each in given if isinstance(each, Failure)]:
                yield record, f"The judge failed on {len(failures)} answers: {failures[0]}."
                continue
            _write(record, found, judge)


def _lots(work: Sequence[tuple[Record, Dataset]]) -> Iterator[Sequence[tuple[Record, Dataset]]]:
    start = lines = 0
    for end, (record, _) in enumerate(work, start=1):
        lines += record.totals.n
        if lines >= _LINES_AT_ONCE or end == len(work):
            yield work[start:end]
            start, lines = end, 0


def _write(record: Record, rulings: Mapping[tuple[str, str], Ruling], judge: Judge) -> None:
    def judged(question: str, line: Prediction | Control) -> dict[str, Any]:
        ruling = None if line.prediction is None else rulings[question, line.prediction]
        return line.as_stored() | {JUDGED.name: ruling and float(ruling.verdict is True)}

    def judged_row(row: Prediction) -> Prediction:
        control = row.control and judged(row.id, row.control)
        return Prediction.model_validate(judged(row.id, row) | {"control": control})

    bare = without_verdicts(record)
    rows = list(map(judged_row, bare.predictions()))
    scores = [row.further[JUDGED.name] for row in rows if row.prediction is not None]
    replies = [reply for ruling in rulings.values() for reply in ruling.replies]
    read = sum(each.tokens_prompt for each in replies)
    written = sum(each.tokens_generated for each in replies)
    totals = bare.totals.as_stored() | {
        JUDGED.name: JUDGED.scale * fmean(scores) if scores else None,
        "measures": [*bare.totals.measures, JUDGED.name],
        "judge_tokens": read + written,
        "judge_money": judge.model.price(read, written),
    }
    served_by, answered_at = who_served(replies)
    if served_by:
        totals |= {"judge_served_by": served_by, "judge_answered_at": answered_at}
    measures = [*bare.about.measures, facts_of(JUDGED)]
    about = bare.about.model_copy(update={"judge": judge.facts, "measures": measures})
    parts, causes = record.prompt_parts(), record.causes()
    write_record(record.folder, about, rows, Totals.model_validate(totals), parts, causes)
