"""Settling: run a round, look, and go on with the comparisons that are still open.

Every run takes the looks from the first one on, and at each sees only the seeds that it would have
had by then. Seeds that are on disk already cost nothing. So a kill and a resume, or a raised cap,
end as one long run would.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import count

from icl.analysis.analysis import Analysis
from icl.analysis.between import Between
from icl.analysis.cells import CellResult
from icl.analysis.comparisons import SMALLER_K, Comparison
from icl.analysis.loading import Contents, read_contents
from icl.stats.looks import next_look
from icl.stats.verdicts import Verdict
from icl.storage.manifest import Stop
from icl.storage.spending import total_spent
from icl.sweep import terminal
from icl.sweep.cost import admit, is_priced
from icl.sweep.job import Assignment, Job
from icl.sweep.plan import Plan
from icl.sweep.rounds import Rounds
from icl.types import GOLD

Sizes = dict[str, int]  # how many seeds each cell has, by its id
Pursuit = Comparison | Between
# Puts on the manifest what is asked and, once settling has ended, why each cell stopped.
Recorder = Callable[[Sequence[Assignment], Mapping[str, Stop] | None], None]


def first_round(plan: Plan) -> list[Assignment]:
    return _assignments(plan.jobs, _first_sizes(plan))


@dataclass
class Settler:
    plan: Plan
    rounds: Rounds
    record: Recorder
    _failed: set[str] = field(default_factory=set)
    _out_of_money: bool = False

    def run(self) -> None:
        jobs, tally = self.plan.jobs, self.rounds.tally
        sizes, wanted = dict.fromkeys(_first_sizes(self.plan), 0), _first_sizes(self.plan)
        contents: Contents | None = None
        pursuits: list[Pursuit] = []
        while wanted != sizes:
            left = self.plan.unfinished(_assignments(jobs, wanted))
            left = [each for each in left if each.job.cell.id not in self._failed]
            if not self._can_pay_for(left):
                if contents is None:
                    self.record(_assignments(jobs, wanted), None)
                    for job in jobs:
                        tally.fail(job.cell, "max_cost does not cover the first round")
                    return
                self._out_of_money = True
            else:
                sizes = wanted
                if left or contents is None:
                    self.record(_assignments(jobs, sizes), None)
                    self._run(left)
                    if tally.interrupted:
                        return
                    contents = read_contents([self.plan.settings.output_dir])
                pursuits = self._look(contents, sizes)
                if left:
                    terminal.show_look(pursuits, self._why_stopped)
            wanted = self._next_sizes(pursuits, sizes)
            if wanted == sizes:  # an earlier sweep may have left more, which the report will see
                wanted = {cell: max(size, self._on_disk(cell)) for cell, size in sizes.items()}
        if not self._failed:
            self.record(_assignments(jobs, sizes), self._stops(pursuits))

    def _run(self, assignments: Sequence[Assignment]) -> None:
        finished = self.rounds.run(assignments)
        self.plan.finished.update((job.cell.id, seed) for job, seeds in finished for seed in seeds)
        self._failed |= {each.job.cell.id for each in assignments} - {
            j.cell.id for j, _ in finished
        }

    def _look(self, contents: Contents, sizes: Sizes) -> list[Pursuit]:
        settings, study = self.plan.settings, contents.with_first_seeds(sizes).study()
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
            if any(all(_id(cell) in sizes for cell in part.cells) for part in each.parts)
        ]

    def _why_stopped(self, pursuit: Pursuit) -> Stop | None:
        """None while it is open, and more seeds may be run for it."""
        headline, cells = pursuit.headline, _cells(pursuit)
        if headline.verdict not in (None, Verdict.INCONCLUSIVE):
            return Stop.SETTLED
        if headline.verdict is None or headline.is_hopeless:
            return Stop.DATA
        if self._out_of_money and any(_id(cell) in self._priced() for cell in cells):
            return Stop.MAX_COST
        return Stop.MAX_SEEDS if self._is_capped(pursuit, _paired_seeds(cells)) else None

    def _is_capped(self, pursuit: Pursuit, seeds: int) -> bool:
        """Gold may have reached the cap for others' sake, while no_demos still lacks questions."""
        blocks = {job.cell.id: len(job.blocks) for job in self.plan.jobs}
        cap = self.plan.settings.max_seeds
        zero_shot = (cell for cell in _cells(pursuit) if not cell.k and _id(cell) in blocks)
        return seeds >= cap and all(len(c.draws) >= min(cap, blocks[_id(c)]) for c in zero_shot)

    def _next_sizes(self, pursuits: Sequence[Pursuit], sizes: Sizes) -> Sizes:
        wanted, cap = dict(sizes), self.plan.settings.max_seeds
        frozen = self._priced() if self._out_of_money else set()
        for pursuit in pursuits:
            own = [cell for cell in _cells(pursuit) if _id(cell) in sizes]
            if any(_id(cell) in self._failed | frozen for cell in own):
                continue
            is_open = self._why_stopped(pursuit) is None
            more = next_look(min(sizes[_id(cell)] for cell in own)) if is_open else 0
            for cell in own:
                size = max(more, _level(pursuit) if cell.k else 0)
                wanted[_id(cell)] = max(wanted[_id(cell)], min(size, cap))
        return wanted

    def _stops(self, pursuits: Sequence[Pursuit]) -> dict[str, Stop]:
        return {
            _id(part.pairs[0].cell): self._why_stopped(each) or Stop.MAX_SEEDS
            for each in pursuits
            if isinstance(each, Comparison) and each.is_main
            for part in each.parts
        }

    def _can_pay_for(self, assignments: Sequence[Assignment]) -> bool:
        """A round runs whole or not at all. The cap is for all that the study has spent."""
        settings = self.plan.settings
        if settings.max_cost is None or not assignments:
            return True
        left = settings.max_cost - total_spent(settings.output_dir)
        return not admit(assignments, left, self.rounds.launcher.in_parallel).refused

    def _on_disk(self, cell_id: str) -> int:
        return next(seed for seed in count() if (cell_id, seed) not in self.plan.finished)

    def _priced(self) -> set[str]:
        return {job.cell.id for job in self.plan.jobs if is_priced(job)}


def _first_sizes(plan: Plan) -> Sizes:
    return {job.cell.id: min(next_look(0), plan.settings.max_seeds) for job in plan.jobs}


def _assignments(jobs: Sequence[Job], sizes: Sizes) -> list[Assignment]:
    return [Assignment(job, job.distinct_seeds(range(sizes[job.cell.id]))) for job in jobs]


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
