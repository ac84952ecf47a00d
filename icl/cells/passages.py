"""The texts of a study's passages, of which its records hold only fingerprints."""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path

from icl.cells.reading import find_data, is_configured, without_warnings
from icl.cells.scoring import passage_key
from icl.cells.trust import is_ours, only_our_code
from icl.errors import UserError
from icl.storage.manifest import read_grids
from icl.storage.schema import Provenance
from icl.types import Dataset


class PassageFinder:
    def __init__(self, folder: Path, at_hand: Iterable[Dataset] = ()) -> None:
        self._folder = folder
        self._at_hand = {dataset.fingerprint: dataset for dataset in at_hand}
        self._found: dict[str, Mapping[str, str]] = {}

    def __call__(self, about: Provenance) -> Mapping[str, str]:
        """By the `passage` of a record's lines. Empty if the data cannot be read."""
        if (key := about.data_fingerprint) not in self._found:
            dataset = self._at_hand.get(key) or self._read(about)
            questions = dataset.questions if dataset else ()
            self._found[key] = {passage_key(q): q.context for q in questions if q.context}
        return self._found[key]

    def _read(self, about: Provenance) -> Dataset | None:
        """It runs no code of the user's, but unlike a report it may ask the hub."""
        if not is_configured(about):
            return None
        groups = ("dataset", "task")
        is_foreign = not all(is_ours(about.config[g].get("_target_", ""), g) for g in groups)
        with suppress(UserError), only_our_code(is_foreign), without_warnings():
            return find_data(about, self._folder, read_grids(self._folder))
        return None
