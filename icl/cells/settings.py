"""Everything that one job is told, typed and checked."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from icl.analysis.options import ReportOptions
from icl.backends.base import Backend
from icl.cells.judging.judge import Judge
from icl.cells.scoring import RESERVED_FIELDS
from icl.data.source import Source
from icl.errors import require
from icl.prompting.files.prompt_file import PromptFile
from icl.prompting.formats import PromptFormat
from icl.prompting.perturbation import Perturbation
from icl.prompting.selection import Selection
from icl.storage.spec import CellSpec
from icl.tasks.agreement import AGREEMENT
from icl.tasks.measure import JUDGED, Measure, Metric
from icl.tasks.task import Task
from icl.tracking.options import WandbOptions
from icl.types import QuestionSet

MOST_DEMONSTRATIONS = 4096
MOST_SEEDS = 1000
USUAL_SEEDS = (0, 1, 2)


@dataclass(frozen=True, kw_only=True)
class JobSettings:
    model: Backend
    dataset: Source
    task: Task
    perturbation: Perturbation
    prompt: PromptFormat | PromptFile
    selection: Selection
    k: int
    seeds: tuple[int, ...] | None
    limit: int | None
    questions_per_seed: int | None
    settle: str | None
    settle_also: tuple[Literal["k", "variants", "no_demos", "models"], ...]  # models is variants
    max_seeds: int
    logprob: bool
    metrics: Mapping[str, Metric]
    unanswered: Literal["fail", "exclude"]
    max_cost: float | None
    study: str
    output_dir: Path
    cache_dir: Path | None
    dry_run: bool | Literal["cost"]
    wandb: WandbOptions
    report: ReportOptions
    spec: CellSpec  # all of this as data
    judge: Judge | None = None
    trim: str | None = None
    pick: str | None = None
    search_seed: int = 0
    max_requests: int | None = None
    question_set: QuestionSet | None = None  # a search sets it for its cells
    asking: int = 0  # above 0, a cell of its own that puts the same prompts to the model again

    @property
    def config(self) -> Mapping[str, Any]:
        return self.spec.config

    @property
    def measures_agreement(self) -> bool:
        """Whether agreement leads the report or a strategy. The data then needs no answers."""
        named = self.report.measure, self.settle, self.trim
        return AGREEMENT.name in named and AGREEMENT.name not in self.metrics

    @property
    def needs_answers(self) -> bool:
        return not (self.measures_agreement or (self.judge and self.judge.rubric))

    def __post_init__(self) -> None:
        require(
            0 <= self.k <= MOST_DEMONSTRATIONS,
            f"k must be a whole number from 0 to {MOST_DEMONSTRATIONS}, not {self.k}.",
        )
        require(
            self.seeds is None or 1 <= len(self.seeds) <= MOST_SEEDS,
            f"seeds must hold from 1 to {MOST_SEEDS} numbers, not {len(self.seeds or ())}.",
        )
        require(
            self.questions_per_seed is None or self.questions_per_seed >= 1,
            "questions_per_seed must be at least 1, or null for all questions.",
        )
        require(2 <= self.max_seeds <= MOST_SEEDS, f"max_seeds must be from 2 to {MOST_SEEDS}.")
        require(
            self.settle is None or self.seeds is None,
            "settle chooses the seeds itself. Leave seeds out, or write seeds=null. "
            "To cap them, set max_seeds.",
        )
        require(bool(self.settle or not self.settle_also), "settle_also needs settle=MEASURE.")
        require(self.limit is None or self.limit >= 1, "limit must be at least 1, or null for all.")
        require(
            self.max_requests is None or self.max_requests >= 1,
            "max_requests must be at least 1, or null.",
        )
        require(self.max_cost is None or self.max_cost >= 0, "max_cost cannot be below 0.")
        require(
            self.study.strip(". ") != "" and not {"/", "\\"} & set(self.study),
            f"study='{self.study}' must be a name without slashes. For a path, set output_dir.",
        )
        require_metric_names(self.metrics, [JUDGED] if self.judge else [])


def require_metric_names(names: Iterable[str], tasks_own: Iterable[Measure]) -> None:
    taken = RESERVED_FIELDS | {measure.name for measure in tasks_own}
    for name in names:
        require(
            name.isidentifier() and name not in taken,
            f"metrics.{name} needs another name: one word that no record uses yet.",
        )
