"""Write rows in each format, with the tools that users write them with."""

import csv
import gzip
import json

import openpyxl
import pandas as pd

from icl.data.readers.files import read_examples
from icl.data.rows.options import ReadOptions


def write_jsonl(path, rows):
    lines = (json.dumps(row, ensure_ascii=False) + "\n" for row in rows)
    path.write_bytes("".join(lines).encode())
    return str(path)


def _delimited(separator, encoding):
    def write(path, rows):
        with path.open("w", encoding=encoding, newline="") as file:
            writer = csv.DictWriter(file, list(rows[0]), delimiter=separator)
            writer.writeheader()
            writer.writerows(rows)

    return write


def _excel(path, rows):
    book = openpyxl.Workbook()
    book.active.append(list(rows[0]))
    for number, row in enumerate(rows, 2):
        for column, value in enumerate(map(row.get, rows[0]), 1):
            book.active.cell(number, column, str(value)).data_type = "s"
    book.save(path)


def _gzipped(path, rows):
    write_jsonl(path, rows)
    path.write_bytes(gzip.compress(path.read_bytes()))


def _squad(path, rows):
    paragraphs = [
        {
            "context": row["context"],
            "qas": [
                {"question": row["question"], "answers": [{"text": a} for a in row["answers"]]}
            ],
        }
        for row in rows
    ]
    path.write_text(json.dumps({"version": "1.1", "data": [{"paragraphs": paragraphs}]}))


def _mrqa(path, rows):
    passages = [
        {"context": r["context"], "qas": [{"question": r["question"], "answers": r["answers"]}]}
        for r in rows
    ]
    write_jsonl(path, [{"header": {"dataset": "x"}}, *passages])


def _dpr(path, rows):
    items = [
        {
            "question": row["question"],
            "answers": row["answers"],
            "positive_ctxs": [{"title": "t", "text": row["context"]}, {"text": "second best"}],
            "negative_ctxs": [],
        }
        for row in rows
    ]
    path.write_text(json.dumps(items, indent=2))


WRITERS = {
    "a.jsonl": write_jsonl,
    "a.JSONL.GZ": _gzipped,
    "a.json": lambda path, rows: path.write_text(json.dumps(rows, indent=1)),
    "pandas.json": lambda path, rows: pd.DataFrame(rows).to_json(path),
    "squad.json": _squad,
    "mrqa.jsonl": _mrqa,
    "dpr.json": _dpr,
    "a.csv": _delimited(",", "utf-8"),
    "semicolon.csv": _delimited(";", "utf-8-sig"),
    "a.tsv": _delimited("\t", "utf-8"),
    "utf16.txt": _delimited("\t", "utf-16"),
    "a.xlsx": _excel,
    "a.parquet": lambda path, rows: pd.DataFrame(rows).to_parquet(path),
}


def notes(found):
    return " ".join(found.notes)


def read(path, content=None, **options):
    if content is not None:
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return read_examples(path, ReadOptions(**options), need_passages=True)
