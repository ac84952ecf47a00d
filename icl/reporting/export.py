"""Tables as CSV, Markdown and LaTeX, in which text stays text."""

import json
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from icl.storage.files import write_atomically

LATEX = {char: "\\" + char for char in "&%$#_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "[": "{[}",  # after a row's \\, LaTeX would read it as an argument
    "*": "{*}",
    "−": "$-$",
    "…": r"\dots{}",
}


class Table(NamedTuple):
    """A table for people to read."""

    caption: str
    header: Sequence[str]
    rows: Sequence[Sequence[str]]


def write_csv(path: Path, frame: pd.DataFrame) -> None:
    safe = frame.rename(columns=_as_text)
    for column in safe.select_dtypes(exclude="number"):
        safe[column] = pd.Series(map(_as_text, safe[column]), dtype=object)
    write_atomically(path, [safe.to_csv(index=False, lineterminator="\r\n")])


def markdown(table: Table) -> str:
    def escape(text: str) -> str:
        # An underscore inside a word, or a bracket before a number, means nothing in Markdown.
        return re.sub(r"[\\`*|<>&~$]|\b_|_\b|\](?=[(\[])", r"\\\g<0>", " ".join(text.split()))

    rows = [table.header, ["---"] * len(table.header), *table.rows]
    lines = [f"| {' | '.join(map(escape, row))} |\n" for row in rows]
    return f"{escape(table.caption)}\n\n{''.join(lines)}\n"


def latex(table: Table) -> str:
    def escape(text: str) -> str:
        return "".join(LATEX.get(char, char) for char in " ".join(text.split()))

    header, *rows = (" & ".join(map(escape, row)) + r" \\" for row in (table.header, *table.rows))
    lines = [
        r"\begin{table}\centering\small",
        rf"\caption{{{escape(table.caption)}}}",
        r"\resizebox{\linewidth}{!}{%",
        rf"\begin{{tabular}}{{{'l' * len(table.header)}}}",
        *(r"\hline", header, r"\hline", *rows, r"\hline"),
        r"\end{tabular}}",
        r"\end{table}",
    ]
    return "\n".join(lines) + "\n\n"


def _as_text(value: Any) -> Any:
    """A spreadsheet would run text that starts like a formula, unless an apostrophe leads."""
    if isinstance(value, list | dict):
        return json.dumps(value)
    is_formula = isinstance(value, str) and value.lstrip().startswith(("=", "+", "-", "@"))
    return f"'{value}" if is_formula else value
