"""The report's tables, by name.

A line in `TABLES` gives a table its CSV file, its Markdown and LaTeX with a label, its place among
the page's `tables`, and `icl.load(...).table(name)`.
"""

import re
from collections import Counter
from collections.abc import Callable, Sequence

from icl.analysis.analysis import Analysis
from icl.reporting.tables import answers, differences
from icl.reporting.tables.cells import cells_table
from icl.reporting.tables.formats import Table, Tabular
from icl.reporting.tables.main import main_table

# A table is None in a study that it does not apply to, and then has no file.
TABLES: dict[str, Callable[[Analysis], Table | None]] = {
    "main": main_table,
    "cells": cells_table,
    "headlines": differences.headlines_table,
    "k_effects": differences.k_effects_table,
    "between": differences.between_table,
    "mistakes": lambda analysis: answers.mistakes_table(analysis.study),
    "labels": lambda analysis: answers.labels_table(analysis.study),
}


def all_tables(analysis: Analysis) -> dict[str, Table]:
    tables = {name: table for name, make in TABLES.items() if (table := make(analysis))}
    tables["variants"] = Table(tables["cells"].frame, list(differences.variants_tabulars(analysis)))
    return {name: for_reading(name, table) for name, table in tables.items()}


def csv_path(name: str) -> str:
    """The scores of cells and of variants are two layouts of one file."""
    return "summary.csv" if name in ("cells", "variants") else f"tables/{name}.csv"


def for_reading(name: str, table: Table) -> Table:
    """Without empty columns or empty tabulars, and with a label for each."""
    own = [each.without_empty_columns() for each in table.tabulars if each.rows]
    labelled = zip(own, _labels(name, own), strict=True)
    return Table(table.frame, [each._replace(label=label) for each, label in labelled])


def _labels(name: str, tabulars: Sequence[Tabular]) -> list[str]:
    """Such as tab:cells-gpt2-f1, with the words that tell its title from the others'.

    A number in their place would come to mean another table when the study grows.
    """
    titles = [re.findall("[a-z0-9]+", each.title.lower()) for each in tabulars]
    labels, seen = [], Counter[str]()
    for words in titles:
        own = (word for word in words if not all(word in other for other in titles))
        label = "-".join([f"tab:{name}", *own])
        seen[label] += 1
        labels.append(label if seen[label] == 1 else f"{label}:{seen[label]}")
    return labels
