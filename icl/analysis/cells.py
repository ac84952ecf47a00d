"""A study's records, gathered into cells, and its cells into panels that can be paired."""

import math
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import takewhile
from statistics import fmean, stdev
from typing import Any, NamedTuple, TypeVar

import numpy as np

from icl.analysis.answers import Answers, LoadedRecord, as_numbers, joined, questions_of, seeds_of
from icl.analysis.labels import CellSettings, Label, has_settings
from icl.analysis.notes import Concern, Gap, Loss, Lost, Note, Remark
from icl.analysis.options import margin_key, parse_selector
from icl.errors import did_you_mean, require
from icl.stats.estimate import Estimate, Sample, allowing_for_skew, counting_repeats, estimate
from icl.stats.looks import allowing_for_looks
from icl.storage.manifest import Grid, Stop
from icl.storage.records import Record
from icl.storage.schema import Provenance, Totals
from icl.storage.search_result import SearchResult
from icl.tasks.measure import Measure
from icl.tasks.task import NOT_JSON
from icl.types import GOLD, Cell, Prices

T = TypeVar("T")
K = TypeVar("K", bound=Hashable)


class Bill(NamedTuple):
    tokens_prompt: int
    tokens_generated: int
    tokens_cached: int  # those of the prompts that the server had in its cache
    money: float  # not a number for a model without prices

    @property
    def tokens(self) -> int:
        return self.tokens_prompt + self.tokens_generated


@dataclass(eq=False)
class CellResult:
    settings: CellSettings
    records: dict[int, LoadedRecord]  # by seed, in order
    label: Label = field(init=False)
    is_sequential: bool = False  # its number of seeds depended on its results
    is_pilot: bool = False
    stopped: Stop | None = None
    reference: "CellResult | None" = field(default=None, repr=False)  # of its agreement
    is_asked_twice: bool = False  # it is a reference, and its agreement is with a second asking

    def __str__(self) -> str:
        return f"{self.label.panel}, {self.label.perturbation} k={self.k}"

    @property
    def k(self) -> int:
        return int(self.settings["k"])

    @property
    def perturbation(self) -> str:
        return str(self.settings["perturbation"])

    @property
    def is_gold(self) -> bool:
        return self.perturbation == GOLD

    @property
    def limit(self) -> float:
        return self.settings.get("limit") or math.inf

    @property
    def questions_per_seed(self) -> int | None:
        return self.settings.get("questions_per_seed")

    @property
    def first(self) -> LoadedRecord:
        return next(iter(self.records.values()))

    @property
    def about(self) -> Provenance:
        return self.first.about

    @cached_property
    def totals(self) -> list[Totals]:
        return [record.totals for record in self.records.values()]

    @cached_property
    def k_shown(self) -> float:
        return self.average(lambda totals: totals.k_shown)

    @cached_property
    def changed(self) -> float:
        return self.average(lambda totals: totals.changed)

    @property
    def is_short(self) -> bool:
        return self.k_shown < self.k - 1e-9

    @property
    def changed_nothing(self) -> bool:
        return self.k > 0 and not self.is_gold and self.changed == 0

    @cached_property
    def is_drawn(self) -> bool:
        """False where the seed is known to make no difference to a question's prompt."""
        if self.k == 0 or len(self.records) == 1:
            return self.k > 0
        if len({record.about.prompts_fingerprint for record in self.records.values()}) == 1:
            return False
        # Blocks differ in their questions, so the settings have to say if demonstrations do too.
        settings = self.settings
        is_fixed = "selection.ids" in settings or settings.get("selection.draw_seed") is not None
        if not (self.questions_per_seed and is_fixed) or settings["selection.order"] == "shuffled":
            return True
        return len({_perturbed_head(record.about) for record in self.records.values()}) > 1

    @cached_property
    def is_repeated(self) -> bool:
        """Whether each seed is a new sample, also of the same prompt."""
        return any(record.about.is_repeat for record in self.records.values())

    @property
    def gains_from_seeds(self) -> bool:
        """Whether another seed says something new about a question that it was already asked."""
        return self.is_drawn or self.is_repeated

    @cached_property
    def questions_asked(self) -> int:
        return len(self.asked.by_question().keys)

    @cached_property
    def asked(self) -> Answers:
        return joined([record.asked for record in self.records.values()])

    @cached_property
    def is_sampled(self) -> bool:
        return any(each.sampled for each in self.totals)

    @cached_property
    def counted(self) -> dict[int, LoadedRecord]:
        """The records less those that have no answer, and those that only repeat another."""
        repeats = repeated_seeds([self])
        own = ((seed, record) for seed, record in self.records.items() if seed not in repeats)
        return {seed: record for seed, record in own if record.totals.n}

    @cached_property
    def lost(self) -> dict[Loss, float]:
        """Per 100 questions."""
        asked = sum(each.n + each.unanswered for each in self.totals)
        return {
            Loss.UNANSWERED: 100 * sum(each.unanswered for each in self.totals) / asked,
            Loss.CUT: 100 * sum(each.cut for each in self.totals) / asked,
        }

    @cached_property
    def bill(self) -> Bill:
        """Of all its answers, as if none came from icl's own cache. A judge's are apart."""
        # Seeds with the same prompts share their answers, unless each is a new sample.
        own = {(r.sources, r.about.sample): r.totals for r in self.records.values()}.values()
        tokens = [(t.tokens_prompt, t.tokens_generated, t.tokens_cached) for t in own]
        read, written, cached = map(sum, zip(*tokens, strict=True))
        model = max(self.records.values(), key=Record.finished_at).about.config.get("model", {})
        prices = [model.get(f"price_{name}") for name in ("in", "out", "cached")]
        money = math.nan if None in prices[:2] else Prices(*prices).of(read, written, cached)
        return Bill(read, written, cached, money)

    @property
    def is_own_prompt(self) -> bool:
        """A prompt file as it stands, which may well have examples though k is 0."""
        return "prompt.content" in self.settings and not self.k

    @property
    def not_json(self) -> float | None:
        """The percentage of replies that lack `task.field`; None where it is not set."""
        if not self.settings.get("task.field"):
            return None
        count = sum(each.further.get(NOT_JSON, 0) for each in self.totals)
        return float(100 * count / max(sum(each.n for each in self.totals), 1))

    @property
    def both_empty(self) -> int:
        return len({name for record in self.records.values() for name in record.both_empty})

    @property
    def losses(self) -> list[Lost]:
        return [Lost(loss, (share,)) for loss, share in self.lost.items() if share]

    @cached_property
    def size(self) -> tuple[int, int]:
        """How many questions were answered, and how many of them are copies of another."""
        own = self.asked.answered().by_question()
        return len(own.keys), len(own.keys) - len(np.unique(own.originals))

    @cached_property
    def golds(self) -> list[str]:
        """The right label of each distinct answered question. Only a pooled measure keeps them."""
        for own in (own.answered() for measure, own in self.answers.items() if measure.pooled):
            return list(own.scores[np.unique(own.originals, return_index=True)[1], 0])
        return []

    @cached_property
    def classes(self) -> set[str]:
        """The gold labels of the whole dataset, as far as the records tell."""
        records = [record.about for record in self.records.values()]
        if stored := next((about.classes for about in records if about.classes), None):
            return set(stored)
        pooled = (own for measure, own in self.answers.items() if measure.pooled)
        asked: list[str] = next((own.by_question().scores[:, 0].tolist() for own in pooled), [])
        if len(asked) == self.about.questions_available:
            return set(asked)
        return {*asked, *(choice for record in self.records.values() for choice in record.choices)}

    @property
    def flags(self) -> list[Note]:
        holds = {
            Remark.SHORT: self.is_short,
            Remark.CHANGED_NOTHING: self.changed_nothing,
            Remark.ONE_DRAW: len(self.records) == 1 and self.is_drawn,
            Remark.SAME_FOR_EVERY_SEED: not self.gains_from_seeds and self.k > 0,
            Remark.PILOT: self.is_pilot,
        }
        return [*(flag for flag, is_so in holds.items() if is_so), *self.losses]

    @cached_property
    def answers(self) -> dict[Measure, Answers]:
        measures = dict.fromkeys(
            each for record in self.records.values() for each in record.answers
        )
        return {m: joined([self.records[s].answers[m] for s in self.seeds(m)]) for m in measures}

    @cached_property
    def holders(self) -> dict[Measure, dict[int, LoadedRecord]]:
        """For each question, by its number, the record whose answer `by_question` takes."""
        records, holders = {record.seed_number: record for record in self.records.values()}, {}
        for measure, own in self.answers.items():
            keys = own.keys[np.argsort(own.is_unanswered, kind="stable")][::-1]
            pairs = zip(questions_of(keys).tolist(), seeds_of(keys).tolist(), strict=True)
            holders[measure] = {question: records[seed] for question, seed in pairs}
        return holders

    def holder(self, measure: Measure, seed: int, question: int) -> LoadedRecord | None:
        """Without demonstrations: the record whose answer to a question stands for this seed."""
        own = self.records.get(seed) if self.is_repeated else None
        if own and measure in own.answers and question in questions_of(own.answers[measure].keys):
            return own
        return self.holders[measure].get(question)

    @cached_property
    def scores(self) -> dict[Measure, Estimate]:
        found = {}
        for measure, asked in self.answers.items():
            own = asked.answered()
            values = as_numbers(measure, own.scores, own.keys, bool(self.questions_per_seed))
            sample = Sample(
                values, seeds_of(own.keys), questions_of(own.keys), own.passages, own.originals
            )
            if score := estimate_over([self], sample, measure, measure.range):
                found[measure] = allowing_for_skew(score, sample)
        return found

    def fits(self, wanted: Mapping[str, str]) -> bool:
        studies = {record.about.study for record in self.records.values()}
        own = ({**self.settings, "study": name} for name in studies)
        return any(has_settings(Cell(self.about.cell_id, each), wanted) for each in own)

    def seeds(self, measure: Measure) -> list[int]:
        return [seed for seed, record in self.records.items() if measure in record.answers]

    def per_seed(self, measure: Measure) -> list[float]:
        values = (record.totals.further.get(measure.name) for record in self.counted.values())
        return [value for value in values if value is not None]

    def mean(self, measure: Measure) -> float:
        """The mean over seeds, or over answers where seeds may differ in size or repeat."""
        if (self.questions_per_seed or self.is_sampled) and measure in self.scores:
            return self.scores[measure].mean
        return fmean(self.per_seed(measure) or [math.nan])

    def spread(self, measure: Measure) -> float:
        """The standard deviation over seeds."""
        values = self.per_seed(measure)
        return stdev(values) if len(values) > 1 else math.nan

    def average(self, value_of: Callable[[Totals], float]) -> float:
        sizes = [each.n + each.unanswered for each in self.totals]
        return fmean(map(value_of, self.totals), sizes if self.questions_per_seed else None)


@dataclass(eq=False)
class Panel:
    """The cells that differ only in perturbation, k and limit, and their no-demonstration cell."""

    cells: list[CellResult]
    no_demos: CellResult | None
    # A pilot's gold is still the baseline of a perturbation that only the pilot has.
    pilot_golds: Sequence[CellResult] = ()

    @property
    def all_cells(self) -> list[CellResult]:
        return [self.no_demos, *self.cells] if self.no_demos else self.cells

    @property
    def any_cell(self) -> CellResult:
        """One with answers, if there is any."""
        return next((cell for cell in reversed(self.cells) if cell.counted), self.all_cells[-1])

    @property
    def name(self) -> str:
        return self.any_cell.label.panel

    @property
    def largest_k(self) -> int:
        return max(cell.k for cell in self.all_cells)

    @cached_property
    def series(self) -> dict[str, list[CellResult]]:
        """Each perturbation's cells, in order of k."""
        return group_by(self.cells, lambda cell: cell.label.perturbation)

    def gold(self, k: int, limit: float | None = None) -> CellResult | None:
        """One with this limit, if there is any."""
        golds = [cell for cell in (*self.cells, *self.pilot_golds) if cell.is_gold and cell.k == k]
        return max(
            golds, key=lambda c: (c.limit == limit, not c.is_pilot, len(c.records)), default=None
        )


@dataclass(frozen=True, eq=False)
class Study:
    cells: list[CellResult]  # pilots and a search's too, which are in no panel
    panels: list[Panel]
    measures: list[Measure]
    grids: list[Grid]  # the manifest, oldest first
    gaps: list[Gap]
    concerns: list[Concern]
    has_agreement: bool = False  # `with_agreement` has added that measure

    @property
    def search(self) -> SearchResult | None:
        """What the latest `trim` or `pick` found, if that still stands."""
        return next((grid.result for grid in reversed(self.grids) if grid.result), None)

    def first_margin(self, measure: Measure) -> float:
        """The margin that it began with; where that is in doubt, the smallest."""
        key = margin_key(measure)
        return min((each[key] for each in self._first_reports if key in each), default=math.inf)

    @cached_property
    def _first_reports(self) -> list[dict[str, Any]]:
        """The grids of earlier releases do not say, but each record has its own sweep's."""
        records = (record.about for cell in self.cells for record in cell.records.values())
        stored = [grid.first_report for grid in self.grids if grid.first_report]
        return stored or [about.config.get("report", {}) for about in records]


def group_by(items: Iterable[T], key: Callable[[T], K]) -> dict[K, list[T]]:
    groups = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return dict(groups)


def repeated_seeds(cells: Sequence[CellResult]) -> dict[int, int]:
    """The seeds that only reuse an earlier seed's answers in all of these cells, with that seed.

    A prompt is answered once. Where a greedy model's random draws agree by chance, each counts.
    """
    seeded = [cell for cell in cells if cell.k]
    is_fixed = seeded and not any(cell.is_drawn for cell in seeded)
    if not (is_fixed or any(cell.is_sampled for cell in cells)):
        return {}
    first, *rest = seeded = seeded or list(cells)
    shared = (seed for seed in first.records if all(seed in cell.records for cell in rest))
    alike = group_by(shared, lambda seed: tuple(cell.records[seed].sources for cell in seeded))
    return {seed: earliest for earliest, *others in alike.values() for seed in others}


def estimate_over(
    cells: Sequence[CellResult], sample: Sample, measure: Measure, bounds: tuple[float, float]
) -> Estimate | None:
    """The estimate from a sample of these cells' answers, as their design requires."""
    if not len(sample.values):
        return None
    has_one_prompt = not any(cell.is_drawn for cell in cells)
    unseen = 0.0
    if measure.unseen_variance:
        # A class that was not asked is at least as uncertain as one that was asked once.
        golds = ([*cell.golds, *sorted(cell.classes - set(cell.golds))] for cell in cells)
        unseen = measure.scale**2 * max(map(measure.unseen_variance, filter(None, golds)))
    found = estimate(sample.as_one_draw() if has_one_prompt else sample, measure.scale, unseen)
    assert found is not None
    if any(cell.is_sequential for cell in cells):
        found = allowing_for_looks(found, measure.scale)
    if has_one_prompt:
        if not any(cell.is_repeated for cell in cells):
            return replace(found, bounds=bounds)
        found = counting_repeats(found, sample)
    # A reused answer is in its question's cluster, so it adds no certainty. Only the count is off.
    numbers = {seed: record.seed_number for cell in cells for seed, record in cell.records.items()}
    same = {numbers[seed]: numbers[earlier] for seed, earlier in repeated_seeds(cells).items()}
    seeds = len({same.get(n, n) for n in np.unique(sample.seeds).tolist()}) if same else found.seeds
    return replace(found, seeds=seeds, bounds=bounds)


def fitting(cells: Sequence[CellResult], selector: str) -> list[CellResult]:
    """The cells that have these settings, such as "model=gpt2 k=4"."""
    wanted = parse_selector(selector)
    known = {"cell_id", "study", *(key for cell in cells for key in cell.settings)}
    for key in wanted:
        require(key in known, f"No cell has a setting '{key}'. {did_you_mean(key, known)}")
    return [cell for cell in cells if cell.fits(wanted)]


def _perturbed_head(about: Provenance) -> str:
    """The record's first prompt, up to the last place where it differs from the gold prompt."""
    prompt, gold = about.example.prompt, about.example.gold_prompt
    from_the_end = zip(reversed(prompt), reversed(gold), strict=False)
    shared = sum(1 for _ in takewhile(lambda both: both[0] == both[1], from_the_end))
    return prompt[: len(prompt) - shared]
