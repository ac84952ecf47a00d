"""What a search is made of. It is a generator that yields a `Step` and is sent the scores.

So it reads from top to bottom, and the same code runs in a sweep and in a simulation.
"""

import math
from collections.abc import Generator, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, TypeAlias, TypeVar

import numpy as np

from icl.hashing import generator
from icl.stats.estimate import Floats, Ints
from icl.types import QuestionSet

Result = TypeVar("Result")


@dataclass(frozen=True, eq=False)
class Questions:
    """Some blocks of one set of questions, in the order in which they are used."""

    of: QuestionSet
    blocks: Mapping[int, Ints]  # by its number, the cluster of each question in it

    def __len__(self) -> int:
        return sum(map(len, self.blocks.values()))

    @property
    def clusters(self) -> Ints:
        return np.concatenate([np.zeros(0, np.int64), *self.blocks.values()])

    @property
    def block_numbers(self) -> Ints:
        """Of each question."""
        return np.repeat(list(self.blocks), list(map(len, self.blocks.values())))

    def only(self, numbers: Iterable[int]) -> "Questions":
        return Questions(self.of, {number: self.blocks[number] for number in numbers})

    def first(self, most: float) -> "Questions":
        """Whole blocks with at most so many questions, but always one block."""
        totals = np.cumsum(list(map(len, self.blocks.values())))
        return self.only(list(self.blocks)[: max(int((totals <= most).sum()), 1)])

    def shuffled(self, seed: int) -> "Questions":
        return self.only(generator(seed, "blocks").sample(list(self.blocks), len(self.blocks)))


class Step(NamedTuple):
    prompts: Sequence[Hashable]
    questions: Questions
    purpose: str  # for the terminal


# A step's scores have a row for each prompt and a column for each question. NaN is not known.
Steps: TypeAlias = Generator[Step, Floats, Result]


@dataclass
class Budget:
    """An answer is counted once, however many steps use it, and whether it was cached or not."""

    most: float = math.inf
    spent: int = 0
    _asked: set[Hashable] = field(default_factory=set)

    @property
    def left(self) -> float:
        return self.most - self.spent

    def cost(self, prompts: Iterable[Hashable], questions: Questions) -> int:
        return sum(
            len(block)
            for prompt in set(prompts)
            for number, block in questions.blocks.items()
            if (prompt, questions.of, number) not in self._asked
        )

    def ask(self, prompts: Sequence[Hashable], questions: Questions, purpose: str) -> Steps[Floats]:
        self.spent += self.cost(prompts, questions)
        self._asked.update((p, questions.of, n) for p in prompts for n in questions.blocks)
        return (yield Step(prompts, questions, purpose))
