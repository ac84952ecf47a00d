"""What `trim` and `pick` share: a search of `icl/search`, run as the rounds of a sweep.

Each prompt that the search names is a cell, and each block of questions is one of its seeds.
"""

import math
from abc import abstractmethod
from collections.abc import Callable, Hashable, Iterator, Sequence
from functools import cached_property
from statistics import fmean
from typing import Any, Generic, TypeVar

import numpy as np

from icl.analysis.answers import what_is_asked
from icl.cells.job import Assignment, Job, facts_of
from icl.errors import did_you_mean, require
from icl.hashing import fingerprint
from icl.prompting.export import caveat, export
from icl.prompting.selection import FixedSelection
from icl.search.steps import Budget, Questions, Step, Steps
from icl.search.yardstick import Yardstick
from icl.stats.estimate import Floats
from icl.stats.looks import BLOCK
from icl.storage.manifest import Look
from icl.storage.schema import Prediction, Provenance
from icl.storage.search_result import SearchResult, evidence_of
from icl.sweep.strategies.strategy import Round, SoFar, Strategy
from icl.tasks.agreement import AGREEMENT
from icl.tasks.measure import JUDGED, Measure, Pooled, Unit
from icl.types import GOLD, Demonstration, Example, QuestionSet

Found = TypeVar("Found")

_BLOCKS_FOR_TOKENS = 20


class Search(Strategy, Generic[Found]):
    """It goes on from where it is, but holds nothing that the same records would not give again."""

    baseline: Hashable  # the prompt that the others are held against; `begin` sets it

    @abstractmethod
    def begin(self, typed: Job) -> Steps[Found]:
        """Raises `UserError` if the search does not suit the cell."""

    @abstractmethod
    def settings_of(self, prompt: Hashable) -> dict[str, Any]:
        """What this prompt's cell changes in the typed one."""

    @abstractmethod
    def result_of(self, found: Found) -> SearchResult: ...

    def cells(self, typed: list[Job], recorded: Sequence[Provenance]) -> list[Job]:
        require(
            len({job.cell.id for job in typed}) == 1,
            f"{self.key} improves one prompt, for one model and one dataset, and this grid has "
            f"{len(typed)} cells. Run each as a study of its own.",
        )
        job = typed[0]
        require(
            job.settings.seeds is None,
            f"{self.key} chooses the seeds itself. Leave seeds out; search_seed varies the search.",
        )
        require(
            not job.settings.k or job.settings.perturbation.name == GOLD,
            f"{self.key} hands back a prompt to use, so it takes no perturbation.",
        )
        self.measure = self._measure_of(job)
        self.budget = Budget(job.settings.max_requests or math.inf)
        self._typed = job.changed({"questions_per_seed": job.questions_per_seed or BLOCK})
        self._jobs: dict[tuple[Hashable, QuestionSet], Job] = {}
        self._asked: dict[Job, set[int]] = {}
        self._look: Look | None = None
        self._result: SearchResult | None = None
        self._steps = self.begin(job)
        self._take(next(self._steps))
        return list(self._asked)

    def next_round(self, so_far: SoFar) -> Round:
        self.so_far = so_far
        while not (self._result or so_far.failed) and list(so_far.asked) == self._assignments:
            scores = self.scores_of(self._step)
            try:
                self._take(self._steps.send(scores))
            except StopIteration as end:
                self._result = self.result_of(end.value)
        purpose = f"{len(self._step.questions):,} questions, {self._step.purpose}"
        return Round(self._assignments, purpose=purpose, look=self._look, result=self._result)

    def job(self, prompt: Hashable, of: QuestionSet) -> Job:
        if (prompt, of) not in self._jobs:
            changes = {**self.settings_of(prompt), "question_set": of.value}
            self._jobs[prompt, of] = self._typed.changed(changes)
        return self._jobs[prompt, of]

    def questions(self, job: Job) -> Questions:
        """All of a cell's blocks."""
        assert job.settings.question_set
        numbers: dict[Hashable, int] = {}
        blocks = {
            number: np.array([numbers.setdefault(_cluster(each), len(numbers)) for each in block])
            for number, block in enumerate(job.blocks)
        }
        return Questions(job.settings.question_set, blocks)

    def lines(self, prompt: Hashable, questions: Questions) -> Iterator[Prediction | None]:
        """None for a question that was not asked, or whose answer is not known."""
        job = self.job(prompt, questions.of)
        # A log-probability is that of the right answer, whatever became of the reply.
        needs_reply = self.measure.unit is not Unit.NATS
        for number in questions.blocks:
            rows = self.so_far.records.lines(job, number) if job.questions_of(number) else {}
            for row in (rows.get(question.id) for question in job.blocks[number]):
                is_lost = not row or row.prediction is None or (row.is_cut and needs_reply)
                yield None if is_lost else row

    def scores_of(self, step: Step) -> Floats:
        return np.array([self.scores(prompt, step.questions) for prompt in step.prompts])

    def scores(self, prompt: Hashable, questions: Questions) -> Floats:
        rows, measure = list(self.lines(prompt, questions)), self.measure
        known = [row for row in rows if row]
        if measure.pooled and known:
            is_compared = self.baseline in self._step.prompts
            others = list(self.lines(self.baseline, questions)) if is_compared else rows
            missed = [other for row, other in zip(rows, others, strict=True) if other and not row]
            values = _pooled_values(measure.pooled, known, missed)
        else:
            values = [row.further[measure.name] for row in known]
            require(
                measure.unit is not Unit.POINTS or all(-1e-6 < x < 1 + 1e-6 for x in values),
                f"{self.key} needs scores from 0 to 1, and {measure.name} has given others.",
            )
        scores = np.full(len(rows), np.nan)
        scores[[row is not None for row in rows]] = values
        return np.asarray(scores * measure.scale)

    @property
    def yardstick(self) -> Yardstick:
        measure = self.measure

        def unseen(questions: Questions) -> float:
            if not measure.unseen_variance:
                return 0.0
            job = next(job for (_, of), job in self._jobs.items() if of is questions.of)
            golds = [each.answers[0] for number in questions.blocks for each in job.blocks[number]]
            unasked = {each.answers[0] for each in job.dataset.questions} - set(golds)
            return measure.scale**2 * measure.unseen_variance([*golds, *unasked])

        is_bounded = measure.unit is Unit.POINTS and not measure.pooled
        margin = self.settings.report.margin_of(measure)
        return Yardstick(margin, measure.scale, is_bounded, unseen, bool(measure.pooled))

    def look_at(self, test: Hashable) -> int:
        """The same test on the same questions is the same look. Any other is one more."""
        job, margin = self._typed, self.yardstick.margin
        self._look = look = Look(
            subject=fingerprint(self.key, job.cell.settings["model"]),
            test=fingerprint(test, job.cell.id, job.dataset.fingerprint, self.measure.name, margin),
        )
        looks = [*(each for each in self.so_far.looks if each.subject == look.subject), look]
        return looks.index(look) + 1

    def facts(self, before: Job, after: Job) -> dict[str, Any]:
        """The fields of a result that both verbs fill in alike."""
        asked = [(job, seed) for job, seeds in self._assignments for seed in seeds]
        records = [self.so_far.records.record(job, seed) for job, seed in asked]
        return {
            "verb": self.key,
            "model": before.cell.settings["model"],
            "dataset": before.dataset.name,
            "measure": facts_of(self.measure),
            "margin": self.yardstick.margin,
            "requests": sum(each.size for each in self._assignments),
            "tokens_before": self._tokens(before),
            "tokens_after": self._tokens(after),
            "is_sampled": any(record.totals.sampled for record in records),
            "evidence": evidence_of(records, self.measure.name),
        }

    @cached_property
    def token_scale(self) -> float:
        """A server's count over our own, which without its tokenizer is a cautious estimate."""
        job = next(iter(self._asked))
        own = _mean_tokens(job)
        return (self._reported_tokens(job) or own) / own

    def _tokens(self, job: Job) -> int:
        return round(self._reported_tokens(job) or self.token_scale * _mean_tokens(job))

    def _reported_tokens(self, job: Job) -> float | None:
        """Of a prompt, by a server that got one request for each question."""
        totals = [self.so_far.records.record(job, s).totals for s in self._asked.get(job, ())]
        is_one_request = len(job.builder.build(job.questions[:1], 0)[0].requests) == 1
        if not (is_one_request and any(each.served_by for each in totals)):
            return None
        return sum(t.tokens_prompt for t in totals) / sum(t.n + t.unanswered for t in totals)

    def _measure_of(self, job: Job) -> Measure:
        name, judged = str(self.settings.config[self.key]), [JUDGED] if job.settings.judge else []
        measures = {each.name: each for each in (AGREEMENT, *job.measures, *judged)}
        require(
            name in measures,
            f"{self.key}={name} is no measure of {job.dataset.name}. "
            f"{did_you_mean(name, measures)} For the log-probability, add logprob=true.",
        )
        return measures[name]

    def _take(self, step: Step) -> None:
        self._step = step
        for job in (self.job(prompt, step.questions.of) for prompt in step.prompts):
            if seeds := [number for number in step.questions.blocks if job.questions_of(number)]:
                self._asked.setdefault(job, set()).update(seeds)
        self._assignments = [
            Assignment(job, tuple(sorted(own))) for job, own in self._asked.items()
        ]


def fit_check(job: Job) -> Callable[[Sequence[Demonstration]], bool]:
    """Tells whether k demonstrations fit the window beside the cell's longest question."""
    builder = job.builder
    if not builder.window:
        return lambda shown: True
    # Tokens can also part where two demonstrations join.
    room = builder.window.size - max(builder.lengths(job.questions)) - job.settings.k
    return lambda shown: sum(builder.costs(shown, {})) <= room


def export_of(job: Job, shown: Sequence[Demonstration]) -> dict[str, Any]:
    """The fields of a result that hold this cell's prompt."""
    return {"files": export(job.builder, shown), "caveat": caveat(job.builder, shown)}


def fixed_selection(ids: Sequence[str]) -> dict[str, Any]:
    """As `selection=fixed` has it."""
    target = f"{FixedSelection.__module__}.{FixedSelection.__name__}"
    return {"name": "fixed", "_target_": target, "ids": list(ids)}


def known(value: float) -> float | None:
    return float(value) if math.isfinite(value) else None


def _pooled_values(
    pooled: Pooled, known: Sequence[Prediction], missed: Sequence[Prediction]
) -> list[float]:
    """Of the known lines. The missed count in their mean, or a whole class could be lost unseen."""
    pairs = [(row.answers[0], row.prediction or "") for row in known]
    values = pooled([*pairs, *((row.answers[0], "") for row in missed)])
    shift = fmean(values) - fmean(values[: len(known)])
    return [value + shift for value in values[: len(known)]]


def _cluster(question: Example) -> Hashable:
    return question.context or what_is_asked(question.question, None, question.choices)


def _mean_tokens(job: Job) -> int:
    """Of a prompt, over the first questions. Each is asked as its own block would ask it."""
    blocks = job.blocks[:_BLOCKS_FOR_TOKENS]
    prompts = (each for seed, block in enumerate(blocks) for each in job.builder.build(block, seed))
    return round(fmean(job.settings.model.prompt_tokens([prompt.request for prompt in prompts])))
