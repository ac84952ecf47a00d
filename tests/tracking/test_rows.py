"""Where texts are logged, a row can be read without the study's files."""

import json
import shutil

import pytest

from icl.cli.wandb import main
from icl.storage.holdings import find_records
from icl.tracking import rows
from icl.tracking.privacy import Shown
from tests.planted import write_doors
from tests.scripted import ASKED, run
from tests.tracking.studies import no_passages


@pytest.mark.parametrize("mode", ["auto", "disabled"])
def test_a_row_has_its_passage_and_the_prompt_that_the_model_got(server, tmp_path, mode):
    data = write_doors(tmp_path / "data", 4, per_passage=2)
    run(tmp_path, *data, "k=2", "seeds=0", "wandb.texts=true", f"wandb.mode={mode}")
    assert main(["upload", "study"]) == 0
    table = server.shown("cell")[0].table("predictions")
    assert sorted(row["prompt"] for row in table) == sorted(ASKED)
    lines = map(json.loads, (tmp_path / "data/eval.jsonl").read_text().splitlines())
    assert {r["id"]: r["passage"] for r in table} == {r["id"]: r["context"] for r in lines}
    assert "demonstrations" not in table[0]


def test_without_the_data_a_row_still_has_its_prompt_and_no_hash(server, tmp_path):
    run(tmp_path, *write_doors(tmp_path / "data", 2, per_passage=2), "k=1", "seeds=0")
    shutil.rmtree(tmp_path / "data")
    assert main(["upload", "study", "--texts"]) == 0
    row = server.shown("cell")[0].table("predictions")[0]
    assert "Hall 0 is green" in row["prompt"] and "passage" not in row


def test_a_large_table_says_how_much_of_a_prompt_it_leaves_out(tmp_path, monkeypatch):
    run(tmp_path, *write_doors(tmp_path, 3), "k=2", "seeds=0")
    monkeypatch.setattr(rows, "WHOLE_PROMPTS", len(ASKED[0]))
    first, *others = rows.prediction_rows(find_records(tmp_path / "study"), no_passages, Shown.ALL)
    assert first["prompt"] == ASKED[0]
    for row, whole in zip(others, ASKED[1:], strict=True):
        note, _, end = row["prompt"].partition("\n")
        assert whole.endswith(end) and row["question"] in end
        assert note == f"[the first {len(whole) - len(end)} characters are left out]"
