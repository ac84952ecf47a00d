"""What the user reads: notes and warnings on standard error, tables on standard output."""

import logging
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, TypeVar

from rich.progress import track

from icl.reporting.terminal import show_table, stderr, stdout

if TYPE_CHECKING:
    from icl.sweep.cost import Cost
    from icl.sweep.job import Job
    from icl.sweep.plan import Plan

Item = TypeVar("Item")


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
    show_table("Left to do, less what is finished, cached or repeated", header, rows)
    stdout.print(f"The prompts are in {plan.settings.output_dir / 'cells'}")
