"""Commands as a person would type them: to resume a study, to rebuild its report, to repeat it."""

import re
import shlex
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from icl.analysis.analysis import Analysis
from icl.analysis.cells import Study, group_by
from icl.storage.manifest import Grid
from icl.storage.records import CELLS, Record, study_folder
from icl.tasks.measure import Unit

GROUPS = ("model", "dataset", "task", "perturbation", "prompt", "selection")
KEYWORDS = ("null", "true", "false", "inf", "nan")


@dataclass(frozen=True)
class Command:
    """A grid for `icl`."""

    overrides: Mapping[str, tuple[str, ...]]  # each key, with any + before it, and its values
    config_dirs: tuple[str, ...] = ()
    working_dir: str | None = None  # unknown for a study of the first release
    is_multirun: bool = False

    def __str__(self) -> str:
        overrides = {key: ",".join(values) for key, values in self.overrides.items()}
        is_grid = "experiment" in overrides or any(len(v) > 1 for v in self.overrides.values())
        words = ["icl", *["-m"] * (is_grid or self.is_multirun)]
        words += [word for folder in self.config_dirs for word in ("--config-dir", folder)]
        for key, value in overrides.items():
            # In a grid, icl itself puts ++ before a group's dotted keys.
            is_implied = is_grid and "." in key and bare(key).partition(".")[0] in GROUPS
            name = key.removeprefix("++") if is_implied else key
            words.append(name if key.startswith("~") and not value else f"{name}={value}")
        return " ".join(map(shell_word, words))

    def with_values(self, **values: Iterable[object]) -> "Command":
        changed = {key: tuple(map(str, each)) for key, each in values.items()}
        return replace(self, overrides={**self.overrides, **changed})

    def without(self, *keys: str) -> "Command":
        kept = {key: values for key, values in self.overrides.items() if bare(key) not in keys}
        return replace(self, overrides=kept)

    def has(self, key: str) -> bool:
        return key in map(bare, self.overrides)


def chained(commands: Iterable[Command]) -> str:
    return " &&\n".join(map(str, commands))


def shell_word(text: str) -> str:
    """Double quotes around Hydra's own single ones, wherever the shell leaves the rest alone."""
    if "'" in text and not re.search(r'[$`"!]|\\(\\|\n|$)', text):
        return f'"{text}"'
    return shlex.quote(text)


def homes_of(study: Study) -> list[Path]:
    """Where the study's records are now, which a report with `--out` is not."""
    return list(dict.fromkeys(filter(None, (_home(cell.first.record) for cell in study.cells))))


def folders_of(study: Study, fallback: Path) -> list[Path]:
    return homes_of(study) or [fallback.absolute()]


def resume_command(study: Study, fallback: Path) -> str:
    folders = folders_of(study, fallback)
    return " && ".join(f"icl-study resume {shell_word(str(folder))}" for folder in folders)


def report_command(analysis: Analysis, out_dir: Path) -> str:
    folders, options = folders_of(analysis.study, out_dir), analysis.options
    words = ["icl-report", *map(str, folders)]
    words += ["--out", str(out_dir.absolute())] * (folders[0] != out_dir.absolute())
    words += ["--margin", f"{options.margin:g}"]
    if any(measure.unit is Unit.NATS for measure in analysis.study.measures):
        words += ["--logprob-margin", f"{options.logprob_margin:g}"]
    words += ["--measure", options.measure] if options.measure else []
    return " ".join(map(shell_word, words))


def sweep_commands(study: Study) -> list[Command]:
    """What was typed. Cells that no manifest lists get the grids that their jobs add up to."""
    typed = []
    for grid in study.grids:
        asked = grid.invocation
        is_multirun = len(grid.cells) > 1 or grid.settle is not None
        overrides = _parsed(asked.overrides)
        typed.append(Command(overrides, tuple(asked.config_dirs), asked.working_dir, is_multirun))
    listed = {cell.id for grid in study.grids for cell in grid.cells}
    jobs = []
    for cell in study.cells:
        if cell.about.cell_id not in listed:
            seeds = f"[{','.join(map(str, cell.draws))}]"
            jobs.append(Command(_parsed(cell.about.overrides)).with_values(seeds=[seeds]))
    return merged(jobs) + typed


def merged(commands: Iterable[Command]) -> list[Command]:
    """As few grids as hold exactly these jobs: two join where they differ in one key alone."""
    found = list(commands)
    keys = {key: None for command in found for key in command.overrides if _can_be_swept(key)}
    for key in sorted(keys, key=lambda key: (key != "k", key != "perturbation")):

        def rest(command: Command, key: str = key) -> object:
            others = {(k, frozenset(v) if k != key else None) for k, v in command.overrides.items()}
            return frozenset(others), command.config_dirs, command.working_dir

        found = [_joined(alike, key) for alike in group_by(found, rest).values()]
    return found


def job_of(record: Record, grids: Sequence[Grid]) -> Command:
    """A record's own job, with whole paths, so that a wrong folder cannot start a second study."""
    command = Command(_parsed(record.about.overrides), is_multirun=True)
    for grid in reversed(grids):
        if any(cell.id == record.about.cell_id for cell in grid.cells):
            asked = grid.invocation
            launcher = _parsed(text for text in asked.overrides if re.match(r"\+*hydra\b", text))
            folders = tuple(str(Path(asked.working_dir, each)) for each in asked.config_dirs)
            command = Command({**command.overrides, **launcher}, folders, asked.working_dir, True)
            break
    home = _home(record)
    return command.with_values(output_dir=[hydra_value(str(home))]) if home else command


def _joined(alike: Sequence[Command], key: str) -> Command:
    values = dict.fromkeys(value for each in alike for value in each.overrides.get(key, ()))
    return alike[0].with_values(**{key: values}) if values else alike[0]


def _parsed(overrides: Iterable[str]) -> dict[str, tuple[str, ...]]:
    """The last value of each key. Keys that start with _ are a launcher's own."""
    found = {}
    for key, _, value in (text.partition("=") for text in overrides):
        if key == "k":
            found[key] = tuple(value.replace("'", "").split(","))
        elif not bare(key).startswith("_"):
            found[key] = (value,)
    return found


def _can_be_swept(key: str) -> bool:
    return bare(key).partition(".")[0] in (*GROUPS, "k")


def bare(key: str) -> str:
    return key.lstrip("+~")


def _home(record: Record) -> Path | None:
    folder = study_folder(record.folder)
    return folder if record.folder.absolute().is_relative_to(folder / CELLS) else None


def hydra_value(value: Any) -> str:
    if isinstance(value, dict):
        return f"{{{','.join(f'{key}:{hydra_value(each)}' for key, each in value.items())}}}"
    if isinstance(value, list):
        return f"[{','.join(map(hydra_value, value))}]"
    if not isinstance(value, str):
        return "null" if value is None else str(value).lower()
    if re.fullmatch(r"[A-Za-z_/][\w/.+@-]*", value, re.ASCII) and value.lower() not in KEYWORDS:
        return value
    # Backslashes count double before a quote, and before the ${ of an interpolation.
    value = re.sub(r"(\\*)\$\{", r"\1\1\\${", value)
    return "'" + re.sub(r"(\\*)('|\Z)", lambda m: m[1] * 2 + "\\'" * len(m[2]), value) + "'"
