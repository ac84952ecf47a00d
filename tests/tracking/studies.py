"""Small records to log."""

from icl.hashing import fingerprint
from icl.storage.holdings import find_records
from icl.storage.records import seed_folder, write_record
from icl.storage.schema import RULES, Prediction, Provenance, Totals
from icl.tracking.entries import cell_entries, summary_entry
from icl.tracking.report_files import ReportFiles
from icl.tracking.runs import Tracker
from icl.types import Cell

SAMPLE = {"_target_": "icl.data.local.Sample"}


def make_record(
    output_dir,
    *,
    seed=0,
    em=50.0,
    n=2,
    study="pilot",
    wandb=None,
    source=SAMPLE,
    refused=False,
    **changes,
):
    settings = {"model": "org/gpt2", "dataset": "sample", "perturbation": "gold", "k": 4}
    settings |= {"limit": None, "model.dtype": "float32", "model.max_new_tokens": 32} | changes
    cell = Cell(fingerprint(settings), settings)
    facts = {key: settings[key] for key in ("model", "dataset", "perturbation", "k")}
    facts |= {"study": study, "seed": seed, "cell_id": cell.id, "settings": settings}
    facts |= {
        "config": {"wandb": wandb or {}, "dataset": source},
        "prompts_fingerprint": fingerprint(cell.id, seed),
    }
    facts |= dict.fromkeys(["model_identity", "model_revision", "words_fingerprint"])
    facts |= {"data_fingerprint": "d", "questions_fingerprint": "q", "open_book": False}
    facts |= {"format_version": 1, "rules": RULES, "keeps": {}, "overrides": [], "versions": {}}
    facts["example"] = {"id": "q0", "prompt": "Question: Which agent?", "gold_prompt": ""}
    usual = {"k_shown": 4, "raw": "007", "finish": "stop", "changed": 0, "demonstrations": []}
    usual |= {"copied": False, "in_passage": None, "passage": "p"}
    predictions = [
        {
            "id": f"q{index}",
            "question": "Which agent?",
            "answers": ["007", "Bond"],
            "prediction": "007",
            "em": 1.0,
            "f1": 1.0,
            **usual,
            "control": {"prediction": "Q", "em": 0.0, "f1": 0.0} if index % 2 else None,
        }
        for index in range(n)
    ]
    metrics = {"n": n, "unanswered": 0, "measures": ["em", "f1", "logprob"], "k_shown": 3.5}
    metrics |= {"em": em, "f1": em + 5, "logprob": -2.5, "changed": 0, "controls": n // 2}
    if refused:
        unanswered = dict.fromkeys(["prediction", "em", "f1", "control"]) | {"finish": "refused"}
        predictions = [row | unanswered for row in predictions]
        metrics |= dict.fromkeys(metrics["measures"]) | {"n": 0, "unanswered": n, "controls": 0}
    return write_record(
        seed_folder(output_dir, cell, seed),
        Provenance(**facts),
        [Prediction(**row) for row in predictions],
        Totals(**metrics),
    )


def no_passages(about):
    return {}


def log_records(output_dir, records, options, tracker=None):
    """As the end of a sweep does."""
    tracker = tracker or Tracker(output_dir)
    for entry in cell_entries(records, output_dir, no_passages):
        tracker.log(entry, options)


def log_tables(output_dir, tables, options, figures=()):
    cells = [record.about for record in find_records(output_dir)]
    entry = summary_entry(output_dir, "pilot", cells, ReportFiles(tables, figures))
    Tracker(output_dir).log(entry, options)
