"""What a task is: what is asked of the model, and how its reply becomes a prediction."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, Protocol, Self

from icl.data import Shape
from icl.tasks.measure import Measure
from icl.types import Dataset, Request, defining_fields


class Model(Protocol):
    """What a task may ask about the model that it is put to."""

    @property
    def max_new_tokens(self) -> int: ...

    def gives_logprob(self) -> bool: ...

    def is_chat(self) -> bool: ...


@dataclass(frozen=True, kw_only=True)
class Task(ABC):
    shape: ClassVar[Shape] = Shape.SHORT_ANSWER  # how the data is read

    name: str = field(compare=False)

    def fitted(self, dataset: Dataset, model: Model) -> Self:
        """The task with its open choices made. Raises `UserError` if it suits neither."""
        return self

    def settings(self) -> dict[str, Any]:
        """Its part of a cell's flat settings."""
        own = {f"task.{key}": value for key, value in defining_fields(self).items()}
        return {"task": self.name, **own}

    @abstractmethod
    def measures(self, dataset: Dataset) -> Sequence[Measure]:
        """In the order of a table's columns."""

    @abstractmethod
    def main_measure(self, dataset: Dataset) -> Measure:
        """The one that leads the report."""

    @abstractmethod
    def read(self, text: str, request: Request) -> str:
        """The prediction that a reply stands for."""
