"""Time and memory of loading a large pool, and of refusing input that is past a limit.

    python benchmarks/data_scale.py [jsonl] [csv] [parquet] [limits]

Each case runs in a fresh process that may take at most 2 GB of data memory (Linux).
"""

import csv
import gzip
import json
import multiprocessing
import resource
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from icl.data.local import Files
from icl.data.rows.limits import MAX_BYTES
from icl.errors import UserError

MEMORY_CAP = 2_000_000_000


def write_pool(path: Path, numbers: range) -> None:
    rows = (
        {"question": f"who was the keeper of lighthouse number {n}", "answers": [f"Keeper {n}"]}
        for n in numbers
    )
    if path.suffix == ".parquet":
        import pandas as pd

        pd.DataFrame(rows).to_parquet(path)
        return
    with path.open("w", newline="") as file:
        if path.suffix == ".jsonl":
            file.writelines(json.dumps(row) + "\n" for row in rows)
        else:
            writer = csv.DictWriter(file, ["question", "answers"])
            writer.writeheader()
            writer.writerows(rows)


def write_past_limits(folder: Path) -> None:
    with (folder / "large.csv").open("wb") as file:
        file.truncate(MAX_BYTES + 1)
    (folder / "bomb.jsonl.gz").write_bytes(gzip.compress(b" " * 10**7) * 1000)
    (folder / "field.csv").write_text("question,answer\nQ," + "a" * 10**8)
    (folder / "field.json").write_text(json.dumps({"question": "Q", "answer": "a" * 10**8}))
    (folder / "columns.csv").write_text("question,answer" + ",x" * 10**6 + "\nQ,a\n")
    (folder / "nesting.json").write_text('{"question":' + "[" * 10**8)


def load(pool: Path, questions: Path) -> None:
    resource.setrlimit(resource.RLIMIT_DATA, (MEMORY_CAP, MEMORY_CAP))
    start, cpu_start = time.perf_counter(), time.process_time()
    try:
        outcome = f"{len(Files(train=str(pool), eval=str(questions)).load().pool):,} examples"
    except UserError as error:
        outcome = str(error).removeprefix(str(pool)).strip(", ")[:90]
    seconds, cpu = time.perf_counter() - start, time.process_time() - cpu_start
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1000
    print(f"{pool.name:16} {seconds:5.1f} s (CPU {cpu:4.1f}) {peak:5.0f} MB  {outcome}")


def in_child(function: Callable[..., object], *arguments: object) -> None:
    """Also for writing, since a child's peak memory starts from its parent's."""
    child = multiprocessing.Process(target=function, args=arguments)
    child.start()
    child.join()


def main() -> None:
    for case in sys.argv[1:] or ["jsonl", "csv", "parquet", "limits"]:
        with tempfile.TemporaryDirectory() as name:
            folder = Path(name)
            if case == "limits":
                in_child(write_past_limits, folder)
            else:
                for size in (100_000, 1_000_000):
                    in_child(write_pool, folder / f"{size}.{case}", range(size))
            pools = sorted(folder.iterdir())
            write_pool(folder / "eval.jsonl", range(-1000, 0))
            for pool in pools:
                in_child(load, pool, folder / "eval.jsonl")


if __name__ == "__main__":
    main()
