"""For stored lines without `is_idle`: whether an unchanged prompt is still evidence."""

from collections.abc import Mapping
from typing import Any

from icl.prompting.perturbation import quota

_LABELS = "icl.prompting.perturbations.labels"


def is_spared(settings: Mapping[str, Any], config: Mapping[str, Any], shown: int) -> bool:
    """`Perturbation.may_spare`, as far as a record's settings and configuration tell it."""
    own = {key.removeprefix("perturbation."): value for key, value in settings.items()}
    return shown > 0 and _spares(own, config.get("perturbation", {}), shown)


def _spares(own: Mapping[str, Any], node: Mapping[str, Any], shown: int) -> bool:
    # A part that was given by its name alone has no stored target.
    target = node.get("_target_") or f"{_LABELS}.{own.get('name')}"
    parts = [part for part in own.get("parts") or () if isinstance(part, Mapping)]
    nodes = {each.get("name"): each for each in node.get("parts") or () if isinstance(each, dict)}
    return (
        quota(own.get("rate", 1), shown) == 0
        or target == f"{_LABELS}.random_label"
        or (own.get("derange") is False and shown > 1)
        or ("shares" in own and any("rate" not in part for part in parts))  # gold has no rate
        or any(_spares(part, nodes.get(part.get("name"), {}), shown) for part in parts)
    )
