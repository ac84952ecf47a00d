"""The plain grid: one round, of the cells and seeds that were typed."""

from collections.abc import Sequence

from icl.cells.job import Job
from icl.storage.schema import Provenance
from icl.sweep.strategies.second_asking import with_second_askings
from icl.sweep.strategies.strategy import Round, SoFar, Strategy


class Fixed(Strategy):
    key = "fixed"
    is_adaptive = False

    def cells(self, typed: list[Job], recorded: Sequence[Provenance]) -> list[Job]:
        return with_second_askings(typed, recorded)

    def next_round(self, so_far: SoFar) -> Round:
        return Round(so_far.typed)
