"""What a study has spent, kept as it happens, so that a kill or a second process loses none.

Each spender has a file of its own, so none needs a lock.
"""

import json
from contextlib import suppress
from pathlib import Path

from icl.storage.files import write_json

SPENT = "spent"
SPENT_VERSION = 1


def note_spent(output_dir: Path, spender: str, amount: float) -> None:
    fields = {"format_version": SPENT_VERSION, "amount": amount}
    write_json(output_dir / SPENT / f"{spender}.json", fields)


def amounts_spent(output_dir: Path) -> dict[str, float]:
    amounts = {}
    for path in (output_dir / SPENT).glob("[!.]*.json"):
        with suppress(OSError, ValueError, KeyError, TypeError):
            amounts[path.stem] = float(json.loads(path.read_bytes())["amount"])
    return amounts


def total_spent(output_dir: Path) -> float:
    return sum(amounts_spent(output_dir).values())
