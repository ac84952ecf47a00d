"""Perturbations made of others. What they change and keep follows from their parts."""

from collections.abc import Sequence

from icl.errors import require
from icl.prompting.perturbation import PARTS, Perturbation, Scene, drawn_as, perturbation
from icl.types import Demonstration

_of_parts = perturbation(changes=PARTS, breaks=[], together=True)


@drawn_as("chain")
@_of_parts
def chain(
    demos: Sequence[Demonstration], scene: Scene, parts: Sequence[Perturbation]
) -> Sequence[Demonstration]:
    """Every part in turn, on each demonstration."""
    for part in parts:
        demos = part.apply_to(demos, scene)
    return demos


@drawn_as("mix")
@_of_parts
def mix(
    demos: Sequence[Demonstration],
    scene: Scene,
    parts: Sequence[Perturbation],
    shares: tuple[float, ...] | None = None,
) -> list[Demonstration]:
    """One part for each demonstration, in proportion to `shares` (equal by default)."""
    weights = shares or [1.0] * len(parts)
    require(
        len(weights) == len(parts) and min(weights) > 0,
        "perturbation.shares needs one number above 0 for each of perturbation.parts.",
    )
    # Each goes to the part furthest behind its share; the seed settles ties.
    places: dict[int, list[int]] = {index: [] for index in range(len(parts))}
    tie_order = sorted(places, key=lambda index: (index + scene.seed) % len(parts))
    for place in range(len(demos)):
        behind = min(tie_order, key=lambda index: (len(places[index]) + 0.5) / weights[index])
        places[behind].append(place)
    result = list(demos)
    for part, own in zip(parts, places.values(), strict=True):
        for place, new in zip(own, part.apply_to([demos[i] for i in own], scene), strict=True):
            result[place] = new
    return result
