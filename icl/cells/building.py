"""From a spec to `JobSettings`: its code is imported, and each value checked against its type."""

import inspect
import pkgutil
from collections.abc import Callable, Mapping
from dataclasses import MISSING, fields, is_dataclass
from functools import cache, partial
from pathlib import Path
from typing import Any, get_type_hints

from pydantic import ConfigDict, TypeAdapter, ValidationError

from icl.analysis.options import ReportOptions
from icl.backends.base import Backend
from icl.cells.judging.judge import Judge, in_the_judges_words
from icl.cells.scoring import RESERVED_FIELDS
from icl.cells.settings import JobSettings
from icl.cells.trust import require_harmless, require_ours
from icl.credentials import revealed
from icl.data.source import Source
from icl.errors import UserError, did_you_mean, require
from icl.prompting.files.prompt_file import PromptFile
from icl.prompting.formats import PromptFormat
from icl.prompting.perturbation import Perturbation
from icl.prompting.selection import Selection
from icl.storage.spec import GROUPS, CellSpec
from icl.tasks.catalogue import BUILT_IN
from icl.tasks.measure import Metric
from icl.tasks.task import Task
from icl.tracking.destination import given
from icl.tracking.options import WandbOptions
from icl.user_code import binding_fingerprint

_LENIENT = ConfigDict(coerce_numbers_to_str=True, allow_inf_nan=False)
_RUN_TWICE = (
    "A dotted key must exist in every swept option; if only some have it, "
    "run twice into one study (the same study=NAME)."
)
JUDGES_OWN = ("rubric", "method")  # its other keys are a model's
_KINDS: dict[str, type] = {"model": Backend, "dataset": Source, "task": Task}
_KINDS |= {"prompt": PromptFormat, "selection": Selection}
_KINDS |= {"wandb": WandbOptions, "report": ReportOptions}


def settings_of(spec: CellSpec) -> JobSettings:
    require_harmless(spec.config)
    config = revealed(spec.config)
    task = _task(config)
    if task.budget != Task.budget:  # a backend's YAML need not mention its token limit
        config = config | {"model": {"max_new_tokens": task.budget, **config["model"]}}
    config = config | {"wandb": given(config["wandb"])}
    built = {key: build(key, config[key]) for key in _KINDS if key != "task"}
    built |= {"task": task, "perturbation": perturbation_of(config["perturbation"])}
    built |= {"metrics": metrics_of(config["metrics"]), "spec": spec}
    built |= {"judge": judge_of(config["judge"]) if config.get("judge") else None}
    # A spec that was stored before a setting existed has that setting's default.
    plain = {
        each.name: config.get(each.name, None if each.default is MISSING else each.default)
        for each in fields(JobSettings)
    }
    if not isinstance(plain["seeds"], list | None):
        plain["seeds"] = [plain["seeds"]]
    for key in ("output_dir", "cache_dir"):
        plain[key] = None if plain[key] is None else Path(str(plain[key])).expanduser().absolute()
    plain = {key: value for key, value in plain.items() if key not in built}
    return JobSettings(**_checked(JobSettings, "", plain), **built)


def judge_of(node: Mapping[str, Any]) -> Judge:
    require(isinstance(node, Mapping), "judge is chosen as in judge=openai judge.name=NAME.")
    own = {key: node[key] for key in JUDGES_OWN if key in node}
    with in_the_judges_words():
        model = build("model", {key: value for key, value in node.items() if key not in own})
    return Judge(model=model, **_checked(Judge, "judge.", own))


def metrics_of(nodes: Mapping[str, Any]) -> dict[str, Metric]:
    """The functions that `+metrics.NAME=module.function` names."""
    return {name: _metric(name, node) for name, node in nodes.items()}


def build(key: str, node: Mapping[str, Any]) -> Any:
    """An instance of the node's `_target_`, or else of the usual class for its key."""
    base, values = _KINDS[key], dict(node)
    target = _locate(values.pop("_target_"), key) if "_target_" in values else base
    base = PromptFile if target is PromptFile and key == "prompt" else base
    require(
        isinstance(target, type) and issubclass(target, base) and not inspect.isabstract(target),
        f"{key}._target_ must name a complete subclass of {base.__module__}.{base.__name__}.",
    )
    return target(**_checked(target, f"{key}.", values, complete=True))


def _task(config: Mapping[str, Any]) -> Task:
    task: Task = build("task", config["task"])
    for name in (*task.further_fields, *(measure.name for measure in task.scored_by)):
        require(
            name not in config["metrics"],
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


def perturbation_of(node: Mapping[str, Any]) -> Perturbation:
    is_named = isinstance(node, Mapping) and "_target_" in node
    require(is_named, "A perturbation needs a _target_: the dotted name of its function.")
    options = dict(node)
    function = _locate(options.pop("_target_"), "perturbation")
    common: dict[str, Any] = {key: options.pop(key) for key in ("name", "rate") if key in options}
    parts = {}
    if "parts" in options and "parts" in inspect.signature(function).parameters:
        listed = options.pop("parts")
        require(bool(listed) and isinstance(listed, list), "perturbation.parts must list some.")
        parts["parts"] = list(map(perturbation_of, listed))
    options = _checked(function, "perturbation.", options, given=2, complete=not parts)
    common = _checked(Perturbation, "perturbation.", common)
    return Perturbation(function=function, options=options | parts, **common)


class _Metric(partial[Any]):
    binding: str | None  # for `metric_fingerprint`


def _metric(name: str, node: Any) -> Callable[..., Any]:
    options = dict(node) if isinstance(node, dict) else {"_target_": node}
    target = options.pop("_target_", None)
    function = _locate(target, f"metrics.{name}")
    metric = _Metric(function, **_checked(function, f"metrics.{name}.", options, 2, complete=True))
    metric.binding = binding_fingerprint(str(target), function)
    return metric


def _locate(target: Any, key: str) -> Any:
    require_ours(str(target), key)
    try:
        return pkgutil.resolve_name(str(target))
    except Exception as error:  # importing runs the module, which can raise anything
        raise UserError(
            f"{key}._target_={target} cannot be imported ({error!r}). "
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
            hint = _RUN_TWICE if prefix.rstrip(".") in GROUPS else ""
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
