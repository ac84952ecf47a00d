"""The table of a run's predictions, with the texts for which a record holds only a reference."""

import json
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from icl.storage.prompt_parts import read_prompts
from icl.storage.records import Record
from icl.storage.schema import Provenance
from icl.tracking import privacy
from icl.tracking.privacy import Shown, Values

# A cell's passages, by the `passage` of its lines. Empty if its data is not at hand.
Passages = Callable[[Provenance], Mapping[str, str]]

# SQuAD's prompts at k=16 would make a table of over 100 MB, for each seed of each cell.
WHOLE_PROMPTS = 5_000_000  # characters in one table
_LONGEST_END = 2_000  # of each further prompt


def prediction_rows(records: Sequence[Record], passages: Passages, shown: Shown) -> list[Values]:
    """Of one seed, or of a cell's blocks."""
    about, rows, room = records[0].about, list[Values](), _Room(WHOLE_PROMPTS)
    known = passages(about) if about.open_book and shown > Shown.SCORES else {}
    for record in records:
        parts = read_prompts(record) if shown is Shown.ALL else None
        prompts = room.fitted(parts.joined(parts.prompts)) if parts else {}
        controls = room.fitted(parts.joined(parts.controls)) if parts else {}
        for prediction in record.predictions():
            fields = prediction.as_stored()
            control = privacy.line(fields.pop("control") or {}, record.totals.measures, shown)
            row = {"seed": record.about.seed} if about.settings.get("questions_per_seed") else {}
            row |= privacy.line(fields, record.totals.measures, shown)
            row |= {f"control_{key}": value for key, value in control.items()}
            row.pop("passage", None)
            texts = {
                "passage": known.get(prediction.passage),
                "prompt": prompts.get(prediction.id),
                "control_prompt": controls.get(prediction.id),
            }
            if texts["prompt"]:
                del row["demonstrations"]
            rows.append(flat(row | {name: text for name, text in texts.items() if text}))
    return rows


def flat(values: Values) -> dict[str, Any]:
    return {
        key: json.dumps(value, ensure_ascii=False) if isinstance(value, list | dict) else value
        for key, value in values.items()
    }


@dataclass
class _Room:
    left: int

    def fitted(self, prompts: Iterable[tuple[str, str, str]]) -> dict[str, str]:
        """Once the room is used up, a prompt keeps only the end in which it differs."""
        texts = {}
        for question_id, shared, rest in prompts:
            whole, end = shared + rest, rest[-_LONGEST_END:]
            self.left -= len(whole)
            if self.left < 0 and (lost := len(whole) - len(end)):
                texts[question_id] = f"[the first {lost:,} characters are left out]\n{end}"
            else:
                texts[question_id] = whole
        return texts
