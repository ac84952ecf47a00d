"""The plain grid: one round, of the cells and seeds that were typed."""

from icl.sweep.strategies.strategy import Round, SoFar, Strategy


class Fixed(Strategy):
    key = "fixed"
    is_adaptive = False

    def next_round(self, so_far: SoFar) -> Round:
        return Round(so_far.typed)
