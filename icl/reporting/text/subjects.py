"""What a reader takes for one thing: a model on a dataset, whatever the sizes of its runs.

A pilot and the run that settles part of it asked other questions, so they are two panels. Their
headlines still belong in one list.
"""

from collections.abc import Sequence
from typing import TypeVar

from icl.analysis.between import Between
from icl.analysis.cells import CellResult
from icl.analysis.comparisons import SMALLER_K, Comparison
from icl.analysis.labels import assignment, group_of
from icl.stats.verdicts import Verdict

SIZES = ("limit", "questions_per_seed")
Headline = TypeVar("Headline", Comparison, Between)


def subject_of(cell: CellResult, across: str | None = None) -> str:
    """Such as "gpt2 on squad (prompt=short)", less the group of settings that is compared."""
    name = " on ".join(str(cell.settings[key]) for key in ("model", "dataset") if key != across)
    others = [
        assignment(key, value)
        for key, value in cell.label.varying.items()
        if group_of(key) not in (across, "perturbation", *SIZES)
    ]
    return f"{name} ({', '.join(others)})" if others else name


def ks_of(comparison: Comparison | Between) -> list[int]:
    return [pair.cell.k for pair in comparison.headline.pairs]


def outdone(comparisons: Sequence[Headline]) -> list[Headline]:
    """Those that another run has since decided, or has given the same verdict from more answers."""
    ranked = sorted(comparisons, key=lambda each: (_is_decided(each), _answers(each)))
    return [
        each
        for place, each in enumerate(ranked)
        if any(_outdoes(later, each) for later in ranked[place + 1 :])
    ]


def _outdoes(one: Headline, other: Headline) -> bool:
    return (
        _question(one) == _question(other)
        and set(ks_of(other)) <= set(ks_of(one))
        and (not _is_decided(other) or one.headline.verdict == other.headline.verdict)
    )


def _question(comparison: Comparison | Between) -> tuple[object, ...]:
    sides = (comparison.variant, comparison.reference) if isinstance(comparison, Between) else ()
    smaller_k = comparison.baseline == SMALLER_K and comparison.headline.pairs[0].baseline.k
    return comparison.perturbation, comparison.baseline, smaller_k, *sides


def _is_decided(comparison: Comparison | Between) -> bool:
    return comparison.headline.verdict not in (None, Verdict.INCONCLUSIVE)


def _answers(comparison: Comparison | Between) -> int:
    return found.answers if (found := comparison.headline.estimate) else 0
