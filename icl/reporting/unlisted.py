"""How a report's files are known without a list of them, which earlier releases did not keep."""

import base64
import json
import re
from collections.abc import Iterator
from pathlib import Path

from icl.reporting.figures.kinds import KINDS

PAGE = "report.html"
_TABLES = ("main", "headlines", "cells", "k_effects", "variants", "between", "mistakes", "labels")
_NAMES = [PAGE, "results.csv", "summary.csv", "tables/seeds.csv", "tables/flips.csv"]
_NAMES += [f"tables/{name}{suffix}" for name in _TABLES for suffix in (".csv", ".md", ".tex")]
_FORMS = {
    ".html": r"(?s)<!doctype html>.*in-context learning report</title>",
    ".csv": r"\ufeff?(model,dataset,perturbation,|group,setting,variant,)|\s*\Z",
    ".md": r".*\n\n\| Perturbation \||\Z",
    ".tex": r"% Needs \\usepackage\{booktabs",
}
_FIGURE = re.compile(rf"({'|'.join(KINDS)})-.*")
_MARKED = re.compile(r".*-[0-9a-f]{6}")
_EXPORTS = re.compile(r'<script type="application/json">(.*?)</script>')
_AROUND_FLOATS = re.compile(r"\A% Needs .*\n% use XeLaTeX .*\n|\\clearpage")


def has_our_form(path: Path) -> bool:
    """Whether it starts as a table or a page of ours does."""
    if not (path.suffix in _FORMS and path.is_file()):
        return False
    with path.open(encoding="utf-8", errors="replace") as file:
        return bool(re.match(_FORMS[path.suffix], file.read(10_000)))


def unlisted_files(folder: Path, is_study: bool) -> list[str]:
    """Outside a study's own folder, only those that the old page shows to be unedited."""
    page = text_of(folder / PAGE) if has_our_form(folder / PAGE) else ""
    names = [name for name in _NAMES if has_our_form(folder / name)]
    if not is_study:
        names = [name for name in names if page and _is_unedited(folder / name, folder, page)]
    figures = _figures(folder / "figures", None if is_study else page)
    return [*names, *(f"figures/{path.name}" for path in figures)]


def _is_unedited(path: Path, folder: Path, page: str) -> bool:
    """The page holds every table as LaTeX and as Markdown, and was the last file to be written."""
    if path.suffix not in (".tex", ".md"):
        return path.stat().st_mtime <= (folder / PAGE).stat().st_mtime
    rest = _AROUND_FLOATS.sub("", text_of(path))
    for exports in _EXPORTS.findall(page):
        rest = rest.replace(_AROUND_FLOATS.sub("", json.loads(exports)[path.suffix[1:]]), "")
    return not rest.strip()


def _figures(folder: Path, page: str | None) -> Iterator[Path]:
    """A PDF and an SVG with a mark in their name, and a copy of that PDF beside a PNG."""
    pdfs = [
        path for path in folder.glob("*.pdf") if _FIGURE.fullmatch(path.stem) and path.is_file()
    ]
    contents = set()
    for pdf in pdfs:
        if _MARKED.fullmatch(pdf.stem) and (svg := pdf.with_suffix(".svg")).is_file():
            contents.add(pdf.read_bytes())
            yield from (path for path in (pdf, svg) if is_held(path, page))
    for pdf in pdfs:
        png = pdf.with_suffix(".png")
        if png.is_file() and pdf.read_bytes() in contents and is_held(pdf, page):
            yield pdf
            if page is None or png.stat().st_mtime <= pdf.stat().st_mtime:  # it was drawn first
                yield png


def is_held(path: Path, page: str | None) -> bool:
    return page is None or f'base64,{base64.b64encode(path.read_bytes()).decode()}"' in page


def text_of(path: Path) -> str:
    return path.read_text("utf-8", errors="replace")
