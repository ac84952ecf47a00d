"""What the user reads: notes and warnings on standard error, tables on standard output."""

import logging
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, TypeVar

from rich import box
from rich.console import Console
from rich.progress import track
from rich.table import Table

if TYPE_CHECKING:
    from icl.analysis.cells import CellResult, Panel
    from icl.reporting.build import Report
    from icl.sweep.cost import Cost
    from icl.sweep.job import Job
    from icl.sweep.plan import Plan

Item = TypeVar("Item")

# Names and answers are only text, never rich's markup.
stdout = Console(markup=False, highlight=False, emoji=False, soft_wrap=True)
stderr = Console(markup=False, highlight=False, emoji=False, soft_wrap=True, stderr=True)


class _WarnOnce(logging.Handler):
    def __init__(self) -> None:
        super().__init__(logging.WARNING)
        self.said: set[str] = set()

    def emit(self, record: logging.LogRecord) -> None:
        if (message := record.getMessage()) not in self.said:
            self.said.add(message)
            stderr.print(f"Warning: {message}", style="yellow")


_handler = _WarnOnce()


def show_warnings(afresh: bool = False) -> None:
    """Print each of the package's warnings once. `afresh` starts a new sweep's count."""
    logging.getLogger("icl").addHandler(_handler)
    if afresh:
        _handler.said.clear()


def note(text: str) -> None:
    stderr.print(text)


def error(text: str) -> None:
    stderr.print(f"Error: {text}", style="red")


def counting(items: Sequence[Item], activity: str) -> Iterable[Item]:
    return track(items, activity, console=stderr, transient=True, disable=not stderr.is_terminal)


def name_cells(jobs: Sequence["Job"]) -> str:
    return "; ".join(dict.fromkeys(str(job.cell) for job in jobs))


def show_plan(plan: "Plan") -> None:
    for reason in plan.skipped:
        note(f"Skipped: {reason}")
    asked, left = ({job.cell.id for job in jobs} for jobs in (plan.asked, plan.jobs))
    finished = asked - left - {job.cell.id for job, _ in plan.over_budget}
    note(f"Cells: {len(asked)} in the grid, {len(finished)} finished, {len(left)} to run.")
    if (cap := plan.settings.max_cost) is not None and not plan.settings.dry_run:
        note(f"They cost at most {plan.admitted_cost:.4g} of max_cost={cap:g}.")
    if plan.over_budget:
        rest = sum(cost.money for _, cost in plan.over_budget)
        note(
            f"{len(plan.over_budget)} jobs are left out, which would cost at most {rest:.4g} more."
        )


def show_scores(panels: Sequence["Panel"]) -> None:
    """A perturbation-by-k table for each model and dataset."""
    for panel in panels:
        texts = {(cell.label.perturbation, cell.k): _scores(cell) for cell in panel.all_cells}
        names, ks = dict.fromkeys(name for name, _ in texts), sorted({k for _, k in texts})
        rows = [[name, *(texts.get((name, k), "") for k in ks)] for name in names]
        _show_table(f"{panel.name}: EM / F1", ["perturbation", *(f"k={k}" for k in ks)], rows)
        if any("[" in text for row in rows for text in row[1:]):
            stdout.print("[n]: the mean number of demonstrations that the window had room for")
        if any("=" in text for row in rows for text in row[1:]):
            stdout.print("=: the perturbation changed nothing, so the cell is no evidence")


def show_report(report: "Report", tokens_computed: int) -> None:
    for warning in report.warnings:
        logging.getLogger(__name__).warning("%s", warning)
    stdout.print(f"\n{tokens_computed:,} tokens computed. The files are in {report.page.parent}")
    stdout.print(f"Intervals, verdicts and figures: {report.page}")


def show_failures(failures: Sequence[str]) -> None:
    if failures:
        error("Not every cell finished. What did is kept.")
    for failure in failures:
        note(f"- {failure}")


def show_dry_run(plan: "Plan", costs: Mapping[str, "Cost"]) -> None:
    if not plan.asked:
        return
    job = next((job for job in plan.asked if job.settings.k), plan.asked[0])
    (prompt,) = job.builder.build(job.questions[:1], job.seeds[0])
    stdout.print(f"\nThe first prompt of {job.cell}:\n", style="bold")
    stdout.print(prompt.request.prompt)
    rows = [
        [
            model,
            *(f"{count:,}" for count in (cost.prompts, cost.requests, cost.tokens_prompt)),
            *(f"{count:,}" for count in (cost.tokens_distinct, cost.tokens_generated)),
            f"{cost.money:.4g}" if cost.money else "",
        ]
        for model, cost in costs.items()
    ]
    header = ["model", "prompts", "requests", "prompt tokens", "distinct tokens"]
    header += ["most generated", "most cost"]
    _show_table("Left to do, less what is finished, cached or repeated", header, rows)
    stdout.print(f"The prompts are in {plan.settings.output_dir / 'cells'}")


def _scores(cell: "CellResult") -> str:
    shown = f" [{cell.k_shown:.2f}]" * cell.is_short
    return f"{cell.mean('em'):.1f} / {cell.mean('f1'):.1f}{shown}" + " =" * cell.changed_nothing


def _show_table(title: str, header: Sequence[str], rows: Sequence[Sequence[str]]) -> None:
    table = Table(*header, box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for row in rows:
        table.add_row(*row)
    stdout.print(f"\n{title}", style="bold")
    # At its natural width: a narrow terminal may wrap a line, but never cut a number.
    table.width = stdout.measure(table, options=stdout.options.update_width(10_000)).maximum
    stdout.print(table, crop=False)
