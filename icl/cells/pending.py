"""One seed of one cell, from its first prompts to its record."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from icl.cells.checked import checked_records
from icl.cells.job import Job
from icl.cells.scoring import UNANSWERED, Scorer
from icl.errors import UserError, require
from icl.hashing import fingerprint
from icl.prompting.builder import Prompt
from icl.storage.prompt_parts import PromptCollector
from icl.storage.records import Record, write_record
from icl.storage.schema import Prediction
from icl.types import Completion, Failure, Request


@dataclass(eq=False)
class PendingRecord:
    """Prompts are large, so each is dropped once its answer is scored. Only the lines stay."""

    job: Job
    seed: int
    tokens_computed: int = 0
    seconds: float = 0.0
    _first: Prompt | None = None
    _fingerprints: list[str] = field(default_factory=list)
    _parts: PromptCollector = field(default_factory=PromptCollector)
    _rows: dict[str, Prediction] = field(default_factory=dict)
    _replies: list[Completion | Failure] = field(default_factory=list)
    _answered: int = 0

    @property
    def is_full(self) -> bool:
        return self._answered == len(self.job.questions_of(self.seed))

    def note_prompts(self, prompts: Sequence[Prompt]) -> None:
        """Call it in the questions' order."""
        self._first = self._first or prompts[0]
        for prompt in prompts:
            self._fingerprints.append(prompt.fingerprint)
            control = prompt.control.prompt if prompt.control else None
            self._parts.add(prompt.query.id, prompt.request.prompt, control)

    def note_replies(
        self, prompts: Sequence[Prompt], replies: Mapping[Request, Completion | Failure]
    ) -> None:
        own = [replies[request] for prompt in prompts for request in prompt.requests]
        self._replies += own
        self._answered += len(prompts)
        if not any(isinstance(reply, Failure) for reply in own):
            given = {r: reply for r, reply in replies.items() if isinstance(reply, Completion)}
            self._rows |= {prompt.query.id: self._scorer.row(prompt, given) for prompt in prompts}

    def write(self) -> tuple[Record, list[Prediction]]:
        """Raises `UserError` if a question lacks an answer, since that is never scored as wrong."""
        assert self._first is not None
        job, completions = self.job, self._usable_replies()
        rows = [self._rows[question.id] for question in job.questions_of(self.seed)]
        cost = {"tokens_computed": self.tokens_computed, "seconds": self.seconds}
        totals = self._scorer.totals(rows, completions).model_copy(update=cost)
        # A block is one of many, and the analysis leaves it out.
        require(
            bool(totals.n or job.questions_per_seed),
            "The model answered none of the questions, so nothing can be scored.",
        )
        about = job.describe(self.seed, self._first, fingerprint(self._fingerprints))
        record = write_record(job.folder(self.seed), about, rows, totals, self._parts.packed())
        if checked := checked_records(job):
            checked.add([record.stamp])
        return record, rows

    @property
    def _scorer(self) -> Scorer:
        return Scorer(self.job.dataset, self.job.task, self.job.measures)

    def _usable_replies(self) -> list[Completion]:
        replies = self._replies
        if failures := [reply.reason for reply in replies if isinstance(reply, Failure)]:
            raise UserError(
                f"{len(failures)} of {len(replies)} requests failed ({failures[0]}). "
                "Run the same command again to ask for what is missing."
            )
        completions = [reply for reply in replies if isinstance(reply, Completion)]
        unanswered = [each.finish for each in completions if each.finish in UNANSWERED]
        if unanswered and self.job.settings.unanswered == "fail":
            cause = "were refused by a content filter. Add"
            if "reasoning" in unanswered:
                cause = (
                    "ended in reasoning, before an answer, also with more room. Raise "
                    "model.max_new_tokens, turn the reasoning off (behind an API: "
                    "+model.extra.reasoning_effort=none), or add"
                )
            raise UserError(
                f"{len(unanswered)} of {len(replies)} requests {cause} unanswered=exclude "
                "to leave their questions out of the scores, on the record."
            )
        return completions
