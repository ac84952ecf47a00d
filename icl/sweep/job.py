"""A job's settings made concrete: its cell, its questions, its prompts and their provenance."""

import platform
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, cached_property
from importlib import metadata
from pathlib import Path
from typing import Any

from icl.hashing import fingerprint
from icl.prompting.builder import Prompt, PromptBuilder
from icl.prompting.perturbation import COMPONENTS
from icl.prompting.window import Window
from icl.storage.records import Record, seed_folder
from icl.storage.schema import FORMAT_VERSION, Provenance
from icl.sweep.settings import JobSettings
from icl.tasks.measure import LOGPROB, Measure, users_measure
from icl.tasks.task import Task
from icl.types import NO_DEMOS, Cell, Dataset, Example, defining_fields

_LIBRARIES = ("icl", "torch", "transformers", "tokenizers", "openai", "datasets", "sentencex")
_windows: dict[str, Window] = {}  # by model, so that its jobs share their token counts


@dataclass(frozen=True)
class Job:
    """One cell, over some or all of its seeds."""

    settings: JobSettings

    @cached_property
    def dataset(self) -> Dataset:
        return self.settings.dataset.load(self.settings.task.shape)

    @cached_property
    def questions(self) -> Sequence[Example]:
        return self.dataset.questions[: self.settings.limit]

    @property
    def seeds(self) -> tuple[int, ...]:
        return self.settings.seeds or (0, 1, 2)

    @cached_property
    def task(self) -> Task:
        return self.settings.task.fitted(self.dataset, self.settings.model)

    @cached_property
    def measures(self) -> list[Measure]:
        own = [users_measure(name, metric) for name, metric in self.settings.metrics.items()]
        return [*self.task.measures(self.dataset), *[LOGPROB] * self.settings.logprob, *own]

    @cached_property
    def model_identity(self) -> dict[str, Any]:
        return self.settings.model.identity()

    @cached_property
    def cell(self) -> Cell:
        settings, model, k = self.settings, self.settings.model, self.settings.k
        is_partial = len(self.questions) < len(self.dataset.questions)
        flat = {
            "model": model.label or model.name,
            "dataset": self.dataset.name,
            "perturbation": settings.perturbation.name if k else NO_DEMOS,
            "k": k,
            "limit": len(self.questions) if is_partial else None,
            "prompt": settings.prompt.name,
            **self.task.settings(),
            **_dotted("model", model.settings()),
            **_dotted("dataset", settings.dataset.settings()),
            **_dotted("prompt", settings.prompt.settings(model.is_chat())),
        }
        if k:
            flat["selection"] = settings.selection.name
            flat |= _dotted("selection", defining_fields(settings.selection))
            flat |= _dotted("perturbation", settings.perturbation.settings())
        return Cell(fingerprint(flat), flat)

    @cached_property
    def builder(self) -> PromptBuilder:
        settings, model = self.settings, self.settings.model
        window = None
        if size := model.context_window():
            key = fingerprint(self.model_identity, model.settings())
            window = _windows.setdefault(key, Window(size, model.window_needed))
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

    def prompts(self, seed: int) -> list[Prompt]:
        return self.builder.build(self.questions, seed)

    def folder(self, seed: int) -> Path:
        return seed_folder(self.settings.output_dir, self.cell, seed)

    def is_current(self, record: Record, prompts: Sequence[Prompt]) -> bool:
        """Whether a record came from the model, the data and the prompts that this job has."""
        return record.about.sources == fingerprint(*self._sources(prompts).values())

    def is_complete(self, record: Record) -> bool:
        """Whether a record has all that this job asks for."""
        has_gaps = record.totals.unanswered and self.settings.unanswered == "fail"
        return not has_gaps and {m.name for m in self.measures} <= set(record.totals.measures)

    def describe(self, seed: int, prompts: Sequence[Prompt]) -> Provenance:
        """The content of cell.json."""
        settings, first, open_book = self.settings, prompts[0], self.dataset.open_book
        keeps = settings.perturbation.keeps(open_book)
        fields = {
            "format_version": FORMAT_VERSION,
            **{key: self.cell.settings[key] for key in ("model", "dataset", "perturbation", "k")},
            "seed": seed,
            "study": settings.study,
            "cell_id": self.cell.id,
            "settings": self.cell.settings,
            **self._sources(prompts),
            "model_revision": self.model_identity.get("revision"),
            "questions_fingerprint": fingerprint(
                [(query.id, query.question, query.answers) for query in self.questions]
            ),
            "words_fingerprint": settings.perturbation.words_fingerprint() if settings.k else None,
            "open_book": open_book,
            "keeps": keeps if settings.k else dict.fromkeys(COMPONENTS, "no"),
            "example": {
                "id": first.query.id,
                "prompt": first.request.prompt,
                "gold_prompt": self.builder.request(first.gold_head.shown, first.query).prompt,
            },
            "overrides": settings.overrides,
            "config": settings.config,
            "versions": _versions(),
        }
        return Provenance.model_validate(fields)

    def _sources(self, prompts: Sequence[Prompt]) -> dict[str, Any]:
        each = [prompt.fingerprint for prompt in prompts]
        return {
            "model_identity": self.model_identity,
            "data_fingerprint": self.dataset.fingerprint,
            "prompts_fingerprint": fingerprint(each),
        }


def _dotted(group: str, settings: dict[str, Any]) -> dict[str, Any]:
    return {f"{group}.{key}": value for key, value in settings.items()}


@cache
def _versions() -> dict[str, str]:
    versions = {"python": platform.python_version()}
    for library in _LIBRARIES:
        with suppress(metadata.PackageNotFoundError):
            versions[library] = metadata.version(library)
    return versions
