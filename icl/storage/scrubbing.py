"""Taking keys out of the files of a study that was written before keys were kept out of them."""

from pathlib import Path

from icl.credentials import hidden_in
from icl.storage.files import write_bytes
from icl.storage.records import CELL

# Settings were stored or shown in these.
_PLACES = (
    *(f"cells/**/{CELL}", f"superseded/**/{CELL}", "cells/**/metrics.json", "manifest/*.json"),
    *("multirun.yaml", ".hydra/*.yaml", ".jobs/*/.hydra/*.yaml"),
    *("report.html", "results.csv", "summary.csv", "tables/*.*"),
)


def scrub(output_dir: Path) -> int:
    """How many files held a key. Call it once the records were read, which finds their keys."""
    changed = 0
    for path in (path for pattern in _PLACES for path in output_dir.glob(pattern)):
        text = path.read_bytes().decode(errors="surrogateescape")
        if (clean := hidden_in(text)) != text:
            write_bytes(path, [clean.encode(errors="surrogateescape")])
            changed += 1
    return changed
