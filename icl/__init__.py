"""Learn what in a few-shot prompt makes a language model answer well.

The names below are the public API; docs/extending.md describes them. Each is imported on first
use, so that the small commands start quickly.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from icl.backends.base import Backend as Backend
    from icl.cli.notebook import run as run
    from icl.cli.results import load as load
    from icl.errors import ModelError as ModelError
    from icl.errors import UserError as UserError
    from icl.prompting.perturbation import Scene as Scene
    from icl.prompting.perturbation import perturbation as perturbation
    from icl.tasks.measure import Answer as Answer
    from icl.tasks.measure import Measure as Measure
    from icl.tasks.task import Task as Task
    from icl.types import Completion as Completion
    from icl.types import Dataset as Dataset
    from icl.types import Demonstration as Demonstration
    from icl.types import Example as Example
    from icl.types import Failure as Failure
    from icl.types import Request as Request

_HOMES = {
    "run": "cli.notebook",
    "load": "cli.results",
    "Backend": "backends.base",
    "Task": "tasks.task",
    **dict.fromkeys(["Answer", "Measure"], "tasks.measure"),
    **dict.fromkeys(["ModelError", "UserError"], "errors"),
    **dict.fromkeys(["Scene", "perturbation"], "prompting.perturbation"),
    **dict.fromkeys(["Completion", "Dataset", "Demonstration", "Example"], "types"),
    **dict.fromkeys(["Failure", "Request"], "types"),
}
__all__ = sorted(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'icl' has no attribute '{name}'")
    return getattr(import_module(f"icl.{_HOMES[name]}"), name)
