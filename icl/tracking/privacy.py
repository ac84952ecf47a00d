"""What may go to W&B: never a key, and the user's own text only with `wandb.texts=true`.

Text is private unless it is known to be public. So a setting, a column or a note that is added
later stays out until it is listed here.
"""

import json
import re
from collections.abc import Iterator, Mapping, Sequence, Set
from contextlib import suppress
from dataclasses import dataclass, field
from enum import IntEnum
from typing import Any, Self

from icl.analysis.labels import assignment, group_of, label_cells
from icl.credentials import hidden
from icl.hashing import fingerprint
from icl.storage.schema import Provenance
from icl.storage.spec import GROUPS
from icl.tracking.shipped import preset_names, shipped_texts, texts_in

Values = Mapping[str, Any]

_SECRET_SETTING = re.compile(r"(api.?key|token|secret|password|authorization|headers)$", re.I)
_URL_WITH_SECRETS = re.compile(r"^(\w+://)(?:[^/]*@)?([^?#\s]*)\S*$")

# These settings name something, or choose among a few fixed words.
_NAMES = re.compile(
    r"model|dataset|perturbation|prompt|selection|task"
    r"|model\.(name|revision|tokenizer|base_url|api|dtype|identity)"
    r"|dataset\.(name|config|revision|(eval|train)(_split)?|data_dir|folder|fingerprint)"
    r"|dataset\.(language|normalization|encoding|answer_is)"
    r"|task\.(method|normalize)|selection\.(order|encoder)|perturbation\.word_list"
)
_EFFORTS = frozenset({"none", "minimal", "low", "medium", "high", "xhigh"})
# These may hold the user's text, but it reaches no prompt.
_NOT_IN_PROMPTS = re.compile(r"dataset\.(\w+_column|exclude)|selection\.ids|task\.(stop|pattern)")

_SAMPLE, _FROM_HUB = "icl.data.local.Sample", ("icl.data.hub.Hub", "icl.data.hub.HubOrFolder")
_LINE_FACTS = {"k_shown", "finish", "changed", "copied", "in_passage", "is_cut", "is_idle"}
_LINE_DATA = {"id", "question", "answers", "demonstrations", "passage"}
_TABLE_WORDS = re.compile(
    r"k|limit|measure|baseline|method|stopped|cell_id|served_by|.*verdict|group|change|outcome"
)
_CELL_NAMES = {"perturbation", "setting", "variant", "reference"}
_NOTES = re.compile(r"flags|.*note")


class Shown(IntEnum):
    """How much of a record a run holds."""

    SCORES = 0
    QUESTIONS = 1  # the data is public, but a reply may repeat the user's own wording
    ALL = 2


# Of the report's tables, with how much must be shown for each to go.
TEXT_COLUMNS = dict.fromkeys(("id", "ids", "question", "answers"), Shown.QUESTIONS)
TEXT_COLUMNS |= dict.fromkeys(("before", "after", "label", "text"), Shown.ALL)


def how_much(about: Provenance, texts: bool) -> Shown:
    if texts:
        return Shown.ALL
    worded = {group_of(key) for key, value in about.settings.items() if _is_wording(key, value)}
    if "dataset" in worded or not _has_public_source(about):
        return Shown.SCORES
    # The user's own code can put anything into a prompt.
    groups = ("task", "prompt", "perturbation") if about.k else ("task", "prompt")
    classes = {name for group in groups for name in _targets(about.config.get(group, {}))}
    return Shown.QUESTIONS if worded or classes - shipped_texts() else Shown.ALL


def has_own_text(about: Provenance) -> bool:
    """Whether `wandb.texts` makes a difference to the record's run."""
    is_own = any(_is_own(key, value) for key, value in without_secrets(about.settings).items())
    return is_own or how_much(about, texts=False) is not Shown.ALL


def setting(key: str, value: Any, texts: bool) -> Any:
    """A fingerprint stands for own text, so that runs can still be told apart by it."""
    value = without_secrets({key: value}).get(key)
    return value if texts or not _is_own(key, value) else _stand_in(value)


def line(fields: Values, measures: Sequence[str], shown: Shown) -> Values:
    """Of a line of predictions.jsonl, or of its control."""
    if shown is Shown.ALL:
        return fields
    kept = {*measures, *_LINE_FACTS, *(_LINE_DATA if shown is Shown.QUESTIONS else ())}
    return {key: value for key, value in fields.items() if key in kept}


def totals(fields: Values, shown: Shown) -> Values:
    """Of metrics.json, to which a task may add anything."""
    return {
        key: value
        for key, value in fields.items()
        if shown is Shown.ALL or key == "method" or not any(texts_in(value))
    }


@dataclass(frozen=True)
class Censor:
    """Goes over the report's tables, which speak of all cells of a study at once."""

    texts: bool
    shown: Shown  # that of the most private cell
    own_names: Mapping[str, str]  # own settings by which cells are named, and their stand-ins
    plain_names: Set[str]
    _seen: dict[tuple[str, str], list[Any]] = field(default_factory=dict, compare=False)

    @classmethod
    def of_study(cls, study: Sequence[Provenance], texts: bool) -> Self:
        cells = list({about.cell_id: about for about in study}.values())
        varying = [
            (key, value, setting(key, value, texts))
            for label in label_cells([about.settings for about in cells])
            for key, value in label.varying.items()
        ]
        own = {assignment(k, value): f"{k}={said}" for k, value, said in varying if said != value}
        plain = {assignment(k, value) for k, value, said in varying if said == value}
        plain |= {str(about.settings.get(group)) for about in cells for group in GROUPS}
        plain |= {f"{about.model} on {about.dataset}" for about in cells}
        shown = (how_much(about, texts) for about in cells)
        return cls(texts, min(shown, default=Shown.ALL if texts else Shown.SCORES), own, plain)

    @property
    def may_name(self) -> bool:
        """Figures and notes name a cell by the settings in which it differs from others."""
        return not self.own_names

    def row(self, row: Values) -> Values:
        entries = ((column, self._censored(column, value)) for column, value in row.items())
        return {column: entry[0] for column, entry in entries if entry}

    def _censored(self, column: str, value: Any) -> list[Any]:
        """Empty if it stays out. Most values recur in a table, and looking for keys is slow."""
        if (key := (column, repr(value))) not in self._seen:
            self._seen[key] = [self._entry(column, value)] if self._keeps(column, value) else []
        return self._seen[key]

    def _keeps(self, column: str, value: Any) -> bool:
        if self.shown is Shown.ALL and self.may_name:
            return True
        if column in TEXT_COLUMNS:  # an id or an answer may look like a number
            return self.shown >= TEXT_COLUMNS[column]
        is_censored = _is_setting(column) or column in _CELL_NAMES or _NOTES.fullmatch(column)
        return bool(is_censored or _TABLE_WORDS.fullmatch(column) or not any(texts_in(value)))

    def _entry(self, column: str, value: Any) -> Any:
        if column in _CELL_NAMES and value and not self.may_name and value not in self.plain_names:
            return self.own_names.get(value, _stand_in(value))
        if _is_setting(column):
            return setting(column, _parsed(value), self.texts)
        may_quote = self.may_name and self.shown > Shown.SCORES
        if _NOTES.fullmatch(column) and value and not may_quote:  # it can name labels and settings
            return "see report.html"
        return value if isinstance(value, int | float) else hidden(value, column)


def without_secrets(settings: Values) -> dict[str, Any]:
    return dict(_without_secret_parts(hidden(dict(settings))))


def _without_secret_parts(value: Any) -> Any:
    if isinstance(value, Mapping):
        kept = (key for key in value if not _SECRET_SETTING.search(str(key)))
        return {key: _without_secret_parts(value[key]) for key in kept}
    if isinstance(value, list | tuple):
        return [_without_secret_parts(item) for item in value]
    return _URL_WITH_SECRETS.sub(r"\1\2", value) if isinstance(value, str) else value


def _targets(node: Values) -> Iterator[str]:
    """The code that an option names, with that of a composed perturbation's parts."""
    if "_target_" in node:
        yield node["_target_"]
    parts = node.get("parts")
    for part in parts if isinstance(parts, list) else ():
        if isinstance(part, Mapping):  # an earlier release stored a part's name
            yield from _targets(part)


def _stand_in(value: Any) -> str:
    return f"own text {fingerprint(value)[:6]}"


def _is_setting(column: str) -> bool:
    return "." in column or bool(_NAMES.fullmatch(column))


def _has_public_source(about: Provenance) -> bool:
    """A bundled sample, or a preset's dataset as the hub has it."""
    source = about.config.get("dataset", {})
    is_on_hub = source.get("_target_") in _FROM_HUB and not source.get("data_dir")
    return source.get("_target_") == _SAMPLE or (is_on_hub and source["name"] in preset_names())


def _is_own(key: str, value: Any) -> bool:
    return not _NAMES.fullmatch(key) and bool(_own_texts(key, value))


def _is_wording(key: str, value: Any) -> bool:
    """Whether a setting may put the user's own text into a prompt."""
    if not _is_own(key, value) or _NOT_IN_PROMPTS.fullmatch(key):
        return False
    if group_of(key) == "model" and key != "model.template_args":
        return any(len(text.split()) > 1 for text in _own_texts(key, value))  # else it is a mode
    return True


def _own_texts(key: str, value: Any) -> set[str]:
    # In a model's settings, the keys are the names of a server's or a template's parameters.
    found = set(texts_in(value, with_keys=group_of(key) != "model"))
    if key == "dataset.labels":  # stored as "0=negative"
        found = {re.sub(r"\A\d{1,3}=", "", text) for text in found}
    return {text for text in found - shipped_texts() - _EFFORTS if re.search(r"[^\W_]", text)}


def _parsed(value: Any) -> Any:
    """A CSV file holds a nested setting as JSON."""
    if isinstance(value, str) and value.startswith(("[", "{")):
        with suppress(ValueError):
            return json.loads(value)
    return value
