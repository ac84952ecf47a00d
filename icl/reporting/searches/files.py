"""A search's tables and its export."""

import json
from pathlib import Path

import pandas as pd

from icl.reporting.folder import EXPORT, ReportFolder
from icl.reporting.tables.formats import frame_as_csv
from icl.storage.search_result import SearchResult

_PART_COLUMNS = [
    "part",
    "text",
    "tokens",
    "difference",
    "low",
    "high",
    "verdict",
    "changed",
    "kept",
]
_CANDIDATE_COLUMNS = ["candidate", "ids", "round", "questions", "score", "optimistic", "chosen"]
_FIGURES = (
    *("outcome", "measure", "difference", "low", "high", "questions", "requests"),
    *("tokens_before", "tokens_after", "verb", "baseline", "margin", "look", "more_questions"),
)


def parts_frame(result: SearchResult | None) -> pd.DataFrame:
    rows = [
        part.model_dump() | {"changed": len(part.changed) if part.questions else None}
        for part in (result.parts if result else ())
    ]
    frame = pd.DataFrame(rows, columns=[*_PART_COLUMNS, "questions", "reason"])
    return frame.astype({"changed": "Int64", "questions": "Int64"})


def candidates_frame(result: SearchResult | None) -> pd.DataFrame:
    """Each score helped to choose among the sets, so the best of them are too high."""
    rows = [
        each.model_dump()
        | {"candidate": place, "ids": json.dumps(each.ids, ensure_ascii=False)}
        | {"optimistic": True, "chosen": place == 1}
        for place, each in enumerate(result.candidates if result else (), start=1)
    ]
    return pd.DataFrame(rows, columns=_CANDIDATE_COLUMNS)


def write_search(result: SearchResult, folder: ReportFolder) -> Path:
    """Returns where the prompt went."""
    for name, frame in (("parts", parts_frame(result)), ("candidates", candidates_frame(result))):
        if len(frame):
            folder.write(f"tables/{name}.csv", frame_as_csv(frame))
    fields = result.model_dump(mode="json") | {"measure": result.measure.name}
    figures = {"format_version": 1, **{name: fields[name] for name in _FIGURES}}
    folder.write(f"{EXPORT}/result.json", json.dumps(figures, indent=2) + "\n")
    if result.demonstrations:
        rows = (each.model_dump(exclude_none=True) for each in result.demonstrations)
        lines = "".join(json.dumps(row, ensure_ascii=False) + "\n" for row in rows)
        folder.write(f"{EXPORT}/demonstrations.jsonl", lines)
    paths = {name: folder.write(f"{EXPORT}/{name}", text) for name, text in result.files.items()}
    return next(path for name, path in paths.items() if name.startswith("prompt."))
