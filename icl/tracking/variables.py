"""W&B's own environment variables: which of them a study overrules. wandb obeys the others."""

import os

from icl.credentials import hidden
from icl.tracking.destination import KEPT, from_variable
from icl.tracking.options import WandbOptions

_MODES = {"offline": "offline", "dryrun": "offline", "disabled": "disabled"}
_ON, _OFF = ("1", "true", "t", "yes", "y", "on"), ("0", "false", "f", "no", "n", "off")
# Under each reason, the variables, and the values that ask for nothing other than what is done.
_OVERRULED: dict[str, dict[str, tuple[str, ...]]] = {
    "each run is one cell's, and is named after it": {
        **dict.fromkeys(("NAME", "RUN_ID", "RUN_GROUP", "JOB_TYPE", "SWEEP_ID"), ()),
        **dict.fromkeys(("RESUME", "RESUME_FROM", "FORK_FROM"), ()),
        "LAUNCH": _OFF,
        "REINIT": ("create_new",),
    },
    "no console, code or git state is logged": {
        "CONSOLE": ("off",),
        "SAVE_CODE": _OFF,
        "DISABLE_GIT": _ON,
    },
    "W&B's own messages are not shown": {"SILENT": _ON},
    "tables wait beside their runs, which WANDB_DIR moves": {"DATA_DIR": ()},
}


def mode_of(options: WandbOptions) -> str:
    if options.mode != "auto":
        return options.mode
    return _MODES.get(os.environ.get("WANDB_MODE", ""), "auto")


def overruled(options: WandbOptions, is_online: bool) -> list[str]:
    """A sentence for each cause."""
    causes: dict[str, list[str]] = {}
    for key in KEPT:
        value = list(options.tags) if key == "tags" else getattr(options, key)
        if from_variable(key) not in (None, hidden(value)):
            causes[f"the study's wandb.{key} holds until it is given anew"] = [key.upper()]
    wanted, mode = os.environ.get("WANDB_MODE"), "online" if is_online else "offline"
    if wanted and _MODES.get(wanted, wanted) != mode:
        causes[f"this logs {mode}"] = ["MODE"]
    for cause, variables in _OVERRULED.items():
        causes[cause] = [
            name
            for name, harmless in variables.items()
            if os.environ.get(f"WANDB_{name}", "").lower() not in ("", *harmless)
        ]
    return [
        f"{', '.join(f'WANDB_{name}' for name in names)} {'are' if names[1:] else 'is'} "
        f"overruled: {cause}."
        for cause, names in causes.items()
        if names
    ]
