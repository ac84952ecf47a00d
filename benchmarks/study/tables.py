"""The study's published tables, and the effects in them."""

import shutil
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import pandas as pd

from icl.analysis.notes import Remark
from icl.reporting.text.notes import REMARKS

PUBLISHED = Path(__file__).parents[2] / "docs" / "study"
STUDIES = (
    *("large_squad_answers", "large_squad_shuffle", "large_squad_inputs", "large_squad_k"),
    *("large_nq_permute", "large_nq_random", "large_nq_k", "large_and_small"),
    *("nq_gpt2", "nq_smol", "squad_gpt2", "squad_smol", "squad_k", "labels"),
)
# These hold no question and no answer.
FILES = (
    "summary.csv",
    *(f"tables/{name}.csv" for name in ("headlines", "k_effects", "between", "mistakes")),
)
LARGE = "gpt2_large"
SMALL_MODELS = {"gpt2": "GPT-2", "smollm2_360m": "SmolLM2-360M"}
MODELS = {LARGE: "GPT-2 Large", **SMALL_MODELS}
DATASETS = {
    "nq": "NQ",
    "squad": "SQuAD",
    "sst2": "SST-2",
    "trec": "TREC",
    "poem_sentiment": "Poem sentiment",
    "arc_easy": "ARC-Easy",
}


@dataclass(frozen=True)
class Effect:
    difference: float
    low: float
    high: float
    verdict: str = ""
    note: str = ""
    seeds: int = 0

    @property
    def is_within_margin(self) -> bool:
        """The report gives either remark only where its test of equivalence passed."""
        remarks = (REMARKS[Remark.WITHIN_MARGIN], REMARKS[Remark.NO_GAIN])
        return self.verdict == "equivalent" or any(remark in self.note for remark in remarks)


def collect(outputs: Path, folder: Path) -> None:
    """Replace the tables of each study that `outputs` holds. One without rows is left out."""
    found = [study for study in STUDIES if (outputs / study).is_dir()]
    if not found:
        raise FileNotFoundError(f"{outputs} holds none of the studies {', '.join(STUDIES)}.")
    for study in found:
        tables = [outputs / study / name for name in FILES]
        with_rows = [table for table in tables if len(pd.read_csv(table))]
        (folder / study).mkdir(parents=True, exist_ok=True)
        for table in tables:
            (folder / study / table.name).unlink(missing_ok=True)
        for table in with_rows:
            shutil.copy(table, folder / study)


class Tables:
    """Studies share cells but not their seeds or corrections, so each lookup names its study."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._read = cache(_read)

    def effect(
        self, study: str, perturbation: str, baseline: str, measure: str, **more: str
    ) -> Effect:
        table = "k_effects" if baseline.startswith("k=") else "headlines"
        given = {"perturbation": perturbation, "baseline": baseline, "measure": measure, **more}
        return _effect_of(self._row(study, table, **given))

    def between(self, study: str, perturbation: str, baseline: str, measure: str) -> Effect:
        """How much larger GPT-2 Large's effect is than the other model's."""
        given = {"perturbation": perturbation, "baseline": baseline, "measure": measure}
        return _effect_of(self._row(study, "between", variant=LARGE, **given))

    def cell(self, study: str, model: str, perturbation: str, k: int) -> pd.Series:
        return self._row(study, "summary", model=model, perturbation=perturbation, k=k)

    def _row(self, study: str, table: str, **values: object) -> pd.Series:
        path = self._folder / study / f"{table}.csv"
        frame = self._read(path)
        rows = frame[(frame[list(values)] == pd.Series(values)).all(axis="columns")]
        if len(rows) != 1:
            raise LookupError(f"{path} has {len(rows)} rows for {values}, and not one.")
        return rows.iloc[0]


def _read(path: Path) -> pd.DataFrame:
    return pd.read_csv(path, dtype={"note": str}).fillna({"note": ""})


def _effect_of(row: pd.Series) -> Effect:
    return Effect(row.difference, row.low, row.high, row.verdict, row.note, int(row.seeds))
