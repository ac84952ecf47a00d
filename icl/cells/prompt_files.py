"""What only a whole grid can decide about its prompt files.

The variables that examples are known by, and whether any are held out, are decided for all cells
that read one dataset, so that they are asked the same questions. Each file gets one name.
"""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import chain, count
from pathlib import PurePath
from typing import Any

from icl.analysis.cells import group_by
from icl.cells.building import settings_of
from icl.cells.settings import JobSettings
from icl.data.source import USUAL_HOLDOUT, Source
from icl.errors import UserError, require
from icl.hashing import fingerprint
from icl.prompting.files.prompt_file import PromptFile
from icl.prompting.files.template import HOW_TO_ESCAPE
from icl.storage.files import write_bytes
from icl.storage.schema import Provenance
from icl.types import Dataset

COPIES = "prompt-files"  # a folder of the study
_DECIDED_HERE = ("holdout", "variables", "possible_variables")


def fitted_to_prompt_files(
    grid: Sequence[JobSettings], stored: Sequence[Provenance]
) -> list[JobSettings]:
    """`stored` is what the study has already. Its cells are joined where that can be done."""
    files = [each.prompt for each in grid if isinstance(each.prompt, PromptFile)]
    if not files:
        return list(grid)
    values: dict[int, dict[str, Any]] = {}
    for data, sharers in group_by(grid, lambda each: _data_of(each.config)).items():
        earlier = [about for about in stored if _data_of(about.config) == data]
        values |= _decided(sharers, earlier)
    names = _names(files, stored)

    def fitted(settings: JobSettings) -> JobSettings:
        if not isinstance(settings.prompt, PromptFile):
            return settings
        own = values[id(settings)] | {"prompt.name": names[settings.prompt.content]}
        return settings_of(settings.spec.with_values(own))

    return list(map(fitted, grid))


def keep_copies(grid: Iterable[JobSettings]) -> None:
    """For people to read. The study itself goes by the text in its specs."""
    for settings in grid:
        if isinstance(file := settings.prompt, PromptFile):
            name = f"{PurePath(file.path).stem[:100]}-{file.content}{file.suffix}"
            if not (copy := settings.output_dir / COPIES / name).exists():
                write_bytes(copy, [file.text.encode()])


def _names(files: Sequence[PromptFile], stored: Sequence[Provenance]) -> dict[str, str]:
    """By content. A file keeps the name that the study has for it, and shares it with no other.

    So two called prompt.md are a/prompt.md and b/prompt.md, and an edited one is prompt.md (2).
    """
    known = (about.settings for about in stored if "prompt.content" in about.settings)
    names = {settings["prompt.content"]: settings["prompt"] for settings in known}
    for file in (file for file in files if file.content not in names):
        name = file.name
        if len({each.path for each in files if each.name == file.name}) > 1:
            name = PurePath(*PurePath(file.path).parts[-2:]).as_posix()
        numbered = (f"{name} ({number})" for number in count(2))
        names[file.content] = next(n for n in chain([name], numbered) if n not in names.values())
    return names


def _decided(
    sharers: Sequence[JobSettings], earlier: Sequence[Provenance]
) -> dict[int, dict[str, Any]]:
    files = [(each, each.prompt) for each in sharers if isinstance(each.prompt, PromptFile)]
    if not files:
        return {}
    first, prompts = files[0][0], [prompt for _, prompt in files]
    # The cells that these very prompts have in the study come first, so that a resume finds them.
    contents = {prompt.content for prompt in prompts}
    own = [about for about in earlier if about.settings.get("prompt.content") in contents]
    holdout = _holdout(sharers, own or earlier)
    found = [variable for prompt in prompts for variable in prompt.candidates]
    names = {each.name for each in found if each.is_certain}
    names |= {name for each, _ in files for name in each.dataset.variables}
    source = replace(
        first.dataset,
        holdout=holdout if first.dataset.holdout is None else first.dataset.holdout,
        variables=tuple(sorted(names)),
        possible_variables=tuple(sorted({each.name for each in found} - names)),
    )
    for prompt in prompts:
        _require_variable(prompt, bool(prompt.candidates))
    variables = _load(source, first, prompts).variables
    names |= _wider(set(variables.known_by), own or earlier)
    decided = {}
    for settings, prompt in files:
        columns = {each.name for each in prompt.candidates if not each.is_certain}
        columns &= variables.columns
        _require_variable(prompt, bool(columns or prompt.variables))
        decided[id(settings)] = {
            "prompt.columns": sorted(columns),
            "dataset.variables": sorted(names),
            "dataset.possible_variables": list(source.possible_variables),
            **({"dataset.holdout": holdout} if settings.dataset.holdout is None else {}),
        }
    return decided


def _require_variable(prompt: PromptFile, has_one: bool) -> None:
    require(
        has_one,
        f"{prompt.path} has no variable, so it would be the same for every row. Write a column's "
        "name in two braces, as in {{text}}.",
    )


def _data_of(config: Any) -> str:
    own = {key: v for key, v in config.get("dataset", {}).items() if key not in _DECIDED_HERE}
    return fingerprint(own, config.get("task", {}).get("_target_"))


def _holdout(sharers: Sequence[JobSettings], earlier: Sequence[Provenance]) -> float:
    """None is held out unless a cell draws demonstrations, or is compared with one that did."""
    shares = [about.settings.get("dataset.holdout", USUAL_HOLDOUT) for about in earlier]
    if any(each.k or not isinstance(each.prompt, PromptFile) for each in sharers):
        return float(next(filter(None, shares), USUAL_HOLDOUT))
    return float(min(shares, default=0))


def _wider(known_by: set[str], earlier: Sequence[Provenance]) -> set[str]:
    """The variables of earlier cells that have all of ours and more, if none has just ours."""
    theirs = [set(about.settings.get("dataset.variables") or known_by) for about in earlier]
    return min((each for each in theirs if each >= known_by), key=len, default=set()) - known_by


def _load(source: Source, settings: JobSettings, prompts: Sequence[PromptFile]) -> Dataset:
    """The data knows no prompt file, so its complaint about a variable is given a place here."""
    try:
        return source.load(settings.task.shape, settings.needs_answers)
    except UserError as error:
        for prompt in prompts:
            for variable in prompt.candidates:
                if f"variable {{{{{variable.name}}}}}" in str(error):
                    place = prompt.where(variable.spelling)
                    raise UserError(f"{error} It stands in {place}. {HOW_TO_ESCAPE}") from None
        raise
