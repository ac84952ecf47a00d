"""Which demonstrations each query gets, and in what order they are shown."""

import random
from abc import ABC, abstractmethod
from collections.abc import Sequence, Set
from dataclasses import dataclass, field
from functools import lru_cache
from typing import ClassVar, Literal

from icl.errors import require
from icl.hashing import generator
from icl.tasks.labels import labels_of
from icl.types import Dataset, Demonstration, Example, Need

Places = tuple[int, ...]  # places in the pool, best first: k and the window both cut from the end


@dataclass(frozen=True, kw_only=True)
class Selection(ABC):
    needs: ClassVar[tuple[Need, ...]] = ()

    name: str = field(compare=False)
    order: Literal["chosen", "reversed", "shuffled"] = "chosen"
    order_seed: int = 0

    @abstractmethod
    def choose(
        self, dataset: Dataset, queries: Sequence[Example], k: int, seed: int
    ) -> Sequence[Places]:
        """k demonstrations for each query. A smaller k must give the head of a larger one."""

    def choose_without(
        self, barred: Set[int], dataset: Dataset, query: Example, k: int, seed: int
    ) -> Places:
        """A query's places, of which the barred ones give way to the next, while any are left."""
        (longer,) = self.choose(dataset, [query], min(k + len(barred), len(dataset.pool)), seed)
        return tuple(place for place in longer if place not in barred)[:k]

    def check(self, dataset: Dataset, k: int) -> None:
        """Raise `UserError` for a mistake that can be seen before the sweep starts."""
        require(
            dataset.is_labelled or bool(dataset.pool),
            f"{dataset.name} has no answers, so its rows cannot be the demonstrations of k={k}. "
            "Set k=0, or name examples that have answers with dataset.train=FILE.",
        )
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
    ) -> Sequence[Places]:
        rng = generator(seed if self.draw_seed is None else self.draw_seed, "demonstrations")
        return [_draw(rng, len(dataset.pool), k)] * len(queries)


@dataclass(frozen=True, kw_only=True)
class PerQuerySelection(Selection):
    """A fresh draw for each query."""

    def choose(
        self, dataset: Dataset, queries: Sequence[Example], k: int, seed: int
    ) -> Sequence[Places]:
        rngs = (generator(seed, "demonstrations", query.id) for query in queries)
        return [_draw(rng, len(dataset.pool), k) for rng in rngs]


@dataclass(frozen=True, kw_only=True)
class FixedSelection(Selection):
    """The pool examples that the user names."""

    ids: tuple[str, ...]

    def choose(
        self, dataset: Dataset, queries: Sequence[Example], k: int, seed: int
    ) -> Sequence[Places]:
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


@dataclass(frozen=True, kw_only=True)
class BalancedSelection(Selection):
    """One draw for each seed, in rounds that show each label once, in a random order."""

    needs = (Need.LABELS,)

    def choose(
        self, dataset: Dataset, queries: Sequence[Example], k: int, seed: int
    ) -> Sequence[Places]:
        return [self._balanced(frozenset(), dataset, k, seed)] * len(queries)

    def choose_without(
        self, barred: Set[int], dataset: Dataset, query: Example, k: int, seed: int
    ) -> Places:
        """The next of the same label takes a barred one's place, so that the balance stays."""
        return self._balanced(barred, dataset, k, seed)

    def _balanced(self, barred: Set[int], dataset: Dataset, k: int, seed: int) -> Places:
        rounds, draws = self._rounds(dataset, k), []
        for label, places in _places_by_label(dataset).items():
            count = min(rounds + len(barred), len(places))
            drawn = (
                places[i] for i in _draw(generator(seed, "balanced", label), len(places), count)
            )
            allowed = [place for place in drawn if place not in barred]
            draws.append([*allowed, *[None] * rounds][:rounds])  # None where a label has run out
        rng = generator(seed, "balanced")
        chosen = [place for row in zip(*draws, strict=True) for place in rng.sample(row, len(row))]
        return tuple(place for place in chosen[:k] if place is not None)

    def check(self, dataset: Dataset, k: int) -> None:
        self._rounds(dataset, k)

    def _rounds(self, dataset: Dataset, k: int) -> int:
        by_label = _places_by_label(dataset)
        rounds = -(-k // len(by_label))
        for label, places in by_label.items():
            require(
                len(places) >= rounds,
                f"selection=balanced needs {rounds} examples of each label for k={k}, and the pool "
                f"of {dataset.name} has {len(places)} of '{label}'. Lower k, or add examples.",
            )
        return rounds


@lru_cache(maxsize=16)
def _places_by_label(dataset: Dataset) -> dict[str, list[int]]:
    places: dict[str, list[int]] = {label: [] for label in labels_of(dataset)}
    for place, example in enumerate(dataset.pool):
        places[example.answers[0]].append(place)
    return places


def _draw(rng: random.Random, size: int, k: int) -> Places:
    """Uniform, without replacement, and nested in k, which `random.sample` is not."""
    drawn: dict[int, None] = {}
    while len(drawn) < k:
        drawn.setdefault(rng.randrange(size))
    return tuple(drawn)
