"""Whose code a command may run. A study can come from anybody, and names modules to import."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from importlib import import_module
from importlib.machinery import PathFinder
from typing import Any

from icl.credentials import holds_placeholder
from icl.errors import UserError

# Where icl's own classes and functions for each group are defined.
_HOMES = {
    "model": "icl.backends.",
    "judge": "icl.backends.",
    "dataset": "icl.data.",
    "task": "icl.tasks.",
    "prompt": "icl.prompting.",
    "selection": "icl.prompting.",
    "perturbation": "icl.prompting.perturbations.",
}

is_guarded: ContextVar[bool] = ContextVar("is_guarded", default=False)


class Untrusted(UserError):
    """Going on would run code other than icl's, or use a key."""


@contextmanager
def only_our_code(holds: bool = True) -> Iterator[None]:
    from huggingface_hub import constants

    token, was_off = is_guarded.set(holds), constants.HF_HUB_DISABLE_IMPLICIT_TOKEN
    constants.HF_HUB_DISABLE_IMPLICIT_TOKEN = holds or was_off
    try:
        yield
    finally:
        is_guarded.reset(token)
        constants.HF_HUB_DISABLE_IMPLICIT_TOKEN = was_off


def require_ours(target: str, key: str) -> None:
    if is_guarded.get() and not is_ours(target, key):
        raise Untrusted(f"{key} is the code {target}")


def require_harmless(config: Mapping[str, Any]) -> None:
    if is_guarded.get() and config["model"].get("trust_remote_code"):
        raise Untrusted("the model brings its own code")
    if is_guarded.get() and holds_placeholder(config):
        raise Untrusted("its settings take a key")


def is_ours(target: str, key: str) -> bool:
    """A dotted name can also lead through one of our modules to whatever that has imported."""
    module, _, name = target.rpartition(".")
    if not target.startswith(_HOMES.get(key, " ")):
        return False
    try:
        return getattr(getattr(import_module(module), name), "__module__", None) == module
    except (ImportError, AttributeError):
        return False


def foreign_targets(config: Mapping[str, Any]) -> list[str]:
    metrics = config.get("metrics", {}).values()
    named = [("metrics", node) for node in metrics if isinstance(node, str)]
    named += [(key, target) for key, node in config.items() for target in _targets(node)]
    return [target for key, target in named if not is_ours(target, key)]


def foreign_code(config: Mapping[str, Any]) -> Iterator[str]:
    """What a job's configuration would run beside icl, found without importing any of it."""
    for target in foreign_targets(config):
        spec = PathFinder.find_spec(target.partition(".")[0])
        yield f"{target} ({spec.origin})" if spec and spec.origin else target
    for node in (config["model"], config.get("judge") or {}):
        if node.get("trust_remote_code"):
            yield f"the code that comes with the model {node.get('name')}"


def _targets(node: Any) -> Iterator[str]:
    if isinstance(node, Mapping) and "_target_" in node:
        yield str(node["_target_"])
    if isinstance(node, Mapping | list):
        for child in node.values() if isinstance(node, Mapping) else node:
            yield from _targets(child)
