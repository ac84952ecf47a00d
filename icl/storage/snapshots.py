"""Which records came from a snapshot that a server no longer answers with under the same name."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from icl.hashing import fingerprint
from icl.storage.records import Record
from icl.types import Completion


def is_other_snapshot(one: str | None, other: str | None) -> bool:
    """For two values of `served_by`. A bare name says too little to differ from its details."""
    if one is None or other is None:
        return False
    names = [name.partition(" [at ")[0] for name in (one, other)]  # a file's path says nothing new
    if not all(" [" in name for name in names):
        names = [name.partition(" [")[0] for name in names]
    return names[0] != names[1]


def alias_of(identity: Mapping[str, Any]) -> str:
    """Equal for the identities that ask one server for one model."""
    return fingerprint({key: value for key, value in identity.items() if key != "max_new_tokens"})


def who_served(completions: Iterable[Completion]) -> tuple[list[str], float]:
    """The names that a server gave, with the one that answered last at the end, and when it did."""
    served = sorted((each.answered_at, each.served_by) for each in completions if each.served_by)
    names = list(dict.fromkeys(name for _, name in reversed(served)))
    return names[::-1], served[-1][0] if served else 0.0


class Serving(NamedTuple):
    alias: str
    names: Sequence[str]
    answered_at: float


Source = Callable[[Record], Serving | None]


def answers(record: Record) -> Serving | None:
    if not (names := record.totals.served_by):
        return None
    return Serving(alias_of(record.about.model_identity), names, record.totals.answered_at)


def verdicts(record: Record) -> Serving | None:
    """A judge's alias is its fingerprint."""
    if not ((judge := record.about.judge) and (names := record.totals.judge_served_by)):
        return None
    return Serving(judge.fingerprint, names, record.totals.judge_answered_at)


def newest_snapshots(records: Iterable[Record], source: Source = answers) -> dict[str, str]:
    """By alias, the `served_by` of the latest answer."""
    seen = defaultdict(list)
    for record in records:
        if served := source(record):
            # Where no answer has a time, the file's has to do.
            seen[served.alias].append((served.answered_at, record.finished_at(), served.names[-1]))
    return {alias: max(own)[-1] for alias, own in seen.items()}


def of_older_snapshots(
    records: Sequence[Record], sources: Sequence[Source] = (answers, verdicts)
) -> list[Record]:
    newest = {source: newest_snapshots(records, source) for source in sources}
    return [
        record
        for record in records
        if any(
            is_other_snapshot(name, newest[source][served.alias])
            for source in sources
            if (served := source(record))
            for name in served.names
        )
    ]
