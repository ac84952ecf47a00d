"""report.html: one file that needs nothing else."""

import base64
import re
import shlex
from pathlib import Path
from typing import Any

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from icl.analysis.cells import Study
from icl.reporting.findings import VERBS
from icl.storage.files import write_atomically
from icl.tasks.measure import Unit

# A verdict, or the numbers that follow it.
EMPHASIS = re.compile(rf"((?<= )(?<!called )(?:{'|'.join(VERBS)})(?= )|\([+−]\d[^()]*\))")


def write_page(path: Path, study: Study, **parts: Any) -> None:
    """`parts` are the template's other variables."""
    environment = Environment(
        loader=FileSystemLoader(Path(__file__).parent),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["base64"] = lambda file: base64.b64encode(file.read_bytes()).decode()
    environment.filters["split_for_emphasis"] = EMPHASIS.split
    template = environment.get_template("report.html.j2")
    write_atomically(path, template.generate(study=study, **_provenance(study, path), **parts))


def _provenance(study: Study, path: Path) -> dict[str, Any]:
    records = [draw.record.about for cell in study.cells for draw in cell.draws.values()]
    facts: dict[tuple[str, str], None] = {}
    for record in records:
        facts[f"model {record.model}", record.model_revision or "no revision"] = None
        facts[f"data {record.dataset}", record.data_fingerprint] = None
        facts |= dict.fromkeys(record.versions.items())
    commands = (
        shlex.join(["icl", *(text for text in record.overrides if not text.startswith("_"))])
        for record in records  # _launcher=NAME means nothing without its launcher
    )
    names = {str(record.study) for record in records}
    return {
        "title": names.pop() if len(names) == 1 else path.resolve().parent.name,
        "has_nats": any(measure.unit is Unit.NATS for measure in study.measures),
        "seeds": sorted({record.seed for record in records}),
        "commands": list(dict.fromkeys(commands)),
        "facts": sorted(facts, key=str),
    }
