"""Hydra's and OmegaConf's errors, said as a cause and a fix."""

import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from hydra.errors import HydraException, MissingConfigException
from omegaconf import DictConfig
from omegaconf.errors import MissingMandatoryValue, OmegaConfBaseException

from icl.errors import UserError, did_you_mean, explain, is_disk_full, missing_extra
from icl.sweep import terminal
from icl.sweep.ctrl_c import heeding_ctrl_c

_LAUNCHER_EXTRAS = {"joblib": "joblib", "submitit_slurm": "slurm", "submitit_local": "slurm"}
# For a hub name or a path that was typed in place of a preset.
_NAMES_ELSEWHERE = {
    "model": "model=hf model.name={0}",
    "dataset": "dataset=file dataset.eval={0}, or for the hub, dataset=hub dataset.name={0}",
    "prompt": "prompt=file prompt.path={0}",
}
_REWORDED = {
    r"Sweep parameters '\+*([^=]*)=": "{0} has several values. To sweep over them, add -m.",
    r"Could not append to config. An item is already at '([^']*)'": (
        "{0} is set already. Write it without the +, or with two."
    ),
    r"Could not delete from config. '([^']*)' does not": (
        "{0} is unknown or null, so there is nothing to delete. Leave ~{0} out."
    ),
    r"Could not delete from config. The value of '([^']*)'": (
        "{0} has another value. To delete it whatever that is, write ~{0} alone."
    ),
    r"Error locating target '([^']*)'": (
        "{0} cannot be imported. Put its module in the --config-dir folder, the working folder "
        "or PYTHONPATH."
    ),
}


@contextmanager
def as_user_errors() -> Iterator[None]:
    try:
        yield
    except (HydraException, OmegaConfBaseException) as error:
        raise _explain(error) from error


@contextmanager
def exiting_on_mistakes() -> Iterator[None]:
    try:
        with heeding_ctrl_c(), as_user_errors():
            yield
    except (UserError, OSError) as error:
        terminal.error(explain(error))
        sys.exit(1 if is_disk_full(error) else 2)
    except KeyboardInterrupt:
        sys.exit(130)


def _explain(error: Exception) -> UserError:
    message, cause = str(error), error.__cause__
    if isinstance(error, MissingConfigException) and error.missing_cfg_file:
        group, _, option = error.missing_cfg_file.rpartition("/")
        if group == "hydra/launcher" and option in _LAUNCHER_EXTRAS:
            return missing_extra(_LAUNCHER_EXTRAS[option], f"hydra/launcher={option}")
        kind, _, typed = error.missing_cfg_file.partition("/")
        if kind in _NAMES_ELSEWHERE and ("/" in typed or (kind != "model" and "." in typed)):
            fix = _NAMES_ELSEWHERE[kind].format(typed)
            return UserError(f"Unknown {kind} '{typed}': that is no preset. Write {fix}")
        options = [name for name in error.options or () if not name.startswith("_")]
        return UserError(f"Unknown {group or 'config'} '{option}'. {did_you_mean(option, options)}")
    if isinstance(error, MissingMandatoryValue):
        return UserError(f"Set {error.full_key}: this option has no default for it.")
    if found := re.match(r"Could not override '([^']*)'\.\nTo append", message):
        return _unknown_key(
            found[1], getattr(cause, "parent_node", None), getattr(cause, "key", "")
        )
    if found := re.match(r"Ambiguous value for argument '([^=]*)=", message):
        return UserError(
            f"{found[1]} has several values. To sweep over them, add -m. "
            "For a list, use [brackets]; for text with commas, \"key='two pairs, of quotes'\"."
        )
    for pattern, advice in _REWORDED.items():
        if found := re.match(pattern, message):
            return UserError(advice.format(*found.groups()))
    return UserError(" ".join(re.split(r"\n\nConfig search path|\n *full_key", message)[0].split()))


def _unknown_key(key: str, parent: object, missing: str) -> UserError:
    keys = [str(name) for name in parent] if isinstance(parent, DictConfig) else []
    known = [name for name in keys if not name.startswith("_") and name != "hydra"]
    if key == "prompt.path":
        return UserError("prompt.path needs prompt=file.")
    if "." not in key:
        return UserError(f"Unknown key {key}. {did_you_mean(missing, [*known, 'experiment'])}")
    if not known:
        return UserError(f"Unknown key {key}. To add it, write +{key}=...")
    return UserError(f"Unknown key {key}. {did_you_mean(missing, known)}")
