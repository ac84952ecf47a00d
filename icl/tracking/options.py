"""The `wandb` settings."""

from dataclasses import dataclass
from typing import Literal, get_args

from icl.errors import did_you_mean, require

Mode = Literal["auto", "online", "offline", "disabled"]


@dataclass(frozen=True, kw_only=True)
class WandbOptions:
    mode: Mode = "auto"
    project: str = "icl"
    entity: str | None = None
    tags: tuple[str, ...] = ()
    notes: str | None = None
    texts: bool = False

    def __post_init__(self) -> None:
        modes = get_args(Mode)
        require(
            self.mode in modes,
            f"wandb.mode cannot be '{self.mode}'. {did_you_mean(str(self.mode), modes)}",
        )
        for key, name in (("project", self.project), ("entity", self.entity)):
            require(
                name is None or _is_valid_name(name),
                f"wandb.{key} cannot be '{name}'. Use 1 to 128 characters, none of / \\ # ? % :",
            )
        for tag in self.tags:
            require(0 < len(tag) <= 64, f"wandb.tags cannot hold '{tag}'. Use 1 to 64 characters.")


def _is_valid_name(name: str) -> bool:
    return bool(name.strip()) and len(name) <= 128 and set(name).isdisjoint("/\\#?%:")
