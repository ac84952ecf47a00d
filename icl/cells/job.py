"""A job's settings made concrete: its cell, and each seed's questions and prompts."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache
from itertools import groupby
from pathlib import Path
from statistics import fmean
from typing import Any, NamedTuple

from icl.cells.building import settings_of
from icl.cells.samples import numbered, sample_number
from icl.cells.settings import USUAL_SEEDS, JobSettings, require_metric_names
from icl.credentials import hidden, revealed
from icl.data.question_sets import questions_in
from icl.data.twins import twins_in
from icl.hashing import fingerprint
from icl.prompting.builder import Prompt, PromptBuilder
from icl.prompting.files.prompt_file import PromptFile
from icl.prompting.perturbation import COMPONENTS
from icl.prompting.perturbations.answers import gold
from icl.prompting.window import Window
from icl.storage.manifest import Move
from icl.storage.places import at_place
from icl.storage.records import seed_folder
from icl.storage.schema import (
    FORMAT_VERSION,
    RULES,
    ExamplePrompt,
    MeasureFacts,
    Provenance,
    Stored,
)
from icl.tasks.agreement import AGREEMENT
from icl.tasks.measure import JUDGED, LOGPROB, Measure, Metric, users_measure
from icl.tasks.task import Task
from icl.types import (
    GOLD,
    LABELLED,
    NO_DEMOS,
    Cell,
    Dataset,
    Example,
    Need,
    QuestionSet,
    defining_fields,
)
from icl.user_code import code_fingerprint
from icl.versions import versions

CHARACTERS_AT_ONCE = 16_000_000  # of prompts in memory, however many demonstrations they have
GOLD_NODE = {"name": GOLD, "_target_": f"{gold.__module__}.{gold.__name__}", "rate": 1.0}


class KnownAs(Stored):
    """What the study already calls this job's data and model, where that is not their own name."""

    moves: tuple[Move, ...] = ()
    model_identity: dict[str, Any] | None = None
    lacks_logprob: bool = False  # the server gives none, although its settings would allow them
    snapshot: str | None = None  # what the server answered with last
    judge_snapshot: str | None = None  # and the judge's


@dataclass(frozen=True, eq=False)
class Job:
    """One cell of a grid."""

    settings: JobSettings
    known_as: KnownAs = field(default_factory=KnownAs)
    # By model. Jobs that are given the same dictionary share their token counts.
    windows: dict[str, Window] = field(default_factory=dict)

    @cached_property
    def dataset(self) -> Dataset:
        settings = self.settings
        return settings.dataset.load(settings.task.shape, settings.needs_answers)

    @cached_property
    def questions(self) -> Sequence[Example]:
        return questions_in(self.dataset, self.settings.question_set, self.settings.limit)

    @property
    def questions_per_seed(self) -> int | None:
        return self.settings.questions_per_seed

    @cached_property
    def blocks(self) -> Sequence[Sequence[Example]]:
        size = self.questions_per_seed
        return split_into_blocks(self.questions, size) if size else [self.questions]

    @cached_property
    def task(self) -> Task:
        asked = self.settings.task
        task = asked.without_likelihoods() if self.known_as.lacks_logprob else asked
        return task.fitted(self.dataset, self.settings.model)

    @cached_property
    def measures(self) -> list[Measure]:
        require_metric_names(self.settings.metrics, self.task.measures(self.dataset))
        own = [users_measure(name, metric) for name, metric in self.settings.metrics.items()]
        logprob = [LOGPROB] if self.settings.logprob else []
        return [*self.task.measures(self.dataset), *logprob, *own]

    @property
    def stored_measures(self) -> list[str]:
        """The names of those that its finished records have."""
        return [each.name for each in (*self.measures, *([JUDGED] if self.settings.judge else []))]

    @property
    def measure_names(self) -> list[str]:
        """With agreement, which any two cells have."""
        return list(dict.fromkeys([*self.stored_measures, AGREEMENT.name]))

    @cached_property
    def model_identity(self) -> dict[str, Any]:
        return hidden(self.cache_identity)

    @cached_property
    def cache_identity(self) -> dict[str, Any]:
        """It may hold a key, so only its fingerprint is ever stored."""
        return revealed(self.known_as.model_identity) or self.settings.model.identity()

    @property
    def model_code(self) -> str | None:
        return code_fingerprint(type(self.settings.model))

    @cached_property
    def metric_code(self) -> dict[str, str]:
        return {name: metric_fingerprint(metric) for name, metric in self.settings.metrics.items()}

    @cached_property
    def cell(self) -> Cell:
        settings, model, k = self.settings, self.settings.model, self.settings.k
        is_partial = settings.limit is not None and settings.limit < len(self.dataset.questions)
        flat = {
            "model": model.label or model.name,
            "dataset": self.dataset.name,
            "perturbation": settings.perturbation.name if k else NO_DEMOS,
            "k": k,
            "limit": settings.limit if is_partial else None,
            "prompt": settings.prompt.name,
            **self.task.settings(),
            **_dotted("model", model.settings()),
            **_dotted("dataset", settings.dataset.settings()),
            **_dotted("prompt", settings.prompt.settings(model.is_chat())),
        }
        if not self.dataset.variables.is_usual:
            flat["dataset.variables"] = list(self.dataset.variables.known_by)
        if not self.dataset.is_labelled:
            flat[LABELLED] = False
        if self.questions_per_seed:
            flat["questions_per_seed"] = self.questions_per_seed
        if settings.question_set:
            flat["question_set"] = settings.question_set.value
        if settings.asking:
            flat["asking"] = settings.asking
        if k:
            flat["selection"] = settings.selection.name
            flat |= _dotted("selection", defining_fields(settings.selection))
            flat |= _dotted("perturbation", settings.perturbation.settings())
        for move in self.known_as.moves:
            flat = at_place(flat, move.current, revealed(move.recorded))
        # A file is known by its content, whatever it is called.
        nameless = {"prompt": "file"} if isinstance(settings.prompt, PromptFile) else {}
        return Cell(fingerprint(flat | nameless), hidden(flat))

    @cached_property
    def builder(self) -> PromptBuilder:
        settings, model = self.settings, self.settings.model
        window = None
        if size := model.context_window():
            key = fingerprint(model.identity(), model.settings())
            window = self.windows.setdefault(key, Window(size, model.window_needed))
        return PromptBuilder(
            dataset=self.dataset,
            task=self.task,
            selection=settings.selection,
            perturbation=settings.perturbation,
            format=settings.prompt,
            k=settings.k,
            window=window,
            chat=model.is_chat(),
            logprob=settings.logprob,
        )

    def changed(self, values: Mapping[str, Any]) -> "Job":
        """Another cell of the same model, with these settings by dotted key."""
        settings = settings_of(self.settings.spec.with_values(values))
        return replace(self, settings=replace(settings, model=self.settings.model))

    def at_k(self, k: int) -> "Job":
        return self._with_option("k", f"'{k}'", k)

    def as_gold(self) -> "Job":
        return self._with_option("perturbation", GOLD, GOLD_NODE)

    def _with_option(self, group: str, name: str, node: object) -> "Job":
        spec = self.settings.spec
        others = (text for text in spec.overrides if not re.match(rf"[+~]*{group}[.=]", text))
        spec = spec.model_copy(update={"overrides": (*others, f"{group}={name}")})
        return replace(self, settings=replace(self.settings, spec=spec)).changed({group: node})

    def continued(self, **changes: Any) -> "Job":
        return replace(self, known_as=self.known_as.model_copy(update=changes))

    @cached_property
    def is_repeated(self) -> bool:
        """Whether each seed is a new sample. It is not where the task only scores its choices."""
        is_sampling = self.settings.model.is_sampling()
        return is_sampling and self.builder.request([], self.questions[0]).generate

    def _repeat(self, seed: int) -> int:
        return seed if self.is_repeated else 0

    def asked_seeds(self) -> tuple[int, ...]:
        usual = range(len(self.blocks)) if self.questions_per_seed else USUAL_SEEDS
        return self.distinct_seeds(self.settings.seeds or usual)

    def distinct_seeds(self, seeds: Iterable[int]) -> tuple[int, ...]:
        """Without demonstrations a block is the same for every seed, unless answers are drawn."""
        if self.questions_per_seed and not (self.settings.k or self.is_repeated):
            seeds = (seed % len(self.blocks) for seed in seeds)
        return tuple(dict.fromkeys(seeds))

    def questions_of(self, seed: int) -> Sequence[Example]:
        block = self.blocks[seed % len(self.blocks)]
        is_in_pool = self.settings.question_set is QuestionSet.POOL and self.settings.k
        return self._unshown(block, seed) if is_in_pool else block

    def _unshown(self, questions: Sequence[Example], seed: int) -> list[Example]:
        """An example of the pool is not asked beside itself, its twin or its own passage."""
        pool, settings = self.dataset.pool, self.settings
        twins = twins_in(self.dataset, Need.LABELS in self.task.offers(self.dataset))
        chosen = settings.selection.choose(self.dataset, questions, settings.k, seed)

        def is_shown(question: Example, places: Sequence[int]) -> bool:
            passages = [pool[place].context or pool[place] for place in places]
            has_twin = not twins.of(question).isdisjoint(places)
            return has_twin or (question.context or question) in passages

        return [q for q, places in zip(questions, chosen, strict=True) if not is_shown(q, places)]

    def prompts(self, seed: int) -> Iterator[list[Prompt]]:
        """The seed's prompts, in lots that are small enough to hold."""
        questions, size = self.questions_of(seed), self._prompts_at_once
        for start in range(0, len(questions), size):
            yield self.prompts_for(questions[start : start + size], seed)

    def prompts_for(self, questions: Sequence[Example], seed: int) -> list[Prompt]:
        lot = self.builder.build(questions, seed)
        return numbered(lot, self._repeat(seed), self.settings.asking)

    def prompts_fingerprint(self, seed: int) -> str:
        return fingerprint([prompt.fingerprint for lot in self.prompts(seed) for prompt in lot])

    def folder(self, seed: int) -> Path:
        return seed_folder(self.settings.output_dir, self.cell, seed)

    def describe(self, seed: int, first: Prompt, prompts_fingerprint: str) -> Provenance:
        gold_prompt = self.builder.request(first.gold_head.shown, first.query).prompt
        example = ExamplePrompt(
            id=first.query.id, prompt=first.request.prompt, gold_prompt=gold_prompt
        )
        return Provenance(
            **self._provenance,
            seed=seed,
            is_repeat=self.is_repeated,
            sample=sample_number(self._repeat(seed), self.settings.asking),
            prompts_fingerprint=prompts_fingerprint,
            example=example,
        )

    @cached_property
    def _provenance(self) -> dict[str, Any]:
        """What all seeds of the cell have in common."""
        settings, open_book = self.settings, self.dataset.open_book
        keeps = settings.perturbation.keeps(open_book)
        main = self.task.main_measure(self.dataset) if self.dataset.is_labelled else AGREEMENT
        return {
            "format_version": FORMAT_VERSION,
            **{key: self.cell.settings[key] for key in ("model", "dataset", "perturbation", "k")},
            "study": settings.study,
            "cell_id": self.cell.id,
            "settings": self.cell.settings,
            "model_identity": self.model_identity,
            "model_revision": self.model_identity.get("revision"),
            "data_fingerprint": self.dataset.fingerprint,
            "data_origin": settings.dataset.origin(),
            "questions_available": len(self.dataset.questions),
            "questions_fingerprint": fingerprint(
                [(query.id, query.question, query.answers) for query in self.questions]
            ),
            "words_fingerprint": settings.perturbation.words_fingerprint() if settings.k else None,
            "open_book": open_book,
            "keeps": keeps if settings.k else dict.fromkeys(COMPONENTS, "no"),
            "measures": [facts_of(measure) for measure in self.measures],
            "main_measure": main.name,
            "settle": settings.settle,
            "likelihood_identity": settings.model.likelihood_identity(),
            **self.checked_against(),
            **(columns_read(self.dataset, settings.question_set) if settings.metrics else {}),
            "overrides": settings.spec.overrides,
            "config": settings.config,
            "versions": versions(),
        }

    def checked_against(self) -> dict[str, Any]:
        """The fields of a record that say by which code and rules it was made or found to stand."""
        return {
            "rules": RULES,
            "classes": self._classes(),
            "normalization": self.dataset.normalization,
            "model_code": self.model_code,
            "metric_code": self.metric_code,
        }

    def _classes(self) -> dict[str, int]:
        if not any(measure.pooled for measure in self.measures):
            return {}
        return dict(Counter(question.answers[0] for question in self.dataset.questions))

    @cached_property
    def _prompts_at_once(self) -> int:
        some = [*self.dataset.pool[:50], *self.questions[:50]]
        length = fmean(
            len(each.question) + len(each.context or each.rationale or "") for each in some
        )
        requests = max(len(self.questions[0].choices), 1)
        return max(
            int(CHARACTERS_AT_ONCE / 2 / (self.settings.k + 1) / (length + 60) / requests), 1
        )


class Assignment(NamedTuple):
    """Some seeds of a cell."""

    job: Job
    seeds: tuple[int, ...]

    @property
    def size(self) -> int:
        return sum(len(self.job.questions_of(seed)) for seed in self.seeds)


def facts_of(measure: Measure) -> MeasureFacts:
    return MeasureFacts(**{name: getattr(measure, name) for name in MeasureFacts.model_fields})


def metric_fingerprint(metric: Metric) -> str:
    function, options = getattr(metric, "func", metric), getattr(metric, "keywords", {})
    name = getattr(function, "__qualname__", type(function).__qualname__)
    binding = filter(None, [getattr(metric, "binding", None)])
    return fingerprint(name, code_fingerprint(function), repr(options), *binding)


@lru_cache(maxsize=8)
def columns_read(dataset: Dataset, question_set: QuestionSet | None) -> Mapping[str, str]:
    """For cell.json. A user's metric can read columns that the data's fingerprint leaves out."""
    rows = [question.fields for question in questions_in(dataset, question_set)]
    return {"columns_fingerprint": fingerprint(rows)}


def _dotted(group: str, settings: dict[str, Any]) -> dict[str, Any]:
    return {f"{group}.{key}": value for key, value in settings.items()}


def split_into_blocks(questions: Sequence[Example], size: int) -> list[list[Example]]:
    """Whole passages, in their fixed order, at `size` questions a block on average.

    A passage goes to the block in which its first question falls. So the blocks of a smaller
    `limit` are the first blocks of a larger one, and a pilot's answers are reused.
    """
    blocks: dict[int, list[Example]] = {}
    start = 0
    for _, group in groupby(questions, lambda question: question.context or question.id):
        passage = list(group)
        blocks.setdefault(start // size, []).extend(passage)
        start += len(passage)
    return list(blocks.values())
