"""Times icl-report on synthetic records of the paper's grid, and on copies of that grid.

    python -m benchmarks.report_scale [--questions 3000] [--times 1 10]

The grid has 136 cells of three seeds. At 3,000 questions it takes 0.6 GB of temporary files; its
copies are links to the same predictions, under other model names.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from icl.storage.files import write_json
from icl.storage.records import CELL, METRICS, PREDICTIONS
from icl.storage.search import find_records
from tests.analysis.synthetic import write_cell

KS = {"gpt2": (1, 2, 4, 8, 16), "gpt2-large": (1, 2, 4, 8, 16), "api": (1, 2, 4)}
SCORES = {"gold": 30, "permute": 29, "random_word": 22, "random_string": 24}
DATASETS = {"nq": SCORES, "squad": SCORES | {"repeat": 30, "insert": 30}}


def write_grid(folder: Path, questions: int) -> None:
    for model, ks in KS.items():
        for dataset, scores in DATASETS.items():
            settings = {"model": model, "dataset": dataset}
            write_cell(folder, k=0, score=15, n=questions, settings=settings)
            for name, score in scores.items():
                for k in ks:
                    write_cell(folder, name, k, score + k / 4, n=questions, settings=settings)


def link_grid(grid: Path, copy: Path) -> None:
    for record in find_records(grid):
        folder = copy / record.folder.relative_to(grid)
        cell = json.loads((record.folder / CELL).read_bytes())
        cell["model"] = cell["settings"]["model"] = f"{cell['model']}-{copy.name}"
        write_json(folder / CELL, cell)
        for name in (PREDICTIONS, METRICS):
            (folder / name).hardlink_to(record.folder / name)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--questions", type=int, default=3000)
    parser.add_argument("--times", type=int, nargs="+", default=[1, 10])
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary:
        grids = [Path(temporary, str(index)) for index in range(max(arguments.times))]
        write_grid(grids[0], arguments.questions)
        for copy in grids[1:]:
            link_grid(grids[0], copy)
        print("| Cells | Seconds | CPU seconds | Page (MB) |\n|---|---|---|---|")
        for times in arguments.times:
            out = Path(temporary, f"report{times}")
            command = [sys.executable, "-m", "icl.report", *map(str, grids[:times])]
            start = os.times()
            subprocess.run([*command, "--out", str(out)], check=True, stdout=subprocess.DEVNULL)
            _, _, user, system, seconds = (b - a for a, b in zip(start, os.times(), strict=True))
            cells = len((out / "summary.csv").read_text().splitlines()) - 1
            size = (out / "report.html").stat().st_size / 1e6
            print(f"| {cells} | {seconds:.1f} | {user + system:.1f} | {size:.1f} |", flush=True)


if __name__ == "__main__":
    main()
