"""A sweep's last report, whose ending is shown again for as long as it would come out the same."""

import logging
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import NamedTuple

from rich.text import Text

from icl.analysis.options import ReportOptions
from icl.reporting.console import stdout
from icl.reporting.figures.drawn import users_style
from icl.storage.files import stamp_of
from icl.storage.index import recall, remember

_NOTE = "report"


class LastReport(NamedTuple):
    stamps: dict[str, str]  # of its files, by name
    warnings: list[str]
    ending: str  # with ANSI styles

    def keep(self, folder: Path, state: str, options: ReportOptions) -> None:
        """`state` is that of the study's files, from before they were read for the report."""
        remember(folder, _NOTE, _inputs(state, options), self)

    def show(self, folder: Path, tokens_computed: int) -> None:
        show_heading(self.warnings, tokens_computed, folder)
        for line in self.ending.removesuffix("\n").split("\n"):
            stdout.print(Text.from_ansi(line))


def last_report(folder: Path, state: str, options: ReportOptions) -> LastReport | None:
    """None unless it is of this state and these options, and its files are as it left them."""
    if not (stored := recall(folder, _NOTE, _inputs(state, options))):
        return None
    last = LastReport(*stored)
    return last if all(stamp_of(folder / name) == s for name, s in last.stamps.items()) else None


def show_heading(warnings: Sequence[str], tokens_computed: int, folder: Path) -> None:
    for warning in warnings:
        logging.getLogger(__name__).warning("%s", warning)
    stdout.print(f"\n{tokens_computed:,} tokens computed. The files are in {folder}")


def _inputs(state: str, options: ReportOptions) -> object:
    return state, asdict(options), users_style(), stdout.encoding
