"""From a composed configuration to `JobSettings`, each value checked against its type hint."""

import inspect
import re
from collections.abc import Callable, Mapping
from dataclasses import is_dataclass, replace
from functools import cache, lru_cache, partial
from pathlib import Path
from typing import Any, get_type_hints

import hydra
from hydra.core.config_loader import ConfigLoader
from hydra.core.global_hydra import GlobalHydra
from omegaconf import DictConfig, OmegaConf
from pydantic import ConfigDict, TypeAdapter, ValidationError

from icl.analysis.options import ReportOptions
from icl.backends.base import Backend
from icl.cli.grid import GROUPS, RUN_TWICE, key_of
from icl.cli.trust import is_ours, require_harmless, require_ours
from icl.credentials import hidden, revealed
from icl.data import Source
from icl.errors import UserError, did_you_mean, require
from icl.hashing import fingerprint
from icl.prompting.builder import PromptBuilder
from icl.prompting.formats import PromptFormat
from icl.prompting.perturbation import Perturbation
from icl.prompting.selection import RandomSelection, Selection
from icl.storage.schema import Provenance
from icl.storage.search import recorded_study
from icl.sweep.baselines import UNPERTURBED
from icl.sweep.scoring import RESERVED_FIELDS
from icl.sweep.settings import JobSettings
from icl.tasks.catalogue import BUILT_IN
from icl.tasks.measure import Metric
from icl.tasks.task import Task
from icl.tracking.options import WandbOptions
from icl.types import Dataset

JOB_KEY = "_job"  # how the sweeper tells a worker its number and its board
_LENIENT = ConfigDict(coerce_numbers_to_str=True, allow_inf_nan=False)
_DEEPEST_PARTS = 8
_WITH_LINE_BREAKS = {"task.stop", "prompt.template", "prompt.closed_book", "prompt.separator"}
_WITH_LINE_BREAKS |= {"prompt.instruction", "prompt.system"}
_BRANCHES = {
    "wandb": "wandb.mode=offline",
    "report": "report.figures=false",
    "metrics": "+metrics.NAME=module.function",
    **{group: f"{group}=NAME" for group in GROUPS},
}


def to_settings(config: DictConfig, hydra_config: DictConfig) -> JobSettings:
    choices = hydra_config.runtime.choices
    tree = {str(key): resolved(config, key) for key in config if key not in ("hydra", JOB_KEY)}
    for key, example in _BRANCHES.items():
        require(isinstance(tree.get(key), dict), f"{key} holds several settings, as in {example}.")
    tree["study"] = study_name(config)
    overrides = tuple(text for text in hydra_config.overrides.task if JOB_KEY + "=" not in text)
    given = set(map(key_of, overrides))
    # An experiment's few seeds are meant to answer every question, and would be only a few blocks.
    if "seeds" not in given and any(tree[key] for key in given & {"settle", "questions_per_seed"}):
        tree["seeds"] = None
    _unescape_line_breaks(tree, given)
    stored = hidden(tree)
    require_harmless(stored)
    tree = revealed(tree)
    values = dict(tree)
    seeds = tree["seeds"] if isinstance(tree["seeds"], list) else [tree["seeds"]]
    values["seeds"] = None if tree["seeds"] is None else seeds
    for key in ("output_dir", "cache_dir"):
        values[key] = None if tree[key] is None else Path(str(tree[key])).expanduser().absolute()
    task, model = _task(_named("task", tree, choices), tree), _relabelled("model", tree, choices)
    if task.budget != Task.budget:  # a backend's YAML need not mention its token limit
        model.setdefault("max_new_tokens", task.budget)
    built = {
        "model": _build(Backend, "model", model),
        "dataset": _build(Source, "dataset", _relabelled("dataset", tree, choices)),
        "task": task,
        "prompt": _build(PromptFormat, "prompt", _prompt(config, tree, choices)),
        "selection": _build(Selection, "selection", _named("selection", tree, choices)),
        "perturbation": _perturbation(_named("perturbation", tree, choices)),
        "metrics": metrics_of(tree["metrics"]),
        "wandb": _build(WandbOptions, "wandb", tree["wandb"]),
        "report": _build(ReportOptions, "report", tree["report"]),
    }
    del values["data_dir"]  # the datasets that use it have their own copy
    plain = _checked(JobSettings, "", {key: values[key] for key in values.keys() - built.keys()})
    return JobSettings(**plain, **built, config=stored, overrides=overrides)


def stored_source(about: Provenance) -> Source:
    source: Source = _build(Source, "dataset", about.config["dataset"])
    return replace(source, exclude=about.settings["dataset.exclude"])  # it may have named a file


def stored_task(about: Provenance) -> Task:
    """With the choices that were made for the record's model. The first release named no task."""
    node = about.config.get("task") or {"_target_": "icl.tasks.short_answer.ShortAnswer"}
    task: Task = _build(Task, "task", {"name": "stored", **node})
    return replace(task, **_stored_fields(about, "task"))


def stored_builder(
    about: Provenance, dataset: Dataset, with_demonstrations: bool = False
) -> PromptBuilder:
    """A record's prompts, as far as they can be built without its model."""
    config, k = about.config, about.k * with_demonstrations
    selection, perturbation = RandomSelection(name="random"), UNPERTURBED
    if k:
        require("parts" not in config["perturbation"], "its parts are named by their options")
        require("encoder" not in config["selection"], "its selection needs a model")
        selection = _build(Selection, "selection", {"name": "stored", **config["selection"]})
        perturbation = _perturbation({"name": about.perturbation, **config["perturbation"]})
    own = _stored_fields(about, "prompt")
    return PromptBuilder(
        dataset=dataset,
        task=stored_task(about),
        selection=selection,
        perturbation=perturbation,
        format=PromptFormat(name="stored", is_system_chosen="system" in own, **own),
        k=k,
        window=None,
        chat="turns" in own,  # only a chat model's cells have it
    )


def _stored_fields(about: Provenance, group: str) -> dict[str, Any]:
    own = (key for key in about.settings if key.startswith(f"{group}."))
    return {key.partition(".")[2]: about.settings[key] for key in own}


def describe_server(node: Mapping[str, Any]) -> str | None:
    """Which server a model of ours asks, and with which key."""
    if not is_ours(str(node.get("_target_")), "model"):
        return None
    model: Backend = _build(Backend, "model", revealed(dict(node)))
    return model.describe_access()


def metrics_of(nodes: Mapping[str, Any]) -> dict[str, Metric]:
    """The functions that `+metrics.NAME=module.function` names."""
    return {name: _metric(name, node) for name, node in nodes.items()}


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


def resolved(config: DictConfig, key: Any) -> Any:
    value = config[key]
    is_nested = OmegaConf.is_config(value)
    return (
        OmegaConf.to_container(value, resolve=True, throw_on_missing=True) if is_nested else value
    )


def _relabelled(group: str, tree: Mapping[str, Any], choices: DictConfig) -> dict[str, Any]:
    """A preset that is pointed at another model or dataset must not keep its label in tables."""
    node, preset = dict(tree[group]), _option(group, choices[group])
    if node.get("name") != preset.get("name") and node.get("label") == preset.get("label"):
        node.pop("label", None)
    if (target := node.get("_target_")) != preset.get("_target_") and "label" in preset:
        node["label"] = f"{node.get('label') or node.get('name')} ({target})"
    return node


def _named(group: str, tree: Mapping[str, Any], choices: DictConfig) -> dict[str, Any]:
    """An option that is pointed at other code is named after that code, and is another cell."""
    target = tree[group].get("_target_")
    is_as_written = target == _option(group, choices[group]).get("_target_")
    return {"name": choices[group] if is_as_written else target, **tree[group]}


def _prompt(config: DictConfig, tree: Mapping[str, Any], choices: DictConfig) -> dict[str, Any]:
    """The system text is the user's choice unless it follows the task's, as its YAML has it."""
    node = _named("prompt", tree, choices)
    follows = "system" in node and OmegaConf.is_interpolation(config.prompt, "system")
    is_usual = follows and node["system"] == _option("task", choices["task"]).get("system")
    return node | {"is_system_chosen": not is_usual}


def _build(base: type, key: str, node: Mapping[str, Any]) -> Any:
    """An instance of the node's `_target_`, or else of `base`."""
    values = dict(node)
    target = _locate(values.pop("_target_"), key) if "_target_" in values else base
    require(
        isinstance(target, type) and issubclass(target, base) and not inspect.isabstract(target),
        f"{key}._target_ must name a complete subclass of {base.__module__}.{base.__name__}.",
    )
    return target(**_checked(target, f"{key}.", values, complete=True))


def _task(node: Mapping[str, Any], tree: Mapping[str, Any]) -> Task:
    task: Task = _build(Task, "task", node)
    for name in (*task.further_fields, *(measure.name for measure in task.scored_by)):
        require(
            name not in tree["metrics"],
            f"metrics.{name} needs another name: the records of task={task.name} use that one.",
        )
    for measure in task.scored_by:
        is_free = measure.name.isidentifier() and measure.name not in RESERVED_FIELDS
        require(
            is_free or BUILT_IN.get(measure.name) is measure,
            f"task={task.name} needs another name for its measure '{measure.name}': one word that "
            "no record uses yet.",
        )
    return task


def _perturbation(node: Mapping[str, Any], depth: int = 0) -> Perturbation:
    require(depth < _DEEPEST_PARTS, f"perturbation.parts nests over {_DEEPEST_PARTS} deep.")
    require("_target_" in node, "A perturbation needs a _target_: the dotted name of its function.")
    options = dict(node)
    function = _locate(options.pop("_target_"), "perturbation")
    common: dict[str, Any] = {key: options.pop(key) for key in ("name", "rate") if key in options}
    parts = {}
    if "parts" in options and "parts" in inspect.signature(function).parameters:
        listed = options.pop("parts")
        require(bool(listed) and isinstance(listed, list), "perturbation.parts must list some.")
        parts["parts"] = [_perturbation(_part(part), depth + 1) for part in listed]
    options = _checked(function, "perturbation.", options, given=2, complete=not parts)
    common = _checked(Perturbation, "perturbation.", common)
    return Perturbation(function=function, options=options | parts, **common)


def _part(part: Any) -> dict[str, Any]:
    """A part is an option's name, or `{name: ..., setting: ...}`."""
    node = part if isinstance(part, dict) else {"name": part}
    require(
        "name" in node, "Each of perturbation.parts needs a name, as in {name: repeat, times: 2}."
    )
    return node if "_target_" in node else _option("perturbation", str(node["name"])) | node


def _metric(name: str, node: Any) -> Callable[..., Any]:
    options = dict(node) if isinstance(node, dict) else {"_target_": node}
    function = _locate(options.pop("_target_", None), f"metrics.{name}")
    return partial(function, **_checked(function, f"metrics.{name}.", options, 2, complete=True))


def _option(group: str, name: str) -> dict[str, Any]:
    """An option as its YAML has it, before any override."""
    return _load_option(group, name, _options_version(GlobalHydra.instance().config_loader()))


@lru_cache(maxsize=1)
def _options_version(loader: ConfigLoader) -> str:
    """A fingerprint of the options' YAML. Each command or `icl.run` call has a new loader."""
    folders = [Path(source.path) for source in loader.get_sources() if source.scheme() == "file"]
    groups = [folder / group for folder in folders for group in GROUPS]
    paths = sorted(path for group in groups for path in group.rglob("*.yaml") if path.is_file())
    sources = [source.full_path() for source in loader.get_sources()]
    return fingerprint(sources, [(str(path), path.read_bytes().hex()) for path in paths])


@lru_cache(maxsize=256)
def _load_option(group: str, name: str, version: str) -> dict[str, Any]:
    """Composing takes a tenth of a second, so an option is kept until some YAML is edited."""
    # An option may override the groups that config.yaml lists before its own, so they must exist.
    before = {"dataset": ["+prompt=default", "+task=short_answer"], "task": ["+prompt=default"]}
    overrides = [*before.get(group, ()), f"+{group}={name}"]
    option: Any = OmegaConf.to_container(hydra.compose(overrides=overrides))
    return dict(option.get(group, {}))


def _locate(target: Any, key: str) -> Any:
    require_ours(str(target), key)
    try:
        return hydra.utils.get_object(target)
    except (ImportError, ValueError, AttributeError) as error:
        raise UserError(
            f"{key}._target_={target} cannot be imported ({error.__cause__ or error}). "
            "Its module must be in the --config-dir folder, the working folder or PYTHONPATH."
        ) from error


def _checked(
    target: Any, prefix: str, values: Mapping[str, Any], given: int = 0, complete: bool = False
) -> dict[str, Any]:
    """The values as the target's parameters want them. Its first `given` come from elsewhere."""
    parameters = dict(list(inspect.signature(target).parameters.items())[given:])
    parameters = {key: each for key, each in parameters.items() if not key.startswith("_")}
    for key, parameter in parameters.items() if complete else ():
        require(key in values or parameter.default is not parameter.empty, f"Set {prefix}{key}.")
    checked = {}
    for key, value in values.items():
        if key not in parameters:
            hint = RUN_TWICE if prefix.rstrip(".") in GROUPS else ""
            raise UserError(f"Unknown key {prefix}{key}. {did_you_mean(key, parameters)} {hint}")
        try:
            checked[key] = _adapter(target, key).validate_python(value)
        except ValidationError as error:
            problem = error.errors()[0]["msg"].replace("Input should", "it should")
            raise UserError(f"{prefix}{key} cannot be {value!r}: {problem}.") from None
        is_misread = isinstance(value, bool) and not isinstance(checked[key], bool)
        require(not is_misread, f"{prefix}{key} cannot be {str(value).lower()}: it takes a number.")
    return checked


@cache
def _adapter(target: Any, key: str) -> TypeAdapter[Any]:
    is_plain_class = isinstance(target, type) and not is_dataclass(target)
    hinted = target.__init__ if is_plain_class else target
    return TypeAdapter(get_type_hints(hinted, include_extras=True).get(key, Any), config=_LENIENT)
