"""Which records came from a snapshot that a server no longer answers with under the same name."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import Any

from icl.hashing import fingerprint
from icl.storage.records import Record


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


def newest_snapshots(records: Iterable[Record]) -> dict[str, str]:
    """By alias, the `served_by` of the latest answer."""
    served = defaultdict(list)
    for record in records:
        if record.totals.served_by:
            # Where no answer has a time, the file's has to do.
            when = record.totals.answered_at, record.finished_at()
            served[alias_of(record.about.model_identity)].append(
                (when, record.totals.served_by[-1])
            )
    return {alias: max(seen)[1] for alias, seen in served.items()}


def of_older_snapshots(records: Iterable[Record]) -> list[Record]:
    served = [record for record in records if record.totals.served_by]
    newest = newest_snapshots(served)
    return [
        record
        for record in served
        if any(
            is_other_snapshot(name, newest[alias_of(record.about.model_identity)])
            for name in record.totals.served_by
        )
    ]
