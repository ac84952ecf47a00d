"""Names that tell the cells of a study apart, and say no more than that."""

import json
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from icl.hashing import fingerprint
from icl.types import GOLD, NO_DEMOS, Cell

CellSettings = Mapping[str, Any]

AXES = ("model", "dataset", "perturbation", "k")
RATE, BLOCK_SIZE = "perturbation.rate", "questions_per_seed"
PAPER_ORDER = (NO_DEMOS, GOLD, "permute", "random_word", "random_string", "repeat", "insert")
LONGEST_VALUE = 32


class Label(NamedTuple):
    panel: str  # "gpt2 on squad (prompt=short)"
    perturbation: str  # "repeat times=8"
    varying: dict[str, Any]  # the settings behind both, beyond AXES, by dotted key
    columns: dict[str, Any]  # those, and what tells a pilot from the run that superseded it


def label_cells(study: Sequence[CellSettings]) -> list[Label]:
    """A label for each cell's settings. Only what varies within the study is named."""
    peers: dict[tuple[str, str | None], list[CellSettings]] = defaultdict(list)
    for settings in study:
        for group in {group_of(key) for key in settings}:
            peers[group, None].append(settings)
            peers[group, str(settings.get(group))].append(settings)
    varies = {owner: _varying_keys(cells) for owner, cells in peers.items()}
    block_sizes = {settings.get(BLOCK_SIZE) for settings in study}  # only blocks have the key

    def is_named(key: str, settings: CellSettings) -> bool:
        # A dotted key belongs to its option: `times` varies only if two `repeat` cells differ.
        group = group_of(key)
        owner = (group, None if key == group else str(settings.get(group)))
        is_partial = key == RATE and settings[key] != 1
        is_told_apart = key == BLOCK_SIZE and len(block_sizes) > 1
        return key not in AXES and (key in varies[owner] or is_partial or is_told_apart)

    return [_label(s, {key: s[key] for key in sorted(s) if is_named(key, s)}) for s in study]


def cell_names(study: Sequence[CellSettings]) -> list[str]:
    """One line each, with what is swept, as in "gpt2 squad repeat times=8 k=4 prompt=short".

    The first words are the same for many cells, so a name that is too long should lose its start.
    """
    names = []
    for settings, label in zip(study, label_cells(study), strict=True):
        others = (item for item in label.varying.items() if group_of(item[0]) != "perturbation")
        words = [settings["model"], settings["dataset"], label.perturbation, f"k={settings['k']}"]
        names.append(" ".join([*map(str, words), *(assignment(*item) for item in others)]))
    return names


def group_of(key: str) -> str:
    return key.partition(".")[0]


def without(settings: CellSettings, *groups: str) -> str:
    """A key that is equal for cells that differ only in these groups, or in these dotted keys."""
    kept = {k: v for k, v in settings.items() if k not in groups and group_of(k) not in groups}
    return json.dumps(kept, sort_keys=True)


def has_settings(cell: Cell, wanted: Mapping[str, str]) -> bool:
    """Whether it has these settings, with their values as a user types them."""

    def has(key: str, text: str) -> bool:
        if key == "cell_id":
            return cell.id.startswith(text)
        if key not in cell.settings:
            return False
        value = cell.settings[key]
        try:
            return bool(value == text or value == json.loads(text))
        except ValueError:
            return assignment(key, value) == f"{key}={text}"

    return all(has(key, text) for key, text in wanted.items())


def perturbation_order(name: str) -> tuple[int, str]:
    """A sort key: the paper's order, then the alphabet."""
    return (PAPER_ORDER.index(name) if name in PAPER_ORDER else len(PAPER_ORDER), name)


def assignment(key: str, value: Any) -> str:
    if key == "limit" and value is None:
        value = "all"
    text = value if isinstance(value, str) and value.isprintable() else json.dumps(value)
    if len(text) > LONGEST_VALUE:
        text = f"{text[: LONGEST_VALUE - 8]}…{fingerprint(value)[:6]}"
    return f"{key}={text}"


def _varying_keys(cells: Sequence[CellSettings]) -> set[str]:
    keys = {key for settings in cells for key in settings}
    return {key for key in keys if any(s.get(key) != cells[0].get(key) for s in cells)}


def _label(settings: CellSettings, varying: dict[str, Any]) -> Label:
    own, others = [], []
    for key, value in varying.items():
        if group_of(key) == "perturbation":
            own.append(assignment(key.partition(".")[2], value))
        else:
            others.append(assignment(key, value))
    panel = f"{settings['model']} on {settings['dataset']}"
    if others:
        panel += f" ({', '.join(others)})"
    return Label(panel, " ".join([settings["perturbation"], *own]), varying, varying)
