"""A dry run: what a sweep will take and, if wanted, its prompts. No model is asked."""

import logging
from collections.abc import Sequence
from itertools import chain

from icl.cells.audit import Audit
from icl.cells.job import Assignment, Job
from icl.prompting.files.parts import Part
from icl.prompting.files.prompt_file import PromptFile
from icl.reporting.console import show_table, snippet, stdout
from icl.storage.records import Change, write_prompts
from icl.storage.speeds import read_speeds
from icl.sweep import terminal
from icl.sweep.cost import Cost, Ledger, estimate
from icl.sweep.forecast import expected_seconds
from icl.sweep.judging import judging_cost
from icl.sweep.plan import Plan

MOST_COUNTED = 20_000  # prompts that dry_run=cost builds; a larger sweep is estimated from so many
LONGEST_PART = 52  # characters that the list of parts shows
LARGE_OUTPUT = 1e9  # bytes

log = logging.getLogger(__name__)


def dry_run(plan: Plan, asked: Sequence[Assignment]) -> None:
    writes = plan.settings.dry_run is True
    if writes:
        _warn_of_size(asked)
        for job, seeds in terminal.counting(asked, "Writing prompts"):
            for seed in seeds:
                _write(job, seed)

    left = plan.unfinished(asked)
    share = 1.0 if writes else _share_counted(left)
    models = {job.cell.settings["model"]: job.settings.model for job, _ in asked}
    ledger = Ledger()
    parts: dict[str, list[tuple[Job | None, Cost]]] = {name: [] for name in models}
    for each in terminal.counting(left, "Counting tokens"):
        parts[each.job.cell.settings["model"]].append((each.job, estimate(each, share, ledger)))
    if judge := plan.settings.judge:
        name = f"{judge.facts.name} (judge)"
        models[name], parts[name] = judge.model, [(None, judging_cost(judge, asked, left))]
    speeds = read_speeds(plan.settings.cache_dir)
    costs = {name: sum((cost for _, cost in own), Cost()) for name, own in parts.items()}
    seconds = {name: expected_seconds(models[name], own, speeds) for name, own in parts.items()}
    _show_parts(asked)
    if writes:
        terminal.show_first_prompt(asked)
    terminal.show_costs(costs, seconds, share, plan.settings)
    if plan.strategy.is_adaptive:
        stdout.print(
            f"This is the first round. {plan.strategy.key} adds more only as it needs them."
        )


def warn_of_changed_data(plan: Plan, audit: Audit, asked: Sequence[Assignment]) -> None:
    """One more row can change every draw of demonstrations, so the cost is said first."""
    changed = {record.about.dataset for record, change in audit.changes if change is Change.DATA}
    left = [each for each in plan.unfinished(asked) if each.job.dataset.name in changed]
    if not left:
        return
    ledger = Ledger()
    cost = sum((estimate(each, _share_counted(left), ledger) for each in left), Cost())
    money = f", at most {cost.money:.4g} in money" if cost.money else ""
    terminal.note(
        f"The data of {', '.join(sorted(changed))} has changed, so {cost.requests:,.0f} of "
        f"{cost.prompts:,.0f} answers are asked anew: {cost.tokens_prompt:,.0f} tokens{money}."
    )
    if any(
        job.settings.k and job.settings.config["dataset"].get("train", "") is None
        for job, _ in left
    ):
        terminal.note(
            "The demonstrations are held out of the same file, so a row that joins them changes "
            "every draw. To keep answers as questions are added, set dataset.train=FILE."
        )


def _show_parts(asked: Sequence[Assignment]) -> None:
    """Of each prompt file, in the tokens of the first model that gets it."""
    jobs = {job.settings.prompt.name: job for job, _ in reversed(asked)}
    for job in reversed(jobs.values()):
        if isinstance(file := job.settings.prompt, PromptFile):
            tokens = file.part_tokens(job.settings.model.prompt_tokens)
            rows = [
                [
                    str(p.number),
                    f"{tokens[p.number]:,}",
                    _remark(p, file),
                    snippet(p.text, LONGEST_PART),
                ]
                for p in file.parts
            ]
            show_table(f"The parts of {file.name}", ["part", "tokens", "", "text"], rows)


def _remark(part: Part, file: PromptFile) -> str:
    if part.has_variable or part.number in file.keep:
        return "variable" if part.has_variable else "keep"
    return "example" if part.is_example else ""


def _share_counted(left: Sequence[Assignment]) -> float:
    return min(MOST_COUNTED / max(sum(each.size for each in left), 1), 1.0)


def _write(job: Job, seed: int) -> None:
    first = job.builder.build(job.questions_of(seed)[:1], seed)[0]
    rows = (prompt.row() for prompt in chain.from_iterable(job.prompts(seed)))
    write_prompts(job.folder(seed), job.describe(seed, first, job.prompts_fingerprint(seed)), rows)


def _warn_of_size(asked: Sequence[Assignment]) -> None:
    def size(assignment: Assignment) -> float:
        job, seeds = assignment
        some = job.builder.build(job.questions[:5], seeds[0])
        return assignment.size * sum(len(str(prompt.row())) for prompt in some) / len(some)

    if (total := sum(map(size, asked))) > LARGE_OUTPUT:
        log.warning(
            "This dry run will write about %.1f GB of prompts. For the cost alone, press Ctrl-C "
            "and use dry_run=cost. For fewer prompts, add limit=20.",
            total / 1e9,
        )
