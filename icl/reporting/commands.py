"""Commands as a person would type them: to resume a study, to repeat it, to settle a verdict."""

import re
import shlex
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from pathlib import Path
from typing import Any

from icl.analysis.analysis import Analysis
from icl.analysis.between import Between
from icl.analysis.cells import CellResult, Study, group_by
from icl.analysis.comparisons import SMALLER_K, Comparison
from icl.analysis.contrasts import Contrast
from icl.analysis.notes import Remark, WouldSettle
from icl.stats.looks import BLOCK
from icl.storage.manifest import Grid, Stop
from icl.storage.records import CELLS, Record, study_folder
from icl.tasks.measure import Measure, Unit
from icl.types import GOLD

GROUPS = ("model", "dataset", "task", "perturbation", "prompt", "selection")
# A settling command chooses these anew.
SIZES = ("seeds", "limit", "questions_per_seed", "settle", "settle_also", "max_seeds", "dry_run")
KEYWORDS = ("null", "true", "false", "inf", "nan")
HEADROOM = 3  # max_cost counts a job's worst case, which is this much above a forecast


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
            is_implied = is_grid and "." in key and _bare(key).partition(".")[0] in GROUPS
            name = key.removeprefix("++") if is_implied else key
            words.append(name if key.startswith("~") and not value else f"{name}={value}")
        return " ".join(map(shell_word, words))

    def with_values(self, **values: Iterable[object]) -> "Command":
        changed = {key: tuple(map(str, each)) for key, each in values.items()}
        return replace(self, overrides={**self.overrides, **changed})

    def without(self, *keys: str) -> "Command":
        kept = {key: values for key, values in self.overrides.items() if _bare(key) not in keys}
        return replace(self, overrides=kept)

    def has(self, key: str) -> bool:
        return key in map(_bare, self.overrides)


def shell_word(text: str) -> str:
    """Double quotes around Hydra's own single ones, wherever the shell leaves the rest alone."""
    if "'" in text and not re.search(r'[$`"!]|\\(\\|\n|$)', text):
        return f'"{text}"'
    return shlex.quote(text)


def folders_of(study: Study, fallback: Path) -> list[Path]:
    """Where the study's records are now, which a report with `--out` is not."""
    found = filter(None, (_home(cell.first.record) for cell in study.cells))
    return list(dict.fromkeys(found)) or [fallback.absolute()]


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


def need_of(contrast: Contrast) -> WouldSettle | None:
    return next((note for note in contrast.notes if isinstance(note, WouldSettle)), None)


def settling_command(comparison: Comparison | Between, analysis: Analysis) -> Command | None:
    """Into the same study, on all of the dataset. None where no one grid would settle it."""
    headline = comparison.headline
    is_cut_short = Remark.ONE_PASSAGE in headline.notes and headline.cells[0].settings.get("limit")
    if not (need_of(headline) or is_cut_short):
        return None
    pair = headline.pairs[0]
    ks = sorted({cell.k for part in comparison.parts for cell in part.cells if cell.k}) or [0]
    cells, also = [pair.cell], []
    if isinstance(comparison, Between):
        cells, also = [pair.cells[2 if comparison.baseline else 1], pair.cell], ["[models]"]
    elif comparison.baseline == SMALLER_K:
        also = ["[k]"]
    jobs = [_settling_job(cell, comparison, analysis).with_values(k=ks) for cell in cells]
    jobs = [job.with_values(settle_also=also) if also else job for job in _aligned(jobs, cells)]
    command, *others = merged(jobs)
    return None if others else command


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


def _settling_job(
    cell: CellResult, comparison: Comparison | Between, analysis: Analysis
) -> Command:
    measure, need = comparison.measure, need_of(comparison.headline)
    record = cell.draws[cell.seeds(measure)[-1]].record
    config, own = record.about.config, _job(record, analysis.study.grids)
    command = own.without(*SIZES, "report.measure")
    for key in ("limit", "seeds"):
        if own.has("experiment") or (config.get(key) is not None and not own.has(key)):
            command = command.with_values(**{key: ["null"]})
    if cell.k == 0 or not own.has("perturbation"):
        command = command.with_values(perturbation=[cell.perturbation if cell.k else GOLD])
    size = need.questions_per_seed if need else BLOCK
    if size != BLOCK or (own.has("experiment") and config.get("questions_per_seed")):
        command = command.with_values(questions_per_seed=[size])
    key = "logprob_margin" if measure.unit is Unit.NATS else "margin"
    margin = analysis.options.margin_of(measure)
    if margin != config.get("report", {}).get(key, getattr(type(analysis.options), key)):
        command = command.with_values(**{f"report.{key}": [f"{margin:g}"]})
    if cell.stopped is Stop.MAX_COST and need and need.money:
        cap = (config.get("max_cost") or 0) + HEADROOM * need.money
        command = command.with_values(max_cost=[f"{cap:.2g}"])
    return _with_metric(command, measure, config).with_values(k=[cell.k], settle=[measure.name])


def _job(record: Record, grids: Sequence[Grid]) -> Command:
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


def _with_metric(command: Command, measure: Measure, config: Mapping[str, Any]) -> Command:
    """A metric that was added to finished records is in none of their jobs' overrides."""
    function, key = config.get("metrics", {}).get(measure.name), f"metrics.{measure.name}"
    if function is None or any(f"{_bare(own)}.".startswith(f"{key}.") for own in command.overrides):
        return command
    return command.with_values(**{f"++{key}": [hydra_value(function)]})


def _aligned(jobs: Sequence[Command], cells: Sequence[CellResult]) -> list[Command]:
    """Where one job names a setting that another left at its default, both name it."""
    keys = {_bare(key): key for job in jobs for key in job.overrides}
    aligned = []
    for job, cell in zip(jobs, cells, strict=True):
        own = {keys[_bare(key)]: values for key, values in job.overrides.items()}
        for bare, key in keys.items():
            value = reduce(_below, bare.split("."), cell.about.config)
            value = cell.about.settings.get(bare, ...) if bare in GROUPS else value
            if key not in own and value is not ...:
                own[key] = (hydra_value(value),)
        aligned.append(replace(job, overrides=own))
    return aligned


def _below(node: Any, key: str) -> Any:
    return node.get(key, ...) if isinstance(node, dict) else ...


def _joined(alike: Sequence[Command], key: str) -> Command:
    values = dict.fromkeys(value for each in alike for value in each.overrides.get(key, ()))
    return alike[0].with_values(**{key: values}) if values else alike[0]


def _parsed(overrides: Iterable[str]) -> dict[str, tuple[str, ...]]:
    """The last value of each key. Keys that start with _ are a launcher's own."""
    found = {}
    for key, _, value in (text.partition("=") for text in overrides):
        if key == "k":
            found[key] = tuple(value.replace("'", "").split(","))
        elif not _bare(key).startswith("_"):
            found[key] = (value,)
    return found


def _can_be_swept(key: str) -> bool:
    return _bare(key).partition(".")[0] in (*GROUPS, "k")


def _bare(key: str) -> str:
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
