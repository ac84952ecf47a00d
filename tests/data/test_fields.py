"""An example keeps its whole row."""

import pandas as pd
import pytest

import icl
from icl.data.local import Files
from icl.types import Shape
from tests.data.writers import WRITERS, read, write_jsonl

ROWS = [{"question": f"Q{n}?", "answer": "AB"[n % 2], "Topic": f"00{n}"} for n in range(10)]
OWN_CODE = """
from dataclasses import dataclass
from icl import Backend, Completion

@dataclass(frozen=True, kw_only=True)
class Mute(Backend):
    def complete(self, requests):
        return ((request, Completion("A")) for request in requests)

def early(prediction, example):
    return example.fields["Topic"] < "003"
"""


@pytest.mark.parametrize("name", ["a.jsonl", "pandas.json", "a.csv", "a.xlsx", "a.parquet"])
def test_every_format_keeps_every_column_as_text(tmp_path, name):
    WRITERS[name](tmp_path / name, ROWS)
    assert [example.fields for example in read(tmp_path / name)] == ROWS


def test_other_values_are_spelled_and_only_binary_or_large_ones_are_left_out(tmp_path):
    row = {"question": "Q", "answer": "A", "level": 3, "hard": True, "note": None, "tags": ["é"]}
    row |= {"page": "x" * 9000, "picture": b"PNG", "tokens": list(range(9000))}
    pd.DataFrame([row]).to_parquet(tmp_path / "a.parquet")
    [example] = read(tmp_path / "a.parquet")
    assert example.fields == {
        "question": "Q",
        "answer": "A",
        "level": "3",
        "hard": "true",
        "note": "",
        "tags": '["é"]',
        "page": "x" * 9000,
    }


def test_rows_on_one_passage_hold_it_once(tmp_path):
    write_jsonl(tmp_path / "a.jsonl", [row | {"context": "A passage. "} for row in ROWS])
    examples = read(tmp_path / "a.jsonl")
    assert all(each.fields["context"] is examples[0].context for each in examples)


@pytest.mark.parametrize("shape", Shape)
def test_fields_change_no_fingerprint_equality_or_hash(tmp_path, shape):
    plain, full = (
        Files(eval=write_jsonl(tmp_path / f"{len(rows[0])}.jsonl", rows)).load(shape)
        for rows in ([{key: row[key] for key in ("question", "answer")} for row in ROWS], ROWS)
    )
    assert plain.fingerprint == full.fingerprint
    assert set(plain.questions) == set(full.questions)
    assert all(each.fields["Topic"] == f"00{each.question[1]}" for each in full.questions)


def test_a_users_metric_reads_a_column_that_has_no_role(tmp_path):
    (tmp_path / "own/model").mkdir(parents=True)
    (tmp_path / "own/model/mute.yaml").write_text("_target_: by_topic.Mute\nname: mute\n")
    (tmp_path / "own/by_topic.py").write_text(OWN_CODE)
    table = icl.run(
        *("dataset=file", f"dataset.eval={write_jsonl(tmp_path / 'a.jsonl', ROWS[:4])}"),
        f"dataset.train={write_jsonl(tmp_path / 'b.jsonl', ROWS[4:])}",
        *("model=mute", "k=1", "seeds=0", "+metrics.early=by_topic.early"),
        *(f"output_dir={tmp_path}/study", f"cache_dir={tmp_path}/cache"),
        *("wandb.mode=disabled", "report.figures=false"),
        config_dir=tmp_path / "own",
    )
    assert list(table["early"]) == [75]
