"""The `icl` command."""

import os
import sys

import hydra

from icl.cli.grid import CONF, prepare
from icl.cli.mistakes import exiting_on_mistakes
from icl.cli.sweeper import task
from icl.sweep import terminal

_UNTOUCHED = {"-sc", "--shell-completion"}  # their arguments are not overrides


def main() -> None:
    terminal.show_warnings()
    if os.environ.get("HYDRA_FULL_ERROR") == "1":
        os.environ["ICL_TRACEBACK"] = "1"
    os.environ["HYDRA_FULL_ERROR"] = "1"  # makes Hydra raise its errors to us, not print them
    with exiting_on_mistakes():
        if _UNTOUCHED.isdisjoint(sys.argv):
            sys.argv[1:] = _arranged(sys.argv[1:])
        hydra.main(str(CONF), "config", version_base="1.3")(task)()


def _arranged(arguments: list[str]) -> list[str]:
    """Overrides first and together, as argparse needs them, so that flags may stand anywhere."""
    overrides = [text for text in arguments if "=" in text and not text.startswith("-")]
    launchers = [path.stem for path in (CONF / "_launcher").glob("*.yaml")]
    ready = [f"_launcher={name}" for name in launchers if f"hydra/launcher={name}" in overrides]
    return [*ready, *prepare(overrides), *(text for text in arguments if text not in overrides)]
