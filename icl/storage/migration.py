"""What earlier releases stored, brought to today's form as it is opened.

No other code needs to know what they lacked.
"""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from icl.credentials import hidden, hidden_in
from icl.prompting.perturbation import quota
from icl.storage.files import write_bytes
from icl.storage.schema import Prediction, Provenance
from icl.types import GOLD, NO_DEMOS

_FIRST_TASK = {"_target_": "icl.tasks.short_answer.ShortAnswer"}
_LATER_SETTINGS = {"questions_per_seed": None, "settle": None, "settle_also": (), "max_seeds": 1000}
_LABELS = "icl.prompting.perturbations.labels"
# Settings were stored or shown in these.
_PLACES = (
    *("cells/**/cell.json", "superseded/**/cell.json", "cells/**/metrics.json", "manifest/*.json"),
    *("multirun.yaml", ".hydra/*.yaml", ".jobs/*/.hydra/*.yaml"),
    *("report.html", "results.csv", "summary.csv", "tables/*.*"),
)


def migrated_cell(fields: dict[str, Any]) -> Provenance:
    """From cell.json. Its configuration becomes a `CellSpec`'s, and its keys placeholders."""
    if "rules" not in fields:
        settings = hidden(fields["settings"])
        places = (settings.get(f"dataset.{key}") for key in ("eval", "data_dir", "name"))
        fields = {"main_measure": "f1", **fields} | {
            "settings": settings,
            "config": _as_spec(hidden(fields.get("config", {})), settings),
            "model_identity": hidden(fields["model_identity"]),
            "overrides": list(map(hidden_in, fields["overrides"])),
            "data_origin": fields.get("data_origin") or next(filter(None, places), None),
        }
    return Provenance.model_validate(fields)


def migrated_lines(about: Provenance, rows: Sequence[Prediction]) -> list[Prediction]:
    """From predictions.jsonl."""
    if not rows or "is_idle" in rows[0].model_fields_set or about.perturbation in (GOLD, NO_DEMOS):
        return list(rows)
    own = {key.removeprefix("perturbation."): value for key, value in about.settings.items()}
    node = about.config.get("perturbation", {})
    spared = {k: k > 0 and _spares(own, node, k) for k in {row.k_shown for row in rows}}

    def migrated(row: Prediction) -> Prediction:
        fields: dict[str, Any] = {"is_idle": not (row.changed or spared[row.k_shown])}
        if row.control and "raw" not in row.control.model_fields_set:
            fields["control"] = row.control.model_copy(update={"raw": row.control.prediction})
        return row.model_copy(update=fields)

    return list(map(migrated, rows))


def migrated_grid(fields: dict[str, Any]) -> dict[str, Any]:
    """From a manifest's file. One of format 1 has no specs, which only Hydra can compose."""
    if fields["format_version"] == 1:
        for cell in fields["cells"]:
            cell["settings"] = hidden(cell["settings"])
        fields = json.loads(hidden_in(json.dumps(fields)))
    return fields


def scrub(output_dir: Path) -> int:
    """How many files held a key. Call it once the records were read, which finds their keys."""
    changed = 0
    for path in (path for pattern in _PLACES for path in output_dir.glob(pattern)):
        text = path.read_bytes().decode(errors="surrogateescape")
        if (clean := hidden_in(text)) != text:
            write_bytes(path, [clean.encode(errors="surrogateescape")])
            changed += 1
    return changed


def _as_spec(config: dict[str, Any], settings: Mapping[str, Any]) -> dict[str, Any]:
    """The options' names and labels, and the texts as they were sent, are in the settings."""
    if not config:
        return config
    config = {"task": _FIRST_TASK, **_LATER_SETTINGS, **config}
    for group in ("model", "dataset"):
        config[group] = config[group] | {"label": settings[group]}
    names = {"task": "short_answer", "selection": "random", **settings}
    for group in ("task", "prompt", "selection", "perturbation"):
        config[group] = {"name": names[group], **config[group]}
    for group, _, name in (key.partition(".") for key in settings):
        if name and (group == "prompt" or (group, name) == ("task", "stop")):
            config[group][name] = settings[f"{group}.{name}"]
    return config


def _spares(own: Mapping[str, Any], node: Mapping[str, Any], shown: int) -> bool:
    """Whether the perturbation may leave so many demonstrations as they are, by design."""
    # A part that was given by its name alone has no stored target.
    target = node.get("_target_") or f"{_LABELS}.{own.get('name')}"
    parts = [part for part in own.get("parts") or () if isinstance(part, Mapping)]
    nodes = {each.get("name"): each for each in node.get("parts") or () if isinstance(each, dict)}
    return (
        quota(own.get("rate", 1), shown) == 0
        or target == f"{_LABELS}.random_label"
        or (own.get("derange") is False and shown > 1)
        or ("shares" in own and any("rate" not in part for part in parts))  # gold has no rate
        or any(_spares(part, nodes.get(part.get("name"), {}), shown) for part in parts)
    )
