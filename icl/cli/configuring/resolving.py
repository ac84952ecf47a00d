"""From a composed configuration to a `CellSpec`, which needs neither Hydra nor its YAML again."""

import json
import re
from collections.abc import Mapping
from functools import reduce
from pathlib import Path
from typing import Any

from omegaconf import DictConfig, OmegaConf

from icl.cli.configuring.options import option
from icl.cli.configuring.overrides import key_of
from icl.credentials import hidden
from icl.data.source import USUAL_HOLDOUT
from icl.errors import require
from icl.prompting.files.messages import read_text
from icl.prompting.files.prompt_file import BARE_ANSWER, PromptFile
from icl.storage.holdings import recorded_study
from icl.storage.spec import GROUPS, CellSpec
from icl.tracking.destination import KEPT

_DEEPEST_PARTS = 8
_PROMPT_FILE = f"{PromptFile.__module__}.{PromptFile.__name__}"
_WITH_LINE_BREAKS = {"task.stop", "prompt.template", "prompt.closed_book", "prompt.separator"}
_WITH_LINE_BREAKS |= {"prompt.instruction", "prompt.system", "prompt.answer"}
_IN_BLOCKS = {"settle", "trim", "pick", "questions_per_seed"}
_BRANCHES = {
    "wandb": "wandb.mode=offline",
    "report": "report.figures=false",
    "metrics": "+metrics.NAME=module.function",
    **{group: f"{group}=NAME" for group in GROUPS},
}
_ANY_ANSWER: Any = BARE_ANSWER
_JSON_BUDGET = 256  # tokens: enough for a few fields, and a sentence of reasons

OmegaConf.register_new_resolver(
    "icl.budget", lambda usual, field: max(usual, _JSON_BUDGET) if field else usual, replace=True
)


def to_spec(
    config: DictConfig, hydra_config: DictConfig, prompt_texts: dict[str, str] | None = None
) -> CellSpec:
    """`prompt_texts` holds the prompt files that were read already, by path, and gains this one."""
    choices, overrides = hydra_config.runtime.choices, tuple(hydra_config.overrides.task)
    tree = {str(key): _resolved(config, key) for key in config if key != "hydra"}
    for key, example in _BRANCHES.items():
        require(isinstance(tree.get(key), dict), f"{key} holds several settings, as in {example}.")
    given = set(map(key_of, overrides))
    # An experiment's few seeds are meant to answer every question, and would be only a few blocks.
    if "seeds" not in given and any(tree[key] for key in given & _IN_BLOCKS):
        tree["seeds"] = None
    # A null that was typed makes the study forget its own value, where the default null keeps it.
    tree["wandb"] |= {k: "" for k in KEPT if f"wandb.{k}" in given and not tree["wandb"].get(k)}
    _unescape_line_breaks(tree, given)
    tree |= {group: _relabelled(group, tree, choices) for group in ("model", "dataset")}
    tree |= {group: _named(group, tree, choices) for group in ("task", "selection")}
    tree |= {"prompt": _prompt(config, tree, choices), "study": study_name(config)}
    if tree["prompt"].get("_target_") == _PROMPT_FILE:
        _read_prompt_file(tree, given, {} if prompt_texts is None else prompt_texts)
    tree["perturbation"] = with_parts(_named("perturbation", tree, choices))
    return CellSpec(config=hidden(tree), overrides=overrides)


def with_parts(node: dict[str, Any], depth: int = 0) -> dict[str, Any]:
    """A part is typed as an option's name, or as `{name: ..., setting: ...}`."""
    require(depth < _DEEPEST_PARTS, f"perturbation.parts nests over {_DEEPEST_PARTS} deep.")
    if not isinstance(node.get("parts"), list):
        return node
    parts = [part if isinstance(part, dict) else {"name": part} for part in node["parts"]]
    require(
        all("name" in part for part in parts),
        "Each of perturbation.parts needs a name, as in {name: repeat, times: 2}.",
    )
    whole = (p if "_target_" in p else option("perturbation", str(p["name"])) | p for p in parts)
    return node | {"parts": [with_parts(part, depth + 1) for part in whole]}


def study_name(config: DictConfig) -> Any:
    """An unnamed run into an earlier study's folder joins it, so that W&B groups stay whole."""
    is_unnamed = OmegaConf.is_interpolation(config, "study")
    return (
        is_unnamed and recorded_study(Path(str(config.output_dir)).expanduser())
    ) or config.study


def _unescape_line_breaks(tree: dict[str, Any], given: set[str]) -> None:
    r"""A shell passes \n as two characters, so in an override they mean a line break.

    There, \\n stands for the two characters. YAML has its own escapes, and is taken as it is.
    """

    def unescaped(value: Any) -> Any:
        if isinstance(value, str):
            return re.sub(r"\\(\\?)n", lambda found: "\\n" if found[1] else "\n", value)
        return list(map(unescaped, value)) if isinstance(value, list) else value

    for group, _, name in (key.partition(".") for key in given & _WITH_LINE_BREAKS):
        if name in tree[group]:
            tree[group][name] = unescaped(tree[group][name])


def _resolved(config: DictConfig, key: Any) -> Any:
    value = config[key]
    is_nested = OmegaConf.is_config(value)
    return (
        OmegaConf.to_container(value, resolve=True, throw_on_missing=True) if is_nested else value
    )


def _relabelled(group: str, tree: Mapping[str, Any], choices: DictConfig) -> dict[str, Any]:
    """A preset that is pointed at another model or dataset must not keep its label in tables."""
    node, preset = dict(tree[group]), option(group, choices[group])
    if node.get("name") != preset.get("name") and node.get("label") == preset.get("label"):
        node.pop("label", None)
    if (target := node.get("_target_")) != preset.get("_target_") and "label" in preset:
        node["label"] = f"{node.get('label') or node.get('name')} ({target})"
    return node


def _named(group: str, tree: Mapping[str, Any], choices: DictConfig) -> dict[str, Any]:
    """An option that is pointed at other code is named after that code, and is another cell."""
    target = tree[group].get("_target_")
    is_as_written = target == option(group, choices[group]).get("_target_")
    return {"name": choices[group] if is_as_written else target, **tree[group]}


def _prompt(config: DictConfig, tree: Mapping[str, Any], choices: DictConfig) -> dict[str, Any]:
    """The system text is the user's choice unless it follows the task's, as its YAML has it."""
    node = _named("prompt", tree, choices)
    follows = "system" in node and OmegaConf.is_interpolation(config.prompt, "system")
    is_usual = follows and node["system"] == option("task", choices["task"]).get("system")
    return node | {"is_system_chosen": not is_usual}


def _read_prompt_file(tree: dict[str, Any], given: set[str], texts: dict[str, str]) -> None:
    """Its text joins the spec after Hydra is done, so that nothing in it is interpolated."""
    node, dataset = tree["prompt"], tree["dataset"]
    require(node.get("path") is not None, "prompt=file needs the file: prompt.path=PATH.")
    path = str(node["path"])
    node["text"] = texts[path] = texts[path] if path in texts else read_text(path)
    node["name"] = Path(path).name if node["name"] == "file" else node["name"]
    del node["is_system_chosen"]
    if node.get("answer") is None and (field := tree["task"].get("field")):
        # A bare answer in an example would teach the model to reply without JSON.
        shown = reduce(lambda inner, key: {key: inner}, str(field).split(".")[::-1], _ANY_ANSWER)
        node["answer"] = json.dumps(shown, ensure_ascii=False)
    has_no_pool = dataset.get("train", dataset.get("train_split", "")) is None
    if has_no_pool and dataset.get("holdout") == USUAL_HOLDOUT and "dataset.holdout" not in given:
        dataset["holdout"] = None  # the plan sees whether any cell draws demonstrations
