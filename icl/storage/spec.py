"""A cell as data: all that a job is told, composed once and from then on only loaded."""

from collections.abc import Mapping
from copy import deepcopy
from pathlib import Path
from typing import Any, Self

from icl.storage.schema import Stored

GROUPS = ("model", "dataset", "task", "perturbation", "prompt", "selection")
# These are the same for all cells of a grid.
SWEEP_WIDE = (
    *("study", "output_dir", "dry_run", "max_cost", "report", "logprob", "metrics", "judge"),
    *("settle", "settle_also", "max_seeds", "trim", "pick", "search_seed", "max_requests"),
)


class CellSpec(Stored):
    """Nothing in it refers to a YAML file, and a placeholder stands for each key."""

    config: dict[str, Any]
    overrides: tuple[str, ...] = ()  # what would be typed for this cell alone

    @property
    def output_dir(self) -> Path:
        return Path(str(self.config["output_dir"])).expanduser().absolute()

    def has(self, key: str) -> bool:
        node: Any = self.config
        for name in key.split("."):
            if not isinstance(node, dict) or name not in node:
                return False
            node = node[name]
        return True

    def with_values(self, values: Mapping[str, Any]) -> Self:
        """By dotted key."""
        config = deepcopy(self.config)
        for key, value in values.items():
            *parents, name = key.split(".")
            node = config
            for parent in parents:
                node = node.setdefault(parent, {})
            node[name] = value
        return self.model_copy(update={"config": config})
