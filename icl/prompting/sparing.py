"""Which prompts a perturbation leaves alone by design, told from a cell's stored settings."""

from collections.abc import Mapping
from fractions import Fraction
from typing import Any


def quota(rate: float, shown: int) -> int:
    """How many of so many demonstrations a rate changes: the nearest number, rounded up at half."""
    return int(Fraction(str(rate)) * shown + Fraction(1, 2))


def is_spared(settings: Mapping[str, Any], config: Mapping[str, Any], shown: int) -> bool:
    """Whether an unchanged prompt with so many demonstrations is an outcome of the perturbation.

    If not, the perturbation could not act there, and the prompt is no evidence about it.
    """
    own = {key.removeprefix("perturbation."): value for key, value in settings.items()}
    return shown > 0 and _spares(own | {"name": settings.get("perturbation")}, shown)


def _spares(own: Mapping[str, Any], shown: int) -> bool:
    is_plain_shuffle = own.get("derange") is False and shown > 1
    parts = [part for part in own.get("parts") or () if isinstance(part, Mapping)]
    # In a mix, a part such as gold, which has no rate since it changes nothing, may get them all.
    has_idle_share = "shares" in own and any("rate" not in part for part in parts)
    return (
        quota(own.get("rate", 1), shown) == 0
        or is_plain_shuffle
        or own.get("name") == "random_label"  # the draw may give every label back
        or has_idle_share
        or any(_spares(part, shown) for part in parts)
    )
