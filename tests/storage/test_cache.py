import sqlite3
import subprocess
import sys
from dataclasses import fields, replace

import pytest

from icl.storage.cache import FILE_NAME, PredictionCache, cache_key
from icl.types import Completion, Message, Request
from tests.scripted import environment

WRITER = """
import sys, pathlib
from icl.storage.cache import PredictionCache
from icl.types import Completion
with PredictionCache(pathlib.Path(sys.argv[1])) as cache:
    for index in range(300):
        cache.get([f"0-{index}"])
        cache.put(f"{sys.argv[2]}-{index}", Completion(str(index)))
        cache._next_write = 0  # the most contention: one transaction for each answer
"""


def fill(folder):
    with PredictionCache(folder) as cache:
        cache.put("a", Completion("Rome", "length", -1.5, 7, 2, 9, "served"))


def read(folder, keys=("a",)):
    with PredictionCache(folder) as cache:
        return cache.get(list(keys))


def test_an_answer_comes_back_whole_and_costs_no_tokens(tmp_path):
    fill(tmp_path)
    assert read(tmp_path, "ab") == {"a": Completion("Rome", "length", -1.5, 7, 2, 0, "served")}
    assert sqlite3.connect(tmp_path / FILE_NAME).execute("PRAGMA journal_mode").fetchone() == (
        "delete",
    )


def test_every_part_of_a_request_is_in_the_key():
    request = Request("p")
    changes = {"prompt": "p ", "stop": ("|",), "messages": (Message("user", "p"),), "target": "x"}
    changes |= {"label": "Answer:", "generate": False, "sample": 1}
    assert {field.name for field in fields(Request)} == set(changes)
    requests = [request, *(replace(request, **{key: value}) for key, value in changes.items())]
    assert len({cache_key({"revision": r}, each) for r in "12" for each in requests}) == 16


def test_four_processes_lose_nothing(tmp_path):
    writers = [
        subprocess.Popen([sys.executable, "-c", WRITER, tmp_path, str(n)], env=environment())
        for n in range(4)
    ]
    assert [writer.wait() for writer in writers] == [0] * 4
    assert len(read(tmp_path, [f"{n}-{index}" for n in range(4) for index in range(300)])) == 1200


@pytest.mark.parametrize(
    "damage",
    [
        lambda data: b"junk" * 999,
        lambda data: data[:5000],
        lambda data: data.replace(b"Rome", b"Roma"),
    ],
)
def test_a_damaged_cache_warns_and_gives_no_wrong_answer(tmp_path, caplog, damage):
    fill(tmp_path)
    (tmp_path / FILE_NAME).write_bytes(damage((tmp_path / FILE_NAME).read_bytes()))
    assert read(tmp_path) == {}
    assert FILE_NAME in caplog.text


def test_an_unwritable_cache_warns(tmp_path, caplog):
    (tmp_path / "file").touch()
    fill(tmp_path / "file" / "cache")
    assert "cannot be written" in caplog.text
