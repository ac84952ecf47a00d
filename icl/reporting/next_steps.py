"""The commands that would settle open verdicts. They add to the same study."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import reduce
from typing import Any

from icl.analysis.analysis import Analysis
from icl.analysis.between import Between
from icl.analysis.cells import CellResult, Study
from icl.analysis.comparisons import SMALLER_K, Comparison
from icl.analysis.contrasts import Contrast
from icl.analysis.labels import group_of
from icl.analysis.notes import Remark, WouldSettle
from icl.analysis.options import margin_key
from icl.reporting.commands import GROUPS, Command, bare, hydra_value, job_of, merged
from icl.reporting.text.captions import is_choice
from icl.stats.looks import BLOCK, LOOKS
from icl.storage.manifest import Stop
from icl.tasks.measure import Measure
from icl.types import GOLD, NO_DEMOS

# A settling command chooses these anew.
SIZES = ("seeds", "limit", "questions_per_seed", "settle", "settle_also", "max_seeds", "dry_run")
USUAL_K = 4
HEADROOM = 3  # max_cost counts a job's worst case, which is this much above a forecast


def need_of(contrast: Contrast) -> WouldSettle | None:
    return next((note for note in contrast.notes if isinstance(note, WouldSettle)), None)


def settling_commands(comparison: Comparison | Between, analysis: Analysis) -> list[Command]:
    """Empty where the verdict is decided, or where no run is likely to decide it."""
    headline = comparison.headline
    is_cut_short = Remark.ONE_PASSAGE in headline.notes and headline.cells[0].settings.get("limit")
    return grids_for(comparison, analysis) if need_of(headline) or is_cut_short else []


def grids_for(comparison: Comparison | Between, analysis: Analysis) -> list[Command]:
    pair = comparison.headline.pairs[0]
    cells, also = [pair.cell], None
    if isinstance(comparison, Between):
        cells, also = [pair.cells[2 if comparison.baseline else 1], pair.cell], "models"
    elif comparison.baseline == SMALLER_K:
        also = "k"
    elif not comparison.is_main:
        also = NO_DEMOS
    ks = sorted({0, *(cell.k for part in comparison.parts for cell in part.cells)})
    jobs = [
        _in_blocks(cell, comparison, analysis).with_values(k=ks, settle=[comparison.measure.name])
        for cell in cells
    ]
    jobs = [job.with_values(settle_also=[f"[{also}]"]) if also else job for job in jobs]
    grids = merged(_aligned(jobs, cells))
    return grids if len(grids) == 1 else _at_a_fixed_size(comparison, analysis)


def first_comparison(study: Study) -> Command:
    """For a study without a verdict: a grid that adds gold and no demonstrations to its cell."""
    cell = study.panels[0].any_cell
    names = [GOLD]
    if cell.perturbation in (GOLD, NO_DEMOS):
        names.append("random_label" if is_choice(cell) else "permute")
    job = _unperturbed(job_of(cell.first.record, study.grids))
    return job.with_values(perturbation=names, k=[0, cell.k or USUAL_K])


def together(commands: Iterable[Command]) -> list[Command]:
    """As few commands as settle all that these do."""
    kept: list[Command] = []
    for command in commands:
        if not any(_covers(other, command) for other in kept):
            kept = [*(other for other in kept if not _covers(command, other)), command]
    return merged(kept)


def _covers(command: Command, other: Command) -> bool:
    ours, theirs = dict(command.overrides), dict(other.overrides)
    if "settle" in ours:  # it adds gold by itself
        ours["perturbation"] = (*ours["perturbation"], GOLD)
    if "settle_also" not in theirs:
        ours.pop("settle_also", None)
    return (
        (command.config_dirs, command.working_dir) == (other.config_dirs, other.working_dir)
        and ours.keys() == theirs.keys()
        and all(set(values) <= set(ours[key]) for key, values in theirs.items())
    )


def _at_a_fixed_size(comparison: Comparison | Between, analysis: Analysis) -> list[Command]:
    """Settling needs all cells in one grid. Where none can hold them, each gets the forecast."""
    need = need_of(comparison.headline)
    seeds, size = (need.seeds, need.questions_per_seed) if need else (LOOKS[0], BLOCK)
    jobs = []
    for cell in dict.fromkeys(cell for part in comparison.parts for cell in part.cells):
        job = _in_blocks(cell, comparison, analysis).with_values(questions_per_seed=[size])
        if job.has("experiment"):
            job = job.with_values(settle=["null"], settle_also=["[]"])
        if seeds * size <= (cell.about.questions_available or seeds * size):
            jobs.append(job.with_values(limit=[seeds * size]))
        else:  # the blocks have to start over
            jobs.append(job.with_values(seeds=[hydra_value(list(range(seeds)))]))
    return merged(jobs)


def _in_blocks(cell: CellResult, comparison: Comparison | Between, analysis: Analysis) -> Command:
    """The cell's own job, without the limits that left the comparison open."""
    measure, need = comparison.measure, need_of(comparison.headline)
    record = cell.draws[cell.seeds(measure)[-1]].record
    config, own = record.about.config, job_of(record, analysis.study.grids)
    command = own.without(*SIZES, "report.measure")
    # What an experiment has set must be overridden, not only left out.
    if own.has("experiment") or (config.get("limit") is not None and not own.has("limit")):
        command = command.with_values(limit=["null"])
    if config.get("max_seeds", LOOKS[-1]) < LOOKS[-1] and own.has("experiment"):
        command = command.with_values(max_seeds=[LOOKS[-1]])
    size = need.questions_per_seed if need else BLOCK
    if size != BLOCK or (own.has("experiment") and config.get("questions_per_seed")):
        command = command.with_values(questions_per_seed=[size])
    if cell.k == 0:
        command = _unperturbed(command)
    if not command.has("perturbation"):
        command = command.with_values(perturbation=[cell.perturbation if cell.k else GOLD])
    key, margin = margin_key(measure), analysis.options.margin_of(measure)
    if margin != config.get("report", {}).get(key, getattr(type(analysis.options), key)):
        command = command.with_values(**{f"report.{key}": [f"{margin:g}"]})
    if cell.stopped is Stop.MAX_COST and need and need.money:
        cap = (config.get("max_cost") or 0) + HEADROOM * need.money
        command = command.with_values(max_cost=[f"{cap:.2g}"])
    return _with_metric(command, measure, config).with_values(k=[cell.k])


def _unperturbed(job: Command) -> Command:
    return job.without(*(k for k in map(bare, job.overrides) if group_of(k) == "perturbation"))


def _with_metric(command: Command, measure: Measure, config: Mapping[str, Any]) -> Command:
    """A metric that was added to finished records is in none of their jobs' overrides."""
    function, key = config.get("metrics", {}).get(measure.name), f"metrics.{measure.name}"
    if function is None or any(f"{bare(own)}.".startswith(f"{key}.") for own in command.overrides):
        return command
    return command.with_values(**{f"++{key}": [hydra_value(function)]})


def _aligned(jobs: Sequence[Command], cells: Sequence[CellResult]) -> list[Command]:
    """Where one job names a setting that another left at its default, both name it."""
    keys = {bare(key): key for job in jobs for key in job.overrides}
    aligned = []
    for job, cell in zip(jobs, cells, strict=True):
        own = {keys[bare(key)]: values for key, values in job.overrides.items()}
        for name, key in keys.items():
            value = reduce(_below, name.split("."), cell.about.config)
            value = cell.about.settings.get(name, ...) if name in GROUPS else value
            if key not in own and value is not ...:
                own[key] = (hydra_value(value),)
        aligned.append(replace(job, overrides=own))
    return aligned


def _below(node: Any, key: str) -> Any:
    return node.get(key, ...) if isinstance(node, dict) else ...
