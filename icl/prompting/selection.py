"""Which demonstrations each query gets, and in what order they are shown."""

import random
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal

from icl.errors import require
from icl.hashing import generator
from icl.types import Dataset, Demonstration, Example

Choice = tuple[int, ...]  # places in the pool, best first: k and the window both cut from the end


@dataclass(frozen=True, kw_only=True)
class Selection(ABC):
    name: str = field(compare=False)
    order: Literal["chosen", "reversed", "shuffled"] = "chosen"
    order_seed: int = 0

    @abstractmethod
    def choose(
        self, dataset: Dataset, queries: Sequence[Example], k: int, seed: int
    ) -> Sequence[Choice]:
        """k demonstrations for each query. A smaller k must give the head of a larger one."""

    def check(self, dataset: Dataset, k: int) -> None:
        """Raise `UserError` for a mistake that can be seen before the sweep starts."""
        require(
            k <= len(dataset.pool),
            f"k={k} is more than the {len(dataset.pool)} examples in the pool of {dataset.name}.",
        )

    def arrange(self, shown: Sequence[Demonstration], seed: int) -> list[Demonstration]:
        if self.order == "shuffled":
            return sorted(
                shown, key=lambda d: generator(seed, "order", self.order_seed, d.id).random()
            )
        return list(reversed(shown) if self.order == "reversed" else shown)


@dataclass(frozen=True, kw_only=True)
class RandomSelection(Selection):
    """One draw for each seed, which all queries share."""

    draw_seed: int | None = None  # the same draw for every seed

    def choose(
        self, dataset: Dataset, queries: Sequence[Example], k: int, seed: int
    ) -> Sequence[Choice]:
        rng = generator(seed if self.draw_seed is None else self.draw_seed, "demonstrations")
        return [_draw(rng, len(dataset.pool), k)] * len(queries)


@dataclass(frozen=True, kw_only=True)
class PerQuerySelection(Selection):
    """A fresh draw for each query."""

    def choose(
        self, dataset: Dataset, queries: Sequence[Example], k: int, seed: int
    ) -> Sequence[Choice]:
        rngs = (generator(seed, "demonstrations", query.id) for query in queries)
        return [_draw(rng, len(dataset.pool), k) for rng in rngs]


@dataclass(frozen=True, kw_only=True)
class FixedSelection(Selection):
    """The pool examples that the user names."""

    ids: tuple[str, ...]

    def choose(
        self, dataset: Dataset, queries: Sequence[Example], k: int, seed: int
    ) -> Sequence[Choice]:
        wanted = set(self.ids)
        places = {item.id: place for place, item in enumerate(dataset.pool) if item.id in wanted}
        missing = [name for name in self.ids if name not in places]
        require(
            not missing,
            f"selection.ids names {missing}, not in the pool of {dataset.name}. "
            f"Its ids begin: {[example.id for example in dataset.pool[:3]]}.",
        )
        return [tuple(places[name] for name in self.ids[:k])] * len(queries)

    def check(self, dataset: Dataset, k: int) -> None:
        require(len(set(self.ids)) == len(self.ids), "selection.ids names an example twice.")
        require(k <= len(self.ids), f"k={k} is more than the {len(self.ids)} in selection.ids.")


def _draw(rng: random.Random, size: int, k: int) -> Choice:
    """Uniform, without replacement, and nested in k, which `random.sample` is not."""
    drawn: dict[int, None] = {}
    while len(drawn) < k:
        drawn.setdefault(rng.randrange(size))
    return tuple(drawn)
