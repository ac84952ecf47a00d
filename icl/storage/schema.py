"""The three files of a record, each as one frozen type. docs/formats.md describes the fields.

A field that is newer than the first release has a default, which is what older records mean.
"""

from collections.abc import Mapping
from typing import Any

from pydantic import BaseModel, ConfigDict

from icl.hashing import fingerprint
from icl.tasks.measure import Unit
from icl.types import Cell, Finish, Normalization, QuestionSet

FORMAT_VERSION = 1
# Raise this when icl builds prompts, or reads or scores replies, otherwise than before. Whoever
# opens a record with a lower number then checks it again.
RULES = 2


class Stored(BaseModel):
    model_config = ConfigDict(frozen=True, protected_namespaces=())

    def as_stored(self) -> dict[str, Any]:
        """Only the fields that were given, so that an older record is written back as it was."""
        return self.model_dump(exclude_unset=True)


class Scores(Stored):
    """Its further fields are the measures, each under its name, and whatever the task adds."""

    model_config = ConfigDict(extra="allow")

    @property
    def further(self) -> Mapping[str, Any]:
        return self.__pydantic_extra__ or {}


class ExamplePrompt(Stored):
    id: str
    prompt: str
    gold_prompt: str


class MeasureFacts(Stored):
    """What a report needs to know of a measure, even where its code is not at hand."""

    name: str
    label: str
    unit: Unit = Unit.POINTS
    is_pass_or_fail: bool = False


class JudgeFacts(Stored):
    """Who gave a record's `judged` scores, and on which question."""

    name: str
    rubric: str
    fingerprint: str  # of all that can change a verdict


class Provenance(Stored):
    """cell.json: which cell and seed this is, and what its answers came from."""

    format_version: int
    study: str
    model: str
    dataset: str
    perturbation: str
    k: int
    seed: int
    cell_id: str
    settings: dict[str, Any]
    model_identity: Any
    model_revision: Any
    data_fingerprint: str
    questions_fingerprint: str
    prompts_fingerprint: str
    words_fingerprint: str | None
    open_book: bool
    keeps: dict[str, str]
    example: ExamplePrompt
    overrides: list[str]
    config: dict[str, Any] = {}
    versions: dict[str, str]
    measures: list[MeasureFacts] = []
    main_measure: str | None = None
    data_origin: str | None = None
    questions_available: int | None = None  # in the dataset, whatever the limit
    settle: str | None = None  # the measure on which it was decided to run this seed
    classes: dict[str, int] = {}  # each gold label's count among all of the dataset's questions
    normalization: Normalization | None = None
    likelihood_identity: dict[str, Any] = {}
    is_repeat: bool = False  # its seed drew its own answers, also to prompts that others share
    sample: int = 0  # the `Request.sample` of its written answers
    rules: int = 0  # the `RULES` that it was last checked against
    model_code: str | None = None  # a fingerprint of the user's own backend
    metric_code: dict[str, str] = {}  # and of each of their metrics
    columns_fingerprint: str | None = None  # of the questions' whole rows, which those may read
    judge: JudgeFacts | None = None

    @property
    def cell(self) -> Cell:
        return Cell(self.cell_id, self.settings)

    @property
    def is_of_first_rules(self) -> bool:
        """Only then may it hold keys, or replies that lacked room or were asked amiss."""
        return self.rules == 0

    @property
    def metrics(self) -> set[str]:
        """The names of the user's own."""
        return {*self.metric_code, *self.config.get("metrics", ())}

    @property
    def question_set(self) -> QuestionSet | None:
        """None unless the cell is a search's."""
        name = self.settings.get("question_set")
        return QuestionSet(name) if name else None

    @property
    def sources(self) -> str:
        """Equal for two records that asked the same model for the same answers."""
        asked = self.model_identity, self.data_fingerprint, self.prompts_fingerprint
        return fingerprint(*asked, self.sample) if self.sample else fingerprint(*asked)


class Totals(Scores):
    """metrics.json: one seed's means and its cost."""

    n: int
    measures: list[str]
    k_shown: float
    unanswered: int
    changed: float
    controls: int
    empty: float = 0.0
    cut_off: float = 0.0
    cut: int = 0  # how many of the `n` replies ran out of room before their answer
    tokens_prompt: int = 0
    tokens_cached: int = 0  # of those, in the server's own cache
    tokens_generated: int = 0
    sampled: float = 0.0
    served_by: list[str] = []  # the one that answered last comes last
    answered_at: float = 0.0  # when it did, in seconds since 1970
    judge_served_by: list[str] = []  # the same two for the judge
    judge_answered_at: float = 0.0
    tokens_computed: int = 0
    seconds: float = 0.0


class Control(Scores):
    """The answer to the gold prompt, cut to the demonstrations that the perturbed one showed."""

    prediction: str
    raw: str = ""
    is_cut: bool = False


class Prediction(Scores):
    """A line of predictions.jsonl."""

    id: str
    question: str
    answers: list[str]
    prediction: str | None  # None if the question went unanswered
    k_shown: int
    control: Control | None
    raw: str
    finish: Finish
    changed: int
    demonstrations: list[str]
    copied: bool
    in_passage: bool | None
    passage: str
    is_cut: bool = False  # the reply ran out of room before its answer, so its score says nothing
    is_idle: bool = False  # the perturbation could not act on this prompt
