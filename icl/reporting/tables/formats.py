"""Tables as CSV, Markdown and LaTeX, in which text stays text."""

import json
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import pandas as pd

from icl.reporting.text.paper_names import paper_name, paper_note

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
    "↑": r"$\uparrow$",
    "↓": r"$\downarrow$",
    "≥": r"$\geq$",
    "≈": r"$\approx$",
    "†": r"$^\dagger$",
}
PREAMBLE = (
    "% Needs \\usepackage{booktabs,graphicx}. For names in other scripts than the Latin one,\n"
    "% use XeLaTeX or LuaLaTeX with a font that has them.\n"
)
NUMBER = re.compile(r"[−+\d.]*")
ROWS_ON_A_PAGE, LETTERS_IN_A_COLUMN = 36, 66
FLOATS_AT_ONCE = 16  # LaTeX gives up when too many wait for a place


class Tabular(NamedTuple):
    """A table laid out for reading. A row of one entry is the heading of the rows below it."""

    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    note: str = ""  # how to read it, and the design behind it
    label: str = ""  # for LaTeX's \ref

    def without_empty_columns(self) -> "Tabular":
        kept = [i for i in range(len(self.header)) if any(any(r[i : i + 1]) for r in self.rows)]
        rows = [[row[i] for i in kept if i < len(row)] for row in self.rows]
        return self._replace(header=[self.header[i] for i in kept], rows=rows)

    def is_heading(self, row: Sequence[str]) -> bool:
        return len(row) < len(self.header)


class Table(NamedTuple):
    """The same results as numbers, for CSV, and laid out for Markdown, LaTeX and the page."""

    frame: pd.DataFrame
    tabulars: Sequence[Tabular]


def frame_as_csv(frame: pd.DataFrame) -> str:
    safe = frame.rename(columns=_as_text)
    for column in safe.select_dtypes(exclude="number"):
        safe[column] = pd.Series(map(_as_text, safe[column]), dtype=object)
    return str(safe.to_csv(index=False, lineterminator="\r\n"))


def markdown(table: Tabular) -> str:
    def escape(text: str) -> str:
        # An underscore inside a word, or a bracket before a number, means nothing in Markdown.
        return re.sub(r"[\\`*|<>&~$]|\b_|_\b|\](?=[(\[])", r"\\\g<0>", " ".join(text.split()))

    lines = []
    for row in (table.header, ["---"] * len(table.header), *table.rows):
        entries = list(map(escape, row))
        if table.is_heading(row):
            entries = [f"**{entries[0]}**", *[""] * (len(table.header) - 1)]
        lines.append(f"| {' | '.join(entries)} |\n")
    note = f"{escape(table.note)}\n\n" if table.note else ""
    return f"{escape(table.title)}\n\n{''.join(lines)}\n{note}"


def latex(*tables: Tabular) -> str:
    """Floats in booktabs' style. A table that is too tall for a page becomes several."""
    floats = [text for table in tables for text in _floats(_for_a_paper(table))]
    groups = (
        "\n".join(floats[i : i + FLOATS_AT_ONCE]) for i in range(0, len(floats), FLOATS_AT_ONCE)
    )
    return PREAMBLE + "\n\\clearpage\n".join(groups)


def _for_a_paper(table: Tabular) -> Tabular:
    wordings = {"Perturbation": paper_name, "Notes": paper_note}

    def worded(row: Sequence[str]) -> Sequence[str]:
        return [wordings.get(head, str)(text) for head, text in zip(table.header, row, strict=True)]

    return table._replace(rows=[r if table.is_heading(r) else worded(r) for r in table.rows])


def _floats(table: Tabular) -> Iterator[str]:
    columns = len(table.header)
    entries = list(zip(*(row for row in table.rows if not table.is_heading(row)), strict=True))
    alignment = "".join("r" if all(map(NUMBER.fullmatch, own)) else "l" for own in entries)
    # In a paper with two columns, a wide table spans both. It would be shrunk past reading in one.
    width = sum(
        max(map(len, [head, *own])) + 2 for head, own in zip(table.header, entries, strict=True)
    )
    kind = "table*" if width > LETTERS_IN_A_COLUMN else "table"
    label = rf"\label{{{table.label}}}" if table.label else ""
    note = rf"\par\smallskip\parbox{{\linewidth}}{{\footnotesize {_escape(table.note)}}}"
    for number, rows in enumerate(_pages(table)):
        body: list[str] = []
        for row in rows:
            if table.is_heading(row):
                heading = rf"\multicolumn{{{columns}}}{{l}}{{\textit{{{_escape(row[0])}}}}} \\"
                body += [r"\midrule", heading] if body else [heading]
            else:
                body.append(_latex_row(row))
        caption = f"{table.title} (continued)" if number else f"{table.title}."
        lines = [
            rf"\begin{{{kind}}}\centering\small",
            rf"\caption{{{_escape(caption)}}}{'' if number else label}\smallskip",
            r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
            rf"\begin{{tabular}}{{{alignment}}}",
            *(r"\toprule", _latex_row(table.header), r"\midrule", *body, r"\bottomrule"),
            r"\end{tabular}}",
            *([note] if table.note and not number else []),
            rf"\end{{{kind}}}",
        ]
        yield "\n".join(lines) + "\n"


def _pages(table: Tabular) -> Iterator[Sequence[Sequence[str]]]:
    rows = table.rows
    while len(rows) > ROWS_ON_A_PAGE:
        starts = [i for i in range(1, ROWS_ON_A_PAGE + 1) if table.is_heading(rows[i])]
        end = max(starts, default=ROWS_ON_A_PAGE)
        yield rows[:end]
        rows = rows[end:]
    yield rows


def _latex_row(row: Iterable[str]) -> str:
    return " & ".join(map(_escape, row)) + r" \\"


def _escape(text: str) -> str:
    letters = (char if char.isprintable() else "?" for char in " ".join(text.split()))
    return re.sub("-(?=-)", "-{}", "".join(LATEX.get(char, char) for char in letters))


def _as_text(value: Any) -> Any:
    """A spreadsheet would run text that starts like a formula, unless an apostrophe leads."""
    if isinstance(value, list | dict):
        return json.dumps(value)
    is_formula = isinstance(value, str) and value.lstrip().startswith(("=", "+", "-", "@"))
    return f"'{value}" if is_formula else value
