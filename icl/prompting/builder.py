"""The protocol: one seed's prompts, with the window rule and the matched control."""

import logging
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence, Set
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from itertools import accumulate, chain, groupby, islice

from icl.data.twins import Twins, twins_in
from icl.hashing import fingerprint
from icl.prompting.files.format import FileFormat
from icl.prompting.files.prompt_file import PromptFile
from icl.prompting.formats import PromptFormat
from icl.prompting.page import FormattedPage, OptionStyle
from icl.prompting.perturbation import Loans, Perturbation
from icl.prompting.selection import Places, Selection
from icl.prompting.window import Window
from icl.tasks.choice import fills_blanks
from icl.tasks.short_answer import ShortAnswer
from icl.tasks.task import Arrangement, Task
from icl.types import Dataset, Demonstration, Example, Need, Request, Shape

log = logging.getLogger(__name__)

_LACKS = {
    Need.PASSAGES: "has no passages",
    Need.QUESTIONS: "has documents and no questions",
    Need.SHORT_ANSWERS: "is not run for short answers",
    Need.CHOICES: "is not run with task=choice",
    Need.LABELS: "is not run with task=choice and labels that all rows share",
    Need.RATIONALES: "is not run with task=reasoning and rationales that are shown",
}
_MERGED_TOKENS = 4  # the most that a demonstration is taken to lose where it joins its neighbours


@dataclass(frozen=True)
class Head:
    """The first demonstrations of a list, as a prompt shows them."""

    shown: Sequence[Demonstration]
    changed: int
    tokens: int  # what they add to a prompt, not counting tokens that merge where they join
    page: FormattedPage
    lenders: Set[str]  # the ids of the pool examples that the perturbation drew on
    # None for gold. It is asked late, since it can take a while.
    may_be_spared: Callable[[], bool] | None = field(compare=False)

    @cached_property
    def is_idle(self) -> bool:
        """Whether the perturbation could not act on these, so that they are no evidence."""
        return not (self.changed or self.may_be_spared is None or self.may_be_spared())


@dataclass(frozen=True)
class Prompt:
    """All that is asked about one query."""

    query: Example
    own_requests: Sequence[Request]
    head: Head
    gold_head: Head  # the same demonstrations, unperturbed
    control_requests: Sequence[Request]  # with `gold_head`, if the window made it shorter than gold

    @property
    def request(self) -> Request:
        return self.own_requests[0]

    @property
    def control(self) -> Request | None:
        return self.control_requests[0] if self.control_requests else None

    @property
    def requests(self) -> list[Request]:
        return [*self.own_requests, *self.control_requests]

    @property
    def fingerprint(self) -> str:
        """A target counts only where it is all that is asked, so logprob=true changes nothing."""
        asked = [(r.prompt, r.stop, *([] if r.generate else [r.target])) for r in self.requests]
        return fingerprint(asked)

    def row(self) -> dict[str, object]:
        """Its line in prompts.jsonl."""
        scored = [
            {"prompt": prompt, "targets": [request.target for request in requests]}
            for prompt, requests in groupby(self.own_requests, lambda request: request.prompt)
        ]
        return {
            "id": self.query.id,
            "prompt": self.request.prompt,
            "k_shown": len(self.head.shown),
            "control_prompt": self.control and self.control.prompt,
            "messages": [message._asdict() for message in self.request.messages] or None,
            **({} if self.request.generate else {"scored": scored}),
        }


@dataclass(frozen=True)
class PromptBuilder:
    dataset: Dataset
    selection: Selection
    perturbation: Perturbation
    format: PromptFormat | PromptFile
    k: int
    window: Window | None
    chat: bool = False
    logprob: bool = False
    task: Task = field(default_factory=lambda: ShortAnswer(name="short_answer"))

    def why_not_applicable(self) -> str | None:
        """A sentence, if the data lacks what the perturbation or the selection needs."""
        if not self.k:
            return None
        dataset = self.dataset
        offered = self._offered - ({Need.SHORT_ANSWERS} if self._is_lettered else set())
        offered |= {Need.PASSAGES} if dataset.open_book else set()
        offered |= {Need.QUESTIONS} if dataset.has_questions else set()
        for name, needs in (
            (self.perturbation.name, self.perturbation.needs()),
            (f"selection={self.selection.name}", self.selection.needs),
        ):
            for need in Need:
                if need in needs and need not in offered:
                    return f"{name} does not apply to {dataset.name}, which {_LACKS[need]}."
        changes = self.perturbation.changes()
        if isinstance(self._format, FileFormat) and (why := self._format.why_unseen(changes)):
            return f"{self.perturbation.name} does not apply to {self.format.name}: {why}"
        return self.perturbation.objection(dataset) or self.perturbation.why_labels_are_mixed()

    def check(self) -> None:
        """Raise `UserError`, or warn, for what can be seen before the sweep starts."""
        self.task.check(self.dataset)
        if self.k:
            self.selection.check(self.dataset, self.k)
            if twinned := list(filter(self._twins.of, self.dataset.questions)):
                log.warning(
                    "%d questions of %s have a twin in the pool, such as %.80r. None is shown its "
                    "twin: the next demonstration takes that place.",
                    *(len(twinned), self.dataset.name, twinned[0].question or twinned[0].context),
                )

    def build(self, queries: Sequence[Example], seed: int) -> list[Prompt]:
        """One prompt for each query, all of which must fit the window when they stand alone."""
        chosen: Sequence[Places] = [()] * len(queries)
        words: Mapping[str, str] = {}
        if self.k:
            chosen = self.selection.choose(self.dataset, queries, self.k, seed)
            words = self.perturbation.label_words(self.dataset, seed)
        gold_lengths = self.lengths(queries)
        lengths = self.lengths(queries, words) if words else gold_lengths
        sharing: dict[Places, list[int]] = defaultdict(list)
        for index, (places, query) in enumerate(zip(chosen, queries, strict=True)):
            sharing[self._without_twins(places, query, seed)].append(index)
        prompts = {}
        for places, sharers in sharing.items():
            lineup = _Lineup(self, places, seed, words)
            for index in sharers:
                asked = queries[index], lengths[index], gold_lengths[index]
                prompt = lineup.prompt(*asked)
                if barred := self._twins_to_bar(prompt):
                    prompt = _Lineup(self, places, seed, words, barred).prompt(*asked)
                prompts[index] = prompt
        return [prompts[index] for index in range(len(queries))]

    def demonstration(self, example: Example) -> Demonstration:
        """Of a prompt file's variables, a perturbation sees the question, if one is that."""
        demo, roles = self.task.demonstration(example, self.dataset), self.dataset.variables.roles
        asked = [text for name, text in example.values.items() if roles.get(name) == "question"]
        is_joined = asked and demo.question == example.question
        return replace(demo, question=asked[0].strip()) if is_joined else demo

    def page(
        self, shown: Sequence[Demonstration], words: Mapping[str, str] | None = None
    ) -> FormattedPage:
        return FormattedPage(self.task, self._format, self.chat, shown, words or {}, self._options)

    def requests(self, page: FormattedPage, query: Example) -> Sequence[Request]:
        return self.task.requests(query, self.dataset, page, self.logprob)

    def request(self, shown: Sequence[Demonstration], query: Example) -> Request:
        """The first of a query's requests."""
        return self.requests(self.page(shown), query)[0]

    def lengths(
        self, queries: Sequence[Example], words: Mapping[str, str] | None = None
    ) -> list[int]:
        """How much of the window the longest request of each query takes, with no demonstration."""
        if self.window is None:
            return [0] * len(queries)
        page = self.page([], words)
        asked = [self.requests(page, query) for query in queries]
        needed = iter(self.window.needed(request for requests in asked for request in requests))
        return [max(islice(needed, len(requests))) for requests in asked]

    def costs(self, demos: Sequence[Demonstration], words: Mapping[str, str]) -> list[int]:
        """How many tokens each demonstration adds to a prompt."""
        if self.window is None:
            return [0] * len(demos)
        probe = Example("", "Why?", (), "So." if self.dataset.open_book else None)
        pages = [self.page([], words), *(self.page([demo], words) for demo in demos)]
        alone, *rest = self.window.needed(page.to_measure(probe) for page in pages)
        costs = [length - alone for length in rest]
        if len(demos) < 2 or isinstance(self._format, PromptFormat):
            return costs
        # A file has the gap after the first already. Each further one brings its own.
        (twice,) = self.window.needed([self.page([demos[0]] * 2, words).to_measure(probe)])
        gap = twice - alone - 2 * costs[0]
        return [costs[0], *(cost + gap for cost in costs[1:])]

    def _without_twins(self, places: Places, query: Example, seed: int) -> Places:
        twins = self._twins.of(query) if places else None
        if not twins or twins.isdisjoint(places):
            return places
        return self.selection.choose_without(twins, self.dataset, query, self.k, seed)

    def _twins_to_bar(self, prompt: Prompt) -> set[str]:
        """The ids of the query's twins, if the perturbation took anything but a label from one."""
        if not prompt.head.lenders:
            return set()
        if Need.LABELS in self._offered and self.perturbation.changes() == {"answer"}:
            return set()
        ids = {self.dataset.pool[place].id for place in self._twins.of(prompt.query)}
        return ids if ids & prompt.head.lenders else set()

    @cached_property
    def _twins(self) -> Twins:
        return twins_in(self.dataset, Need.LABELS in self._offered)

    @cached_property
    def _offered(self) -> frozenset[Need]:
        return frozenset(self.task.offers(self.dataset))

    @cached_property
    def _is_lettered(self) -> bool:
        rows = chain(self.dataset.questions, self.dataset.pool)
        return self.task.shape is Shape.REASONING and any(row.choices for row in rows)

    @cached_property
    def _options(self) -> OptionStyle:
        if self._is_lettered:
            return OptionStyle.LETTERED
        # A chat model cannot go on with the user's sentence, and a list of options asks for one.
        can_fill = isinstance(self.format, PromptFormat) and not (
            self.chat or self.format.lists_choices
        )
        is_filled = can_fill and fills_blanks(self.task, self.dataset)
        return OptionStyle.IN_THE_BLANK if is_filled else OptionStyle.AS_ANSWERS

    @cached_property
    def _format(self) -> PromptFormat | FileFormat:
        if isinstance(self.format, PromptFile):
            return FileFormat(self.format, self.dataset, self.chat, draws=self.k > 0)
        return self.format.fitted(
            has_questions=self.dataset.has_questions,
            has_choices=Need.CHOICES in self._offered or self._is_lettered,
            lists_choices=self.task.arrangement is Arrangement.WITH_CHOICES or self._is_lettered,
        )


@dataclass
class _Lineup:
    """One ordered list of demonstrations. The queries that share it share its heads."""

    builder: PromptBuilder
    places: Places
    seed: int
    words: Mapping[str, str]  # what perturbed prompts call the labels
    barred: Set[str] = frozenset()  # the ids of pool examples that the perturbation may not draw
    _heads: dict[tuple[int, bool], Head] = field(default_factory=dict)

    def prompt(self, query: Example, length: int, gold_length: int) -> Prompt:
        builder, most = self.builder, len(self.places)
        if builder.window:
            most = bisect_right(self._fewest_tokens, builder.window.size - gold_length)
        gold_count = self._longest_fit(query, gold_length, most, perturbed=False)
        count = self._longest_fit(query, length, gold_count, perturbed=True)
        head, gold_head = self._head(count, perturbed=True), self._head(count, perturbed=False)
        control = builder.requests(gold_head.page, query) if count < gold_count else ()
        return Prompt(query, builder.requests(head.page, query), head, gold_head, control)

    def _longest_fit(self, query: Example, length: int, most: int, perturbed: bool) -> int:
        def fits(count: int) -> bool:
            head, window = self._head(count, perturbed), self.builder.window
            return window is None or window.fits(
                length + head.tokens, count + 1, lambda: self.builder.requests(head.page, query)
            )

        return next(filter(fits, range(most, 0, -1)), 0)

    def _head(self, count: int, perturbed: bool) -> Head:
        """The list is cut first and perturbed second, so `permute` acts on those that remain."""
        if (count, perturbed) not in self._heads:
            builder, gold = self.builder, self._gold[:count]
            demos, loans = gold, Loans(self.barred)
            if perturbed:
                demos = builder.perturbation.apply(gold, builder.dataset, self.seed, loans)
            words = self.words if perturbed else {}
            shown = builder.selection.arrange(demos, self.seed)
            may_spare = partial(builder.perturbation.may_spare, gold, builder.dataset, self.seed)
            is_gold = not (perturbed and builder.k and builder.perturbation.changes())
            self._heads[count, perturbed] = Head(
                shown=shown,
                changed=sum(old != new for old, new in zip(gold, demos, strict=True)),
                tokens=sum(builder.costs(demos, words)),
                page=builder.page(shown, words),
                lenders=loans.drawn,
                may_be_spared=None if is_gold else may_spare,
            )
        return self._heads[count, perturbed]

    @cached_property
    def _gold(self) -> list[Demonstration]:
        builder = self.builder
        return [builder.demonstration(builder.dataset.pool[place]) for place in self.places]

    @cached_property
    def _fewest_tokens(self) -> list[int]:
        """A lower bound on each head's tokens, so that heads which cannot fit are never tried."""
        costs = self.builder.costs(self._gold, {})
        return list(accumulate(max(cost - _MERGED_TOKENS, 0) for cost in costs))
