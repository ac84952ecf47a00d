"""The command line of `icl`: its overrides apart from Hydra's flags, and what those mean here."""

import argparse
import os
import shlex
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import Any

from hydra._internal.utils import get_args_parser
from hydra.plugins.completion_plugin import CompletionPlugin

from icl.cli.configuring.composing import compose_base, hydra_session, search_also
from icl.cli.configuring.forms import as_typed
from icl.cli.configuring.launching import with_launcher_settings
from icl.cli.configuring.overrides import expand, is_swept, key_of, merged, parse, prepare, quoted
from icl.errors import UserError, require
from icl.sweep import terminal

_TAKE_A_PATH = {"--config-dir", "-cd", "--config-path", "-cp", "--experimental-rerun"}
_SHELL_COMMANDS = ("install", "uninstall", "query")
_SHELLS = ("bash", "zsh", "fish")


@dataclass(frozen=True)
class CommandLine:
    overrides: list[str]
    flags: argparse.Namespace

    @property
    def folders(self) -> list[Path]:
        """Of the user's options and modules."""
        folders = [path.removeprefix("file://") for path in _search_path(self.overrides)]
        return [Path(each).absolute() for each in (*self.flags.config_dir[-1:], *folders)]

    def for_hydra(self) -> list[str]:
        """The arguments that Hydra's own parser gets."""
        flags = self.flags
        folder = [f"--config-dir={each}" for each in flags.config_dir[-1:]]
        if flags.shell_completion:
            return [*self.overrides, "--shell-completion", *_prepare_completion()]
        if flags.hydra_help:
            return ["--hydra-help"]
        shown = [f"--{name}={value}" for name in ("cfg", "info") if (value := getattr(flags, name))]
        if shown or flags.help:
            shown += [f"--package={flags.package}"] if flags.package else []
            shown += [f"--{name}" for name in ("help", "resolve") if getattr(flags, name)]
            return [*prepare(with_launcher_settings(self._first_job())), *folder, *shown]
        multirun = ["--multirun"] if flags.multirun else []
        return [*prepare(with_launcher_settings(self.overrides)), *folder, *multirun]

    def _first_job(self) -> list[str]:
        """Hydra can show the settings of only one job."""
        if not any(is_swept(text) or key_of(text) == "experiment" for text in self.overrides):
            return self.overrides
        with hydra_session(self.folders):
            base = compose_base(with_launcher_settings(self.overrides))
            search_also(base.hydra.searchpath)
            params: Any = base.hydra.sweeper.params or {}
            jobs = expand(params, self.overrides)
        if len(jobs) > 1 and not self.flags.help:
            terminal.note(f"This is the first of {len(jobs):,} jobs. dry_run=cost checks them all.")
        return jobs[0]


def read_command_line(arguments: Sequence[str]) -> CommandLine:
    """Flags may be typed anywhere among the overrides."""
    typed, others = _split(arguments)
    flags = _parse_flags(others)
    _require_usable(flags)
    if flags.shell_completion:
        require(
            len(typed) == 1 and typed[0] in [f"{c}={s}" for c in _SHELL_COMMANDS for s in _SHELLS],
            'For completion, write eval "$(icl -sc install=bash)", or zsh or fish in its place.',
        )
        return CommandLine(typed, flags)
    overrides = as_typed([*typed, *flags.overrides])
    # Hydra keeps only the last --config-dir.
    if earlier := [f"file://{Path(each).absolute()}" for each in flags.config_dir[-2::-1]]:
        paths = ",".join(map(quoted, [*earlier, *_search_path(overrides)]))
        overrides = merged(overrides, [f"hydra.searchpath=[{paths}]"])
    return CommandLine(overrides, flags)


def _split(arguments: Sequence[str]) -> tuple[list[str], list[str]]:
    overrides, others = list[str](), list[str]()
    for before, text in zip(["", *arguments], arguments, strict=False):
        is_override = ("=" in text or text.startswith("~")) and not text.startswith("-")
        (overrides if is_override and before not in _TAKE_A_PATH else others).append(text)
    return overrides, others


def _parse_flags(arguments: Sequence[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        parents=[get_args_parser()], add_help=False, conflict_handler="resolve", exit_on_error=False
    )
    parser.add_argument("--config-dir", "-cd", action="append", default=[])
    try:
        flags, unknown = parser.parse_known_args(arguments)
    except argparse.ArgumentError as error:
        raise UserError(f"{error}. icl --hydra-help lists the flags.") from None
    for text in unknown:
        raise UserError(
            f"Unknown argument {text.partition('=')[0]}. Write a setting as key=value: "
            "icl --help lists the settings, and icl --hydra-help the flags."
        )
    return flags


def _require_usable(flags: argparse.Namespace) -> None:
    for folder in flags.config_dir:
        require(Path(folder).is_dir(), f"--config-dir {folder} is not a folder.")
    require(
        flags.config_path is None,
        "icl needs its own configuration, so it takes no --config-path. To add yours, write "
        "--config-dir DIR. To repeat a study, write icl-study rerun DIR output_dir=NEW.",
    )
    require(
        flags.config_name in (None, "config", "config.yaml"),
        "icl needs its own configuration, so it takes no --config-name. Save your settings as "
        "DIR/experiment/NAME.yaml, and write --config-dir DIR experiment=NAME.",
    )
    require(
        flags.experimental_rerun is None,
        "In place of --experimental-rerun, write icl-study rerun DIR output_dir=NEW.",
    )
    require(not (flags.run and flags.multirun), "Give either --run or --multirun.")
    require(not (flags.cfg and flags.info), "Give either --cfg or --info.")
    require(
        bool(flags.cfg or flags.help or not (flags.resolve or flags.package)),
        "--resolve and --package only change how the settings are shown. Add --cfg job.",
    )


def _search_path(overrides: Sequence[str]) -> list[str]:
    values = (parse(text).value() for text in overrides if key_of(text) == "hydra.searchpath")
    return [str(path) for value in values if isinstance(value, list) for path in value]


def _prepare_completion() -> list[str]:
    """Leave in the shell's line only what Hydra can compose. Returns the line's --config-dir."""
    if not (line := os.environ.get("COMP_LINE")):
        return []
    before, _, last = CompletionPlugin.strip_python_or_app_name(line).rpartition(" ")
    if last.startswith("-") or before.rpartition(" ")[2] in _TAKE_A_PATH:
        raise SystemExit(0)  # the shell then offers files
    words, overrides = before.split(), list[str]()
    with suppress(ValueError):  # an open quote
        words = shlex.split(before)
    for text in _split(words)[0]:
        with suppress(UserError):
            overrides += [each for each in prepare(as_typed([text])) if not is_swept(each)]
    overrides = [text for text in overrides if " " not in text]  # Hydra splits the line at spaces
    os.environ["COMP_LINE"] = " ".join(["icl", *overrides, last.lstrip("'\"")])
    pairs = pairwise(words)
    folders = [os.path.expanduser(path) for flag, path in pairs if flag in ("--config-dir", "-cd")]
    return [f"--config-dir={path}" for path in folders if os.path.isdir(path)]
