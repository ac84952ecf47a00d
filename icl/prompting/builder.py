"""The protocol: one seed's prompts, with the window rule and the matched control."""

from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from itertools import accumulate

from icl.hashing import fingerprint
from icl.prompting.formats import PromptFormat
from icl.prompting.perturbation import Perturbation
from icl.prompting.selection import Choice, Selection
from icl.prompting.window import Window
from icl.tasks.short_answer import ShortAnswer
from icl.tasks.task import Task
from icl.types import Dataset, Demonstration, Example, Request


@dataclass(frozen=True)
class Head:
    """The first demonstrations of a list, as a prompt shows them."""

    shown: Sequence[Demonstration]
    changed: int
    tokens: int  # what they add to a prompt, give or take a merge at each join


@dataclass(frozen=True)
class Prompt:
    query: Example
    request: Request
    head: Head
    gold_head: Head  # the same demonstrations, unperturbed
    control: Request | None  # the gold prompt, where the window made this one show fewer than gold

    @property
    def requests(self) -> list[Request]:
        return [self.request, self.control] if self.control else [self.request]

    @property
    def fingerprint(self) -> str:
        """A target counts only where it is all that is asked, so logprob=true changes nothing."""
        asked = [(r.prompt, r.stop, *([] if r.generate else [r.target])) for r in self.requests]
        return fingerprint(asked)

    def row(self) -> dict[str, object]:
        """Its line in prompts.jsonl."""
        return {
            "id": self.query.id,
            "prompt": self.request.prompt,
            "k_shown": len(self.head.shown),
            "control_prompt": self.control and self.control.prompt,
            "messages": [message._asdict() for message in self.request.messages] or None,
        }


@dataclass(frozen=True)
class PromptBuilder:
    dataset: Dataset
    selection: Selection
    perturbation: Perturbation
    format: PromptFormat
    k: int
    window: Window | None
    chat: bool = False
    logprob: bool = False
    task: Task = field(default_factory=lambda: ShortAnswer(name="short_answer"))

    def why_not_applicable(self) -> str | None:
        """A sentence, if the data lacks what the perturbation or the selection needs."""
        name, data = self.perturbation.name, self.dataset.name
        if self.k and self.perturbation.needs_passage() and not self.dataset.open_book:
            return f"{name} does not apply to {data}, which has no passages."
        return None

    def check(self) -> None:
        """Raise `UserError`, or warn, for what can be seen before the sweep starts."""
        if self.k:
            self.selection.check(self.dataset, self.k)

    def build(self, queries: Sequence[Example], seed: int) -> list[Prompt]:
        """One prompt for each query, all of which must fit the window when they stand alone."""
        choices: Sequence[Choice] = [()] * len(queries)
        if self.k:
            choices = self.selection.choose(self.dataset, queries, self.k, seed)
        lineup = lru_cache(maxsize=1)(lambda choice: _Lineup(self, choice, seed))
        return [
            lineup(choice).prompt(query, length)
            for query, choice, length in zip(queries, choices, self.lengths(queries), strict=True)
        ]

    def request(self, shown: Sequence[Demonstration], query: Example) -> Request:
        target = self.demonstration(query).answer if self.logprob else None
        return self.format.request(shown, query, self.chat, target)

    def demonstration(self, example: Example) -> Demonstration:
        golds = example.answers or (self.dataset.no_answer or "",)
        return Demonstration(example.id, example.question, golds[0], example.context, golds)

    def lengths(self, queries: Sequence[Example]) -> list[int]:
        """How much of the window each query takes on its own."""
        if self.window is None:
            return [0] * len(queries)
        return self.window.needed(self.request([], query) for query in queries)

    def costs(self, demos: Sequence[Demonstration]) -> list[int]:
        """How many tokens each demonstration adds to a prompt."""
        if self.window is None:
            return [0] * len(demos)
        probe = Example("", "Why?", (), "So." if self.dataset.open_book else None)
        heads: list[list[Demonstration]] = [[], *([demo] for demo in demos)]
        alone, *rest = self.window.needed(self.format.request(h, probe, self.chat) for h in heads)
        return [length - alone for length in rest]


@dataclass
class _Lineup:
    """One ordered list of demonstrations. The queries that share it share its heads."""

    builder: PromptBuilder
    choice: Choice
    seed: int
    _heads: dict[tuple[int, bool], Head] = field(default_factory=dict)

    def prompt(self, query: Example, length: int) -> Prompt:
        most = len(self.choice)
        if window := self.builder.window:
            most = bisect_right(self._fewest_tokens, window.size - length)
        gold_count = self._longest_fit(query, length, most, perturbed=False)
        count = self._longest_fit(query, length, gold_count, perturbed=True)
        head, gold_head = self._head(count, perturbed=True), self._head(count, perturbed=False)
        control = self.builder.request(gold_head.shown, query) if count < gold_count else None
        return Prompt(query, self.builder.request(head.shown, query), head, gold_head, control)

    def _longest_fit(self, query: Example, length: int, most: int, perturbed: bool) -> int:
        def fits(count: int) -> bool:
            head, window = self._head(count, perturbed), self.builder.window
            return window is None or window.fits(
                length + head.tokens, count + 1, lambda: self.builder.request(head.shown, query)
            )

        return next(filter(fits, range(most, 0, -1)), 0)

    def _head(self, count: int, perturbed: bool) -> Head:
        """Perturbed after the cut, so that `permute` acts on those that remain."""
        if (count, perturbed) not in self._heads:
            builder, gold = self.builder, self._gold[:count]
            demos = (
                builder.perturbation.apply(gold, builder.dataset, self.seed) if perturbed else gold
            )
            self._heads[count, perturbed] = Head(
                shown=builder.selection.arrange(demos, self.seed),
                changed=sum(old != new for old, new in zip(gold, demos, strict=True)),
                tokens=sum(builder.costs(demos)),
            )
        return self._heads[count, perturbed]

    @cached_property
    def _gold(self) -> list[Demonstration]:
        return [self.builder.demonstration(self.builder.dataset.pool[i]) for i in self.choice]

    @cached_property
    def _fewest_tokens(self) -> list[int]:
        """The least that each head can add, which spares trying the hopeless ones."""
        return list(accumulate(max(cost - 4, 0) for cost in self.builder.costs(self._gold)))
