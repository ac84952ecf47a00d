"""The study's published tables, and the effects in them."""

import shutil
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from icl.analysis.notes import Remark
from icl.reporting.text.notes import REMARKS

PUBLISHED = Path(__file__).parents[2] / "docs" / "study"
STUDIES = ("nq_gpt2", "nq_smol", "squad_gpt2", "squad_smol", "squad_k", "labels")
FILES = ("summary.csv", "tables/headlines.csv", "tables/k_effects.csv")
MODELS = {"gpt2": "GPT-2", "smollm2_360m": "SmolLM2-360M"}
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
    """Copy the tables of each study in `outputs`. No question or answer is in them."""
    found = [study for study in STUDIES if (outputs / study).is_dir()]
    if not found:
        raise FileNotFoundError(f"{outputs} holds none of the studies {', '.join(STUDIES)}.")
    for study in found:
        (folder / study).mkdir(parents=True, exist_ok=True)
        for name in FILES:
            shutil.copy(outputs / study / name, folder / study)


class Tables:
    def __init__(self, folder: Path) -> None:
        self.cells = _joined(folder, "summary.csv")
        self.effects = _joined(folder, "headlines.csv", "k_effects.csv").fillna({"note": ""})

    def effect(
        self, model: str, dataset: str, perturbation: str, baseline: str, measure: str, **more: str
    ) -> Effect:
        given = {"perturbation": perturbation, "baseline": baseline, "measure": measure, **more}
        row = _only_row(self.effects, model=model, dataset=dataset, **given)
        return Effect(row.difference, row.low, row.high, row.verdict, row.note, int(row.seeds))

    def demonstrations_shown(self, model: str, dataset: str, k: int) -> float:
        row = _only_row(self.cells, model=model, dataset=dataset, perturbation="gold", k=k)
        return float(row.k_shown)


def _joined(folder: Path, *names: str) -> pd.DataFrame:
    return pd.concat(pd.read_csv(folder / study / name) for study in STUDIES for name in names)


def _only_row(frame: pd.DataFrame, **values: object) -> pd.Series:
    rows = frame[(frame[list(values)] == pd.Series(values)).all(axis="columns")]
    if len(rows) != 1:
        raise LookupError(f"The tables have {len(rows)} rows for {values}, and not one.")
    return rows.iloc[0]
