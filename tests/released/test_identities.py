"""Cell ids, fingerprints, prompts and cache keys, as release c2bc220 made them.

Users' studies and caches are found by these values, so identities.json never changes. The tests
use only the public API and the stored formats, and so pass on that release too.
"""

import csv
import json
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

import icl
from icl import report
from tests.released.parrot import ASKED

pytestmark = pytest.mark.slow

HERE = Path(__file__).parent
PINNED = json.loads((HERE / "identities.json").read_text(encoding="utf-8"))
FIELDS = ["cell_id", "model_identity", "data_fingerprint", "questions_fingerprint"]
FIELDS += ["prompts_fingerprint", "words_fingerprint"]
# The grid that wrote study/ and cache/.
GRID = [
    *("dataset=sample,sample_closed_book", "perturbation=gold,permute,repeat", "k=0,3"),
    *("model.window=330", "limit=4", "seeds=[0,1]", "logprob=true", "study=released"),
]


def run(folder, *overrides):
    ASKED.clear()
    places = [f"output_dir={folder}/study", f"cache_dir={folder}/cache"]
    usual = ["model=parrot", "wandb.mode=disabled", "report.figures=false", *places]
    given = {text.partition("=")[0] for text in overrides}
    usual = [text for text in usual if text.partition("=")[0] not in given]
    return icl.run(*usual, *overrides, config_dir=HERE / "conf")


def observe(folder, case):
    """What one cell and seed is known by. Only the parrot is asked, so only it has cache keys."""
    overrides = ["k=3", "seeds=7", "limit=1", *case.split()]
    run(folder, *overrides, "dry_run=true")
    (path,) = folder.rglob("cell.json")
    cell = json.loads(path.read_bytes())
    seen = {"folder": path.parent.relative_to(folder).as_posix()} | {f: cell[f] for f in FIELDS}
    seen["prompt"] = json.loads(path.with_name("prompts.jsonl").read_bytes())["prompt"]
    if cell["model"] == "parrot":
        run(folder, *overrides)
        with closing(sqlite3.connect(folder / "cache/predictions-v1.sqlite")) as cache:
            seen["cache_keys"] = sorted(key for (key,) in cache.execute("SELECT key FROM answers"))
    return seen


@pytest.mark.parametrize("case", PINNED)
def test_a_cell_keeps_its_released_identity(tmp_path, case):
    assert observe(tmp_path, case) == PINNED[case]


def scores(study):
    with (study / "results.csv").open(encoding="utf-8") as file:
        keys = ("cell_id", "seed", "n", "em", "f1", "logprob", "k_shown", "controls")
        return sorted([row[key] for key in keys] for row in csv.DictReader(file))


def test_a_released_study_is_reported_with_its_scores(tmp_path):
    shutil.copytree(HERE / "study", tmp_path / "study")
    assert report.main([str(tmp_path / "study"), f"--out={tmp_path}/new", "--no-figures"]) == 0
    assert scores(tmp_path / "new") == scores(HERE / "study")


@pytest.mark.parametrize("kept", ["study", "cache"])
def test_a_released_study_or_cache_alone_spares_the_model_every_question(tmp_path, kept):
    shutil.copytree(HERE / kept, tmp_path / kept)
    run(tmp_path, *GRID)
    assert (ASKED, scores(tmp_path / "study")) == ([], scores(HERE / "study"))
