"""What the user reads: notes and warnings on standard error, tables on standard output."""

import logging
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from datetime import timedelta
from typing import TYPE_CHECKING, TypeVar

from rich.progress import Progress, track

from icl.analysis.answers import count_copies
from icl.credentials import hidden_in
from icl.reporting.console import show_table, stderr, stdout
from icl.types import NO_DEMOS

if TYPE_CHECKING:
    from icl.cells.job import Assignment
    from icl.cells.settings import JobSettings
    from icl.sweep.cost import Admission, Cost

Item = TypeVar("Item")
LINE_SECONDS = 30  # how often a log file hears of running work


class _WarnOnce(logging.Handler):
    def __init__(self) -> None:
        super().__init__(logging.WARNING)
        self.said: set[str] = set()

    def emit(self, record: logging.LogRecord) -> None:
        if (message := hidden_in(record.getMessage())) not in self.said:
            self.said.add(message)
            stderr.print(f"Warning: {message}", style="yellow")


def show_warnings(afresh: bool = False) -> None:
    """Print each of the package's warnings once. `afresh` forgets those that were printed."""
    logger = logging.getLogger("icl")
    # hydra/job_logging=disabled turns every logger off, and these warnings bear on the results.
    logger.setLevel(min(logging.root.level, logging.WARNING))
    for name in [name for name in logging.root.manager.loggerDict if name.startswith("icl.")]:
        logging.getLogger(name).disabled = False
    ours = [handler for handler in logger.handlers if isinstance(handler, _WarnOnce)]
    if not ours:
        logger.addHandler(_WarnOnce())
    elif afresh:
        ours[0].said.clear()


def note(text: str) -> None:
    stderr.print(text)


def error(text: str) -> None:
    stderr.print(f"Error: {hidden_in(text)}", style="red")


def counting(items: Sequence[Item], activity: str) -> Iterable[Item]:
    return track(items, activity, console=stderr, transient=True, disable=not stderr.is_terminal)


@contextmanager
def bar(activity: str, total: float) -> Iterator[Callable[[float], None]]:
    """Gives the function that advances it. Without a terminal, progress comes as lines."""
    progress = Progress(console=stderr, transient=True, disable=not stderr.is_terminal)
    task, last_line = progress.add_task(activity, total=total), time.monotonic()

    def advance(amount: float) -> None:
        nonlocal last_line
        progress.advance(task, amount)
        if not stderr.is_terminal and time.monotonic() - last_line > LINE_SECONDS:
            last_line = time.monotonic()
            note(f"{activity}: {progress.tasks[0].percentage:.0f}%")

    with progress:
        yield advance


def show_grid(skipped: Sequence[str], asked: Sequence["Assignment"]) -> None:
    for reason in skipped:
        note(f"Skipped: {reason}")
    for data in dict.fromkeys(job.dataset for job, _ in asked):
        sizes = f"{len(data.questions):,} to ask, and {len(data.pool):,} for demonstrations"
        note(f"Questions in {data.name}: {sizes}.")
        if copies := count_copies(data.questions):
            note(f"{copies:,} of them are copies of another, and count with it as one cluster.")
        for sentence in data.notes:
            note(sentence)


def show_work(asked: Sequence["Assignment"], left: Sequence["Assignment"]) -> None:
    cells, to_run = (len({job.cell.id for job, _ in each}) for each in (asked, left))
    text = f"Cells: {cells} in the grid, {cells - to_run} finished, {to_run} to run."
    names = {job.cell.settings["perturbation"] for job, _ in asked}
    if NO_DEMOS in names and len(names) > 2:
        text += " All perturbations share their cell at k=0."
    note(text)


def show_admission(admission: "Admission", cap: float, spent: float) -> None:
    before = f", of which the study has spent {spent:.4g}" if spent else ""
    note(
        f"Within their token limits they cost {admission.money:.4g} of max_cost={cap:g}{before}. "
        "The sweep stops if the reported spend nears that."
    )
    if admission.refused:
        cells, rest = len(admission.refused), admission.money_refused
        note(f"Cells that are left out: {cells}. They would cost {rest:.4g} more.")


def show_failures(failures: Sequence[str]) -> None:
    if failures:
        error("Not every cell finished. What did is kept.")
    for failure in failures:
        note(f"- {failure}")


def show_first_prompt(asked: Sequence["Assignment"]) -> None:
    for job, seeds in sorted(asked, key=lambda each: not each.job.settings.k)[:1]:
        (prompt,) = job.builder.build(job.questions_of(seeds[0])[:1], seeds[0])
        stdout.print(f"\nThe first prompt of {job.cell}:\n", style="bold")
        stdout.print(prompt.request.prompt)


def show_costs(
    costs: Mapping[str, "Cost"],
    seconds: Mapping[str, float | None],
    share: float,
    settings: "JobSettings",
) -> None:
    rows = [
        [
            model,
            *(f"{count:,.0f}" for count in (cost.prompts, cost.requests, cost.tokens_prompt)),
            *(f"{count:,.0f}" for count in (cost.tokens_distinct, cost.tokens_generated)),
            f"{cost.money:.4g}" if cost.money else "",
            "" if (time := seconds[model]) is None else str(timedelta(seconds=round(time))),
        ]
        for model, cost in costs.items()
    ]
    header = ["model", "prompts", "requests", "prompt tokens", "distinct tokens"]
    header += ["most generated", "most cost", "rough time"]
    show_table("Left to do, less what is finished, cached or repeated", header, rows)
    if share < 1:
        stdout.print(f"These are estimated from about {share:.1%} of the prompts.")
    if settings.dry_run is True:
        stdout.print(f"The prompts are in {settings.output_dir / 'cells'}")
