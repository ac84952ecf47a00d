"""Studies with known truth, written in the stored format."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from icl.hashing import fingerprint
from icl.storage.records import seed_folder, write_record
from icl.storage.schema import Prediction, Provenance, Totals
from icl.types import Cell

PER_PASSAGE = 5
KEEPS = {"format": "yes", "label_space": "partly", "input_distribution": "yes", "mapping": "no"}


def write_cell(
    folder: Path,
    perturbation: str = "gold",
    k: int = 4,
    score: float = 40.0,
    *,
    seeds: Iterable[int] = (0, 1, 2),
    n: int = 200,
    settings: Mapping[str, Any] | None = None,
    questions_per_seed: int | None = None,
    prompts: Callable[[int], object] | None = None,
    edit: Callable[[int, dict[str, Any]], None] | None = None,
    cell: Mapping[str, Any] | None = None,
    metrics: Mapping[str, Any] | None = None,
    measures: Sequence[str] = ("em", "f1"),
) -> None:
    """A cell whose EM is about `score`. `prompts(seed)` names its prompts, which fix its answers.

    `edit(index, row)` may change a question's row; `cell` and `metrics` override those files.
    """
    name = "no_demos" if k == 0 else perturbation
    flat: dict[str, Any] = {
        "model": "tiny",
        "dataset": "quiz",
        "perturbation": name,
        "k": k,
        "limit": n,
    }
    flat |= {"prompt": "default"} | ({"selection": "random"} if k else {}) | dict(settings or {})
    flat |= {"questions_per_seed": questions_per_seed} if questions_per_seed else {}
    point = Cell(fingerprint(flat), flat)
    for seed in seeds:
        shown = fingerprint(prompts(seed) if prompts else (flat, seed if k else 0))
        size = questions_per_seed or n
        start = seed * size % n
        rows = _rows(range(start, start + size), score, k, name, shown)
        if edit:
            for index, row in enumerate(rows):
                edit(index, row)
        scored = [row for row in rows if row["em"] is not None]
        means = {
            m: (1 if m == "logprob" else 100) * sum(r[m] for r in scored) / len(scored)
            if scored
            else None
            for m in measures
        }
        gold_prompt = "Question: Who?\nAnswer: Ada\n\nQuestion: Where?\nAnswer:"
        prompt = gold_prompt if name == "gold" else gold_prompt.replace("Ada", "blue moon")
        about = {key: flat[key] for key in ("model", "dataset", "perturbation", "k")} | {
            "study": "synthetic",
            "seed": seed,
            "cell_id": point.id,
            "settings": flat,
            "overrides": [
                *(f"{key}={value}" for key, value in (settings or {}).items()),
                *(f"perturbation={perturbation}", f"k='{k}'", f"limit={n}"),
            ],
            "model_identity": flat["model"],
            "model_revision": None,
            "data_fingerprint": flat["dataset"],
            "questions_fingerprint": fingerprint(flat["dataset"], n),
            "prompts_fingerprint": shown,
            "words_fingerprint": None,
            "open_book": True,
            "keeps": KEEPS,
            "example": {"id": "q0", "prompt": prompt, "gold_prompt": gold_prompt},
            "versions": {"icl": "0.1.0"},
        }
        totals = means | {
            "n": len(scored),
            "unanswered": size - len(scored),
            "measures": list(measures),
            "k_shown": sum(row["k_shown"] for row in rows) / size,
            "changed": float(name not in ("gold", "no_demos")),
            "controls": sum(row["control"] is not None for row in rows),
            "served_by": [],
        }
        place = seed_folder(folder, point, seed)
        write_record(
            place,
            Provenance.model_validate({"format_version": 1, **about, **(cell or {})}),
            map(Prediction.model_validate, rows),
            Totals.model_validate(totals | dict(metrics or {})),
        )


def _rows(questions: range, score: float, k: int, name: str, prompts: str) -> list[dict[str, Any]]:
    # Most questions are as hard in every cell; for the rest, luck depends on the prompts.
    n = questions.stop
    hardness = np.random.default_rng(0).random(n)
    luck = np.random.default_rng(int(prompts, 16)).random((3, n))
    right = np.where(luck[0] < 0.9, hardness, luck[1]) < score / 100
    wordy = luck[2] < 0.2
    logprobs = -3 * hardness - luck[2] - (100 - score) / 50
    rows = []
    for index in questions:
        gold = f"answer {index}"
        wrong = f"it is answer {index}" if wordy[index] else f"guess {index}x"
        prediction = gold if right[index] else wrong
        rows.append(
            {
                "id": f"q{index}",
                "question": f"What is the answer to question number {index} of this quiz?",
                "answers": [gold],
                "passage": f"p{index // PER_PASSAGE}",
                "prediction": prediction,
                "raw": f" {prediction}\n",
                "finish": "stop",
                "em": float(right[index]),
                "f1": 1.0 if right[index] else 2 / 3 * bool(wordy[index]),
                "logprob": float(logprobs[index]),
                "k_shown": k,
                "changed": 0 if name == "gold" else k,
                "demonstrations": [f"56be4db0acb8001400a502{i:02}" for i in range(k)],
                "copied": False,
                "in_passage": bool(right[index]),
                "control": None,
            }
        )
    return rows
