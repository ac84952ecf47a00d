"""Settling: look at the verdicts after each round, and add seeds where they are still open."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import count

from icl.analysis.agreement.references import is_asking_of
from icl.analysis.agreement.scores import with_agreement
from icl.analysis.analysis import Analysis
from icl.analysis.cells import CellResult
from icl.analysis.comparisons import GROUPS, Comparison, Kind
from icl.analysis.labels import CellSettings, without
from icl.cells.job import Assignment, Job
from icl.cells.settings import JobSettings
from icl.errors import did_you_mean, require
from icl.reporting.text.sentences import headline_line
from icl.stats.looks import BLOCK, next_look
from icl.stats.verdicts import Verdict
from icl.storage.manifest import Stop
from icl.storage.schema import Provenance
from icl.sweep.cost import is_priced
from icl.sweep.strategies.second_asking import with_second_askings
from icl.sweep.strategies.strategy import Round, SoFar, Strategy

_STATES = {None: "open", Stop.SETTLED: "decided"}


class Settle(Strategy):
    key = "settle"

    def cells(self, typed: list[Job], recorded: Sequence[Provenance]) -> list[Job]:
        """In blocks, with their baselines, and at the other values of k that the study has."""
        measure = str(self.settings.settle)
        require(
            any(job.settings.k for job in typed) or _has_variants(typed),
            "settle needs something to compare: a k above 0, or two models, prompts or methods.",
        )
        for job in typed:
            names = job.measure_names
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
        # A headline is the mean over k, so it cannot be settled on some of them. A pilot's k is
        # among them, until a larger run takes its place.
        series = {_series(job.cell.settings): job for job in jobs}
        earlier = {(*_series(about.settings), about.k) for about in recorded}
        jobs += [
            job.at_k(k)
            for key, limit, k in sorted(earlier)
            for (own, most), job in series.items()
            if own == key and limit <= most
        ]
        return with_second_askings(jobs, recorded)

    def next_round(self, so_far: SoFar) -> Round:
        jobs = {job.cell.id: job for job, _ in so_far.typed}
        if not so_far.asked:
            first = min(next_look(0), self.settings.max_seeds)
            return Round([Assignment(job, tuple(range(first))) for job in jobs.values()])
        look = _Look(self.settings, jobs, so_far)
        seeds = look.next_seeds()
        assignments = [Assignment(job, tuple(range(seeds[key]))) for key, job in jobs.items()]
        return Round(assignments, look.lines(), look.stops())


@dataclass
class _Look:
    """The policy after a round: what is pursued, what has stopped, and who gets more seeds."""

    settings: JobSettings
    jobs: dict[str, Job]  # by cell id
    so_far: SoFar

    @cached_property
    def pursued(self) -> list[Comparison]:
        """The main comparisons and those of `settle_also`, where this grid holds their cells."""
        settings, study = self.settings, self.so_far.results()
        study = with_agreement(study, replace(settings.report, measure=settings.settle))
        kinds = {Kind.MAIN, *(Kind.VARIANTS if x == "models" else x for x in settings.settle_also)}
        if not any(job.settings.k for job in self.jobs.values()):
            kinds.add(Kind.VARIANTS)  # without demonstrations there is nothing else to compare
        study = replace(study, measures=[m for m in study.measures if m.name == settings.settle])
        analysis = Analysis(study, replace(settings.report, measure=None))
        between = analysis.between_variants if Kind.VARIANTS in kinds else []
        return [
            each
            for each in (*analysis.within_panels, *between)
            if each.kind in kinds
            and any(all(_id(cell) in self.jobs for cell in pair.cells) for pair in each.pairs)
        ]

    def why_stopped(self, comparison: Comparison) -> Stop | None:
        """None while it is open, and more seeds may be run for it."""
        headline, cells = comparison.headline, _deciding_cells(comparison)
        if headline.verdict not in (None, Verdict.INCONCLUSIVE):
            return Stop.SETTLED
        if headline.verdict is None or headline.is_hopeless:
            return Stop.DATA
        if Stop.MAX_REQUESTS in self.so_far.caps:
            return Stop.MAX_REQUESTS
        if any(_id(cell) in self._unaffordable for cell in cells):
            return Stop.MAX_COST
        return Stop.MAX_SEEDS if all(map(self._is_capped, cells)) else None

    def next_seeds(self) -> dict[str, int]:
        """How many each cell is to have: the most that any of its comparisons wants."""
        now = {job.cell.id: len(seeds) for job, seeds in self.so_far.asked}
        if Stop.MAX_REQUESTS in self.so_far.caps:
            return now
        wanted = dict(now)
        for comparison in self.pursued:
            cells = [cell for cell in _deciding_cells(comparison) if _id(cell) in now]
            if any(_id(cell) in self.so_far.failed | self._unaffordable for cell in cells):
                continue
            is_open = self.why_stopped(comparison) is None
            look = next_look(min(now[_id(cell)] for cell in cells)) if is_open else 0
            for cell in cells:
                seeds = max(look, _level(comparison)) if cell.k else look
                wanted[_id(cell)] = max(wanted[_id(cell)], min(seeds, self.settings.max_seeds))
        for again in (job.cell for job in self.jobs.values() if job.settings.asking):
            firsts = (key for key, job in self.jobs.items() if is_asking_of(again, job.cell))
            wanted[again.id] = max(wanted[key] for key in (again.id, *firsts))
        if wanted == now:
            # The report will also see the seeds that an earlier sweep left, so look at those too.
            return {cell: max(seeds, self._on_disk(cell)) for cell, seeds in now.items()}
        return wanted

    def stops(self) -> dict[str, Stop]:
        return {
            _id(pair.cell): self.why_stopped(each) or Stop.MAX_SEEDS
            for each in self.pursued
            if each.is_main
            for pair in each.pairs
        }

    def lines(self) -> list[str]:
        stops = {each: self.why_stopped(each) for each in self.pursued}
        states = {each: _STATES.get(stop, "given up") for each, stop in stops.items()}
        counts = ", ".join(f"{n} {state}" for state, n in Counter(states.values()).items())
        return [
            f"\nOf the comparisons that this sweep settles: {counts or 'none can be made'}.",
            *(f"  {state:<9} {headline_line(each)}" for each, state in states.items()),
        ]

    def _is_capped(self, cell: CellResult) -> bool:
        """A greedy cell without demonstrations is full sooner: it answers each block only once."""
        most = self.settings.max_seeds
        if not (cell.k or cell.is_repeated):
            job = self.jobs.get(_id(cell))
            most = min(most, len(job.blocks)) if job else 0
        return len(cell.records) >= most

    @cached_property
    def _unaffordable(self) -> frozenset[str]:
        priced = (key for key, job in self.jobs.items() if is_priced(job))
        return frozenset(priced if Stop.MAX_COST in self.so_far.caps else ())

    def _on_disk(self, cell_id: str) -> int:
        return next(seed for seed in count() if (cell_id, seed) not in self.so_far.finished)


def _series(settings: CellSettings) -> tuple[str, float]:
    """A key that is equal for one cell at any k and limit, and its limit."""
    return without(settings, "k", "limit"), settings.get("limit") or math.inf


def _has_variants(jobs: Sequence[Job]) -> bool:
    cells = {job.cell.id: job.cell.settings for job in jobs}.values()
    return any(len({without(each, group) for each in cells}) < len(cells) for group in GROUPS)


def _deciding_cells(comparison: Comparison) -> list[CellResult]:
    """The effect of k is decided by the largest and the smallest alone."""
    return comparison.headline.cells if comparison.kind is Kind.K else comparison.cells


def _level(comparison: Comparison) -> int:
    """A perturbation's headline rests on the seeds that all of its k have, so they keep level.

    Gold does not: at one k it may have many more seeds, because a perturbation needed them.
    """
    if not comparison.is_main or comparison.pairs[0].cell.is_gold:
        return 0
    return max(min(len(cell.records) for cell in pair.cells) for pair in comparison.pairs)


def _id(cell: CellResult) -> str:
    return cell.about.cell_id
