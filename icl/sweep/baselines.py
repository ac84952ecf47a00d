"""The cells that a settling grid cannot do without: gold, and no demonstrations."""

from collections.abc import Sequence
from dataclasses import replace

from icl.prompting.perturbation import Perturbation
from icl.prompting.perturbations.answers import gold
from icl.sweep.settings import JobSettings
from icl.types import GOLD

UNPERTURBED = Perturbation(name=GOLD, function=gold)
_GOLD_NODE = {"_target_": f"{gold.__module__}.{gold.__name__}", "rate": 1.0}


def with_baselines(grid: Sequence[JobSettings]) -> list[JobSettings]:
    """The plan merges the duplicates."""
    golds = [as_gold(settings) for settings in grid if settings.k]
    return [*grid, *golds, *(at_k(settings, 0) for settings in golds)]


def as_gold(settings: JobSettings) -> JobSettings:
    return replace(
        settings,
        perturbation=UNPERTURBED,
        config={**settings.config, "perturbation": _GOLD_NODE},
        overrides=(*_without(settings.overrides, "perturbation"), f"perturbation={GOLD}"),
    )


def at_k(settings: JobSettings, k: int) -> JobSettings:
    overrides = (*_without(settings.overrides, "k"), f"k='{k}'")
    return replace(settings, k=k, config={**settings.config, "k": k}, overrides=overrides)


def _without(overrides: Sequence[str], group: str) -> list[str]:
    def group_of(override: str) -> str:
        return override.partition("=")[0].lstrip("+~").partition(".")[0]

    return [override for override in overrides if group_of(override) != group]
