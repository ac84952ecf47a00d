"""Times icl-report on synthetic records of the paper's grid.

    python -m benchmarks.report_scale [--questions 3000]

The grid has 136 cells of three seeds. At 3,000 questions it takes 0.6 GB of temporary files.
"""

import argparse
import sys
import tempfile
from pathlib import Path

from benchmarks.workloads import measure_process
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


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--questions", type=int, default=3000)
    questions = parser.parse_args().questions
    with tempfile.TemporaryDirectory() as name:
        write_grid(Path(name), questions)
        usage = measure_process([sys.executable, "-m", "icl.report", name])
        cells = len(Path(name, "summary.csv").read_text().splitlines()) - 1
        size = Path(name, "report.html").stat().st_size / 1e6
    print(f"{cells} cells: {usage.seconds:.1f} s, {usage.gigabytes:.2f} GB, page {size:.1f} MB")


if __name__ == "__main__":
    main()
