"""Settling: look at the verdicts after each round, and add seeds where they are still open."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import count

from icl.analysis.analysis import Analysis
from icl.analysis.between import Between
from icl.analysis.cells import CellResult
from icl.analysis.comparisons import SMALLER_K, Comparison
from icl.analysis.labels import without
from icl.cells.job import Assignment, Job
from icl.cells.settings import JobSettings
from icl.errors import did_you_mean, require
from icl.reporting.text.sentences import headline_line
from icl.stats.looks import BLOCK, next_look
from icl.stats.verdicts import Verdict
from icl.storage.manifest import Stop
from icl.storage.schema import Provenance
from icl.sweep.cost import is_priced
from icl.sweep.strategies.strategy import Round, SoFar, Strategy
from icl.types import GOLD

Sizes = dict[str, int]  # how many seeds each cell has, by its id
Pursuit = Comparison | Between


class Settle(Strategy):
    key = "settle"

    def cells(self, typed: list[Job], recorded: Sequence[Provenance]) -> list[Job]:
        """In blocks, with their baselines, and at the other values of k that the study has."""
        measure = str(self.settings.settle)
        require(
            any(job.settings.k for job in typed), "settle needs something to compare: a k above 0."
        )
        for job in typed:
            names = [each.name for each in job.measures]
            require(
                measure in names,
                f"settle={measure} is no measure of {job.dataset.name}. "
                f"{did_you_mean(measure, names)} For the log-probability, add logprob=true.",
            )
        jobs = [
            job.changed({"questions_per_seed": job.questions_per_seed or BLOCK}) for job in typed
        ]
        golds = [job.as_gold() for job in jobs if job.settings.k]
        jobs += [*golds, *(job.at_k(0) for job in golds)]
        # A headline is the mean over k, so it cannot be settled on some of them.
        series = {without(job.cell.settings, "k"): job for job in jobs}
        earlier = {(without(about.settings, "k"), about.k) for about in recorded}
        return jobs + [series[key].at_k(k) for key, k in sorted(earlier) if key in series]

    def next_round(self, so_far: SoFar) -> Round:
        jobs = {job.cell.id: job for job, _ in so_far.typed}
        if not so_far.asked:
            first = min(next_look(0), self.settings.max_seeds)
            return Round([Assignment(job, tuple(range(first))) for job in jobs.values()])
        look = _Look(self.settings, jobs, so_far)
        sizes = look.next_sizes()
        assignments = [Assignment(job, tuple(range(sizes[key]))) for key, job in jobs.items()]
        return Round(assignments, look.lines(), look.stops())


@dataclass
class _Look:
    settings: JobSettings
    jobs: dict[str, Job]
    so_far: SoFar

    @cached_property
    def sizes(self) -> Sizes:
        return {job.cell.id: len(seeds) for job, seeds in self.so_far.asked}

    @cached_property
    def pursuits(self) -> list[Pursuit]:
        settings, study = self.settings, self.so_far.results()
        study = replace(study, measures=[m for m in study.measures if m.name == settings.settle])
        analysis = Analysis(study, replace(settings.report, measure=None))
        found: list[Pursuit] = [
            each
            for each in analysis.comparisons
            if each.is_main
            or ("k" if each.baseline == SMALLER_K else each.baseline) in settings.settle_also
        ]
        if "models" in settings.settle_also:
            found += analysis.between
        # At least one k of it must lie wholly in this grid.
        return [
            each
            for each in found
            if any(all(_id(cell) in self.jobs for cell in part.cells) for part in each.parts)
        ]

    def next_sizes(self) -> Sizes:
        sizes, wanted = self.sizes, dict(self.sizes)
        for pursuit in self.pursuits:
            own = [cell for cell in _cells(pursuit) if _id(cell) in sizes]
            if any(_id(cell) in self.so_far.failed | self._unaffordable for cell in own):
                continue
            is_open = self.why_stopped(pursuit) is None
            more = next_look(min(sizes[_id(cell)] for cell in own)) if is_open else 0
            for cell in own:
                size = max(more, _level(pursuit) if cell.k else 0)
                wanted[_id(cell)] = max(wanted[_id(cell)], min(size, self.settings.max_seeds))
        if wanted == sizes:  # an earlier sweep may have left more, which the report will see
            return {cell: max(size, self._on_disk(cell)) for cell, size in sizes.items()}
        return wanted

    def why_stopped(self, pursuit: Pursuit) -> Stop | None:
        """None while it is open, and more seeds may be run for it."""
        headline, cells = pursuit.headline, _cells(pursuit)
        if headline.verdict not in (None, Verdict.INCONCLUSIVE):
            return Stop.SETTLED
        if headline.verdict is None or headline.is_hopeless:
            return Stop.DATA
        if any(_id(cell) in self._unaffordable for cell in cells):
            return Stop.MAX_COST
        return Stop.MAX_SEEDS if self._is_capped(cells) else None

    def stops(self) -> dict[str, Stop]:
        return {
            _id(part.pairs[0].cell): self.why_stopped(each) or Stop.MAX_SEEDS
            for each in self.pursuits
            if isinstance(each, Comparison) and each.is_main
            for part in each.parts
        }

    def lines(self) -> list[str]:
        stops = [(self.why_stopped(pursuit), pursuit) for pursuit in self.pursuits]
        still_open = sum(stop is None for stop, _ in stops)
        return [
            f"\nComparisons: {still_open} of {len(stops)} still open.",
            *(f"  {stop or 'open':<9} {headline_line(pursuit)}" for stop, pursuit in stops),
        ]

    def _is_capped(self, cells: Sequence[CellResult]) -> bool:
        """Gold gets more seeds while any perturbation is open, so it can reach `max_seeds` early.

        Its own comparison goes on until the cell without demonstrations has all of its blocks too.
        """
        cap = self.settings.max_seeds
        zero_shot = (cell for cell in cells if not cell.k and _id(cell) in self.jobs)
        return _paired_seeds(cells) >= cap and all(
            len(cell.draws) >= min(cap, len(self.jobs[_id(cell)].blocks)) for cell in zero_shot
        )

    @cached_property
    def _unaffordable(self) -> frozenset[str]:
        priced = (key for key, job in self.jobs.items() if is_priced(job))
        return frozenset(priced if self.so_far.is_out_of_money else ())

    def _on_disk(self, cell_id: str) -> int:
        return next(seed for seed in count() if (cell_id, seed) not in self.so_far.finished)


def _cells(pursuit: Pursuit) -> list[CellResult]:
    """For the effect of k, the headline's two cells. Else those of every k."""
    parts = [pursuit.headline] if pursuit.baseline == SMALLER_K else pursuit.parts
    return list(dict.fromkeys(cell for part in parts for cell in part.cells))


def _level(pursuit: Pursuit) -> int:
    """A headline rests on the seeds that all of its values of k have, so they keep level.

    Gold is the exception. At one k it may have many more seeds, for a perturbation's sake.
    """
    if isinstance(pursuit, Between) or pursuit.baseline != GOLD:
        return 0
    return max(_paired_seeds(part.cells) for part in pursuit.parts)


def _paired_seeds(cells: Sequence[CellResult]) -> int:
    """A cell without demonstrations serves any number of seeds."""
    return min((len(cell.draws) for cell in cells if cell.k), default=0)


def _id(cell: CellResult) -> str:
    return cell.about.cell_id
