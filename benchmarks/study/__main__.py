"""Print the study's tables and draw its figures, from the files in docs/study."""

import argparse
from pathlib import Path

from benchmarks.study.figures import draw_carry_over, draw_claims
from benchmarks.study.markdown import claims_tables, labels_tables
from benchmarks.study.tables import PUBLISHED, Tables, collect
from icl.reporting.figures.drawing import drawing

if __name__ == "__main__":
    arguments = argparse.ArgumentParser(prog="python -m benchmarks.study", description=__doc__)
    arguments.add_argument("--outputs", type=Path, help="first copy the tables of the studies here")
    arguments.add_argument("--folder", type=Path, default=PUBLISHED, help="in place of docs/study")
    given = arguments.parse_args()
    if given.outputs:
        collect(given.outputs, given.folder)
    tables = Tables(given.folder)
    print(*claims_tables(tables), *labels_tables(tables), sep="\n\n")
    with drawing():
        draw_carry_over(tables, given.folder / "carry-over.png")
        draw_claims(tables, given.folder / "claims.png")
