"""Taking keys out of overrides and configuration, before Hydra writes its copies of them."""

from collections.abc import Sequence
from typing import Any

from omegaconf import DictConfig, OmegaConf, flag_override

from icl.cli.grid import key_of, parse
from icl.credentials import hidden, placeholders
from icl.errors import require


def without_keys(overrides: Sequence[str]) -> list[str]:
    return list(map(_without_keys, overrides))


def hide_keys(config: DictConfig) -> None:
    """For those that a YAML file spells out."""
    written: Any = OmegaConf.to_container(config)
    if "hydra" in written:
        written["hydra"] = {"sweeper": {"params": written["hydra"]["sweeper"].get("params")}}
    if (clean := hidden(written)) != written:
        with flag_override(config, "readonly", False):
            config.merge_with(clean)


def _without_keys(text: str) -> str:
    override, key = parse(text), key_of(text)
    value: Any = override.value()
    if override.is_sweep_override():
        value = list(override.sweep_iterator()) if override.is_choice_sweep() else None
        value = [getattr(each, "text", each) for each in value or ()]
    found = placeholders(value, key)
    require(
        not (found and key.startswith("hydra")),
        f"{key} holds a key, and Hydra would write it to a file. Export it: workers inherit it.",
    )
    for secret in sorted(found, key=lambda secret: -len(secret)):
        text = text.replace(secret, found[secret])
    return text
